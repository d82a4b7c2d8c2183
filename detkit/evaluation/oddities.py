"""What a user should know before quoting a figure, counted so that batches add up."""

from collections import Counter

import numpy as np

from detkit._core.errors import a_few, counted
from detkit.evaluation.join import Join
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.similarities import box_areas
from detkit.geometry.boxes import is_inverted
from detkit.tables.ids import Id

WORDING = {
    "inverted": ("detection", "A negative width or height makes a false positive of {}."),
    "ignored": (
        "object",
        "The ground truth marks {} to ignore. That is honoured; pycocotools would count them.",
    ),
    "mask areas": (
        "detection",
        "Sizes come from the masks. pycocotools would use the boxes, and put {} in another size "
        "range, so its figures by size may differ.",
    ),
    "not federated": (
        "image",
        "The ground truth does not say which classes are absent (neg_category_ids), so all of "
        "them are scored on {}.",
    ),
}


def count_oddities(joined: Join, protocol: Protocol) -> Counter[str]:
    truth, found = joined.truth_table, joined.found_table
    counts = {}
    if protocol.iou_type == "bbox":
        counts["inverted"] = is_inverted(found.boxes, found.box_format).sum()
    if protocol.rules == "lvis" and truth.absent_classes is None:
        counts["not federated"] = len(joined.images)
    if protocol.rules == "coco":
        counts["ignored"] = (truth.ignore & ~truth.crowd).sum()
        if (
            protocol.iou_type == "segm"
            and found.has_own_boxes
            and found.masks
            and found.areas is None
        ):
            ends = np.unique(list(protocol.area_ranges.values()))
            by_mask, by_box = (
                np.searchsorted(ends[ends > 0], each)
                for each in (found.masks.areas, box_areas(found._xywh))
            )
            counts["mask areas"] = (by_mask != by_box).sum()
    return Counter({kind: int(count) for kind, count in counts.items() if count})


def as_warnings(oddities: Counter[str], unlisted_classes: list[Id]) -> list[str]:
    warnings = [
        text.format(counted(oddities[kind], noun))
        for kind, (noun, text) in WORDING.items()
        if oddities[kind]
    ]
    if unlisted_classes:
        warnings.append(
            f"The detections have {counted(len(unlisted_classes), 'class')} that the ground truth "
            f"does not list: {a_few(unlisted_classes)}. They are false positives, and left out of "
            "the means."
        )
    return warnings
