"""Compare the oriented boxes or masks of two tiles, within the part that both tiles see."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.shapes import Shapes, pair_ious
from detkit.geometry.masks import Masks
from detkit.geometry.polygons import measure


def shape_agreement(shapes: Shapes, mask_height: int | None, pairs: Array, shared: Array) -> Array:
    """For each pair of rows and its shared region: their IoU there, and the share of the smaller
    one that the other covers. `mask_height` is the image's, or None for polygons."""
    distinct, region_of = np.unique(shared, axis=0, return_inverse=True)
    if mask_height is None:
        regions = measure(np.ascontiguousarray(distinct[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]))
    else:
        regions = _filled(distinct.astype(int), mask_height).measured
    first, second = np.ascontiguousarray(pairs.T)
    areas = [_common_areas(shapes, rows, regions, region_of.ravel()) for rows in (first, second)]
    smaller = np.minimum(*areas)
    # An oriented box can reach past its tile, and so meet the other outside the region.
    common = np.minimum(_common_areas(shapes, first, shapes, second), smaller)
    wholes = np.array([areas[0] + areas[1] - common, smaller])
    shares: Array = np.divide(common, wholes, out=np.zeros_like(wholes), where=wholes > 0)
    return shares


def _common_areas(shapes: Shapes, rows: Array, others: Shapes, other_rows: Array) -> Array:
    shares, as_crowds = np.empty(len(rows)), np.ones(len(others.areas), bool)
    pair_ious(shapes, others, rows, other_rows, as_crowds, 0.0, shares)
    areas: Array = shares * shapes.areas[rows]
    return areas


def _filled(boxes: Array, height: int) -> Masks:
    edges = [
        (np.arange(left, right)[:, None] * height + [top, bottom]).ravel()
        for left, top, right, bottom in boxes
    ]
    return Masks.from_edges(edges, (height, boxes[:, 2].max()))
