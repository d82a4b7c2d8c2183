"""Look at a few rows of each image, to learn whether it deserves a closer look."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.tensors import value_of

SUM, GREATEST, LEAST, MAGNITUDE, EVENNESS, SHORTER_SIDE = range(6)


@helper
def _measure(tensor: Array, table: Array, start: int, places: Array, statistic: int) -> float:
    """One number for the row whose channels lie at `places`."""
    if statistic == SHORTER_SIDE:  # of a box that is read as corners
        side = np.inf
        for axis in range(2):
            near, far = tensor[start + places[axis]], tensor[start + places[axis + 2]]
            side = min(side, value_of(far, table) - value_of(near, table))
        return side
    total, least, greatest = 0.0, np.inf, -np.inf
    for channel in range(len(places)):
        value = value_of(tensor[np.uint64(start + places[channel])], table)
        total, least, greatest = total + value, min(least, value), max(greatest, value)
    if statistic == EVENNESS:
        return least / greatest if greatest > 0 else 0.0
    if statistic == MAGNITUDE:
        return max(greatest, -least)
    return total if statistic == SUM else least if statistic == LEAST else greatest


@kernel
def first_suspect(
    tensor: Array,
    first_image: int,
    end_image: int,
    table: Array,
    image_step: int,
    places: Array,
    statistic: int,
    low: float,
    high: float,
    needed: int,
) -> int:
    """The first image in which `needed` rows measure from `low` to `high`; else `end_image`.

    `places` is (row, channel). It stops as soon as too many rows have missed, which in a fitting
    output is after a few.
    """
    for image in range(first_image, end_image):
        hits = 0
        for row in range(len(places)):
            hits += (
                low <= _measure(tensor, table, image * image_step, places[row], statistic) <= high
            )
            if hits >= needed:
                return image
            if hits + len(places) - 1 - row < needed:
                break
    return end_image
