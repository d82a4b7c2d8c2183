"""Exact greedy NMS.

Boxes are visited best first, and each is tested against the boxes kept so far in its class. Those
are held as blocks of columns, one vector instruction wide. Once a class has kept many, a hashed
grid of their centres narrows the search; both ways give the same answer.

For other `Shapes`, their enclosing boxes and areas bound the IoU from above, and only the few pairs
that pass that test are measured. Plain boxes pass None, for which Numba compiles those steps away.
"""

import math
from typing import TypeAlias

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.boxes import ZERO, Box, Real, all_sound, box_at, intersection
from detkit._kernels.jit import helper, kernel
from detkit._kernels.shapes import DIOU_BOXES, Shapes, rivalry
from detkit._kernels.sorting import best_first

BLOCK = 16
BLOCK_SIZE = 5 * BLOCK  # x1, y1, x2, y2, area
# Both from `detkit bench nms`: where the grid overtakes the blocks, and what one cell costs.
GRID_FROM = 1500
BOXES_PER_CELL = 64
SCRAMBLE = 2_654_435_761  # a prime whose multiples follow no pattern that data might have

Grid: TypeAlias = tuple[float, float, float, float, float]
"""Cells per pixel in x and y, the reach per unit of size, and the largest width and height."""


@helper
def _exceeds(box: Box, kept: Array, at: int, threshold: Real) -> bool:
    other = (
        kept[np.uint64(at)],
        kept[np.uint64(at + BLOCK)],
        kept[np.uint64(at + 2 * BLOCK)],
        kept[np.uint64(at + 3 * BLOCK)],
        kept[np.uint64(at + 4 * BLOCK)],
    )
    common = min(intersection(box, other), min(box[4], other[4]))  # a shape may not fill its box
    return bool(common / (box[4] + other[4] - common) > threshold)  # 0 / 0 exceeds nothing


@helper
def _position(slot: int) -> int:
    return (slot >> 4) * BLOCK_SIZE + (slot & (BLOCK - 1))


@helper
def _store(box: Box, kept: Array, slot: int) -> None:
    at = _position(slot)
    if slot & (BLOCK - 1) == 0:  # empty boxes fill the rest of a new block
        for offset in range(BLOCK_SIZE):
            kept[np.uint64(at + offset)] = ZERO
    for field in range(5):
        kept[np.uint64(at + field * BLOCK)] = box[field]


@helper
def _confirmed(
    shapes: Shapes | None, row: int, kept_rows: Array, slot: int, threshold: Real
) -> bool:
    if shapes is None:
        return True
    return bool(rivalry(shapes, row, kept_rows[slot]) > threshold)


@helper
def _beaten_in_block(box: Box, kept: Array, first: int, threshold: Real) -> bool:
    at, beaten = _position(first), False
    for lane in range(BLOCK):
        beaten |= _exceeds(box, kept, at + lane, threshold)
    return beaten


@helper
def _plan_grid(boxes: Array, rows: Array, threshold: float) -> Grid:
    # An IoU above t puts two centres within size * (1 - t) / 2t of each other, on each axis and
    # for either box's size. A slightly lower t allows for rounding in the IoU.
    lower = threshold * 0.9999
    reach = min((1 - lower) / (2 * lower), 1e9)
    widest = tallest = 0.0
    for row in rows:
        widest = max(widest, boxes[row, 2] - boxes[row, 0])
        tallest = max(tallest, boxes[row, 3] - boxes[row, 1])
    # The geometric mean of a sample, which one huge box among tiny ones cannot distort.
    log_width = log_height = samples = 0.0
    for sample in range(128):
        x1, y1, x2, y2, _ = box_at(boxes, rows[sample * SCRAMBLE % len(rows)])
        if x2 > x1 and y2 > y1:
            log_width += math.log(x2 - x1)
            log_height += math.log(y2 - y1)
            samples += 1
    span = 4 * min(max(reach, 0.05), 1.0)  # a typical search then covers two cells or so
    cell_width = span * math.exp(log_width / max(samples, 1.0))
    cell_height = span * math.exp(log_height / max(samples, 1.0))
    return 1 / cell_width, 1 / cell_height, reach, widest, tallest


@helper
def _cell(coordinate: float, cells_per_pixel: float) -> int:
    return math.floor(min(max(coordinate * cells_per_pixel, -1e9), 1e9))


@helper
def _cell_range(
    low: float, high: float, cells_per_pixel: float, reach: float, largest: float
) -> tuple[int, int, int]:
    """On one axis, the cell of a box's centre, and the first and last that may hold a rival's."""
    centre, size = (low + high) / 2, high - low
    distance = min(size * reach, (size + largest) * 0.5001)  # beyond that, boxes do not even touch
    return (
        _cell(centre, cells_per_pixel),
        _cell(centre - distance, cells_per_pixel),
        _cell(centre + distance, cells_per_pixel),
    )


@helper
def _bucket(x: int, y: int, group: int, bucket_count: int) -> np.uint64:
    return np.uint64((x + y * 40_503 + group * SCRAMBLE) & (bucket_count - 1))


