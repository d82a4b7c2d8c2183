"""Dense codes for class and image ids, which kernels index with."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels import grouping


def number_ids(ids: Array) -> tuple[Array, Array]:
    """A code 0, 1, ... for each id (int64 or text), and the first row that has each code."""
    return grouping.number_ids(as_words(ids))


def as_words(ids: Array) -> Array:
    """A row of int64 for each id."""
    if ids.dtype.kind == "O":
        codes: dict[str, int] = {}
        numbers = [codes.setdefault(text, len(codes)) for text in ids.tolist()]
        return np.array(numbers, np.int64)[:, None]
    if ids.dtype.kind == "U":  # two characters make one word
        words = (ids.itemsize + 7) // 8
        return ids.astype(f"U{2 * words}").view(np.int64).reshape(-1, words)
    return ids[:, None]
