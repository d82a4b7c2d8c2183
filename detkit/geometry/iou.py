"""Overlap between boxes, polygons and masks."""

import numpy as np

from detkit._core.arrays import FLOAT64, Array, ArrayLike, as_boxes
from detkit._core.errors import InputError, check_choice, option
from detkit._core.threads import thread_map
from detkit._kernels import boxes as kernels
from detkit._kernels.boundaries import boundary_ious
from detkit._kernels.shapes import Shapes, pair_ious, touching_pairs
from detkit.geometry.boxes import check_corners, convert_boxes
from detkit.geometry.masks import Masks, as_masks, common_shape
from detkit.geometry.polygons import measure, to_polygons

KINDS = {
    "iou": kernels.IOU,
    "ioa": kernels.IOA,
    "giou": kernels.GIOU,
    "diou": kernels.DIOU,
    "ciou": kernels.CIOU,
}
BYTES_PER_TASK = 4_000_000  # about 0.1 ms: less is not worth waking a thread for
SHAPE_PAIRS_PER_TASK = 4000


def box_iou(
    a: ArrayLike, b: ArrayLike, *, kind: str = "iou", box_format: str = "xyxy", paired: bool = False
) -> Array:
    """The intersection over union (IoU) of boxes. Boxes without area have IoU 0.

    Args:
        a: (N, 4) boxes.
        b: (M, 4) boxes.
        kind: "iou"; "ioa", the intersection over the area of the box from `b`; or the generalized,
            distance or complete IoU: "giou", "diou" or "ciou".
        box_format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh" (center and
            size).
        paired: Compare row by row, and not every pair. `a` and `b` must then be of equal length.

    Returns:
        (N, M) overlaps, or (N,) if `paired`. They are float32 if both inputs are float32 or
        float16, and else float64.

    Raises:
        InputError: If a shape is wrong, a number is not finite, or a box has a negative size.
    """
    if kind != "iou":
        check_choice("kind", kind, KINDS)
    code = KINDS[kind]
    a, b = as_boxes(a, "a"), as_boxes(b, "b")
    if box_format != "xyxy":
        a, b = convert_boxes(a, box_format, "xyxy"), convert_boxes(b, box_format, "xyxy")
    if a.itemsize != b.itemsize:
        a, b = a.astype(FLOAT64, copy=False), b.astype(FLOAT64, copy=False)
    if paired:
        if len(a) != len(b):
            raise InputError(
                f"{option('paired', True)} needs equal lengths; got {len(a)} and {len(b)} boxes"
            )
        sound = kernels.paired_overlap(a, b, code, overlaps := np.empty(len(a), a.dtype))
    elif (overlaps := np.empty((len(a), len(b)), a.dtype)).nbytes <= 1.5 * BYTES_PER_TASK:
        sound = kernels.pairwise_overlap(a, b, code, overlaps)
    else:
        sound = _in_strips(a, b, code, overlaps)
    if not sound:
        check_corners(a, "a: box")
        check_corners(b, "b: box")
    return overlaps


def _in_strips(a: Array, b: Array, kind: int, out: Array) -> bool:
    step = max(-(-len(a) // round(out.nbytes / BYTES_PER_TASK)), 64)
    strips = [slice(start, start + step) for start in range(0, len(a), step)]
    return all(
        thread_map(lambda rows: kernels.pairwise_overlap(a[rows], b, kind, out[rows]), strips)
    )


def rotated_iou(a: ArrayLike, b: ArrayLike, *, paired: bool = False) -> Array:
    """The exact IoU of rotated boxes or polygons.

    Args:
        a: (N, 5) rotated boxes, as center x, center y, width, height and angle in radians,
            clockwise on the screen; or polygons, as (N, K, 2) or (N, 2K) corners.
        b: M more, in any of those forms.
        paired: Compare row by row, and not every pair. `a` and `b` must then be of equal length.

    Returns:
        (N, M) overlaps, or (N,) if `paired`.

    Raises:
        InputError: If a shape is wrong, a number is not finite, or a box has a negative size.
    """
    return _shape_iou(measure(to_polygons(a, "a"), "a"), measure(to_polygons(b, "b"), "b"), paired)


def mask_iou(a: ArrayLike, b: ArrayLike, *, paired: bool = False) -> Array:
    """The IoU of masks.

    Args:
        a: `Masks`, or an (N, height, width) array of 0 and 1.
        b: M more, of the same height and width.
        paired: Compare row by row, and not every pair. `a` and `b` must then be of equal length.

    Returns:
        (N, M) overlaps, or (N,) if `paired`.

    Raises:
        InputError: If the masks differ in size, or are not binary.
    """
    a, b = as_masks(a, "a"), as_masks(b, "b")
    common_shape(a, b)
    return _shape_iou(a.measured, b.measured, paired)


def _shape_iou(a: Shapes, b: Shapes, paired: bool) -> Array:
    """Shapes overlap only where their enclosing boxes do."""
    no_crowds = np.zeros(len(b.boxes), bool)
    if paired:
        rows = np.arange(len(box_iou(a.boxes, b.boxes, paired=True)))  # which checks them
        return ious_of_pairs(a, b, rows, rows, no_crowds)
    a_rows, b_rows, sound = touching_pairs(a.boxes, b.boxes)
    if not sound:
        check_corners(a.boxes, "a: box")
        check_corners(b.boxes, "b: box")
    ious = np.zeros((len(a.boxes), len(b.boxes)))
    ious[a_rows, b_rows] = ious_of_pairs(a, b, a_rows, b_rows, no_crowds)
    return ious


def ious_of_pairs(
    a: Shapes, b: Shapes, a_rows: Array, b_rows: Array, crowd: Array, floor: float = 0.0
) -> Array:
    a_rows, b_rows = (rows.astype(np.int32, copy=False) for rows in (a_rows, b_rows))
    ious = np.empty(len(a_rows))
    step = SHAPE_PAIRS_PER_TASK
    thread_map(
        lambda part: pair_ious(a, b, a_rows[part], b_rows[part], crowd, floor, ious[part]),
        [slice(start, start + step) for start in range(0, len(ious), step)],
    )
    return ious


def boundary_ious_of_pairs(
    a: Masks, b: Masks, a_rows: Array, b_rows: Array, dilation_ratio: float
) -> Array:
    """Each pair's masks must be of one size."""
    heights, widths = a.shapes[a_rows].T.copy()
    depths = np.rint(dilation_ratio * np.sqrt(heights**2 + widths**2)).clip(1).astype(np.int64)
    columns, ious = (a_rows, b_rows, heights, depths), np.empty(len(a_rows))
    shapes, step = (a.measured, b.measured), SHAPE_PAIRS_PER_TASK // 4
    thread_map(
        lambda part: boundary_ious(*shapes, *(each[part] for each in (*columns, ious))),
        [slice(start, start + step) for start in range(0, len(ious), step)],
    )
    return ious
