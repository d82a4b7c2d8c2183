"""Lines of words or of cells, as the place and the value of each."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.json_syntax import COMMA, LINE_FEED, QUOTE, RETURN, SPACE, TAB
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


@kernel
def scan_cells(text: Array, stop: int, separator: int, bounds: Array, lines: Array) -> int:
    """Where each cell starts and stops, without the spaces around it, and each row's line from 0.

    Gives the number of rows that hold anything, or -1 at what needs a full CSV parser: a quotation
    mark, a control character, or a row that is not as wide as `bounds`. A line feed ends it.
    """
    at, rows, line, column, is_filled = 0, 0, 0, 0, False
    while at < stop:
        first, byte = at, byte_at(text, at)
        while byte != separator and byte != QUOTE and (byte >= SPACE or byte == TAB):
            at += 1
            byte = byte_at(text, at)
        last = at
        while first < last and byte_at(text, first) <= SPACE:
            first += 1
        while first < last and byte_at(text, last - 1) <= SPACE:
            last -= 1
        if byte == RETURN:
            at += 1
            byte = byte_at(text, at) if byte_at(text, at) == LINE_FEED else 0
        if (byte != separator and byte != LINE_FEED) or column == bounds.shape[1]:
            return -1
        bounds[rows, column, 0], bounds[rows, column, 1] = first, last
        at, column, is_filled = at + 1, column + 1, is_filled or first < last
        if byte == LINE_FEED:
            if is_filled and column < bounds.shape[1]:
                return -1
            lines[rows] = line
            rows, line, column, is_filled = rows + is_filled, line + 1, 0, False
    return rows


@kernel
def read_cells(text: Array, bounds: Array, column: int, out: Array) -> None:
    """Each cell's number; NaN where it holds anything else."""
    for row in range(len(out)):
        end, value = read_number(text, int(np.int64(bounds[row, column, 0])), False)
        out[row] = value if end == bounds[row, column, 1] else np.nan


@kernel
def copy_cells(text: Array, bounds: Array, column: int, out: Array) -> None:
    """Into rows of zeros, each followed by a 1: a cell may itself end in a zero byte."""
    for row in range(len(out)):
        first, length = bounds[row, column, 0], bounds[row, column, 1] - bounds[row, column, 0]
        for offset in range(length):
            out[row, offset] = text[first + offset]
        out[row, length] = 1
