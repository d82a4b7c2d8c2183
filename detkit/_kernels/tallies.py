"""Counting for label maps and for scores."""

from typing import Any

import numpy as np

from detkit._compiling.bits import Word, trailing_zeros
from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel

BLOCK = 2048
STRIDE = 32
SAMPLED, MOST_RUNS = 128, 32  # labels at the start of a block, and the runs among them


@helper
def _cell(true: Any, prediction: Any, ignored: int, size: Any) -> tuple[Any, bool]:
    """Their place in the table, and whether either label is beyond it."""
    is_kept, is_class = true != ignored, (true != ignored) & (prediction != ignored)
    is_stray = is_kept & (np.uint64(true) >= size) | is_class & (np.uint64(prediction) >= size)
    row = np.uint32(true) if is_kept else size
    column = np.uint32(prediction) if is_class else size
    return np.uint32(row * np.uint32(size + 1)) + column, is_stray


@helper
def _ends_run(truth: Array, predicted: Array, index: int) -> Any:
    at, following = np.uint64(index), np.uint64(index + 1)
    return (truth[at] != truth[following]) | (predicted[at] != predicted[following])


@helper
def _has_long_runs(truth: Array, predicted: Array) -> bool:
    runs = 0
    for index in range(SAMPLED):
        runs += _ends_run(truth, predicted, index)
    return runs <= MOST_RUNS


@helper
def _count_runs(truth: Array, predicted: Array, ignored: int, size: Any, counts: Array) -> bool:
    """Of a whole block, which a label must follow. Vector comparisons find where runs end."""
    counted = 0
    for first in range(0, BLOCK, STRIDE):
        ends = np.uint32(np.uint32(first == BLOCK - STRIDE) << np.uint32(STRIDE - 1))
        for lane in range(STRIDE):
            is_end = np.uint32(_ends_run(truth, predicted, first + lane))
            ends = np.uint32(ends | is_end << np.uint32(lane))
        while ends:
            last = first + trailing_zeros(Word(ends))
            cell, is_stray = _cell(truth[Word(last)], predicted[Word(last)], ignored, size)
            if is_stray:
                return False
            counts[cell] += last + 1 - counted
            counted, ends = last + 1, np.uint32(ends & (ends - np.uint32(1)))
    return True


@helper
def _count_each(
    truth: Array, predicted: Array, ignored: int, size: Any, counts: Array, cells: Array
) -> bool:
    """Of up to a block. The cells are found first, without a branch."""
    length, has_stray = min(BLOCK, len(truth)), False
    for lane in range(length):
        cells[lane], is_stray = _cell(truth[lane], predicted[lane], ignored, size)
        has_stray |= is_stray
    if has_stray:
        return False
    for lane in range(length):
        counts[cells[lane]] += 1
    return True


@kernel
def count_pairs(truth: Array, predicted: Array, ignored: int, table: Array) -> bool:
    """Add to a (K + 1, K + 1) table, whose last row and column are for the ignored label.

    False if a label does not fit. Label maps are mostly long runs, which are counted whole. On
    shuffled labels that would take three times as long as counting each.
    """
    size, counts = np.uint32(len(table) - 1), table.reshape(-1)
    cells = np.empty(BLOCK, np.uint32)
    for start in range(0, len(truth), BLOCK):
        true, found = truth[start:], predicted[start:]
        if len(true) > BLOCK and _has_long_runs(true, found):
            fits = _count_runs(true, found, ignored, size, counts)
        else:
            fits = _count_each(true, found, ignored, size, counts, cells)
        if not fits:
            return False
    return True


@kernel
def merge_scores(positives: Array, negatives: Array, scores: Array, tp: Array, fp: Array) -> int:
    """From two rising arrays: each distinct score, falling, and the counts at or above it."""
    i, j, count = len(positives), len(negatives), 0
    while i or j:
        positive = positives[np.uint64(i - 1)] if i else -np.inf
        negative = negatives[np.uint64(j - 1)] if j else -np.inf
        score = max(positive, negative)
        i -= positive == score
        j -= negative == score
        count += count == 0 or score != scores[np.uint64(count - 1)]
        at = np.uint64(count - 1)
        scores[at], tp[at], fp[at] = score, len(positives) - i, len(negatives) - j
    return count
