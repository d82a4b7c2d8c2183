"""What a user should know before quoting a metric, counted so that batches add up."""

import numpy as np

from detkit._core.advice import by_interface
from detkit._core.arrays import Array
from detkit._core.errors import a_few, counted
from detkit.evaluation.join import Join
from detkit.evaluation.protocols import Protocol
from detkit.geometry.boxes import box_areas, is_inverted
from detkit.tables.ids import Id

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
    "not federated": (
        "image",
        "The ground truth does not say which classes are absent (neg_category_ids), so all of "
        "them are scored on {}.",
    ),
}


def count_warnings(joined: Join, protocol: Protocol) -> dict[str, Array]:
    """For each kind that occurs, its count in each image."""
    truth, found = joined.truth_table, joined.found_table
    images = {}
    if protocol.iou_type == "bbox":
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
            protocol.iou_type == "segm"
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


def coverage_warnings(labeled: Array, answered: Array) -> list[str]:
    """Results for a part of a data set look like those of a poor model on all of it."""
    silent, total = int((labeled & ~answered).sum()), int(labeled.sum())
    if not answered.any() or silent <= total / 2:
        return []
    return [
        f"There is no detection in {silent:,} of {counted(total, 'image')} with objects. If the "
        f"model saw only some images, list them with {by_interface('for_images', '--images')}."
    ]


def as_warnings(batches: list[dict[str, Array]], unlisted_classes: list[Id]) -> list[str]:
    warning_counts = {
        kind: sum(int(each[kind].sum()) for each in batches if kind in each) for kind in WORDING
    }
    warnings = [
        text.format(counted(warning_counts[kind], noun))
        for kind, (noun, text) in WORDING.items()
        if warning_counts[kind]
    ]
    if unlisted_classes:
        warnings.append(
            f"The detections have {counted(len(unlisted_classes), 'class')} that the ground truth "
            f"does not list: {a_few(unlisted_classes)}. They are false positives, and left out of "
            "the means."
        )
    return warnings
