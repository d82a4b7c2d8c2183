"""The columns of a data frame, a Parquet file or a dict, read as those of a CSV file are."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from detkit._core.arrays import Array, as_array, as_floats
from detkit._core.errors import InputError
from detkit.formats.annotations import factorize
from detkit.geometry.ids import number_ids, number_rows


class ArrayColumns:
    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.header, self._given = list(columns), list(columns.values())
        self._rows: Array | None = None
        self._arrays: dict[int, Array] = {}

    def _column(self, place: int) -> Array:
        if place not in self._arrays:
            self._arrays[place] = _as_column(self._given[place], self.header[place])
        column = self._arrays[place]
        if column.ndim != 1 or len(column) != len(self._given[0]):
            raise InputError("the columns must be flat, and of one length")
        return column if self._rows is None else column[self._rows]

    def _codes(self, place: int) -> tuple[Array, Array]:
        """Each row's place among the column's distinct values, and the first row with each."""
        column = self._column(place)
        if column.dtype.kind == "f":
            return number_ids(column.astype(float).view(np.int64))
        if column.dtype.kind in "iub":
            return number_ids(column.astype(np.int64))
        try:
            return number_ids(column.astype(object, copy=False))
        except TypeError:
            raise InputError(f"{self.header[place]}: each cell must hold one value") from None

    def distinct(self, places: Iterable[int]) -> tuple[Self, Array]:
        """The rows that differ in these columns, and each row's place among them."""
        codes, first_rows = number_rows(map(self._codes, places))
        return self.take(first_rows), codes

    def __len__(self) -> int:
        return len(self._given[0] if self._rows is None else self._rows)

    def take(self, rows: Array) -> Self:
        taken = copy.copy(self)
        taken._rows = rows if self._rows is None else self._rows[rows]
        return taken

    def where(self, row: int) -> str:
        return f"row {row if self._rows is None else self._rows[row]}"

    def texts_at(self, place: int, may_be_empty: bool = False) -> list[str]:
        values, codes = factorize(map(str, self._column(place).tolist()))
        is_empty = self.is_empty_at(place)
        if is_empty.any() and not may_be_empty:
            raise InputError(
                f"{self.where(int(is_empty.argmax()))}, {self.header[place]}: it is empty"
            )
        is_float = self._column(place).dtype.kind == "f"
        texts = [*(each.removesuffix(".0") if is_float else each for each in values), ""]
        return [texts[code] for code in np.where(is_empty, -1, codes).tolist()]

    def numbers_at(self, place: int) -> Array:
        return as_floats(self._column(place), self.header[place])

    def is_empty_at(self, place: int) -> Array:
        column = self._column(place)
        if column.dtype.kind != "O":
            return column != column  # type: ignore[no-any-return]
        codes, first_rows = self._codes(place)
        values = column[first_rows]
        is_empty = [each is None or str(each) in ("", "<NA>") or each != each for each in values]
        return np.array(is_empty, bool)[codes]


def _as_column(given: Any, heading: str) -> Array:
    if isinstance(given, list) and not {str, np.str_}.isdisjoint(map(type, given)):
        return np.array(given, object)
    if hasattr(getattr(given, "type", None), "index_type"):
        given = given.cast(given.type.value_type)  # Arrow's categories: NumPy would fill the nulls
    return as_array(given, heading)
