"""Counting for label maps and for scores."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import kernel

BLOCK = 2048
STRIDE = 16


@kernel
def count_pairs(truth: Array, predicted: Array, ignored: int, table: Array) -> bool:
    """Add to a (K + 1, K + 1) table, whose last row and column are for the ignored label.

    False if a label does not fit. Each block's cells are found first, without a branch. Label maps
    are mostly long runs, so one vector comparison then often settles a whole stride.
    """
    size, counts = np.uint32(len(table) - 1), table.reshape(-1)
    cells = np.empty(BLOCK, np.uint32)
    for start in range(0, len(truth), BLOCK):
        length, has_stray_label = min(BLOCK, len(truth) - start), False
        for lane in range(length):
            true, prediction = truth[np.uint64(start + lane)], predicted[np.uint64(start + lane)]
            is_kept, is_class = true != ignored, (true != ignored) & (prediction != ignored)
            has_stray_label |= is_kept & (np.uint64(true) >= size) | is_class & (
                np.uint64(prediction) >= size
            )
            row = np.uint32(true) if is_kept else size
            column = np.uint32(prediction) if is_class else size
            cells[lane] = np.uint32(row * np.uint32(size + 1)) + column
        if has_stray_label:
            return False
        whole = length - length % STRIDE
        for first in range(0, whole, STRIDE):
            cell, differences = cells[np.uint64(first)], np.uint32(0)
            for lane in range(STRIDE):
                differences = np.uint32(differences | cells[np.uint64(first + lane)] ^ cell)
            if differences:
                for lane in range(STRIDE):
                    counts[cells[np.uint64(first + lane)]] += 1
            else:
                counts[cell] += STRIDE
        for lane in range(whole, length):
            counts[cells[lane]] += 1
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
