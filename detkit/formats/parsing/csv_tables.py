"""CSV files, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Self

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.text import spreadsheet_text
from detkit.formats.faults import Fault, Place, refuse_rows
from detkit.formats.parsing.csv_cells import Cells
from detkit.formats.parsing.numbers import has_decimal_commas, number
from detkit.formats.sources import Entry
from detkit.geometry.ids import number_rows

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")


class CsvTable:
    """The rows below the header, with their line numbers, and where each wanted column is."""

    def __init__(self, cells: Cells, places: dict[str, int], header: list[str]) -> None:
        self.cells, self.places, self.header = cells, places, header

    def __len__(self) -> int:
        return len(self.cells.lines)

    @property
    def lines(self) -> list[int]:
        lines: list[int] = self.cells.lines.tolist()
        return lines

    def take(self, rows: Array) -> Self:
        return type(self)(self.cells.take(rows), self.places, self.header)

    def distinct(self, places: Iterable[int]) -> tuple[Self, Array]:
        """The rows that differ in these columns, and each row's place among them."""
        codes, first_rows = number_rows(map(self.cells.codes, places))
        return self.take(first_rows), codes

    def where(self, row: int) -> Place:
        return Place(None, "line", int(self.cells.lines[row]))

    def texts(self, column: str, may_be_empty: bool = False) -> list[str]:
        return self.texts_at(self.places[column], may_be_empty)

    def numbers(self, column: str) -> Array:
        return self.numbers_at(self.places[column])

    def is_empty_at(self, place: int) -> Array:
        is_empty: Array = self.cells.lengths(place) == 0
        return is_empty

    def _refuse_empty(self, place: int) -> None:
        empty = np.flatnonzero(self.is_empty_at(place)).tolist()
        refuse_rows((self._fault(row, place, ": the cell is empty") for row in empty), ", ")

    def texts_at(self, place: int, may_be_empty: bool = False) -> list[str]:
        texts, codes = self.coded_texts_at(place, may_be_empty)
        by_row: list[str] = np.array(texts, object).take(codes).tolist()
        return by_row

    def coded_texts_at(self, place: int, may_be_empty: bool = False) -> tuple[list[str], Array]:
        """Texts, and each row's place among them."""
        if not may_be_empty:
            self._refuse_empty(place)
        distinct, codes = self.cells.distinct(place)
        texts = [
            cell[1:] if cell[:1] == "'" and spreadsheet_text(cell[1:]) == cell else cell
            for cell in distinct
        ]
        return texts, codes

    def numbers_at(self, place: int) -> Array:
        """With a decimal point or comma."""
        self._refuse_empty(place)
        numbers = self.cells.numbers(place)
        rest = np.flatnonzero(~np.isfinite(numbers))
        cells = self.cells.texts(place, rest)
        commas = "," in "".join(cells) and has_decimal_commas(
            cell for column in range(len(self.header)) for cell in self.cells.texts(column)
        )

        def faults() -> Iterator[Fault]:
            for row, cell in zip(rest.tolist(), cells, strict=True):
                try:
                    numbers[row] = number(cell, "", commas)
                except InputError as error:
                    yield self._fault(row, place, str(error))

        refuse_rows(faults(), ", ")
        return numbers

    def _fault(self, row: int, place: int, problem: str) -> Fault:
        return Fault("malformed", self.where(row), self.header[place].strip() + problem)


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def has_header(start: str, fits: Callable[[list[str]], bool]) -> bool:
    lines = start.splitlines()[:MAX_TITLE_LINES]
    return any(fits(re.split(f"[{SEPARATORS}]", line[:4096])) for line in lines)


def find_header(
    text: str, fits: Callable[[list[str]], bool], skipped: Collection[int] = (), added: int = 0
) -> CsvTable | None:
    """The table below the first of the first lines that `fits`, with any usual separator.

    `added` is how many lines the caller has put before the file's own.
    """
    lines = list(islice(_LINE.finditer(text), MAX_TITLE_LINES))
    try:
        for separator in SEPARATORS:
            reader = _reader((line[0] for line in lines), separator)
            for header in filter(fits, reader):
                body, first = text[lines[reader.line_num - 1].end() :], reader.line_num + 1 - added
                cells = None if skipped else Cells.scanned(body, separator, len(header), first)
                if cells is None or cells.may_repeat(header):
                    cells = _parsed(body, separator, header, first, skipped)
                return CsvTable(cells, {}, header)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num - added}: {error}") from None
    return None


def _reader(lines: Iterable[str], separator: str) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _parsed(
    body: str, separator: str, header: list[str], first_line: int, skipped: Collection[int]
) -> Cells:
    """Rows of any kind, by Python's own parser."""
    reader, width = _reader(io.StringIO(body, None), separator), len(header)
    try:
        rows = [(reader.line_num + first_line - 1, row) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num + first_line - 1}: {error}") from None
    rows = [(line, row) for line, row in rows if line not in skipped and row != header]
    for line, row in rows:
        if len(row) < width and "\n" in row[-1]:
            start = line - row[-1].rstrip("\n").count("\n")
            raise InputError(f"line {start}: a quotation mark is never closed")
    wide = (Place(None, "line", line) for line, row in rows if "".join(row[width:]).strip())
    refuse_rows((Fault("malformed", at, "has more cells than the header") for at in wide), " ")
    return Cells.of_rows([row for _, row in rows], width, [line for line, _ in rows])


def read_csv(
    file: Entry, columns: Mapping[str, Sequence[str]], optional: Collection[str] = ()
) -> CsvTable:
    """`columns` gives the headings that each may have."""
    text = file.text()
    missing = [column for column in columns if column not in optional]

    def fits(header: list[str]) -> bool:
        nonlocal missing
        places = places_in(header, columns)
        absent = [each for each in columns if each not in places and each not in optional]
        missing = min(missing, absent, key=len)
        return not absent

    if (table := find_header(text, fits)) is None:
        first = text.lstrip().partition("\n")[0]
        raise InputError(
            f"expected a CSV file whose header has a column for: {', '.join(missing)}. "
            f"Its first line is {first[:200]!r}"
        )
    table.places = places_in(table.header, columns)
    return table


def heading_key(heading: str) -> str:
    """Without case, punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)|[\W_]", "", heading[:200]).casefold()


def places_in(header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    headings = list(map(heading_key, header))
    places = {}
    for column, spellings in columns.items():
        if spelling := next((each for each in spellings if each in headings), None):
            if headings.count(spelling) > 1:
                raise InputError(f"the header names the column {spelling!r} twice")
            places[column] = headings.index(spelling)
    return places
