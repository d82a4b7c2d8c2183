"""Which fields the scanner is to read, and its cells as checked columns."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from detkit._core.arrays import Array, as_ids
from detkit._core.errors import InputError
from detkit._core.ragged import Ragged
from detkit._core.threads import thread_map
from detkit._kernels import json_records as kernels
from detkit._kernels.json_records import ABSENT, OTHER, PLAIN
from detkit.formats.parsing.json_documents import parse_json
from detkit.formats.parsing.padded import finish_floats
from detkit.geometry.ids import number_ids
from detkit.tables.ids import respell

THREADS_FROM = 50_000  # records
SHORT_VALUE = 40  # bytes; up to here, gathering byte by byte beats a slice for each
Wanted = tuple[int, int]
"""The kind of value, and how many cells it takes."""
ID, NUMBER, VALUE, SPAN = (
    (kind, 1) for kind in (kernels.INTEGER, kernels.FLOATS, kernels.VALUE, kernels.SPAN)
)


def floats(count: int) -> Wanted:
    return kernels.FLOATS, count


PAIR, BOX = floats(2), floats(4)


class Column(NamedTuple):
    cells: Array
    """(record, width). A value of another kind than was wanted is an index into `others`."""
    kinds: Array
    others: list[Any]


class Piece(NamedTuple):
    size: int
    columns: dict[str, Column]
    """Of the fields that any record has."""
    records: Array


class Schema:
    def __init__(self, **wanted: Wanted) -> None:
        self.wanted = wanted

    @cached_property
    def fields(self) -> kernels.Fields:
        keys = np.array(list(self.wanted), f"S{max(map(len, self.wanted)) + 1}")
        kinds, widths = np.array(list(self.wanted.values()), np.int64).T.copy()
        spelled = keys.view(np.uint8).reshape(len(keys), -1)
        return kernels.Fields(spelled, kinds, widths, widths.cumsum() - widths)

    def new_cells(self, capacity: int) -> kernels.Cells:
        integers = np.empty(capacity * sum(width for _, width in self.wanted.values()), np.int64)
        kinds = np.zeros((len(self.wanted), capacity), np.uint8)
        return kernels.Cells(integers, integers.view(float), kinds, np.empty(capacity, np.int64))

    def piece(self, cells: kernels.Cells, count: int, text: Array) -> Piece:
        """With all that is needed of the text decoded, as that may not be kept."""
        columns, start = {}, 0
        highest = cells.kinds[:, :count].max(axis=1, initial=ABSENT).tolist()
        for field, (key, (kind, width)) in enumerate(self.wanted.items()):
            if highest[field] != ABSENT:
                own = cells.integers[start : start + count * width].reshape(count, width)
                column = Column(own, cells.kinds[field, :count], [])
                if highest[field] == OTHER and kind != kernels.SPAN:
                    _decode_others(column, text)
                if kind == kernels.FLOATS:
                    _finish_floats(column, text)
                columns[key] = column
            start += len(cells.records) * width
        return Piece(count, columns, cells.records[:count])


def _bounds(spans: Array) -> Array:
    return np.column_stack([spans >> 32 & 0xFFFFFFFF, spans & 0xFFFFFFFF])


def _decode_others(column: Column, text: Array) -> None:
    rows = np.flatnonzero(column.kinds == OTHER)
    spans = column.cells[rows, 0]
    is_new = np.append(True, spans[1:] != spans[:-1])
    starts, stops = _bounds(spans[is_new]).T
    ends = (lengths := stops + 1 - starts).cumsum()  # each with a byte for its comma
    if ends[-1] < SHORT_VALUE * len(ends):
        listed = text[(starts - (ends - lengths)).repeat(lengths) + np.arange(ends[-1])]
        listed[ends - 1] = ord(",")
        values = listed[:-1].tobytes()
    else:
        values = b",".join(Ragged(text, np.column_stack([starts, stops])).byte_rows())
    column.others.extend(parse_json(b"[" + values + b"]"))
    column.cells[rows] = is_new.cumsum()[:, None] - 1


def _finish_floats(column: Column, text: Array) -> None:
    if not column.kinds.all():
        column.cells[column.kinds == ABSENT] = 0
    finish_floats(column.cells.view(float), text)


def _as_numbers(value: Any, width: int) -> list[float] | None:
    listed = [value] if width == 1 else value
    if not isinstance(listed, list) or len(listed) != width:
        return None
    try:
        return [float(each) for each in listed]
    except (ValueError, TypeError, OverflowError):
        return None


def _as_id(value: Any) -> int | str | None:
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return int(value)
    return value if type(value) in (int, str) else None


class Records:
    """A list's wanted fields. Numbers may be spelled as text, and whole numbers as floats."""

    def __init__(self, schema: Schema, text: Array | None, noun: str) -> None:
        self.schema, self.text, self.noun = schema, text, noun
        self.count, self._capacity = 0, 0
        self._records: list[Array] = []
        self._columns: dict[str, Column] = {}

    def extend(self, pieces: Sequence[Piece], share: float = 1) -> None:
        """With these, that `share` of the list has been seen, which says how much room to make.

        Memory costs most when it is first touched, so pieces are moved here as they come.
        """
        starts = np.cumsum([self.count, *(piece.size for piece in pieces)]).tolist()
        if starts[-1] > self._capacity:
            self._capacity = starts[-1] if share == 1 else int(starts[-1] / share * 1.2)
            self._columns = {key: self._with_room(key) for key in self._columns}
        for piece in pieces:
            if self.text is not None:
                self._records.append(piece.records.copy())
            for key, part in piece.columns.items():
                if key not in self._columns:
                    self._columns[key] = self._with_room(key)
                if (others := self._columns[key].others) and part.others:
                    part.cells[part.kinds == OTHER] += len(others)
                others += part.others

        def move(index: int) -> None:
            rows = slice(starts[index], starts[index + 1])
            for key, part in pieces[index].columns.items():
                self._columns[key].cells[rows], self._columns[key].kinds[rows] = part[:2]

        thread_map(move, range(len(pieces)), worthwhile=starts[-1] - starts[0] >= THREADS_FROM)
        self.count = starts[-1]

    def _with_room(self, key: str) -> Column:
        cells = np.zeros((self._capacity, self.schema.wanted[key][1]), np.int64)
        kinds = np.zeros(self._capacity, np.uint8)
        if not (old := self._columns.get(key)):
            return Column(cells, kinds, [])
        cells[: self.count], kinds[: self.count] = old.cells[: self.count], old.kinds[: self.count]
        return Column(cells, kinds, old.others)

    def __len__(self) -> int:
        return self.count

    def __contains__(self, key: str) -> bool:
        """Whether any record has the field."""
        return key in self._columns

    def present(self, key: str) -> Array:
        return self._column(key).kinds != ABSENT  # type: ignore[no-any-return]

    def is_plain(self, key: str) -> bool:
        """Whether every record has just the kind of value that was wanted."""
        return key in self and bool((self._column(key).kinds == PLAIN).all())

    def _column(self, key: str, is_needed: bool = False) -> Column:
        cells, kinds, others = self._columns.get(key) or self._with_room(key)
        column = Column(cells[: self.count], kinds[: self.count], others)
        if is_needed and not column.kinds.all():
            raise InputError(f"{self.noun} {column.kinds.argmin()} has no {key}")
        return column

    def _problem(self, key: str, value: Any) -> str:
        kind, width = self.schema.wanted[key]
        numbers = "a number" if width == 1 else f"{width} numbers"
        expected = numbers if kind == kernels.FLOATS else "a whole number or text"
        return f"{key}: expected {expected}, got {json.dumps(value)[:80]}"

    def _refuse(self, key: str, other: int) -> NoReturn:
        cells, kinds, others = self._column(key)
        row = ((kinds == OTHER) & (cells[:, 0] == other)).argmax()
        raise InputError(f"{self.noun} {row}, {self._problem(key, others[other])}")

    def problems(self, key: str, is_needed: bool) -> dict[int, str]:
        """By record, all that `numbers` or `ids` would refuse."""
        (cells, kinds, others), (kind, width) = self._column(key), self.schema.wanted[key]
        absent = np.flatnonzero(kinds == ABSENT).tolist() if is_needed else []
        problems = dict.fromkeys(absent, f"it has no {key}")
        for row in np.flatnonzero(kinds == OTHER).tolist():
            value = others[cells[row, 0]]
            if (_as_numbers(value, width) if kind == kernels.FLOATS else _as_id(value)) is None:
                problems[row] = self._problem(key, value)
        return problems

    @cached_property
    def places(self) -> Array:
        """Each record's number in the file's list."""
        return np.arange(self.count)

    def without(self, rows: list[int]) -> "Records":
        if not rows:
            return self
        rest, kept = (
            Records(self.schema, self.text, self.noun),
            np.delete(np.arange(self.count), rows),
        )
        rest.count = rest._capacity = len(kept)
        rest.places, rest._records = self.places[kept], [np.concatenate(self._records)[kept]]
        for key, (cells, kinds, others) in self._columns.items():
            own = rest._columns[key] = Column(cells[kept], kinds[kept], [])
            if others:
                used, codes = np.unique(own.cells[own.kinds == OTHER, 0], return_inverse=True)
                own.cells[own.kinds == OTHER] = codes[:, None]
                own.others.extend(others[each] for each in used.tolist())
        return rest

    def numbers(self, key: str, is_needed: bool = True) -> Array:
        """(record,) or (record, width); 0 where it is absent."""
        cells, kinds, others = self._column(key, is_needed)
        values, width = cells.view(float), cells.shape[1]
        if others:
            converted = np.empty((len(others), width))
            for index, other in enumerate(others):
                if (numbers := _as_numbers(other, width)) is None:
                    self._refuse(key, index)
                converted[index] = numbers
            values, is_other = values.copy(), kinds == OTHER
            values[is_other] = converted[cells[is_other, 0]]
        return values[:, 0] if width == 1 else values

    def ids(self, key: str) -> Array:
        """Whole numbers, or text."""
        cells, _, others = self._column(key, is_needed=True)
        if not others:
            return cells[:, 0]
        distinct, codes = self.coded_ids(key)
        ids: Array = distinct[codes]
        return ids

    def coded_ids(self, key: str) -> tuple[Array, Array]:
        """The distinct ids, and each record's index into them."""
        cells, kinds, others = self._column(key, is_needed=True)
        if not others:
            codes, first_rows = number_ids(cells[:, 0])
            return cells[first_rows, 0], codes
        is_plain, values, codes = kinds == PLAIN, [], cells[:, 0].copy()
        for index, other in enumerate(others):
            if (value := _as_id(other)) is None:
                self._refuse(key, index)
            values.append(value)
        numbers, places = np.unique(codes[is_plain], return_inverse=True)
        codes[is_plain] = places + len(values)
        values += numbers.tolist()
        ids = as_ids([str(each) for each in values], key)
        has_numbers = any(type(each) is int for each in values)
        if has_numbers and all(type(each) is int and abs(each) < 2**63 for each in values):
            ids = np.array(values, np.int64)
        elif has_numbers:
            ids = respell(ids, key)
        merged, first_rows = number_ids(ids)
        return ids[first_rows], merged[codes]

    def coded_values(self, key: str) -> tuple[list[Any], Array]:
        """Values, with None last, and each record's index into them."""
        cells, kinds, others = self._column(key)
        return [*others, None], np.where(kinds == OTHER, cells[:, 0], len(others))

    def values(self, key: str) -> list[Any]:
        values, codes = self.coded_values(key)
        return [values[code] for code in codes.tolist()]

    def spans(self, key: str | None = None) -> Ragged:
        """The JSON of a field in each record, empty where it is absent; or of the whole record."""
        assert self.text is not None
        if key is None:
            return Ragged(self.text, _bounds(np.concatenate([np.empty(0, int), *self._records])))
        cells, kinds, _ = self._column(key)
        return Ragged(self.text, _bounds(np.where(kinds == OTHER, cells[:, 0], 0)))
