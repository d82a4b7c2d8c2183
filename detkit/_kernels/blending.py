"""Settle overlaps by changing scores or boxes: Soft-NMS and fusion."""

import math

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.boxes import Box, box_at, iou, share
from detkit._kernels.jit import helper, kernel

PAIRS_PER_CALL = 20_000_000  # a fraction of a second, after which Python can heed Ctrl-C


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
    current: Array,
    first_group: int,
    picked: int,
) -> tuple[int, int]:
    """Soft-NMS in place, within each group of `rows`. Scores that do not survive become -1.

    `rule` is the score threshold, the IoU threshold of the linear form, and the sigma of the
    Gaussian form, which is 0 for the linear.

    A call does only so much, and gives the `first_group` and `picked` with which to go on; both
    start at 0. In between, `current` holds the scores of the unfinished group.
    """
    floor, iou_threshold, sigma = rule[0], boxes.dtype.type(rule[1]), rule[2]
    columns, ious = np.empty((5, len(rows)), boxes.dtype), np.empty(len(rows), boxes.dtype)
    pairs = 0
    for group in range(first_group, len(starts) - 1):
        own = rows[starts[group] : starts[group + 1]]
        for j in range(len(own)):
            _set_column(columns, j, box_at(boxes, own[j]))
            ious[j] = 0
            if not picked:
                current[j], scores[own[j]] = scores[own[j]], -1
        for turn in range(picked, min(len(own), cap)):
            best, best_score = -1, floor
            for j in range(len(own)):
                if ious[j] > iou_threshold and current[j] > floor:
                    current[j] *= math.exp(-ious[j] * ious[j] / sigma) if sigma else 1 - ious[j]
                if current[j] > best_score:
                    best, best_score = j, current[j]
            if best < 0:
                break
            if turn and pairs > PAIRS_PER_CALL:
                return group, turn
            pairs += len(own)
            scores[own[best]], current[best] = best_score, -1
            _ious_with(box_at(boxes, own[best]), columns, ious[: len(own)])
        picked = 0
    return len(starts) - 1, 0


@kernel
def fuse_clusters(
    boxes: Array,
    weights: Array,
    rows: Array,
    starts: Array,
    iou_threshold: float,
    out: tuple[Array, Array, Array],
    done: int,
) -> int:
    """Weighted boxes fusion within each group of `rows`, which come heaviest first.

    `out` gets each row's cluster, as the row of its first member; and at that row the fused box and
    the total weight, which start as the box and as 0.

    A call does only so much, and gives the number of `rows` that are then `done`.
    """
    clusters, fused, totals = out
    leaders = np.empty(len(rows), np.int32)
    columns, ious = np.empty((5, len(rows))), np.empty(len(rows))
    pairs = 0
    for group in range(len(starts) - 1):
        if starts[group + 1] <= done:
            continue
        count = 0
        for row in rows[starts[group] : done]:  # what an earlier call left
            if clusters[row] == row:
                _set_column(columns, count, box_at(fused, row))
                leaders[count], count = row, count + 1
        for row in rows[done : starts[group + 1]]:
            if pairs > PAIRS_PER_CALL:
                return done
            _ious_with(box_at(boxes, row), columns, ious[:count])
            best, best_iou = count, iou_threshold
            for j in range(count):
                if ious[j] > best_iou:
                    best, best_iou = j, ious[j]
            if best == count:
                leaders[count], count = row, count + 1
            leader = clusters[row] = leaders[best]
            totals[leader] += weights[row]
            pull = share(weights[row], totals[leader])
            for corner in range(4):
                fused[leader, corner] += (boxes[row, corner] - fused[leader, corner]) * pull
            _set_column(columns, best, box_at(fused, leader))
            pairs, done = pairs + count, done + 1
    return done
