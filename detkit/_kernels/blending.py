"""Settle overlaps by changing scores or boxes: Soft-NMS, fusion, and joining across seams."""

import math

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.boxes import Box, box_at, intersection, iou, share
from detkit._kernels.jit import helper, kernel

EDGE_MARGIN = 2.0  # pixels: a box this near a seam may have been cut by it


@helper
def _set_column(columns: Array, index: int, box: Box) -> None:
    for field in range(5):
        columns[field, index] = box[field]


@helper
def _ious_with(box: Box, columns: Array, out: Array) -> None:
    for j in range(len(out)):
        out[j] = iou(
            box, (columns[0, j], columns[1, j], columns[2, j], columns[3, j], columns[4, j])
        )


@kernel
def decay_scores(
    boxes: Array,
    scores: Array,
    rows: Array,
    starts: Array,
    rule: tuple[float, float, float],
    cap: int,
) -> None:
    """Soft-NMS in place, within each group of `rows`. Scores that do not survive become -1.

    `rule` is the score threshold, the IoU threshold of the linear form, and the sigma of the
    Gaussian form, which is 0 for the linear.
    """
    floor, iou_threshold, sigma = rule[0], boxes.dtype.type(rule[1]), rule[2]
    columns, ious = np.empty((5, len(rows)), boxes.dtype), np.empty(len(rows), boxes.dtype)
    current = np.empty(len(rows), np.float64)
    for group in range(len(starts) - 1):
        own = rows[starts[group] : starts[group + 1]]
        for j in range(len(own)):
            _set_column(columns, j, box_at(boxes, own[j]))
            current[j], scores[own[j]], ious[j] = scores[own[j]], -1, 0
        for _ in range(min(len(own), cap)):
            best, best_score = -1, floor
            for j in range(len(own)):
                if ious[j] > iou_threshold and current[j] > floor:
                    current[j] *= math.exp(-ious[j] * ious[j] / sigma) if sigma else 1 - ious[j]
                if current[j] > best_score:
                    best, best_score = j, current[j]
            if best < 0:
                break
            scores[own[best]], current[best] = best_score, -1
            _ious_with(box_at(boxes, own[best]), columns, ious[: len(own)])


@kernel
def fuse_clusters(
    boxes: Array, weights: Array, rows: Array, starts: Array, iou_threshold: float, out: Array
) -> Array:
    """Weighted boxes fusion within each group of `rows`, which come heaviest first.

    Gives each row's cluster, as the row of its first member; `out` has the fused box there.
    """
    clusters, leaders = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    columns, ious = np.empty((5, len(rows))), np.empty(len(rows))
    totals = np.empty(len(rows))
    for group in range(len(starts) - 1):
        count = 0
        for row in rows[starts[group] : starts[group + 1]]:
            _ious_with(box_at(boxes, row), columns, ious[:count])
            best, best_iou = count, iou_threshold
            for j in range(count):
                if ious[j] > best_iou:
                    best, best_iou = j, ious[j]
            if best == count:
                leaders[count], totals[count] = row, 0
                count += 1
            leader = clusters[row] = leaders[best]
            totals[best] += weights[row]
            pull = share(weights[row], totals[best])
            for corner in range(4):
                out[leader, corner] += (boxes[row, corner] - out[leader, corner]) * pull
            _set_column(columns, best, box_at(out, leader))
    return clusters


@helper
def _clipped(box: Box, to: Box) -> Box:
    x1, y1 = max(box[0], to[0]), max(box[1], to[1])
    x2, y2 = max(min(box[2], to[2]), x1), max(min(box[3], to[3]), y1)
    return x1, y1, x2, y2, (x2 - x1) * (y2 - y1)


@helper
def _runs_on(box: Box, tile: Box, neighbour: Box) -> bool:
    """Whether a box reaches an edge of its tile beyond which the neighbour goes on."""
    reaches = False
    for axis in range(2):
        reaches |= (neighbour[axis] < tile[axis]) & (box[axis] <= tile[axis] + EDGE_MARGIN)
        far = axis + 2
        reaches |= (neighbour[far] > tile[far]) & (box[far] >= tile[far] - EDGE_MARGIN)
    return reaches


@helper
def _agree(box: Box, other: Box, tile: Box, neighbour: Box, threshold: float) -> bool:
    """Of two boxes clipped to what their tiles share."""
    first_cut, second_cut = _runs_on(box, tile, neighbour), _runs_on(other, neighbour, tile)
    common = intersection(box, other)
    if first_cut and second_cut:  # the pieces of a slanting object barely overlap
        return bool(common > 0)
    if first_cut or second_cut:  # a tip is narrower than the body that contains it
        return bool(common > threshold * min(box[4], other[4]))
    return bool(iou(box, other) > threshold)


@kernel
def seam_pairs(
    boxes: Array,
    classes: Array,
    starts: Array,
    tiles: Array,
    threshold: float,
    out: Array,
) -> int:
    """Fill `out` with (row, row, IoU) for boxes of two tiles that agree on what both tiles see.

    Gives the number of pairs, even if `out` is too short for them.
    """
    count = 0
    for tile in range(len(tiles)):
        for neighbour in range(tile + 1, len(tiles) if starts[tile] < starts[tile + 1] else 0):
            here, there = box_at(tiles, tile), box_at(tiles, neighbour)
            shared = _clipped(here, there)
            for i in range(starts[tile], starts[tile + 1] if shared[4] else 0):
                box = _clipped(box_at(boxes, i), shared)
                for j in range(starts[neighbour], starts[neighbour + 1] if box[4] else 0):
                    other = _clipped(box_at(boxes, j), shared)
                    if classes[i] == classes[j] and _agree(box, other, here, there, threshold):
                        if count < len(out):
                            out[count, 0], out[count, 1], out[count, 2] = i, j, iou(box, other)
                        count += 1
    return count


@kernel
def link_pairs(pairs: Array, tile_of: Array, clusters: Array) -> None:
    """Merge the clusters of each pair in turn, unless they hold two detections of one tile.

    `clusters` starts as each row's own number. Members form a ring, so a merge is one swap.
    """
    following = np.empty(len(clusters), np.int64)
    for row in range(len(clusters)):
        following[row] = row
    seen_by = np.empty(tile_of[-1] + 1 if len(tile_of) else 0, np.int64)
    seen_by.fill(-1)
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        clash = False
        for start in (first, second):
            row = start
            while not clash:
                clash = seen_by[tile_of[row]] == pair
                seen_by[tile_of[row]], row = pair, following[row]
                if row == start:
                    break
        if not clash:
            row = second
            while clusters[row] != clusters[first]:
                clusters[row], row = clusters[first], following[row]
            following[first], following[second] = following[second], following[first]
