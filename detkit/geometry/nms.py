"""Greedy non-maximum suppression."""

import numpy as np

from detkit._core.arrays import (
    Array,
    ArrayLike,
    as_cap,
    as_floats,
    as_fraction,
    as_ids,
    check_column,
    check_finite,
)
from detkit._kernels.nms import nms_if_sound
from detkit.geometry.boxes import as_corners, check_corners
from detkit.geometry.ids import number_ids

ONE_CLASS = np.empty(0, np.int32)


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    classes: ArrayLike | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
) -> Array:
    """The int64 indices of the boxes that greedy NMS keeps, best score first.

    A box is dropped when its IoU with a kept box is greater than `iou_threshold`, compared in the
    boxes' precision. Equal scores keep their input order. With `classes` (ids or names), only
    boxes of one class suppress each other.
    """
    corners = as_corners(boxes, box_format)
    scores = check_column(as_floats(scores, "scores"), "scores", len(corners))
    threshold = as_fraction(iou_threshold, "iou_threshold")
    cap = as_cap(max_detections, "max_detections")
    codes, class_count = ONE_CLASS, 1
    if classes is not None:
        codes, distinct = number_ids(
            check_column(as_ids(classes, "classes"), "classes", len(scores))
        )
        class_count = len(distinct)
    keep = nms_if_sound(corners, scores, codes, class_count, threshold, cap)
    if not len(keep):
        check_corners(corners, "box")
        check_finite(scores, "score")
    return keep
