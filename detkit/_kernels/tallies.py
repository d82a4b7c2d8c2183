"""Counting for label maps and for scores."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel

BLOCK = 64


@helper
def _add(table: Array, true: int, predicted: int, ignored: int, count: int) -> bool:
    """Whether the pair has a place in the table, or needs none."""
    if true == ignored:
        return True
    size = np.uint64(len(table))
    column = size if predicted == ignored else np.uint64(predicted)
    if np.uint64(true) >= size or (predicted != ignored and column >= size):
        return False
    table[np.uint64(true), column] += count
    return True


@kernel
def count_pairs(truth: Array, predicted: Array, ignored: int, table: Array) -> bool:
    """Add to a (K, K + 1) table, whose last column is for predictions of the ignored label.

    False if a label does not fit. Label maps are mostly long runs, so one vector comparison often
    settles a whole block.
    """
    fits = True
    for start in range(0, len(truth), BLOCK):
        true, guess = truth[np.uint64(start)], predicted[np.uint64(start)]
        is_run = start + BLOCK <= len(truth)
        if is_run:
            for lane in range(BLOCK):
                at = np.uint64(start + lane)
                is_run &= (truth[at] == true) & (predicted[at] == guess)
        if is_run:
            fits &= _add(table, np.int64(true), np.int64(guess), ignored, BLOCK)  # type: ignore[arg-type]
        else:
            for index in range(np.uint64(start), np.uint64(min(start + BLOCK, len(truth)))):
                fits &= _add(table, np.int64(truth[index]), np.int64(predicted[index]), ignored, 1)  # type: ignore[arg-type]
    return fits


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
