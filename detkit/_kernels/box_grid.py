"""The cells of a grid, hashed to buckets, so that NMS tests a box only against those near it."""

import math
from typing import TypeAlias

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.boxes import Box, box_at
from detkit._kernels.jit import allocating_helper, helper
from detkit._kernels.kept_boxes import LENIENCE, SAMPLES, SCRAMBLE

# From `detkit bench nms`: the boxes of a class from which the grid is faster, and for each bucket.
GRID_FROM = 500
BOXES_PER_BUCKET = 32
CELL_SPAN = 6  # in reaches of a typical box, which is then stored in two cells or so
MOST_CELLS = 64  # a kept box that reaches more goes to its class's first bucket, which all look in
FIRST_BUCKET, GRID_BUCKETS = range(2)

Grid: TypeAlias = tuple[float, float, float, float]
"""Cells per pixel in x and y; and how far, per unit of size, a box is stored and looks."""
Cells: TypeAlias = tuple[int, int, int, int]
"""Left, top, right and bottom."""


@helper
def plan_grid(boxes: Array, rows: Array, threshold: float) -> Grid:
    # An IoU above t puts two centers within size * (1 - t) / 2t of each other, on each axis and for
    # either box's size; and boxes must touch.
    lower = threshold * LENIENCE
    reach = min((1 - lower) / (2 * lower), 1.0002)
    stored = min(reach, 0.5001)
    # The geometric mean of a sample, which one huge box among tiny ones cannot distort.
    log_width = log_height = samples = 0.0
    for sample in range(SAMPLES):
        x1, y1, x2, y2, _ = box_at(boxes, rows[sample * SCRAMBLE % len(rows)])
        if x2 > x1 and y2 > y1:
            log_width += math.log(x2 - x1)
            log_height += math.log(y2 - y1)
            samples += 1
    span = CELL_SPAN * max(reach, 0.1)
    cell_width = span * math.exp(log_width / max(samples, 1.0))
    cell_height = span * math.exp(log_height / max(samples, 1.0))
    return 1 / cell_width, 1 / cell_height, stored, reach - stored


@helper
def cell_at(position: float) -> int:
    return int(min(max(position, -1e9), 1e9) + 1e9)  # positive, so that this rounds down


@helper
def cells_of(box: Box, grid: Grid, reach: float) -> Cells:
    """Those within `reach` times its size of its center."""
    x, y = (np.float64(box[0]) + box[2]) * 0.5, (np.float64(box[1]) + box[3]) * 0.5
    across, down = (np.float64(box[2]) - box[0]) * reach, (np.float64(box[3]) - box[1]) * reach
    left, top = cell_at((x - across) * grid[0]), cell_at((y - down) * grid[1])
    return left, top, cell_at((x + across) * grid[0]), cell_at((y + down) * grid[1])


@helper
def cell_count(cells: Cells) -> int:
    return max(cells[2] - cells[0] + 1, 0) * max(cells[3] - cells[1] + 1, 0)


@helper
def hashed(x: int, y: int, bucket_count: int) -> int:
    return (x + (y * SCRAMBLE >> 13)) & (bucket_count - 1)


@allocating_helper
def plan_buckets(groups: Array, group_count: int, rows: Array, cap: int) -> tuple[Array, int]:
    """Each class's first bucket and how many follow it for the grid; and how many there are."""
    classes = np.empty((group_count, 2), np.int32)
    classes.fill(0 if len(groups) else len(rows))
    for index in range(len(rows) if len(groups) and len(rows) >= GRID_FROM else 0):
        classes[np.uint32(groups[np.uint32(rows[index])]), GRID_BUCKETS] += 1
    total = 0
    for group in range(group_count):
        size = min(classes[group, GRID_BUCKETS], cap)
        count = int(size >= GRID_FROM)
        while 0 < count * BOXES_PER_BUCKET < size:
            count *= 2
        classes[group, FIRST_BUCKET], classes[group, GRID_BUCKETS] = total, count
        total += 1 + count
    return classes, total
