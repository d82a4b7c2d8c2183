"""Dense codes for class and image ids, which kernels index with."""

from collections.abc import Iterable

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels import grouping


def number_ids(ids: Array) -> tuple[Array, Array]:
    """A code 0, 1, ... for each id (int64 or text), and the first row that has each code."""
    return grouping.number_ids(as_words(ids))


def number_rows(columns: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """`number_ids` of whole rows, from that of each column."""
    (codes, first_rows), *others = columns
    for own, own_rows in others:
        codes, first_rows = number_ids(codes.astype(np.int64) * len(own_rows) + own)
    return codes, first_rows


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
