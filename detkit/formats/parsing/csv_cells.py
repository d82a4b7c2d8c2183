"""The cells of a CSV file as places in its bytes, so that a column needs no Python loop."""

import re
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._kernels import text_rows as kernels
from detkit._kernels.grouping import number_ids
from detkit._kernels.numbers import PADDING
from detkit.formats.parsing.padded import padded

MAX_BYTES = 2**32 - 1  # a cell's place has 32 bits
WIDEST_HASHED = 256  # bytes: every cell of a column is copied at the width of its longest
_OTHER_SPACE = re.compile(r"[^\S \t\r\n]")


class Cells(NamedTuple):
    text: Array
    bounds: Array
    """(row, column, 2), without the white space around a cell."""
    lines: Array
    """Each row's line in the file."""

    @classmethod
    def scanned(cls, body: str, separator: str, width: int, first_line: int) -> "Cells | None":
        """None unless the rows are plain: unquoted, and each of this many cells."""
        if '"' in body or (not body.isascii() and _OTHER_SPACE.search(body)):
            return None
        text, most = _as_text(f"{body}\n".encode()), body.count("\n") + 1
        if most * width > len(text):  # too few bytes for so many cells
            return None
        bounds, lines = np.empty((most, width, 2), np.uint32), np.empty(most, np.int64)
        stop = len(text) - PADDING
        count = kernels.scan_cells(text, stop, ord(separator), bounds, lines)
        return None if count < 0 else cls(text, bounds[:count], lines[:count] + first_line)

    @classmethod
    def of_rows(cls, rows: list[list[str]], width: int, lines: list[int]) -> "Cells":
        """Short rows end in empty cells."""
        cells = [
            cell.strip().encode()
            for row in rows
            for cell in [*row, *[""] * (width - len(row))][:width]
        ]
        lengths = np.fromiter(map(len, cells), np.int64, len(cells))
        ends = (lengths + 1).cumsum() - 1
        bounds = np.column_stack([ends - lengths, ends]).astype(np.uint32)
        return cls(
            _as_text(b"\n".join(cells)),
            bounds.reshape(len(rows), width, 2),
            np.array(lines, np.int64),
        )

    def may_repeat(self, header: list[str]) -> bool:
        """Files that were joined have their header again."""
        is_alike = np.ones(len(self.lines), bool)
        for column, heading in enumerate(header):
            is_alike &= self.lengths(column) == len(heading.strip().encode())
            if not is_alike.any():
                return False
        return True

    def take(self, rows: Array) -> "Cells":
        return Cells(self.text, self.bounds[rows], self.lines[rows])

    def lengths(self, column: int) -> Array:
        lengths: Array = self.bounds[:, column, 1] - self.bounds[:, column, 0]
        return lengths

    def texts(self, column: int, rows: Array | slice = slice(None)) -> list[str]:
        view = self.text.data
        return [
            str(view[start:stop], "utf-8") for start, stop in self.bounds[rows, column].tolist()
        ]

    def codes(self, column: int) -> tuple[Array, Array]:
        """A code for each row's text, and the first row with each. Long texts may get several."""
        longest, count = int(self.lengths(column).max(initial=0)), len(self.lines)
        if longest > WIDEST_HASHED:
            return np.arange(count), np.arange(count)
        words = np.zeros((count, longest // 8 + 1), np.int64)
        kernels.copy_cells(self.text, self.bounds, column, words.view(np.uint8))
        return number_ids(words)

    def distinct(self, column: int) -> tuple[list[str], Array]:
        """Texts, and each row's place among them. A text is listed once, unless some are long."""
        codes, first_rows = self.codes(column)
        return self.texts(column, first_rows), codes

    def numbers(self, column: int) -> Array:
        """NaN for a cell that is not a plain number."""
        kernels.read_cells(self.text, self.bounds, column, values := np.empty(len(self.lines)))
        return values


def _as_text(content: bytes) -> Array:
    if len(content) > MAX_BYTES:
        raise InputError("the table is larger than the limit of 4 GiB")
    return padded(content)
