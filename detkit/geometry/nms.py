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
)
from detkit._kernels.nms import greedy_nms
from detkit._kernels.sorting import score_order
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
    check_corners(corners, "box", scores)
    if classes is None:
        return greedy_nms(corners, score_order(scores), ONE_CLASS, 1, threshold, cap)
    codes, distinct = number_ids(check_column(as_ids(classes, "classes"), "classes", len(corners)))
    return greedy_nms(corners, score_order(scores), codes, len(distinct), threshold, cap)
