"""Non-maximum suppression."""

from typing import NamedTuple, Self

import numpy as np

from detkit._core.arrays import (
    FLOAT64,
    Array,
    ArrayLike,
    as_cap,
    as_floats,
    as_fraction,
    as_ids,
    as_positive,
    check_column,
    check_finite,
)
from detkit._core.errors import InputError, check_choice
from detkit._kernels.blending import decay_scores
from detkit._kernels.grouping import group_rows
from detkit._kernels.nms import nms_if_sound, nms_of_shapes
from detkit._kernels.shapes import DIOU_BOXES, Shapes
from detkit._kernels.sorting import score_order
from detkit.geometry.boxes import as_corners, check_corners
from detkit.geometry.ids import as_words, number_ids
from detkit.geometry.masks import as_masks, common_shape
from detkit.geometry.polygons import measure, to_polygons

ONE_CLASS, NO_WORDS = np.empty(0, np.int32), np.empty((0, 1), np.int64)


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    classes: ArrayLike | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
) -> Array:
    """Greedy non-maximum suppression (NMS) of one image's boxes.

    IoU is compared in the boxes' precision. Equal scores keep their input order.

    Args:
        boxes: (N, 4) boxes.
        scores: (N,) scores.
        iou_threshold: One whose IoU with a kept one is greater is dropped. From 0 to 1.
        classes: (N,) class ids or names. With them, only those of one class suppress each other.
        max_detections: The most detections to keep for an image. None is no cap.
        box_format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh" (center and
            size).

    Returns:
        The int64 indices of those that are kept, best score first.

    Raises:
        InputError: If a shape is wrong, a number is not finite, or a box has a negative size.
    """
    corners = as_corners(boxes, box_format)
    scores = check_column(as_floats(scores, "scores"), "scores", len(corners))
    threshold = as_fraction(iou_threshold, "iou_threshold")
    cap = as_cap(max_detections, "max_detections")
    words = NO_WORDS if classes is None else as_words(_checked_classes(classes, len(corners)))
    keep = nms_if_sound(corners, scores, words, threshold, cap)
    if not len(keep):
        check_corners(corners, "box")
        check_finite(scores, "score")
    return keep


def diou_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    exponent: float = 1.0,
    classes: ArrayLike | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
) -> Array:
    """DIoU-NMS: like `nms`, but boxes whose centers lie apart may overlap more.

    A box is dropped when IoU - (d^2 / c^2)^exponent is greater than the threshold, where d is the
    distance of the centers and c the diagonal of the enclosing box. Darknet's `greedynms` uses 0.6.

    Args:
        boxes: (N, 4) boxes.
        scores: (N,) scores.
        iou_threshold: The threshold of that rule. From 0 to 1.
        exponent: The power of the distance term. It must be positive.
        classes: (N,) class ids or names. With them, only those of one class suppress each other.
        max_detections: The most detections to keep for an image. None is no cap.
        box_format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh" (center and
            size).

    Returns:
        The int64 indices of those that are kept, best score first.

    Raises:
        InputError: If a shape is wrong, a number is not finite, or a box has a negative size.
    """
    corners = as_corners(boxes, box_format)
    check_corners(corners, "box")
    shapes = diou_boxes(corners, as_positive(exponent, "exponent"))
    return _shape_nms(shapes, scores, iou_threshold, classes, max_detections)


def rotated_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    classes: ArrayLike | None = None,
    max_detections: int | None = None,
) -> Array:
    """Greedy NMS on the exact IoU of rotated boxes or polygons.

    Args:
        boxes: (N, 5) rotated boxes, as center x, center y, width, height and angle in radians,
            clockwise on the screen; or polygons, as (N, K, 2) or (N, 2K) corners.
        scores: (N,) scores.
        iou_threshold: One whose IoU with a kept one is greater is dropped. From 0 to 1.
        classes: (N,) class ids or names. With them, only those of one class suppress each other.
        max_detections: The most detections to keep for an image. None is no cap.

    Returns:
        The int64 indices of those that are kept, best score first.

    Raises:
        InputError: If a shape is wrong, a number is not finite, or a box has a negative size.
    """
    return _shape_nms(measure(to_polygons(boxes)), scores, iou_threshold, classes, max_detections)


def mask_nms(
    masks: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    classes: ArrayLike | None = None,
    max_detections: int | None = None,
) -> Array:
    """Greedy NMS on the IoU of masks.

    Args:
        masks: `Masks`, or an (N, height, width) array of 0 and 1.
        scores: (N,) scores.
        iou_threshold: One whose IoU with a kept one is greater is dropped. From 0 to 1.
        classes: (N,) class ids or names. With them, only those of one class suppress each other.
        max_detections: The most detections to keep for an image. None is no cap.

    Returns:
        The int64 indices of those that are kept, best score first.

    Raises:
        InputError: If the masks differ in size or are not binary, or the scores are not N finite
            numbers.
    """
    masks = as_masks(masks)
    common_shape(masks)
    return _shape_nms(masks.measured, scores, iou_threshold, classes, max_detections)


