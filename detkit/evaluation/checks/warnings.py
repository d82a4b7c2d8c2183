"""Metrics that are right but could mislead. What is counted by image adds up over batches."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from detkit._core.advice import by_interface
from detkit._core.arrays import Array
from detkit._core.errors import a_few, counted, option
from detkit._kernels.diagnosis import repeated_rows
from detkit.evaluation.join import Join
from detkit.evaluation.matches import Matches
from detkit.evaluation.protocols import Protocol
from detkit.geometry.boxes import box_areas, is_inverted
from detkit.tables.ids import Id

RARE_LABEL_FAULTS = 0.001  # of the objects; fewer cannot move AP in its third digit
LOWEST_CUT = 0.09  # many models are scored from 0.05, which costs them little
MANY_DETECTIONS = 5  # in an image; a model that gives so many hardly ever gives none
MANY_OBJECTS = 50  # of a class; even a poor model guesses at some of so many
FEW_SCORES = 100
WORDING = {
    "inverted": ("detection", "A negative width or height makes a false positive of {}."),
    "ignored": (
        "object",
        "The ground truth marks {} to ignore. That is honored; pycocotools would count them.",
    ),
    "mask areas": (
        "detection",
        "Sizes come from the masks. pycocotools would use the boxes, and put {} in another size "
        "range, so its metrics by size may differ.",
    ),
    "federated": (
        "image",
        "The ground truth of {} is LVIS's kind, which does not label every class in every "
        "image: its own rules are the protocol lvis.",
    ),
    "no areas": (
        "object",
        "The similarity of keypoints is scaled by the boxes of {}, since they have no area. "
        "COCO uses their masks' areas, which gives a lower AP.",
    ),
    "masks": (
        "image",
        "Both sides have masks, but the boxes of {} are compared. For the masks, pass {segm}.",
    ),
    "repeated": ("object", "The ground truth repeats {}. One detection can find only one of two."),
    "empty": ("object", "The ground truth has {} without any area, which nothing can find."),
    "outside": ("object", "The ground truth has {} wholly outside the image."),
    "no verified labels": (
        "image",
        "There are no image-level labels, so on {} a class is scored only where it has a box. "
        "Open Images also scores it where it is verified as absent: give {labels}.",
    ),
    "verified labels": (
        "image",
        "The image-level labels of {} are used only by the protocol openimages.",
    ),
    "not federated": (
        "image",
        "The ground truth does not say which classes are absent (neg_category_ids), so all of "
        "them are scored on {}.",
    ),
}


LABEL_FAULTS = ("repeated", "empty", "outside")


def count_warnings(
    joined: Join, protocol: Protocol, is_iou_type_stated: bool = True
) -> dict[str, Array]:
    """For each kind that occurs, its count in each image."""
    truth, found = joined.truth_table, joined.found_table
    images = {kind: joined.truth.images[rows] for kind, rows in _label_faults(joined, protocol)}
    if (
        not is_iou_type_stated
        and protocol.iou_type == "bbox"
        and truth.has("masks")
        and found.has("masks")
    ):
        images["masks"] = np.arange(len(joined.images))
    if protocol.rulebook.verified_labels != bool(truth.verified_classes):
        kind = "no verified labels" if protocol.rulebook.verified_labels else "verified labels"
        images[kind] = np.arange(len(joined.images))
    if protocol.iou_type == "bbox" and not protocol.rulebook.verified_labels:
        images["inverted"] = joined.found.images[is_inverted(found.boxes, found.box_format)]
    if protocol.rulebook.federated and truth.absent_classes is None:
        images["not federated"] = np.arange(len(joined.images))
    if not protocol.rulebook.federated and truth.absent_classes is not None:
        images["federated"] = np.arange(len(joined.images))
    if protocol.rulebook.follows_pycocotools:
        images["ignored"] = joined.truth.images[truth.ignore & ~truth.crowd]
        if protocol.iou_type == "keypoints" and truth.areas is None:
            images["no areas"] = joined.truth.images
        if (
            protocol.compares_masks
            and found.origin.has_boxes
            and found.masks
            and found.areas is None
        ):
            ends = np.unique(list(protocol.area_ranges.values()))
            by_mask, by_box = (
                np.searchsorted(ends[ends > 0], each)
                for each in (found.masks.areas, box_areas(found.xywh_view))
            )
            images["mask areas"] = joined.found.images[by_mask != by_box]
    return {
        kind: np.bincount(each, minlength=len(joined.images))
        for kind, each in images.items()
        if len(each)
    }


def _label_faults(joined: Join, protocol: Protocol) -> Iterator[tuple[str, Array]]:
    """Each kind, and the objects that have it."""
    truth, side = joined.truth_table, joined.truth
    boxes, counts = truth.xywh_view, ~(truth.crowd | truth.ignore)
    if not truth.origin.has_noted_repeats and not protocol.class_agnostic:
        is_repeat = np.empty(len(truth), bool)
        repeated_rows(boxes, side.classes, side.by_image, side.image_starts, is_repeat)
        yield "repeated", is_repeat & counts
    if protocol.compares_masks and truth.masks is not None:
        yield "empty", (truth.masks.areas == 0) & counts
    elif protocol.iou_type == "bbox" and not protocol.rulebook.inclusive_pixels:
        yield "empty", (box_areas(boxes) == 0) & counts
    if truth.image_shapes is not None and truth.image_shapes.all() and len(truth):
        height, width = truth.shapes_of(joined.images).take(side.images, axis=0).T
        x, y = boxes[:, 0], boxes[:, 1]
        is_outside = (x >= width) | (y >= height) | (x + boxes[:, 2] < 0) | (y + boxes[:, 3] < 0)
        yield "outside", is_outside & counts


def as_warnings(
    batches: list[dict[str, Array]], unlisted_classes: list[Id], object_count: int
) -> list[str]:
    texts = []
    for kind, (noun, text) in WORDING.items():
        count = sum(int(each[kind].sum()) for each in batches if kind in each)
        if count > (RARE_LABEL_FAULTS * object_count if kind in LABEL_FAULTS else 0):
            options = {"segm": option("iou_type", "segm"), "labels": option("image_labels")}
            texts.append(text.format(counted(count, noun), **options))
    if unlisted_classes:
        texts.append(
            f"The detections have {counted(len(unlisted_classes), 'class')} that the ground truth "
            f"does not list: {a_few(unlisted_classes)}. They are false positives, and left out of "
            "the means."
        )
    return texts


def coverage_warnings(labeled: Array, detection_counts: Array) -> list[str]:
    """Results for a part of a data set look like those of a poor model on all of it."""
    answered = detection_counts > 0
    silent, total = int((labeled & ~answered).sum()), int(labeled.sum())
    if not answered.any():
        return ["There are no detections at all."] if total else []
    if silent <= min(max(total / 50, 2), total / 2):
        return []
    few, usual = np.quantile(detection_counts[answered], [0.1, 0.5])
    plausible = 1 / 50 if few >= MANY_DETECTIONS else 1 / 5 if usual >= MANY_DETECTIONS else 1 / 2
    if silent <= min(max(total * plausible, 2), total / 2):
        return []
    return [
        f"There is no detection in {silent:,} of {counted(total, 'image')} with objects. If the "
        f"model saw only some images, list them with {by_interface('for_images', '--images')}."
    ]


def class_warnings(matches: Matches, names: Sequence[str]) -> list[str]:
    """A class whose results were lost looks like one that the model never learned."""
    counts = np.diff(matches.ranking.class_starts)
    silent = np.flatnonzero((counts == 0) & (matches.object_counts[0] >= MANY_OBJECTS)).tolist()
    if not silent or not counts.any():
        return []
    return [
        f"There is no detection of {counted(len(silent), 'class')} with {MANY_OBJECTS} objects or "
        f"more: {a_few([names[each] for each in silent])}. Each counts as an AP of 0. Check that "
        "no results are missing."
    ]


def repeat_warnings(matches: Matches) -> list[str]:
    scores = matches.ranking.scores
    first = scores[:FEW_SCORES]  # spares nearly every run a pass over all of them
    if len(scores) % 2 or (first[::2] != first[1::2]).any() or (scores[::2] != scores[1::2]).any():
        return []
    if len(np.unique(scores)) < 20:  # constant or coarse scores pair up by themselves
        return []
    return ["Every score occurs twice. If the detections were written twice, AP is too low."]


def score_warnings(matches: Matches) -> list[str]:
    scores, starts = matches.ranking.scores, matches.ranking.class_starts
    if not len(scores):
        return []
    has_any = starts[1:] > starts[:-1]  # each class's scores are in order
    highest, lowest = (
        float(scores[starts[:-1][has_any]].max()),
        float(scores[starts[1:][has_any] - 1].min()),
    )
    if lowest >= 0 and 30 < highest <= 100:  # logits and margins stay lower
        return [
            f"The scores reach {highest:.3g}, and so seem to be in percent. AP does not mind, but "
            "a score threshold must be in percent too."
        ]
    if not LOWEST_CUT <= lowest < highest <= 1:
        return []
    # Scores that were cut pile up at the cut, where others thin out.
    near = np.count_nonzero(scores < lowest + (highest - lowest) / 10)
    cut = math.floor(lowest * 100 + 1e-3) / 100
    is_piled_up = (
        near >= max(5, len(scores) / 50)
        and len(np.unique(scores[:: len(scores) // 1000 + 1])) >= 20
    )
    if is_piled_up and np.count_nonzero(matches.true_bits[0, 0]) < matches.object_counts[0].sum():
        return [
            f"No score is below {cut:g}: the detections seem to be cut there. AP needs the low "
            "scores too, and is lower without them. Keep all from 0.001 up."
        ]
    return []
