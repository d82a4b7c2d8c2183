"""Tell apart outputs that have the same shape and range, by what trained models' values look like.

These run once for each set of shapes, on a sample of the first image. Each looks for the mark of
one other model, which random or hand-made tensors do not have.
"""

import numpy as np

from detkit._core.advice import layout_option
from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError

SAMPLE_ROWS = 500
FEWEST_ROWS = 50


def _sample(view: Array) -> Array | None:
    """(row, channel), or None where the values say nothing."""
    rows = view.shape[1:-1]
    count = int(np.prod(rows))
    if view.dtype.kind != "f" or not view.size or count < FEWEST_ROWS:
        return None
    picked = np.linspace(0, count - 1, min(count, SAMPLE_ROWS)).astype(int)
    sample = view[0][np.unravel_index(picked, rows)].astype(float)
    return sample if np.isfinite(sample).all() else None


def has_variety(view: Array) -> bool:
    sample = _sample(view)
    return sample is None or bool(np.ptp(sample))


def refuse_swapped_outputs(boxes: Array, scores: Array, are_distances: bool) -> None:
    """With four scores a row, only the order says which output holds the boxes."""
    samples = _sample(boxes), _sample(scores)
    if scores.shape[-1] != 4 or samples[0] is None or samples[1] is None:
        return
    of_boxes, of_scores = (np.median(sample, axis=0) for sample in samples if sample is not None)
    if are_distances:  # distances are positive, and most logits negative
        swapped = of_boxes.max() < -2 and of_scores.min() > 0
    else:  # offsets center on 0, and logits do not
        swapped = np.abs(of_boxes).max() > 2 * max(np.abs(of_scores).max(), 1)
    if swapped:
        raise InputError("the boxes look like scores: with four classes, give the boxes first")


def refuse_silent_branch(rows: Array, width: int, is_angle: bool) -> None:
    """For rows whose last columns should be keypoints or an angle."""
    sample = _sample(rows)
    if sample is None or not _is_on_grid(sample) or not np.ptp(sample[:, 1]):
        return
    typical = np.percentile(np.abs(sample[:, -width]), 90)
    if 0 < typical < (0.002 if is_angle else 0.02 * sample[:, 0].max()):
        raise InputError(
            "the last columns are far too small for an angle or for keypoints in the boxes' units. "
            "If they are classes, use the head 'yolov8'"
        )


def refuse_swapped_sides(rows: Array, input_shape: Shape) -> None:
    if (sample := _sample(rows)) is None or input_shape[0] == input_shape[1]:
        return
    extent = np.percentile(sample[:, 1::-1], 97, axis=0) + np.percentile(
        sample[:, 1::-1], 3, axis=0
    )
    if np.allclose(extent, input_shape[::-1], rtol=0.08) and not np.allclose(
        extent, input_shape, rtol=0.08
    ):
        raise InputError(
            f"the boxes cover an input of {input_shape[::-1]}, not {input_shape}: shapes are "
            "(height, width)"
        )


def _has_objectness(sample: Array) -> bool:
    """Beside an objectness, class scores are conditional, and add up to about 1 in empty cells."""
    first, others = sample[:, 4], sample[:, 5:].sum(axis=1)
    is_conditional = np.median(first) < 0.01 and np.percentile(others, 5) > 0.2
    return bool(is_conditional or (first == 1).all()) and _is_on_grid(sample)


def _is_on_grid(sample: Array) -> bool:
    """Real rows run down the image, and random ones do not."""
    return bool((np.diff(sample[:, 1]) > -0.1 * np.ptp(sample[:, 1])).mean() > 0.9)


def refuse_other_columns(rows: Array, normalized: bool) -> None:
    """For a head that takes every column after the box for a class."""
    if (sample := _sample(rows)) is None or sample.shape[1] < 6:
        return
    follows_center = np.abs(sample[:, 5:] - sample[:, :1]).mean(axis=0) < 0.1
    if normalized and np.ptp(sample[:, 0]) > 0.5 and follows_center.sum() >= 2:
        raise InputError(
            "some scores follow the boxes' centers, so they are keypoints: use the head "
            "'yolov8-pose'. If they are classes, set num_classes on the head"
        )
    if _has_objectness(sample):
        raise InputError(
            "the first score of each row is an objectness, not a class: use the head 'yolov5', "
            "'yolov6' or 'yolox'. If it is a class, set num_classes on the head"
        )


def refuse_missing_objectness(rows: Array) -> None:
    """For a head with an objectness, given rows that lie the other way round."""
    sample = _sample(rows)
    if sample is not None and _is_on_grid(sample) and np.median(sample[:, 5:].sum(axis=1)) < 0.01:
        raise InputError(
            "the channels come first and hold no objectness: use the head 'yolov8'. If they do, "
            f"set {layout_option(False)} on the head"
        )


def _has_two_kinds(logits: Array) -> bool:
    """Box logits center on 0, and the logits of classes that are absent lie far below."""
    medians = np.median(logits, axis=0)
    return bool(medians.max() > -1.5 and medians.min() < -5 and logits.std(axis=0).min() > 0.01)


def refuse_anchor_channels(scores: Array) -> None:
    """For class logits that have no objectness."""
    sample = _sample(scores)
    if (
        sample is not None
        and _has_two_kinds(sample)
        and (np.median(sample, axis=0) > -1.5).sum() >= 4
    ):
        raise InputError(
            "some class logits center on 0, as the boxes of anchors do: use the head 'yolov5-raw' "
            "or 'yolov3', or check the head's bins, masks, keypoints and angle"
        )


def refuse_distributions(volume: Array) -> None:
    """For (batch, anchor, y, x, channel), whose first channels are each anchor's center."""
    sample = _sample(np.moveaxis(volume[..., 0], 1, -1))
    if sample is not None and _has_two_kinds(sample):
        raise InputError(
            "one anchor's box numbers look like class logits: use the head 'yolov8-raw', or check "
            "the number of anchors"
        )


def refuse_sigmoid_logits(logits: Array) -> None:
    sample = _sample(logits)
    if sample is None or sample.std(axis=1).min() < 0.01:
        return
    if (
        np.median(sample.max(axis=1)) < -1
        and (sample.argmax(axis=1) == sample.shape[1] - 1).mean() < 0.25
    ):
        raise InputError(
            "most queries have only negative logits and no 'no object' class, so they are meant "
            "for a sigmoid: use the head 'rt-detr'"
        )


def refuse_softmax_logits(logits: Array) -> None:
    sample = _sample(logits)
    if sample is None or sample.shape[1] < 10:
        return
    if ((sample.argmax(axis=1) == sample.shape[1] - 1) & (sample[:, -1] > 2)).mean() > 0.25:
        raise InputError(
            "the last class wins many queries, as a softmax's 'no object' does: use the head "
            "'detr'. If it is a real class, set num_classes on the head"
        )


def refuse_corners(rows: Array) -> None:
    """For rows that should start with a center and a size."""
    sample = _sample(rows)
    if sample is not None and (sample[:, 2:4] > sample[:, :2]).all(axis=1).mean() > 0.97:
        raise InputError(
            "nearly every box's last two numbers exceed its first two, so they are corners: use "
            "the head 'end2end'"
        )
