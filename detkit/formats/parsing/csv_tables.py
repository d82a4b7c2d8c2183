"""CSV files, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Self

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.text import spreadsheet_text
from detkit.formats.faults import Fault, Place, refuse_rows
from detkit.formats.parsing.numbers import has_decimal_commas, number
from detkit.formats.sources import Entry

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20


class CsvTable:
    """The rows below the header, with their line numbers, and where each wanted column is."""

    def __init__(
        self, rows: list[tuple[int, list[str]]], places: dict[str, int], header: list[str]
    ) -> None:
        self.rows, self.places, self.header = rows, places, header

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Array) -> Self:
        return type(self)([self.rows[row] for row in rows.tolist()], self.places, self.header)

    def where(self, row: int) -> Place:
        return Place(None, "line", self.rows[row][0])

    def texts(self, column: str, may_be_empty: bool = False) -> list[str]:
        return self.texts_at(self.places[column], may_be_empty)

    def numbers(self, column: str) -> Array:
        return self.numbers_at(self.places[column])

    def _cells(self, place: int, may_be_empty: bool) -> list[str]:
        cells = [row[place].strip() if place < len(row) else "" for _, row in self.rows]
        if not may_be_empty and not all(cells):
            empty = (row for row, cell in enumerate(cells) if not cell)
            refuse_rows((self._fault(row, place, ": the cell is empty") for row in empty), ", ")
        return cells

    def is_empty_at(self, place: int) -> Array:
        return np.array([not cell for cell in self._cells(place, may_be_empty=True)], bool)

    def texts_at(self, place: int, may_be_empty: bool = False) -> list[str]:
        return [
            cell[1:] if cell[:1] == "'" and spreadsheet_text(cell[1:]) == cell else cell
            for cell in self._cells(place, may_be_empty)
        ]

    def numbers_at(self, place: int) -> Array:
        """With a decimal point or comma."""
        cells = self._cells(place, may_be_empty=False)
        commas = "," in "".join(cells) and has_decimal_commas(
            cell for _, row in self.rows for cell in row
        )
        numbers: list[float] = []

        def faults() -> Iterator[Fault]:
            for row, cell in enumerate(cells):
                try:
                    numbers.append(number(cell, "", commas))
                except InputError as error:
                    yield self._fault(row, place, str(error))

        refuse_rows(faults(), ", ")
        return np.array(numbers, float)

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
    try:
        for separator in SEPARATORS:
            reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
            for header in filter(fits, islice(reader, MAX_TITLE_LINES)):
                rows = [(reader.line_num - added, row) for row in reader if "".join(row).strip()]
                rows = [each for each in rows if each[0] not in skipped] if skipped else rows
                for line, row in rows:
                    if len(row) < len(header) and "\n" in row[-1]:
                        start = line - row[-1].rstrip("\n").count("\n")
                        raise InputError(f"line {start}: a quotation mark is never closed")
                wide = (line for line, row in rows if "".join(row[len(header) :]).strip())
                problem = "has more cells than the header"
                refuse_rows(
                    (Fault("malformed", Place(None, "line", n), problem) for n in wide), " "
                )
                return CsvTable([each for each in rows if each[1] != header], {}, header)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num - added}: {error}") from None
    return None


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
