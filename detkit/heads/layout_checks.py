"""Tell apart outputs that have the same shape and range, by what trained models' values look like.

Each check looks for the mark of one other model, which random or hand-made tensors do not have. Its
screen reads a few rows of every image, and asks for less than its judge does, so that the judge's
larger sample decides.
"""

import math

import numpy as np

from detkit._core.advice import layout_option
from detkit._core.arrays import Array, Shape
from detkit.heads.base import LayoutCheck, Screen

Checks = tuple[LayoutCheck, ...]

FEWEST_ROWS = 50  # fewer may all hold objects, and most checks rest on the background
ABSENT = 0.01  # training starts an absent object's probability near here, and lowers it
ABSENT_LOGIT = -5.0  # that probability's logit, rounded down
CENTERED_LOGIT = -1.5  # a probability of 0.18: usual for a box number, but not an absent class
CONDITIONAL_SUM = 0.2  # classes that presume an object add up to about 1; others to about 0
FLAT = 0.01  # logits that vary less were filled in by hand
LARGE_OFFSET = 2.0  # no typical offset is this large, nor any distance this far below 0
SMALL_ANGLE = 0.002  # radians: a tenth of a degree, which few cells predict
SMALL_KEYPOINT = 0.02  # of the input's width: keypoints lie near their cells, all over the input
NEAR_CENTER = 0.1  # of the input: a third of the mean gap between unrelated fractions
SIDE_TOLERANCE = 0.08  # the outermost centers miss the edge by up to a cell or two
CONFIDENT_LOGIT = 2.0  # as a sigmoid 0.88, which no class has in a quarter of the queries
FEWEST_LOGITS = 10  # among fewer, a real last class could win a quarter of the queries


def _if_judgeable(check: LayoutCheck) -> Checks:
    shapes = {view.shape[:-1] for view in check.views}
    rows = check.views[0]
    is_enough = rows.size and math.prod(rows.shape[1:-1]) >= FEWEST_ROWS
    return (check,) if is_enough and len(shapes) == 1 else ()


def _is_on_grid(sample: Array) -> bool:
    """Real rows run down the image, and jump back only at a new level or anchor. Of random ones,
    four in ten jump back by a tenth of the image."""
    y = sample[:, 1]
    return bool((np.diff(y) > -0.1 * np.ptp(y)).mean() > 0.9)


def _are_corners(sample: Array) -> bool:
    """Of centers and sizes, only boxes that reach past the top left could pass for corners."""
    return bool((sample[:, 2:4] > sample[:, :2]).all(axis=1).mean() > 0.97)


def _has_two_kinds(logits: Array) -> bool:
    """Box logits center on 0, and the logits of classes that are absent lie far below."""
    medians = np.median(logits, axis=0)
    is_mixed = medians.max() > CENTERED_LOGIT and medians.min() < ABSENT_LOGIT
    return bool(is_mixed and logits.std(axis=0).min() > FLAT)


def swapped_outputs(boxes: Array, scores: Array, are_distances: bool) -> Checks:
    """With four scores a row, only the order says which output holds the boxes."""

    def judge(*samples: Array) -> str | None:
        of_boxes, of_scores = (np.median(sample, axis=0) for sample in samples)
        if are_distances:  # distances are positive, and most logits negative
            swapped = of_boxes.max() < -LARGE_OFFSET and of_scores.min() > 0
        else:  # offsets center on 0, and logits do not
            swapped = np.abs(of_boxes).max() > LARGE_OFFSET * max(np.abs(of_scores).max(), 1)
        if swapped:
            return "the boxes look like scores: with four classes, give the boxes first"
        return None

    if are_distances:
        screen = Screen(boxes, "least", high=-LARGE_OFFSET)
    else:
        screen = Screen(boxes, "magnitude", low=LARGE_OFFSET)
    return (
        _if_judgeable(LayoutCheck(screen, (boxes, scores), judge)) if scores.shape[-1] == 4 else ()
    )


def swapped_queries(boxes: Array, logits: Array) -> Checks:
    """With four logits a query, only the names or the order say which output holds the boxes."""

    def judge(of_boxes: Array, of_logits: Array) -> str | None:
        if np.median(of_boxes.min(axis=1)) < 0 <= of_logits.min() and of_logits.max() <= 1:
            return "the boxes look like logits: with four logits a query, give the logits first"
        return None

    check = LayoutCheck(Screen(boxes, "least", high=0), (boxes, logits), judge)
    return _if_judgeable(check) if logits.shape[-1] == 4 else ()


