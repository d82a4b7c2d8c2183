"""Overlap for every kind of shape, so that IoU, NMS and matching each need one kernel for all."""

from typing import NamedTuple

import numpy as np

from detkit._compiling.bits import trailing_zeros
from detkit._core.arrays import Array
from detkit._kernels.boxes import all_sound, box_at, center_distance, intersection, iou, share
from detkit._kernels.counting import bit_count
from detkit._kernels.jit import helper, kernel
from detkit._kernels.masks import span_intersection
from detkit._kernels.polygons import polygon_intersection, polygon_intersections

POLYGONS, MASKS, DIOU_BOXES = range(3)
ROUNDING = 1e-12
WORD = 64  # bits


class Shapes(NamedTuple):
    """Enclosing boxes and true areas, in float64, with the columns that the kind needs."""

    kind: int
    boxes: Array
    areas: Array
    edges: Array = np.empty((0, 4, 4))
    spans: Array = np.empty((0, 2), np.int32)
    bounds: Array = np.empty((0, 2), np.int64)
    exponent: float = 1.0
    """For DIoU-NMS: the power to which the distance of the centers is raised."""


@helper
def _most_shared(a: Shapes, i: int, b: Shapes, j: int) -> float:
    common = intersection(box_at(a.boxes, i), box_at(b.boxes, j))
    return float(min(common, min(a.areas[i], b.areas[j])))


@helper
def _shared_pixels(a: Shapes, i: int, b: Shapes, j: int) -> float:
    ours, theirs = (a.bounds[i, 0], a.bounds[i, 1]), (b.bounds[j, 0], b.bounds[j, 1])
    return float(span_intersection(a.spans, ours[0], ours[1], b.spans, theirs[0], theirs[1]))


@helper
def _settled(common: float, a: Shapes, i: int, b: Shapes, j: int) -> float:
    """Rounding must not make polygons that only touch overlap, or identical ones differ."""
    most = _most_shared(a, i, b, j)
    slack = ROUNDING * (box_at(a.boxes, i)[4] + box_at(b.boxes, j)[4])
    return 0.0 if common < slack else most if common > most - slack else common


@helper
def rivalry(shapes: Shapes, i: int, j: int) -> float:
    """What NMS compares with its threshold."""
    if shapes.kind == DIOU_BOXES:
        box, other = box_at(shapes.boxes, i), box_at(shapes.boxes, j)
        return float(iou(box, other) - center_distance(box, other) ** shapes.exponent)
    if _most_shared(shapes, i, shapes, j) <= 0:
        return 0.0
    if shapes.kind == MASKS:
        common = _shared_pixels(shapes, i, shapes, j)
    else:
        common = polygon_intersection(shapes.edges, i, shapes.edges, j)
        common = _settled(common, shapes, i, shapes, j)
    return float(share(common, shapes.areas[i] + shapes.areas[j] - common))


@kernel
def pair_ious(
    a: Shapes, b: Shapes, a_rows: Array, b_rows: Array, crowd: Array, floor: float, out: Array
) -> None:
    """Against a crowd, an IoU is a share of the first shape alone. Below `floor` it may be 0."""
    hopeful, count = np.empty(len(out), np.int64), 0
    for pair in range(len(out)):
        i, j = a_rows[pair], b_rows[pair]
        least = a.areas[i] * floor if crowd[j] else (a.areas[i] + b.areas[j]) * floor / (1 + floor)
        most, out[pair], hopeful[count] = _most_shared(a, i, b, j), 0.0, pair
        count += most > 0 and most >= least * (1 - 1e-9)
    polygons = hopeful[: count if a.kind == POLYGONS else 0]
    commons = polygon_intersections(a.edges, a_rows, b.edges, b_rows, polygons)
    for index in range(count):
        pair = hopeful[index]
        i, j = a_rows[pair], b_rows[pair]
        if a.kind == MASKS:
            common = _shared_pixels(a, i, b, j)
        else:
            common = _settled(commons[index], a, i, b, j)
        out[pair] = share(common, a.areas[i] if crowd[j] else a.areas[i] + b.areas[j] - common)


@kernel
def touching_pairs(a: Array, b: Array) -> tuple[Array, Array, bool]:
    """The rows of `a` and of `b` whose boxes overlap, and whether all boxes are sound."""
    words = np.empty((len(a), (len(b) + WORD - 1) // WORD), np.uint64)  # a bit for each pair
    columns, count = np.empty((4, WORD)), 0
    for word in range(words.shape[1]):
        for lane in range(WORD):
            for corner in range(4):
                j = word * WORD + lane
                columns[corner, lane] = b[j, corner] if j < len(b) else np.nan
        for i in range(len(a)):
            x1, y1, x2, y2, _ = box_at(a, i)
            bits = np.uint64(0)
            for lane in range(WORD):
                across = (columns[0, lane] < x2) & (columns[2, lane] > x1)
                down = (columns[1, lane] < y2) & (columns[3, lane] > y1)
                bits |= np.uint64(across & down) << np.uint64(lane)
            words[i, word], count = bits, count + bit_count(np.int64(bits))
    a_rows, b_rows, pair = np.empty(count, np.int32), np.empty(count, np.int32), 0
    for i in range(len(a)):
        for word in range(words.shape[1]):
            bits = words[i, word]
            while bits:
                a_rows[pair], b_rows[pair] = i, word * WORD + trailing_zeros(bits)
                bits, pair = bits & (bits - np.uint64(1)), pair + 1
    return a_rows, b_rows, all_sound(a) and all_sound(b)
