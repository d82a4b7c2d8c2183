"""A table of score thresholds by class."""

import re
from pathlib import Path

from detkit._core.errors import InputError, blaming
from detkit.formats.parsing.csv_tables import read_csv
from detkit.formats.parsing.numbers import float_or_nan
from detkit.formats.sources import entry_of
from detkit.tables.ids import Id, plain_id
from detkit.tables.thresholds import ClassThresholds

COLUMNS = {
    "class": ("id", "classid", "categoryid", "class", "name"),
    "name": ("name", "classname"),
    "threshold": ("threshold", "scorethreshold"),
}
ANY_CLASS = "*"


def read_thresholds(path: Path) -> ClassThresholds:
    """An empty threshold, or "none", leaves its class out. The class `*` stands for all others."""
    thresholds: dict[Id, float | None] = {}
    with blaming(path):
        table = read_csv(entry_of(path), COLUMNS, optional=["name"])
        keys = [plain_id(re.sub(r"^(\d+)[.,]0$", r"\1", text)) for text in table.texts("class")]
        if not keys:
            raise InputError("there are no rows below its header")
        cells = zip(table.lines, keys, table.texts("threshold", may_be_empty=True), strict=True)
        for line, key, text in cells:
            value = None if text.lower() in ("", "none") else float_or_nan(text)
            if value is not None and not 0 <= value <= 1:
                raise InputError(f"line {line}, threshold: {text!r} is not a number from 0 to 1")
            if thresholds.setdefault(key, value) != value:
                raise InputError(f"line {line}: class {key!r} has another threshold above")
        names = table.texts("name", may_be_empty=True) if "name" in table.places else []
    overall = thresholds.pop(ANY_CLASS, None)
    named = {key: name for key, name in zip(keys, names, strict=False) if name and key != ANY_CLASS}
    return ClassThresholds(thresholds, overall, named)
