"""Lines of words, as the start and the value of each word."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.json_syntax import COMMA, LINE_FEED, RETURN, SPACE
from detkit._kernels.numbers import byte_at, read_number


@helper
def _separates(byte: int, commas: bool) -> bool:
    return byte <= SPACE or (commas and byte == COMMA)


@kernel
def scan_rows(
    text: Array, stop: int, commas: bool, starts: Array, values: Array, first_words: Array
) -> tuple[int, int]:
    """Gives the counts of words and of rows. A word that is no number has the value NaN.

    The outputs may be empty: a first pass then only counts.
    """
    at = words = rows = 0
    is_new_row, fills = True, len(values) > 0
    while at < stop:
        byte = byte_at(text, at)
        if _separates(byte, commas):
            is_new_row |= byte in (LINE_FEED, RETURN)
            at += 1
            continue
        if fills:
            end, value = read_number(text, at, False)
            is_number = end >= 0 and _separates(byte_at(text, end), commas)
            starts[np.uint64(words)], values[np.uint64(words)] = at, value if is_number else np.nan
            at = max(at, end)
            if is_new_row:
                first_words[rows] = words
        while not _separates(byte_at(text, at), commas):
            at += 1
        words, rows, is_new_row = words + 1, rows + is_new_row, False
    return words, rows
