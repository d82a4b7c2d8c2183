"""Text files with a row of words on each line, all scanned at once."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._kernels.numbers import PADDING
from detkit._kernels.text_rows import scan_rows
from detkit.formats.faults import Fault, Faults, Place, refuse_rows
from detkit.formats.parsing.numbers import has_decimal_commas, number
from detkit.formats.parsing.padded import finish_floats
from detkit.formats.sources import Entry

MAX_BYTES = 2**32 - 1 - PADDING  # a word's place has 32 bits
NOT_A_ROW = re.compile(r"#(\s|$|.*[^\d\s]\s*$)|imagesource:|gsd:")
"""Comments, and the header of a DOTA file. A class may be called "#1"."""
_OTHER_SPACE = re.compile(r"[^\S\r\n]|\ufeff")
_EMPTY_CELL = re.compile(rb",[ \t]*,[, \t]*(?=[^\s,])")
_LINE_END = re.compile(rb"\r\n?|\n")
_REST_OF_LINE = re.compile(rb"[^\r\n]*")


def _plain(file: Entry, faults: Faults) -> bytes:
    try:
        content = file.read()
        if b"\0" in content:
            raise InputError(f"{file.name} is not UTF-8 text: save it again with that encoding")
        return content if content.isascii() else _OTHER_SPACE.sub(" ", file.text()).encode()
    except (InputError, OSError) as error:
        if not faults.reads_on:
            raise
        faults.report("malformed", Place(file), f"{error}. This file was not checked")
        return b""


def _blanked(content: bytes, file: Entry, faults: Faults) -> bytes:
    """With the lines that are to be skipped left empty, so that the others keep their numbers."""
    if not (skipped := faults.skipped_lines.get(file.path)):
        return content
    lines = enumerate(_LINE_END.split(content), start=1)
    return b"\n".join(b"" if place in skipped else line for place, line in lines)


class Rows:
    """Every line that holds something. With `commas`, those separate words too."""

    def __init__(
        self, files: Sequence[Entry], faults: Faults | None = None, commas: bool = False
    ) -> None:
        faults = faults or Faults()
        contents = [_blanked(_plain(file, faults), file, faults) for file in files]
        self.files, self._commas = files, commas
        self._line_ends: dict[int, list[int]] = {}
        self._file_ends = np.cumsum([len(each) + 1 for each in contents], dtype=np.int64)
        if len(files) and self._file_ends[-1] > MAX_BYTES:
            raise InputError("the label files together are larger than the limit of 4 GiB")
        self._content = bytearray(b"\n").join([*contents, bytes(PADDING)])
        text, stop = np.frombuffer(self._content, np.uint8), len(self._content) - PADDING
        words, rows = scan_rows(text, stop, commas, *self._outputs(0, 0))
        self._starts, self.values, first_words = self._outputs(words, rows)
        """`values` has every word's number; NaN for a word that is none."""
        scan_rows(text, stop, commas, self._starts, self.values, first_words)
        finish_floats(self.values, text)
        self._starts[-1], first_words[-1] = stop, words
        self.starts, self.widths = first_words[:-1], np.diff(first_words)
        """Each row's first word, and its count of words."""

        maybe = np.flatnonzero(np.isin(text[self._starts[self.starts]], list(b"#ig")))
        if dropped := [row for row in maybe.tolist() if NOT_A_ROW.match(self.line(row))]:
            self.starts, self.widths = (
                np.delete(each, dropped) for each in (self.starts, self.widths)
            )
        self.file_of = np.searchsorted(self._file_ends, self._starts[self.starts], "right")
        if commas and (gaps := [gap.end() for gap in _EMPTY_CELL.finditer(self._content)]):
            own = np.searchsorted(self._starts[self.starts], gaps, "right") - 1
            self.refuse(np.isin(np.arange(len(self)), own), "a number between each two commas")

    @staticmethod
    def _outputs(words: int, rows: int) -> tuple[Array, Array, Array]:
        return np.empty(words + 1, np.uint32), np.empty(words), np.empty(rows + 1, np.int64)

    def __len__(self) -> int:
        return len(self.starts)

    def line(self, row: int) -> str:
        match = _REST_OF_LINE.match(self._content, self._starts[self.starts[row]])
        return match[0].decode() if match else ""

    def where(self, row: int) -> Place:
        file = int(self.file_of[row])
        if file not in self._line_ends:
            start, stop = self._file_ends[file - 1] if file else 0, self._file_ends[file]
            ends = _LINE_END.finditer(self._content, start, stop)
            self._line_ends[file] = [each.start() for each in ends]
        before = bisect(self._line_ends[file], int(self._starts[self.starts[row]]))
        return Place(self.files[file], "line", before + 1)

    def refuse(self, is_odd: Array, expected: str, kind: str = "malformed") -> None:
        def fault(row: int) -> Fault:
            got = " ".join(self.line(row)[:200].split())[:80]
            return Fault(kind, self.where(row), f"expected {expected}; got {got!r}")

        if is_odd.any():
            refuse_rows(map(fault, np.flatnonzero(is_odd).tolist()))

    def last(self, back: int = 1) -> Array:
        """The value of each row's last word, or of one further back; NaN if there is none."""
        return np.where(
            self.widths >= back, self.values[self.starts + (self.widths - back).clip(0)], np.nan
        )

    def numbers(self, first: int | Array, fields: Sequence[str]) -> Array:
        """(row, field), from each row's word `first` on. The rows must be that wide."""
        if not len(self) or not fields:
            return np.empty((len(self), len(fields)))
        firsts: Array = self.starts + first
        runs = sliding_window_view(self.values, len(fields))
        values: Array = runs[firsts]
        if not np.isfinite(values).all():
            rows, places = np.nonzero(~np.isfinite(values))
            self._read_slowly(firsts[rows] + places, [fields[each] for each in places.tolist()])
            values = runs[firsts]
        return values

    def check_all_numbers(self, fields: Sequence[str]) -> None:
        """For rows of numbers alone. The last of the `fields` stands for any further words."""
        words = np.flatnonzero(~np.isfinite(self.values))
        rows = np.searchsorted(self.starts, words, "right") - 1
        words, rows = words[rows >= 0], rows[rows >= 0]
        places = words - self.starts[rows]
        is_in_row = places < self.widths[rows]  # the others are in comments
        names = [fields[each] for each in places[is_in_row].clip(max=len(fields) - 1).tolist()]
        self._read_slowly(words[is_in_row], names)

    def _read_slowly(self, words: Array, fields: list[str]) -> None:
        """With decimal commas, or to find the word at fault."""
        texts = self._texts(words, words + 1)
        commas = has_decimal_commas(texts)

        def faults() -> Iterator[Fault]:
            for word, text, field in zip(words.tolist(), texts, fields, strict=True):
                try:
                    self.values[word] = number(text, field, commas)
                except InputError as error:
                    row = int(np.searchsorted(self.starts, word, "right")) - 1
                    yield Fault("malformed", self.where(row), str(error))

        refuse_rows(faults(), ", ")

    def words(self, first: int | Array, stop: int | Array) -> list[str]:
        """Those words of each row, as one text."""
        return self._texts(self.starts + first, self.starts + stop)

    def _texts(self, firsts: Array, stops: Array) -> list[str]:
        view = memoryview(self._content)
        bounds = zip(self._starts[firsts].tolist(), self._starts[stops].tolist(), strict=True)
        raw = [view[start:stop].tobytes() for start, stop in bounds]
        ending = "," if self._commas else None
        cleaned = {each: " ".join(each.decode().split()).rstrip(ending) for each in set(raw)}
        return [cleaned[each] for each in raw]
