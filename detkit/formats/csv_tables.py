"""CSV files, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from detkit._core.errors import InputError
from detkit._core.files import check_input
from detkit.formats.numbers import has_decimal_commas, number

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class CsvTable:
    """The rows below the header, with their line numbers, and where each wanted column is."""

    rows: list[tuple[int, list[str]]]
    places: dict[str, int]
    header: list[str]

    def texts(self, column: str, may_be_empty: bool = False) -> list[str]:
        place = self.places[column]
        cells = [row[place].strip() if place < len(row) else "" for _, row in self.rows]
        if not may_be_empty and not all(cells):
            raise InputError(f"{self._where(cells.index(''), column)}: the cell is empty")
        return [
            cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell
            for cell in cells
        ]

    def numbers(self, column: str) -> list[float]:
        """With a decimal point or comma."""
        cells = self.texts(column)
        commas = "," in "".join(cells) and has_decimal_commas(
            cell for _, row in self.rows for cell in row
        )
        numbers: list[float] = []
        try:
            numbers.extend(number(cell, "", commas) for cell in cells)
        except InputError as error:
            raise InputError(f"{self._where(len(numbers), column)}{error}") from None
        return numbers

    def _where(self, row: int, column: str) -> str:
        return f"line {self.rows[row][0]}, {self.header[self.places[column]].strip()}"


def as_text_cell(text: str) -> str:
    """With the apostrophe that keeps a spreadsheet from running it as a formula."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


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
                places = places_in(header, columns)
                absent = [each for each in columns if each not in places and each not in optional]
                missing = min(missing, absent, key=len)
                if not absent:
                    rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
                    for line, row in rows:
                        if len(row) < len(header) and "\n" in row[-1]:
                            start = line - row[-1].rstrip("\n").count("\n")
                            raise InputError(f"line {start}: a quotation mark is never closed")
                        if "".join(row[len(header) :]).strip():
                            raise InputError(f"line {line} has more cells than the header")
                    return CsvTable([each for each in rows if each[1] != header], places, header)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None
    first = text.lstrip().partition("\n")[0]
    raise InputError(
        f"expected a CSV file whose header has a column for: {', '.join(missing)}. "
        f"Its first line is {first[:200]!r}"
    )


def heading_key(heading: str) -> str:
    """Without case, punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)|[\W_]", "", heading).casefold()


def places_in(header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    headings = list(map(heading_key, header))
    places = {}
    for column, spellings in columns.items():
        if spelling := next((each for each in spellings if each in headings), None):
            if headings.count(spelling) > 1:
                raise InputError(f"the header names the column {spelling!r} twice")
            places[column] = headings.index(spelling)
    return places
