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

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.box_grid import (
    FIRST_BUCKET,
    GRID_BUCKETS,
    MOST_CELLS,
    Grid,
    cell_count,
    cells_of,
    hashed,
    plan_buckets,
    plan_grid,
)
from detkit._kernels.box_tree import AFTER, Tree, enter, next_leaf, plan_tree
from detkit._kernels.boxes import ZERO, Real, all_sound, box_at
from detkit._kernels.grouping import numbered
from detkit._kernels.jit import allocating_helper, helper, kernel
from detkit._kernels.kept_boxes import (
    LENIENCE,
    Kept,
    beaten_in,
    nothing_kept,
    overlaps_beyond,
    store,
)
from detkit._kernels.shapes import DIOU_BOXES, Shapes
from detkit._kernels.sorting import best_first, sort_rows

TREE_COST = 64  # for each box, in looks at a block
GLANCE = 8  # boxes that tell whether most lie on one object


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
    classes, bucket_count = plan_buckets(groups, group_count, rows, cap)
    grid, entries = (0.0, 0.0, 0.0, 0.0), len(keep)
    if bucket_count > group_count:
        box_threshold = iou_threshold
        if shapes is not None and shapes.kind != DIOU_BOXES:
            box_threshold = 0.0  # shapes can overlap much where their boxes overlap little
        grid = plan_grid(boxes, rows, box_threshold)
        for index in range(len(rows)):
            row = index if len(rows) == len(boxes) else rows[index]  # in the order of memory
            entries += min(
                cell_count(cells_of(box_at(boxes, np.uint32(row)), grid, grid[2])), MOST_CELLS
            )
    kept = nothing_kept(boxes, shapes, rows, iou_threshold, bucket_count, entries)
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
    kept = nothing_kept(boxes, shapes, rows, iou_threshold, len(tree[1]), len(keep))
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
        beaten = beaten_in(own, kept, box, shapes, row, threshold)[0]
        node = groups[row] if len(groups) else 0
        while not beaten:
            leaf = next_leaf(tree, node, box, threshold * LENIENCE)
            if leaf < 0:
                break
            beaten = leaf != own and beaten_in(leaf, kept, box, shapes, row, threshold)[0]
            node = links[leaf, AFTER]
        if not beaten:
            keep[count], count = row, count + 1
            if box[4] > ZERO:
                blocks_used = store(own, kept, box, shapes, row, blocks_used)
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
        beaten, more = beaten_in(first, kept, box, shapes, row, threshold)
        looks += more
        if spread and not beaten:
            cells = cells_of(box, grid, grid[3])
            if cell_count(cells) > spread:
                cells = 0, 0, spread - 1, 0
            for y in range(cells[1], cells[3] + 1):
                for x in range(cells[0], cells[2] + 1):
                    if not beaten:
                        bucket = first + 1 + hashed(x, y, spread)
                        beaten, more = beaten_in(bucket, kept, box, shapes, row, threshold)
                        looks += more + 1
        if beaten:
            continue

        keep[np.uint32(count)] = row
        count += 1
        if not box[4] > ZERO:  # a box without area suppresses nothing
            continue
        cells = cells_of(box, grid, grid[2]) if spread else (0, 0, 0, 0)
        if spread and cell_count(cells) <= MOST_CELLS:
            for y in range(cells[1], cells[3] + 1):
                for x in range(cells[0], cells[2] + 1):
                    blocks_used = store(
                        first + 1 + hashed(x, y, spread), kept, box, shapes, row, blocks_used
                    )
        else:
            blocks_used = store(first, kept, box, shapes, row, blocks_used)
    return count


@helper
def _is_one_heap(boxes: Array, threshold: Real) -> bool:
    rivals, step = 0, len(boxes) // GLANCE
    for sample in range(1, GLANCE if step else 0):
        rivals += overlaps_beyond(box_at(boxes, sample * step), box_at(boxes, 0), threshold)
    return rivals > GLANCE // 2


@allocating_helper
def _contenders(boxes: Array, scores: Array, groups: Array, threshold: Real) -> Array:
    """The rows, best first. Of a heap on one object, those that the best box beats need no sort."""
    if not _is_one_heap(boxes, threshold):
        return best_first(scores)
    best, best_score = 0, scores[0]
    for row in range(len(scores)):
        if scores[row] > best_score:
            best, best_score = row, scores[row]
    rows, count, winner = np.empty(len(scores), np.int32), 0, box_at(boxes, best)
    for row in range(len(scores)):
        is_rival = row != best and (not len(groups) or groups[row] == groups[best])
        if not (is_rival and overlaps_beyond(box_at(boxes, row), winner, threshold)):
            rows[count], count = row, count + 1
    sort_rows(scores, rows[:count])
    return rows[:count]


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
    if not sound:
        return np.empty(0, np.int64)
    one = np.empty(1, np.int32)
    groups, distinct = numbered(classes) if len(classes) else (one[:0], one)
    rows = _contenders(boxes, scores, groups, boxes.dtype.type(iou_threshold))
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
