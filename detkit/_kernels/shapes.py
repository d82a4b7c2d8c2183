"""Overlap for every kind of shape, so that IoU, NMS and matching each need one kernel for all."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.boxes import box_at, center_distance, intersection, iou, share
from detkit._kernels.jit import helper, kernel
from detkit._kernels.masks import span_intersection
from detkit._kernels.polygons import polygon_intersection

POLYGONS, MASKS, DIOU_BOXES = range(3)
ROUNDING = 1e-12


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
def shared_area(a: Shapes, i: int, b: Shapes, j: int, least: float) -> float:
    """0 also where it cannot reach `least`."""
    box, other = box_at(a.boxes, i), box_at(b.boxes, j)
    most = min(intersection(box, other), min(a.areas[i], b.areas[j]))
    if most <= 0 or most < least:
        return 0.0
    if a.kind == MASKS:
        ours, theirs = (a.bounds[i, 0], a.bounds[i, 1]), (b.bounds[j, 0], b.bounds[j, 1])
        return float(span_intersection(a.spans, ours[0], ours[1], b.spans, theirs[0], theirs[1]))
    # Rounding must not make polygons that only touch overlap, or identical ones differ.
    common, slack = polygon_intersection(a.edges, i, b.edges, j), ROUNDING * (box[4] + other[4])
    return 0.0 if common < slack else float(most) if common > most - slack else common


@helper
def shape_iou(a: Shapes, i: int, b: Shapes, j: int, is_crowd: bool, floor: float) -> float:
    """Against a crowd, it is a share of the first shape alone. Below `floor` it may be 0."""
    least = a.areas[i] * floor if is_crowd else (a.areas[i] + b.areas[j]) * floor / (1 + floor)
    common = shared_area(a, i, b, j, least * (1 - 1e-9))
    return float(share(common, a.areas[i] if is_crowd else a.areas[i] + b.areas[j] - common))


@helper
def rivalry(shapes: Shapes, i: int, j: int) -> float:
    """What NMS compares with its threshold."""
    if shapes.kind == DIOU_BOXES:
        box, other = box_at(shapes.boxes, i), box_at(shapes.boxes, j)
        return float(iou(box, other) - center_distance(box, other) ** shapes.exponent)
    return shape_iou(shapes, i, shapes, j, False, 0.0)


@kernel
def pair_ious(
    a: Shapes, b: Shapes, a_rows: Array, b_rows: Array, crowd: Array, floor: float, out: Array
) -> None:
    for pair in range(len(out)):
        out[pair] = shape_iou(a, a_rows[pair], b, b_rows[pair], crowd[b_rows[pair]], floor)
