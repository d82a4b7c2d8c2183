"""Exact greedy NMS.

Boxes are visited best first, and each is tested against boxes kept so far in its class. Those are
held in buckets, as chains of blocks whose columns are one vector instruction wide. A small class
has one bucket. A large one also hashes the cells of a grid to more: a kept box goes to every cell
that could hold the center of a rival, so most boxes need to look in one. The answer is the same.
No one size of cell suits boxes of very different sizes. Where the grid proves slow, the work starts
over with a bucket for each leaf of a tree.

For other `Shapes`, their enclosing boxes and areas bound the IoU from above, and only the few pairs
that pass that test are measured. Plain boxes pass None, for which Numba compiles those steps away.
A thin slanted polygon fills little of its box, so where those are common, frames bound it too.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.box_tree import AFTER, Tree, enter, next_leaf, plan_tree
from detkit._kernels.boxes import ZERO, Box, Real, all_sound, box_at, empty_aligned, intersection
from detkit._kernels.grouping import numbered
from detkit._kernels.jit import allocating_helper, helper, kernel
from detkit._kernels.polygons import frame_of, may_share
from detkit._kernels.shapes import DIOU_BOXES, POLYGONS, ROUNDING, Shapes, rivalry
from detkit._kernels.sorting import best_first

BLOCK = 16
BLOCK_SIZE = 5 * BLOCK  # x1, y1, x2, y2, area
# From `detkit bench nms`: the boxes of a class from which the grid is faster, and for each bucket.
GRID_FROM = 500
BOXES_PER_BUCKET = 32
CELL_SPAN = 6  # in reaches of a typical box, which is then stored in two cells or so
MOST_CELLS = 64  # a kept box that reaches more goes to its class's first bucket, which all look in
TREE_COST = 64  # for each box, in looks at a block
THIN = 8  # frames pay where the polygons' boxes have this many times their area
FRAME_FIELDS = 7  # a frame, and the part that its polygon must share with a rival
SAMPLES = 48
LENIENCE = 0.9999  # on a threshold, to allow for rounding in the IoU
SCRAMBLE = 2_654_435_761  # a prime whose multiples follow no pattern that data might have
FIRST_BLOCK, NEXT_SLOT = range(2)
FIRST_BUCKET, GRID_BUCKETS = range(2)

Grid: TypeAlias = tuple[float, float, float, float]
"""Cells per pixel in x and y; and how far, per unit of size, a box is stored and looks."""
Cells: TypeAlias = tuple[int, int, int, int]
"""Left, top, right and bottom."""
Kept: TypeAlias = tuple[Array, Array, Array, Array, Array, Array]
"""The blocks; the block that follows each; the buckets; for shapes, each slot's row; and for thin
polygons, the frames of all rows and those of the blocks."""


@helper
def _exceeds(box: Box, blocks: Array, at: Any, threshold: Real) -> bool:
    other = (
        blocks[np.uint64(at)],
        blocks[np.uint64(at + BLOCK)],
        blocks[np.uint64(at + 2 * BLOCK)],
        blocks[np.uint64(at + 3 * BLOCK)],
        blocks[np.uint64(at + 4 * BLOCK)],
    )
    common = min(intersection(box, other), min(box[4], other[4]))  # a shape may not fill its box
    return bool(common / (box[4] + other[4] - common) > threshold)  # 0 / 0 exceeds nothing


@helper
def _frames_meet(frames: Array, row: int, framed: Array, block: int, lane: int) -> bool:
    at, own = block * FRAME_FIELDS * BLOCK + lane, np.uint32(row)
    other = (
        framed[np.uint64(at)],
        framed[np.uint64(at + BLOCK)],
        framed[np.uint64(at + 2 * BLOCK)],
        framed[np.uint64(at + 3 * BLOCK)],
        framed[np.uint64(at + 4 * BLOCK)],
        framed[np.uint64(at + 5 * BLOCK)],
    )
    frame = (
        frames[own, 0],
        frames[own, 1],
        frames[own, 2],
        frames[own, 3],
        frames[own, 4],
        frames[own, 5],
    )
    return may_share(frame, other, frames[own, 6] + framed[np.uint64(at + 6 * BLOCK)])


@helper
def _beaten_in(
    bucket: int, kept: Kept, box: Box, shapes: Shapes | None, row: int, threshold: Real
) -> tuple[bool, int]:
    """Also gives the number of blocks that it looked at."""
    blocks, following, buckets, kept_rows, frames, framed = kept
    block, looks = buckets[np.uint64(bucket), FIRST_BLOCK], 0
    while block >= 0:
        at, beaten = block * BLOCK_SIZE, False
        for lane in range(BLOCK):
            beaten |= _exceeds(box, blocks, at + lane, threshold)
        looks += 1
        if shapes is not None and beaten and len(frames):
            beaten = False
            for lane in range(BLOCK):
                beaten |= _frames_meet(frames, row, framed, block, lane)
        if beaten:
            if shapes is None:
                return True, looks
            for lane in range(BLOCK):
                if (
                    _exceeds(box, blocks, at + lane, threshold)
                    and (not len(frames) or _frames_meet(frames, row, framed, block, lane))
                    and (rivalry(shapes, row, kept_rows[block * BLOCK + lane]) > threshold)
                ):
                    return True, looks
        block = following[np.uint32(block)]
    return False, looks


@helper
def _store(
    bucket: int, kept: Kept, box: Box, shapes: Shapes | None, row: int, blocks_used: int
) -> int:
    """Gives the number of blocks now in use."""
    blocks, following, buckets, kept_rows, frames, framed = kept
    slot = buckets[np.uint64(bucket), NEXT_SLOT]
    if slot % BLOCK == 0:  # the bucket's last block is full, or it has none
        if slot:
            following[np.uint32(slot // BLOCK - 1)] = blocks_used
        else:
            buckets[np.uint64(bucket), FIRST_BLOCK] = blocks_used
        following[np.uint32(blocks_used)], slot = -1, blocks_used * BLOCK
        for offset in range(BLOCK_SIZE):  # empty boxes, which beat nothing
            blocks[np.uint64(blocks_used * BLOCK_SIZE + offset)] = ZERO
        if shapes is not None and len(frames):
            for offset in range(FRAME_FIELDS * BLOCK):  # frames that meet nothing
                framed[blocks_used * FRAME_FIELDS * BLOCK + offset] = np.nan
        blocks_used += 1
    for field in range(5):
        blocks[np.uint64(slot // BLOCK * BLOCK_SIZE + field * BLOCK + slot % BLOCK)] = box[field]
    if shapes is not None:
        kept_rows[slot] = row
        for field in range(FRAME_FIELDS if len(frames) else 0):
            framed[(slot // BLOCK * FRAME_FIELDS + field) * BLOCK + slot % BLOCK] = frames[
                row, field
            ]
    buckets[np.uint64(bucket), NEXT_SLOT] = slot + 1
    return blocks_used


@helper
def _plan_grid(boxes: Array, rows: Array, threshold: float) -> Grid:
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
def _cell(position: float) -> int:
    return int(min(max(position, -1e9), 1e9) + 1e9)  # positive, so that this rounds down


@helper
def _cells(box: Box, grid: Grid, reach: float) -> Cells:
    """Those within `reach` times its size of its center."""
    x, y = (np.float64(box[0]) + box[2]) * 0.5, (np.float64(box[1]) + box[3]) * 0.5
    across, down = (np.float64(box[2]) - box[0]) * reach, (np.float64(box[3]) - box[1]) * reach
    left, top = _cell((x - across) * grid[0]), _cell((y - down) * grid[1])
    return left, top, _cell((x + across) * grid[0]), _cell((y + down) * grid[1])


@helper
def _count(cells: Cells) -> int:
    return max(cells[2] - cells[0] + 1, 0) * max(cells[3] - cells[1] + 1, 0)


@helper
def _hashed(x: int, y: int, bucket_count: int) -> int:
    return (x + (y * SCRAMBLE >> 13)) & (bucket_count - 1)


@allocating_helper
def _plan_buckets(groups: Array, group_count: int, rows: Array, cap: int) -> tuple[Array, int]:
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


@allocating_helper
def _plan_frames(shapes: Shapes, rows: Array, threshold: float) -> Array:
    """None at all, unless the shapes are thin polygons."""
    excess = 0.0
    for sample in range(min(len(rows), SAMPLES) if shapes.kind == POLYGONS else 0):
        row = rows[sample * SCRAMBLE % len(rows)]
        excess += box_at(shapes.boxes, row)[4] - THIN * shapes.areas[row]
    frames = np.empty((len(shapes.areas) if excess > 0 else 0, FRAME_FIELDS))
    # An IoU above t needs t / (1 + t) of both areas in common, less what `shared_area` rounds up.
    part = threshold / (1 + threshold) * LENIENCE
    for row in rows[: len(frames)]:
        frame = frame_of(shapes.edges, row)
        for field in range(6):
            frames[row, field] = frame[field]
        frames[row, 6] = part * shapes.areas[row] - 4 * ROUNDING * box_at(shapes.boxes, row)[4]
    return frames


@allocating_helper
def _nothing_kept(
    boxes: Array,
    shapes: Shapes | None,
    rows: Array,
    threshold: float,
    bucket_count: int,
    entries: int,
) -> Kept:
    block_count = entries // BLOCK + min(bucket_count, entries)
    buckets = np.empty((bucket_count, 2), np.int32)
    for bucket in range(bucket_count):
        buckets[bucket, FIRST_BLOCK], buckets[bucket, NEXT_SLOT] = -1, 0
    blocks = empty_aligned(block_count * BLOCK_SIZE, boxes.dtype)
    kept_rows, frames, framed = rows, boxes, blocks  # stand-ins that nothing reads
    if shapes is not None:
        kept_rows = np.empty(block_count * BLOCK, np.int32)
        frames = _plan_frames(shapes, rows, threshold)
        if len(frames):
            framed = empty_aligned(block_count * BLOCK * FRAME_FIELDS, boxes.dtype)
    return blocks, np.empty(block_count, np.int32), buckets, kept_rows, frames, framed


@allocating_helper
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
    keep = np.empty(min(len(rows), cap), np.int64)
    classes, bucket_count = _plan_buckets(groups, group_count, rows, cap)
    grid, entries = (0.0, 0.0, 0.0, 0.0), len(keep)
    if bucket_count > group_count:
        box_threshold = iou_threshold
        if shapes is not None and shapes.kind != DIOU_BOXES:
            box_threshold = 0.0  # shapes can overlap much where their boxes overlap little
        grid = _plan_grid(boxes, rows, box_threshold)
        for index in range(len(rows)):
            row = index if len(rows) == len(boxes) else rows[index]  # in the order of memory
            entries += min(_count(_cells(box_at(boxes, np.uint32(row)), grid, grid[2])), MOST_CELLS)
    kept = _nothing_kept(boxes, shapes, rows, iou_threshold, bucket_count, entries)
    count = _visit_grid(boxes, shapes, rows, groups, classes, grid, kept, threshold, keep)
    if count < 0:
        return suppress_by_tree(boxes, shapes, rows, groups, group_count, iou_threshold, cap)
    return keep[:count]


@allocating_helper
def suppress_by_tree(
    boxes: Array,
    shapes: Shapes | None,
    rows: Array,
    groups: Array,
    group_count: int,
    iou_threshold: float,
    cap: int,
) -> Array:
    threshold = boxes.dtype.type(iou_threshold)
    keep = np.empty(min(len(rows), cap), np.int64)
    tree = plan_tree(boxes, rows, groups, group_count)
    kept = _nothing_kept(boxes, shapes, rows, iou_threshold, len(tree[1]), len(keep))
    return keep[: _visit_tree(boxes, shapes, rows, groups, tree, kept, threshold, keep)]


@helper
def _visit_tree(
    boxes: Array,
    shapes: Shapes | None,
    rows: Array,
    groups: Array,
    tree: Tree,
    kept: Kept,
    threshold: Real,
    keep: Array,
) -> int:
    links, _, leaves = tree
    count = blocks_used = 0
    for index in range(len(rows)):
        if count == len(keep):
            break
        row, own = rows[index], leaves[index]
        box = box_at(boxes, np.uint32(row))
        if shapes is not None:
            box = box[0], box[1], box[2], box[3], shapes.areas[row]
        # Its own leaf is the likeliest to hold a rival.
        beaten = _beaten_in(own, kept, box, shapes, row, threshold)[0]
        node = groups[row] if len(groups) else 0
        while not beaten:
            leaf = next_leaf(tree, node, box, threshold * LENIENCE)
            if leaf < 0:
                break
            beaten = leaf != own and _beaten_in(leaf, kept, box, shapes, row, threshold)[0]
            node = links[leaf, AFTER]
        if not beaten:
            keep[count], count = row, count + 1
            if box[4] > ZERO:
                blocks_used = _store(own, kept, box, shapes, row, blocks_used)
                enter(tree, own, box)
    return count


@helper
def _tree_pays(looks: int, visited: int, total: int, count: int, cap: int) -> bool:
    """Whether the rest, at the pace so far, would take longer than all does with a tree."""
    to_come = min(total / visited, cap / count) - 1
    return looks * to_come > TREE_COST * total


@helper
def _visit_grid(
    boxes: Array,
    shapes: Shapes | None,
    rows: Array,
    groups: Array,
    classes: Array,
    grid: Grid,
    kept: Kept,
    threshold: Real,
    keep: Array,
) -> int:
    """Gives the number kept, or -1 as soon as a tree promises to be faster."""
    if len(rows) == 0:
        return 0
    count = blocks_used = looks = 0
    # Best first is random in memory, so each box is fetched while the one before it is judged.
    upcoming = box_at(boxes, np.uint32(rows[0]))
    for index in range(len(rows)):
        if count == len(keep):
            break
        if index % 1024 == 1023 and _tree_pays(looks, index, len(rows), count, len(keep)):
            return -1
        row, box = rows[index], upcoming
        upcoming = box_at(boxes, np.uint32(rows[np.uint32(min(index + 1, len(rows) - 1))]))
        if shapes is not None:
            box = box[0], box[1], box[2], box[3], shapes.areas[row]
        group = np.uint32(groups[np.uint32(row)]) if len(groups) else np.uint32(0)
        first, spread = classes[group, FIRST_BUCKET], classes[group, GRID_BUCKETS]

        # Its own class's first bucket, and then those of the cells; or all, if that is fewer.
        beaten, more = _beaten_in(first, kept, box, shapes, row, threshold)
        looks += more
        if spread and not beaten:
            cells = _cells(box, grid, grid[3])
            if _count(cells) > spread:
                cells = 0, 0, spread - 1, 0
            for y in range(cells[1], cells[3] + 1):
                for x in range(cells[0], cells[2] + 1):
                    if not beaten:
                        bucket = first + 1 + _hashed(x, y, spread)
                        beaten, more = _beaten_in(bucket, kept, box, shapes, row, threshold)
                        looks += more + 1
        if beaten:
            continue

        keep[np.uint32(count)] = row
        count += 1
        if not box[4] > ZERO:  # a box without area suppresses nothing
            continue
        cells = _cells(box, grid, grid[2]) if spread else (0, 0, 0, 0)
        if spread and _count(cells) <= MOST_CELLS:
            for y in range(cells[1], cells[3] + 1):
                for x in range(cells[0], cells[2] + 1):
                    blocks_used = _store(
                        first + 1 + _hashed(x, y, spread), kept, box, shapes, row, blocks_used
                    )
        else:
            blocks_used = _store(first, kept, box, shapes, row, blocks_used)
    return count


@kernel
def nms_if_sound(
    boxes: Array, scores: Array, classes: Array, iou_threshold: float, cap: int
) -> Array:
    """The rows that survive, best first; none at all if any box or score is unsound.

    `classes` are as `numbered` takes them, or empty for one class.
    """
    sound = all_sound(boxes)
    for row in range(len(scores)):
        sound &= abs(scores[row]) < np.inf
    rows = best_first(scores)[: len(scores) if sound else 0]
    groups, distinct = numbered(classes) if len(classes) else (rows[:0], rows[:1])
    return _suppress(boxes, None, rows, groups, len(distinct), iou_threshold, cap)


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