def silent_branch(rows: Array, width: int, is_angle: bool, normalized: bool) -> Checks:
    """For rows whose last columns should be keypoints or an angle."""
    is_quantized = rows.dtype.kind != "f"  # which rounds small probabilities to 0

    def judge(boxes: Array, column: Array) -> str | None:
        if not _is_on_grid(boxes) or not np.ptp(boxes[:, 1]):
            return None
        typical = np.percentile(np.abs(column), 90)
        least = SMALL_ANGLE if is_angle else SMALL_KEYPOINT * boxes[:, 0].max()
        if typical < least and (typical or is_quantized):
            return (
                "the last columns are far too small for an angle or for keypoints in the boxes' "
                "units. If they are classes, use the head 'yolov8'"
            )
        return None

    first = rows[..., -width:][..., :1]
    bound = SMALL_ANGLE if is_angle else SMALL_KEYPOINT if normalized else 1
    screen = Screen(first, "magnitude", high=bound)
    return _if_judgeable(LayoutCheck(screen, (rows[..., :4], first), judge))


def swapped_sides(rows: Array, input_shape: Shape) -> Checks:
    def judge(centers: Array) -> str | None:
        extent = np.percentile(centers[:, ::-1], [3, 97], axis=0).sum(axis=0)  # spares odd boxes
        if np.allclose(extent, input_shape[::-1], rtol=SIDE_TOLERANCE) and not np.allclose(
            extent, input_shape, rtol=SIDE_TOLERANCE
        ):
            return (
                f"the boxes cover an input of {input_shape[::-1]}, not {input_shape}: shapes are "
                "(height, width)"
            )
        return None

    height, width = input_shape
    if height == width:
        return ()
    # Swapped, this share of the centers lies past the shorter side. Read enough rows to meet four.
    share = max(1 - min(input_shape) / max(input_shape), SIDE_TOLERANCE)
    along = rows[..., 1:2] if height < width else rows[..., :1]
    screen = Screen(along, "greatest", low=min(input_shape), row_count=int(4 / share), needed=1)
    return _if_judgeable(LayoutCheck(screen, (rows[..., :2],), judge))


def other_columns(rows: Array, normalized: bool) -> Checks:
    """For a head that takes every column after the box for a class."""

    def judge(sample: Array) -> str | None:
        x, first, others = sample[:, :1], sample[:, 4], sample[:, 5:]
        if normalized and np.ptp(x) > 0.5:  # in a narrow band, any constant would be near
            follows_center = np.abs(others - x).mean(axis=0) < NEAR_CENTER
            if follows_center.sum() >= 2:
                return (
                    "some scores follow the boxes' centers, so they are keypoints: use the head "
                    "'yolov8-pose'. If they are classes, set num_classes on the head"
                )
        if not _is_on_grid(sample) or not np.ptp(sample[:, 1]):
            return None
        is_conditional = (others.sum(axis=1) > CONDITIONAL_SUM).mean() > 0.95
        is_always_one = (np.abs(first - 1) < ABSENT).all()  # as in YOLOv6, even if quantized
        if (is_conditional and np.median(first) < ABSENT) or is_always_one:
            return (
                "the first score of each row is an objectness, not a class: use the head 'yolov5', "
                "'yolov6' or 'yolox', or 'yolov8-pose' if keypoints follow it. If it is a class, "
                "set num_classes on the head"
            )
        return None

    screen = Screen(rows[..., 4:], "sum", low=CONDITIONAL_SUM, needed=6)
    # Neighboring cells predict much the same y. Of four random ones, the least is this near the
    # greatest one time in eight. Keypoints are told without a grid.
    batch, fours = len(rows), rows.shape[1] // 4
    neighbors = rows[:, : 4 * fours, 1].reshape(batch, fours, 4)
    on_grid = None if normalized else Screen(neighbors, "evenness", low=0.5, needed=5)
    return _if_judgeable(LayoutCheck(screen, (rows,), judge, on_grid)) if rows.shape[-1] > 5 else ()


def missing_objectness(rows: Array) -> Checks:
    """For a head with an objectness, given rows that lie the other way round."""

    def judge(sample: Array) -> str | None:
        is_real = np.ptp(sample[:, 1]) and _is_on_grid(sample)
        if is_real and np.median(sample[:, 5:].sum(axis=1)) < ABSENT:
            return (
                "the channels come first and hold no objectness: use the head 'yolov8'. If they "
                f"do, set {layout_option(False)} on the head"
            )
        return None

    return _if_judgeable(LayoutCheck(Screen(rows[..., 5:], "sum", high=ABSENT), (rows,), judge))