@helper
def _first_slots(groups: Array, group_count: int, rows: Array, cap: int) -> tuple[Array, int]:
    """Where each class's kept boxes start, each at a new block, and the slots needed in all."""
    slots = np.empty(group_count, np.int64)
    slots.fill(0 if len(groups) else len(rows))
    for index in range(len(rows) if len(groups) else 0):
        slots[groups[rows[index]]] += 1
    total = 0
    for group in range(group_count):
        slots[group], total = total, total + (min(slots[group], cap) + BLOCK - 1) // BLOCK * BLOCK
    return slots, total


@helper
def _suppress(
    boxes: Array,
    shapes: Shapes | None,
    rows: Array,
    groups: Array,
    group_count: int,
    iou_threshold: float,
    cap: int,
) -> Array:
    """Those of `rows`, which come best first, that survive. No `groups` means one class."""
    threshold = boxes.dtype.type(iou_threshold)
    first_slot, slot_count = _first_slots(groups, group_count, rows, cap)
    next_slot = np.empty(group_count, np.int64)
    for group in range(group_count):
        next_slot[group] = first_slot[group]
    kept = np.empty(5 * slot_count, boxes.dtype)
    keep = np.empty(min(len(rows), cap), np.int64)
    kept_rows = rows if shapes is None else np.empty(slot_count, np.int32)

    use_grid = len(keep) >= GRID_FROM
    box_threshold = iou_threshold
    if shapes is not None and shapes.kind != DIOU_BOXES:
        box_threshold = 0.0  # shapes can overlap much where their boxes overlap little
    grid = _plan_grid(boxes, rows, box_threshold) if use_grid else (0.0, 0.0, 0.0, 0.0, 0.0)
    bucket_count = 1
    while use_grid and bucket_count < len(keep):
        bucket_count *= 2
    newest = np.empty(bucket_count, np.int32)  # each bucket is a chain of slots, newest first
    newest.fill(-1)
    older = np.empty(slot_count if use_grid else 0, np.int32)

    count = 0
    for row in rows:
        if count == cap:
            break
        box = box_at(boxes, np.uint32(row))
        if shapes is not None:
            box = box[0], box[1], box[2], box[3], shapes.areas[row]
        group = groups[np.uint32(row)] if len(groups) else 0
        first, stop = first_slot[np.uint32(group)], next_slot[np.uint32(group)]
        beaten = False
        x = y = left = right = top = bottom = 0
        if use_grid:
            x, left, right = _cell_range(np.float64(box[0]), box[2], grid[0], grid[2], grid[3])
            y, top, bottom = _cell_range(np.float64(box[1]), box[3], grid[1], grid[2], grid[4])

        if use_grid and (right - left + 1.0) * (bottom - top + 1.0) * BOXES_PER_CELL < stop - first:
            for near_y in range(top, bottom + 1):
                for near_x in range(left, right + 1):
                    slot = newest[_bucket(near_x, near_y, group, bucket_count)]
                    while slot >= 0 and not beaten:  # other classes can share the bucket
                        if first <= slot < stop and _exceeds(box, kept, _position(slot), threshold):
                            beaten = _confirmed(shapes, row, kept_rows, slot, threshold)
                        slot = older[np.uint32(slot)]
        else:
            while first < stop and not beaten:
                beaten = _beaten_in_block(box, kept, first, threshold)
                if shapes is not None and beaten:
                    beaten = False
                    for slot in range(first, min(first + BLOCK, stop)):
                        if not beaten and _exceeds(box, kept, _position(slot), threshold):
                            beaten = _confirmed(shapes, row, kept_rows, slot, threshold)
                first += BLOCK
        if beaten:
            continue

        keep[count] = row
        count += 1
        if box[4] > ZERO:  # a box without area suppresses nothing
            _store(box, kept, stop)
            if shapes is not None:
                kept_rows[stop] = row
            next_slot[np.uint32(group)] += 1
            if use_grid:
                home = _bucket(x, y, group, bucket_count)
                older[stop], newest[home] = newest[home], stop
    return keep[:count]


@kernel
def nms_if_sound(
    boxes: Array, scores: Array, groups: Array, group_count: int, iou_threshold: float, cap: int
) -> Array:
    """The rows that survive, best first; none at all if any box or score is unsound."""
    sound = all_sound(boxes)
    for row in range(len(scores)):
        sound &= abs(scores[row]) < np.inf
    rows = best_first(scores)[: len(scores) if sound else 0]
    return _suppress(boxes, None, rows, groups, group_count, iou_threshold, cap)


@kernel
def nms_by_image(
    boxes: Array,
    scores: Array,
    groups: Array,
    starts: Array,
    group_count: int,
    iou_threshold: float,
    max_candidates: int,
    cap: int,
) -> Array:
    """The rows that survive among each image's best candidates. Swapped corners overlap nothing."""
    keep, count = np.empty(len(scores), np.int64), 0
    for image in range(len(starts) - 1):
        start, stop = starts[image], starts[image + 1]
        rows = best_first(scores[start:stop])[:max_candidates]
        if iou_threshold >= 1:
            for row in rows[:cap]:
                keep[count], count = start + row, count + 1
        else:
            for kept in _suppress(
                boxes[start:stop], None, rows, groups[start:stop], group_count, iou_threshold, cap
            ):
                keep[count], count = start + kept, count + 1
    return keep[:count]


@kernel
def nms_of_shapes(
    shapes: Shapes, rows: Array, groups: Array, group_count: int, iou_threshold: float, cap: int
) -> Array:
    return _suppress(shapes.boxes, shapes, rows, groups, group_count, iou_threshold, cap)
