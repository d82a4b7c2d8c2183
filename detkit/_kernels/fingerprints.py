"""Hashes that tell whether an image was sent again with the same content."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.grouping import GOLDEN_RATIO
from detkit._kernels.jit import helper, kernel


@helper
def _mix(state: np.uint64, word: np.uint64) -> np.uint64:
    state = (state + word + GOLDEN_RATIO) * GOLDEN_RATIO
    return state ^ (state >> np.uint64(29))


@kernel
def mix_spans(spans: Array, bounds: Array, hashes: Array) -> None:
    for mask in range(len(bounds)):
        for index in range(bounds[mask, 0], bounds[mask, 1]):
            word = np.uint64(spans[index, 0]) << np.uint64(32) | np.uint64(spans[index, 1])
            hashes[mask] = _mix(hashes[mask], word)


@kernel
def mix_rows(words: Array, row_hashes: Array, rows: Array, images: Array, hashes: Array) -> None:
    for row in rows:
        state = row_hashes[row]
        for column in range(words.shape[1]):
            state = _mix(state, words[row, column])
        hashes[images[row]] = _mix(hashes[images[row]], state)
