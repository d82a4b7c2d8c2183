"""A table of score thresholds by class."""

from pathlib import Path

from detkit._core.errors import InputError, blaming
from detkit.formats.csv_tables import read_csv
from detkit.formats.numbers import float_or_nan
from detkit.tables.ids import Id, plain_id

COLUMNS = {
    "class": ("id", "classid", "categoryid", "class", "name"),
    "threshold": ("threshold", "scorethreshold"),
}


def read_thresholds(path: Path) -> dict[Id, float | None]:
    """An empty threshold, or "none", leaves its class out."""
    thresholds: dict[Id, float | None] = {}
    with blaming(path):
        table = read_csv(path, COLUMNS)
        cells = zip(table.texts("class"), table.texts("threshold", may_be_empty=True), strict=True)
        for (line, _), (name, text) in zip(table.rows, cells, strict=True):
            value = None if text.lower() in ("", "none") else float_or_nan(text)
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"line {line}, threshold: {text!r} is not a number from 0 to 1")
            if thresholds.setdefault(plain_id(name), value) != value:
                raise InputError(f"line {line}: class {name!r} has another threshold above")
    return thresholds
