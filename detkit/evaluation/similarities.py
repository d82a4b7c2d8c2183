"""How alike detections and objects are. This is all that the matcher knows of their shapes."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.matching import box_pairs
from detkit.evaluation.join import Join


class Similarities(NamedTuple):
    """Pairs of a detection and an object of its image and class, and the areas of both sides.

    A detection's pairs are adjacent, with the objects in their input order. Pairs that are too
    unlike to match may be left out.
    """

    found_rows: Array
    truth_rows: Array
    values: Array
    found_areas: Array
    truth_areas: Array


def box_similarities(joined: Join, floor: float) -> Similarities:
    """IoUs of `floor` or more. Against a crowd, the overlap is a share of the detection alone."""
    truth = joined.truth_table
    found_boxes, truth_boxes = joined.found_table._xywh, truth._xywh
    count = 4 * len(found_boxes)  # untouched memory is free; a second pass makes more room
    while True:
        out = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
        count = box_pairs(
            (found_boxes, *joined.found[1:]),
            (truth_boxes, *joined.truth[1:]),
            truth.crowd,
            len(joined.classes),
            floor,
            out,
        )
        if count <= len(out[0]):
            break
    truth_areas = _areas(truth_boxes) if truth.areas is None else truth.areas
    found_rows, truth_rows, ious = (column[:count] for column in out)
    return Similarities(found_rows, truth_rows, ious, _areas(found_boxes), truth_areas)


def _areas(xywh: Array) -> Array:
    areas: Array = xywh[:, 2] * xywh[:, 3]
    return np.abs(areas, out=areas)  # a box with a negative side must still fall in some range