def finished_rows(rows: Array) -> Checks:
    """For a head that runs NMS, given rows as wide as those of an export that has run it."""

    def judge(sample: Array) -> str | None:
        used = sample[sample[:, 4] > 0]  # the rest is padding
        if not len(used) or used[:, 4].max() > 1 + ABSENT:  # a quantized 1 can be a step higher
            return None
        is_best_first = (np.diff(sample[:, 4]) <= 0).all()
        are_classes = (np.abs(used[:, 5] - np.rint(used[:, 5])) < ABSENT).all()
        if is_best_first and are_classes and _are_corners(used):
            return (
                "the rows hold corners, a falling score and a class, so they are finished "
                "detections: use the head 'end2end'"
            )
        return None

    screen = Screen(rows[..., :4], "shorter side", low=0, needed=7)
    return _if_judgeable(LayoutCheck(screen, (rows[..., :6],), judge))


def anchor_channels(scores: Array) -> Checks:
    """For class logits that have no objectness."""

    def judge(sample: Array) -> str | None:
        centered = (np.median(sample, axis=0) > CENTERED_LOGIT).sum()
        if centered >= 4 and _has_two_kinds(sample):  # a box has four numbers
            return (
                "some class logits center on 0, as the boxes of anchors do: use the head "
                "'yolov5-raw' or 'yolov3', or check the head's bins, masks, keypoints and oriented"
            )
        return None

    screen = Screen(scores, "greatest", low=CENTERED_LOGIT, needed=6)
    return _if_judgeable(LayoutCheck(screen, (scores,), judge))


def distributions(volume: Array) -> Checks:
    """For (batch, anchor, y, x, channel), whose first channels are each anchor's center."""

    def judge(sample: Array) -> str | None:
        if _has_two_kinds(sample):
            return (
                "one anchor's box numbers look like class logits: use the head 'yolov8-raw', or "
                "check the number of anchors"
            )
        return None

    centers = np.moveaxis(volume[..., 0], 1, -1)
    return _if_judgeable(
        LayoutCheck(Screen(centers, "least", high=ABSENT_LOGIT), (centers,), judge)
    )


def _last_wins(logits: Array) -> Array:
    """A softmax's "no object" wins over a quarter of the queries, even in a crowd."""
    wins: Array = logits.argmax(axis=1) == logits.shape[1] - 1
    return wins


def sigmoid_logits(logits: Array) -> Checks:
    unlikely = -1  # as a sigmoid 0.27, about the usual score threshold

    def judge(sample: Array) -> str | None:
        is_quiet = np.median(sample.max(axis=1)) < unlikely and _last_wins(sample).mean() < 0.25
        if is_quiet and sample.std(axis=1).min() >= FLAT:
            return (
                "most queries have only negative logits and no 'no object' class, so they are "
                "meant for a sigmoid: use the head 'rt-detr'"
            )
        return None

    screen = Screen(logits[..., -1:], "greatest", high=unlikely, needed=4)
    return _if_judgeable(LayoutCheck(screen, (logits,), judge))


def softmax_logits(logits: Array) -> Checks:
    def judge(sample: Array) -> str | None:
        if (_last_wins(sample) & (sample[:, -1] > CONFIDENT_LOGIT)).mean() > 0.25:
            return (
                "the last class wins many queries, as a softmax's 'no object' does: use the head "
                "'detr'. If it is a real class, set num_classes on the head"
            )
        return None

    screen = Screen(logits[..., -1:], "greatest", low=CONFIDENT_LOGIT, row_count=24)
    check = LayoutCheck(screen, (logits,), judge)
    return _if_judgeable(check) if logits.shape[-1] >= FEWEST_LOGITS else ()


def corners(rows: Array) -> Checks:
    """For rows that should start with a center and a size."""

    def judge(sample: Array) -> str | None:
        if _are_corners(sample):
            return (
                "nearly every box's last two numbers exceed its first two, so they are corners: "
                "use the head 'end2end'"
            )
        return None

    boxes = rows[..., :4]
    screen = Screen(boxes, "shorter side", low=0, needed=7)
    return _if_judgeable(LayoutCheck(screen, (boxes,), judge))