def soft_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    method: str = "gaussian",
    sigma: float = 0.5,
    iou_threshold: float = 0.3,
    score_threshold: float = 0.001,
    classes: ArrayLike | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
) -> tuple[Array, Array]:
    """Soft-NMS: lower the scores of overlapping boxes, in place of dropping them.

    Args:
        boxes: (N, 4) boxes.
        scores: (N,) scores, none of them negative.
        method: How each kept box multiplies the remaining scores: "gaussian" by exp(-IoU^2 /
            sigma), or "linear" by 1 - IoU.
        sigma: For "gaussian": a smaller one lowers scores more.
        iou_threshold: For "linear": only a greater IoU lowers a score.
        score_threshold: A box stays while its score is greater.
        classes: (N,) class ids or names. With them, only those of one class suppress each other.
        max_detections: The most detections to keep for an image. None is no cap.
        box_format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh" (center and
            size).

    Returns:
        The indices of the kept boxes and their new scores, best new score first.

    Raises:
        InputError: If a shape is wrong, a number is not finite, or a score or a box's size is
            negative.
    """
    check_choice("method", method, ("gaussian", "linear"))
    corners = as_corners(boxes, box_format)
    check_corners(corners, "box")
    scores = _checked_scores(scores, len(corners))
    if scores.min(initial=0) < 0:
        raise InputError(f"Soft-NMS scales scores, so none may be negative; got {scores.min()}")
    floor = as_fraction(score_threshold, "score_threshold")
    rule = SoftRule.of(
        method == "gaussian", floor, as_fraction(iou_threshold, "iou_threshold"), sigma
    )
    codes, class_count = _class_codes(classes, len(scores))
    return rule.apply(corners, scores, codes, class_count, as_cap(max_detections, "max_detections"))


class SoftRule(NamedTuple):
    score_threshold: float
    iou_threshold: float
    sigma: float

    @classmethod
    def of(cls, gaussian: bool, score_threshold: float, iou_threshold: float, sigma: float) -> Self:
        if gaussian:
            return cls(score_threshold, 0.0, as_positive(sigma, "sigma"))
        return cls(score_threshold, iou_threshold, 0.0)

    def apply(
        self, corners: Array, scores: Array, codes: Array, class_count: int, cap: int
    ) -> tuple[Array, Array]:
        rows = np.arange(len(scores), dtype=np.int32)
        starts = np.array([0, len(rows)], np.int32)
        if len(codes):
            rows, starts = group_rows(rows, codes, class_count)
        decayed, floor = scores.astype(FLOAT64), float(scores.dtype.type(self.score_threshold))
        rule, current = (floor, self.iou_threshold, self.sigma), np.empty(len(rows))
        group = picked = 0
        while group < len(starts) - 1:
            group, picked = decay_scores(
                corners, decayed, rows, starts, rule, cap, current, group, picked
            )
        keep = score_order(decayed)[: min(np.count_nonzero(decayed >= 0), cap)].astype(np.int64)
        return keep, decayed[keep].astype(scores.dtype)


def diou_boxes(corners: Array, exponent: float) -> Shapes:
    wide = corners.astype(FLOAT64)
    areas = (wide[:, 2] - wide[:, 0]) * (wide[:, 3] - wide[:, 1])
    return Shapes(DIOU_BOXES, wide, areas, exponent=exponent)


def _shape_nms(
    shapes: Shapes, scores: ArrayLike, threshold: float, classes: ArrayLike | None, cap: int | None
) -> Array:
    rows = score_order(_checked_scores(scores, len(shapes.areas)))
    threshold, cap = as_fraction(threshold, "iou_threshold"), as_cap(cap, "max_detections")
    return nms_of_shapes(shapes, rows, *_class_codes(classes, len(rows)), threshold, cap)


def _checked_scores(scores: ArrayLike, length: int) -> Array:
    checked = check_column(as_floats(scores, "scores"), "scores", length)
    check_finite(checked, "score")
    return checked


def _checked_classes(classes: ArrayLike, length: int) -> Array:
    return check_column(as_ids(classes, "classes"), "classes", length)


def _class_codes(classes: ArrayLike | None, length: int) -> tuple[Array, int]:
    if classes is None:
        return ONE_CLASS, 1
    codes, distinct = number_ids(_checked_classes(classes, length))
    return codes, len(distinct)
