"""The arithmetic of upright boxes, in the precision that they come in.

Constants are float32: that keeps a float32 loop narrow, and widens exactly in a float64 one.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array
from detkit._kernels.jit import allocating_helper, helper, kernel

Real: TypeAlias = Any
"""float32 or float64."""
Box: TypeAlias = tuple[Real, Real, Real, Real, Real]
"""x1, y1, x2, y2, area."""

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
ASPECT_WEIGHT = np.float32(4 / math.pi**2)
IOU, IOA, GIOU, DIOU, CIOU = range(5)
LANES = 16
XYXY, XYWH, CXCYWH = range(3)


@allocating_helper
def empty_aligned(size: int, dtype: Any) -> Array:
    """Starting at a line of the cache, so that no vector straddles two."""
    spare = np.empty(size + LANES, dtype)
    start = (-np.int64(spare.ctypes.data) & 63) // spare.itemsize
    aligned: Array = spare[start : start + size]
    return aligned


@helper
def box_at(boxes: Array, row: Any) -> Box:
    x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
    return x1, y1, x2, y2, (x2 - x1) * (y2 - y1)


@helper
def all_sound(boxes: Array) -> bool:
    """Whether all is finite and no corners are swapped.

    Public kernels report this, and leave their callers to say why: on a
    hundred boxes, any check made from Python takes as long as the work itself.
    """
    sound, limit = True, boxes.dtype.type(MAX_COORDINATE)
    for i in range(len(boxes)):
        x1, y1, x2, y2, _ = box_at(boxes, i)
        sound &= (x1 > -limit) & (x1 <= x2) & (x2 < limit)
        sound &= (y1 > -limit) & (y1 <= y2) & (y2 < limit)
    return sound


@helper
def intersection(a: Box, b: Box) -> Real:
    width = min(a[2], b[2]) - max(a[0], b[0])
    height = min(a[3], b[3]) - max(a[1], b[1])
    return max(width, ZERO) * max(height, ZERO)


@helper
def share(part: Real, whole: Real) -> Real:
    """The quotient, or 0 for shapes without area."""
    return part / whole if whole > ZERO else ZERO


@helper
def iou(a: Box, b: Box) -> Real:
    common = intersection(a, b)
    return share(common, a[4] + b[4] - common)


@helper
def _hull(a: Box, b: Box) -> tuple[Real, Real]:
    return max(a[2], b[2]) - min(a[0], b[0]), max(a[3], b[3]) - min(a[1], b[1])


@helper
def center_distance(a: Box, b: Box) -> Real:
    """The squared distance between the centers, over the squared diagonal of the hull."""
    across = ((a[0] - b[0]) + (a[2] - b[2])) * HALF
    down = ((a[1] - b[1]) + (a[3] - b[3])) * HALF
    width, height = _hull(a, b)
    return share(across * across + down * down, width * width + height * height)


@helper
def _overlap(kind: int, a: Box, b: Box, aspect_gap: Real) -> Real:
    if kind == IOA:
        return share(intersection(a, b), b[4])
    plain = iou(a, b)
    if kind == IOU:
        return plain
    if kind == GIOU:
        width, height = _hull(a, b)
        union = a[4] + b[4] - intersection(a, b)
        return plain - share(width * height - union, width * height)
    mismatch = ASPECT_WEIGHT * aspect_gap * aspect_gap  # zero for DIoU
    return plain - center_distance(a, b) - share(mismatch * mismatch, ONE - plain + mismatch)


@helper
def _aspect(kind: int, box: Box) -> Real:
    return np.arctan2(box[2] - box[0], box[3] - box[1]) if kind == CIOU else ZERO


@helper
def _overlap_row(kind: int, box: Box, aspect: Real, columns: Array, out: Array) -> None:
    for j in range(len(out)):
        other = columns[0, j], columns[1, j], columns[2, j], columns[3, j], columns[4, j]
        out[j] = _overlap(kind, box, other, aspect - columns[5, j])


@helper
def _overlap_rows(a: Array, columns: Array, kind: int, step: int, flat: Array) -> None:
    for i in range(len(a)):
        box, row = box_at(a, i), flat[i * step : i * step + columns.shape[1]]
        # With a constant kind the compiler drops the other kinds' arithmetic from the loop.
        if kind == IOU:
            _overlap_row(IOU, box, ZERO, columns, row)
        elif kind == IOA:
            _overlap_row(IOA, box, ZERO, columns, row)
        elif kind == GIOU:
            _overlap_row(GIOU, box, ZERO, columns, row)
        else:
            _overlap_row(CIOU, box, _aspect(kind, box), columns, row)


@kernel
def pairwise_overlap(a: Array, b: Array, kind: int, out: Array) -> bool:
    # One array per coordinate lets the loop vectorize. A row runs on to a whole number of vectors,
    # into the next one, which then overwrites that: the few last would take as long as the rest.
    padded, flat = (len(b) + LANES - 1) // LANES * LANES, out.ravel()
    columns = empty_aligned(6 * padded, b.dtype).reshape((6, padded))
    for j in range(padded):
        other = box_at(b, min(j, len(b) - 1))
        for field in range(5):
            columns[field, j] = other[field]
        columns[5, j] = _aspect(kind, other)
    _overlap_rows(a, columns, kind, len(b), flat)
    return all_sound(a) and all_sound(b)


@kernel
def paired_overlap(a: Array, b: Array, kind: int, out: Array) -> bool:
    for i in range(len(a)):
        box, other = box_at(a, i), box_at(b, i)
        out[i] = _overlap(kind, box, other, _aspect(kind, box) - _aspect(kind, other))
    return all_sound(a) and all_sound(b)


@helper
def _convert_axis(first: Real, second: Real, source: int, target: int) -> tuple[Real, Real]:
    """One axis of a box. Whatever both formats hold is passed on untouched."""
    if source == XYXY:
        low, high, center, size = first, second, (first + second) * HALF, second - first
    elif source == XYWH:
        low, high, center, size = first, first + second, first + second * HALF, second
    else:
        low, high, center, size = first - second * HALF, first + second * HALF, first, second
    return (center if target == CXCYWH else low), (high if target == XYXY else size)


@kernel
def convert(boxes: Array, source: int, target: int, out: Array) -> None:
    """Each number's partner lies two places away. Number by number, the loop vectorizes."""
    given, made = boxes.ravel(), out.ravel()
    before, own, after, inner = given[:-4], given[2:-2], given[4:], made[2:-2]
    for place in range(len(own)):
        as_first = _convert_axis(own[place], after[place], source, target)[0]
        as_second = _convert_axis(before[place], own[place], source, target)[1]
        inner[place] = as_first if np.int32(place) & 2 else as_second
    for axis in range(2 if len(boxes) else 0):  # the numbers at the two ends
        out[0, axis] = _convert_axis(boxes[0, axis], boxes[0, axis + 2], source, target)[0]
        out[-1, axis + 2] = _convert_axis(boxes[-1, axis], boxes[-1, axis + 2], source, target)[1]


@kernel
def flip_boxes(
    boxes: Array, box_format: int, shapes: Array, flips: tuple[bool, bool], out: Array
) -> None:
    """`shapes` has the (height, width) of each box's image, or one for all. `flips` is (x, y)."""
    real = boxes.dtype.type
    for i in range(len(boxes)):
        for axis in range(2):
            low, high = _convert_axis(boxes[i, axis], boxes[i, axis + 2], box_format, XYXY)
            if flips[axis]:
                side = shapes[i if len(shapes) > 1 else 0, 1 - axis]
                low, high = real(side - high), real(side - low)
            out[i, axis], out[i, axis + 2] = _convert_axis(low, high, XYXY, box_format)
