"""CSV files, as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from detkit._core.errors import InputError
from detkit._core.files import check_input

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20


@dataclass(frozen=True)
class CsvTable:
    """The rows below the header, with their line numbers, and where each wanted column is."""

    rows: list[tuple[int, list[str]]]
    places: dict[str, int]

    def texts(self, column: str) -> list[str]:
        place = self.places[column]
        cells = [row[place].strip() if place < len(row) else "" for _, row in self.rows]
        if not all(cells):
            raise InputError(f"line {self.rows[cells.index('')][0]}, {column}: the cell is empty")
        return cells

    def numbers(self, column: str) -> list[float]:
        numbers = [_number(text) for text in self.texts(column)]
        for (line, row), number in zip(self.rows, numbers, strict=True):
            if not math.isfinite(number):
                cell = row[self.places[column]]
                raise InputError(f"line {line}, {column}: {cell!r} is not a finite number")
        return numbers


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def read_text(path: Path) -> str:
    check_input(path)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text: save it again with that encoding") from None


def read_csv(
    path: Path, columns: Mapping[str, Sequence[str]], optional: Collection[str] = ()
) -> CsvTable:
    """Find the header among the first lines. `columns` gives the headings that each may have."""
    text = read_text(path)
    missing = [column for column in columns if column not in optional]
    try:
        for separator in SEPARATORS:
            reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            for header in islice(reader, MAX_TITLE_LINES):
                places = _places(header, columns)
                absent = [each for each in columns if each not in places and each not in optional]
                missing = min(missing, absent, key=len)
                if not absent:
                    rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
                    return CsvTable([each for each in rows if each[1] != header], places)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None
    raise InputError(f"expected a CSV file whose header has a column for: {', '.join(missing)}")


def _places(header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    headings = [re.sub(r"\(.*\)|[\W_]", "", cell).casefold() for cell in header]
    places = {}
    for column, spellings in columns.items():
        if spelling := next((each for each in spellings if each in headings), None):
            if headings.count(spelling) > 1:
                raise InputError(f"the header names the column {spelling!r} twice")
            places[column] = headings.index(spelling)
    return places
