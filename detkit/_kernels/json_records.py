"""A JSON list of objects, straight into a column for each wanted field.

A cell holds the number that its field should have. For any other value it holds the value's span,
`start << 32 | stop`, and Python decides what that means.
"""

from typing import NamedTuple

import numpy as np

from detkit._compiling.bits import Word, load_word
from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.json_syntax import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    LETTER_U,
    MAX_DEPTH,
    NULL,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    hexadecimal,
    skip_space,
    skip_string,
    skip_value,
    starts_with,
)
from detkit._kernels.numbers import byte_at, read_integer, read_number

INTEGER, FLOATS, VALUE, SPAN = range(4)
"""What a field should have: an integer; a float or a list of them; anything; anything, unread."""
ABSENT, PLAIN, OTHER = range(3)
"""What a cell has. A null is absent."""
MORE, ENDED, FAILED = range(3)
MOST_MEMBERS = 64  # of a record, whose keys are remembered


class Fields(NamedTuple):
    keys: Array
    """(field, byte), with at least one zero after each key."""
    wanted: Array
    widths: Array
    firsts: Array
    """How many cells of a record belong to earlier fields."""


class Cells(NamedTuple):
    """Each field's column lies in one piece, which starts at its first cell times the capacity."""

    integers: Array
    floats: Array
    """The same memory."""
    kinds: Array
    """(field, record), all `ABSENT` at first."""
    records: Array
    """The span of each."""


@helper
def _same_bytes(text: Array, at: int, other: int, length: int) -> bool:
    while length > 8:
        if load_word(text, at) != load_word(text, other):
            return False
        at, other, length = at + 8, other + 8, length - 8
    return starts_with(text, at, load_word(text, other), length)


@helper
def _field_of(text: Array, start: int, stop: int, keys: Array) -> int:
    """Which field has the key between these quotes, or -1. Keys are letters and underscores."""
    for field in range(len(keys)):
        at, place = start, 0
        while at < stop and keys[field, place]:
            character, step = byte_at(text, at), 1
            if character == BACKSLASH and byte_at(text, at + 1) == LETTER_U:
                character, step = hexadecimal(text, at + 2), 6
            if character != keys[field, place]:
                break
            at, place = at + step, place + 1
        if at == stop and not keys[field, place]:
            return field
    return -1


@helper
def _next_key(text: Array, at: int, is_first: bool, keys: Array) -> tuple[int, int]:
    """From the end of a value, or a record's brace, to the next value, and that one's field."""
    at = skip_space(text, at)
    if not is_first:
        if byte_at(text, at) != COMMA:
            return -1, -1
        at = skip_space(text, at + 1)
    stop = skip_string(text, at) if byte_at(text, at) == QUOTE else -1
    if stop < 0:
        return -1, -1
    colon = skip_space(text, stop)
    if byte_at(text, colon) != COLON:
        return -1, -1
    return skip_space(text, colon + 1), _field_of(text, at + 1, stop - 1, keys)


@helper
def _read_floats(text: Array, at: int, width: int, out: Array, cell: int) -> int:
    """One number, or for a width above 1 a list of that many."""
    is_list = width > 1
    if is_list and byte_at(text, at) != OPEN_LIST:
        return -1
    for place in range(width):
        at, out[Word(cell + place)] = read_number(text, skip_space(text, at + is_list), True)
        if at < 0 or not is_list:
            return at
        at = skip_space(text, at)
        if byte_at(text, at) != (COMMA if place + 1 < width else CLOSE_LIST):
            return -1
    return at + 1


@helper
def _note_other(text: Array, start: int, stop: int, cells: Cells, cell: int, repeats: bool) -> None:
    """A value that `repeats` the one above gets the same span, and so is decoded once."""
    above = cells.integers[cell - 1] if repeats else 0
    other, length = above >> 32 & 0xFFFFFFFF, stop - start
    is_same = above & 0xFFFFFFFF == other + length and _same_bytes(text, start, other, length)
    cells.integers[cell] = above if is_same else start << 32 | stop


@helper
def _scan_record(
    text: Array, at: int, fields: Fields, cells: Cells, row: int, known: Array, closers: Array
) -> int:
    """Records mostly spell their keys alike, so all the bytes between two values are first
    compared with those at that place in an earlier record: `known` has their start, length and
    field."""
    at, member, capacity = at + 1, 0, len(cells.records)
    while True:
        slot = Word(min(member, MOST_MEMBERS - 1))
        length, field = known[slot, 1], known[slot, 2]
        if length and _same_bytes(text, at, known[slot, 0], length):
            start = skip_space(text, at + length)
        else:
            if byte_at(text, skip_space(text, at)) == CLOSE_OBJECT:
                return skip_space(text, at) + 1
            start, field = _next_key(text, at, member == 0, fields.keys)
            if start < 0:
                return -1
            known[slot, 0], known[slot, 1], known[slot, 2] = at, start - at, field
        at, member, cell, wanted = -1, member + 1, 0, SPAN
        if field >= 0:
            wanted, width = fields.wanted[Word(field)], fields.widths[Word(field)]
            cell = fields.firsts[Word(field)] * capacity + row * width
            if wanted == INTEGER:
                at, cells.integers[Word(cell)] = read_integer(text, start)
            elif wanted == FLOATS:
                at = _read_floats(text, start, width, cells.floats, cell)
            if at >= 0:
                cells.kinds[Word(field), Word(row)] = PLAIN
                continue
        at = skip_value(text, start, closers)
        if at < 0:
            return -1
        if field >= 0:
            cells.kinds[field, row] = ABSENT if starts_with(text, start, NULL, 4) else OTHER
            repeats = (
                row > 0 and wanted in (INTEGER, VALUE) and cells.kinds[field, row - 1] == OTHER
            )
            _note_other(text, start, at, cells, cell, repeats)


@kernel
def scan_records(
    text: Array, at: int, stop: int, starts: Array, fields: Fields, cells: Cells
) -> tuple[int, int, int]:
    """The records from `at` that start before `stop`; or, if there are `starts`, one at each.

    Gives their count, the outcome, and the place of the next record, of the one that failed, or
    after the end of the list.
    """
    known, closers = np.zeros((MOST_MEMBERS, 3), np.int64), np.empty(MAX_DEPTH, np.uint8)
    for row in range(len(cells.records)):
        at = starts[row] if len(starts) else at
        if at >= stop:
            return row, MORE, at
        if byte_at(text, at) != OPEN_OBJECT:
            return row, FAILED, at
        end = _scan_record(text, at, fields, cells, row, known, closers)
        if end < 0:
            return row, FAILED, at
        cells.records[row] = at << 32 | end
        if not len(starts):
            end = skip_space(text, end)
            if byte_at(text, end) == CLOSE_LIST:
                return row + 1, ENDED, end + 1
            if byte_at(text, end) != COMMA or not byte_at(text, skip_space(text, end + 1)):
                return row, FAILED, at
            at = skip_space(text, end + 1)
    return len(cells.records), MORE, at


@kernel
def scan_number_lists(
    text: Array, starts: Array, values: Array, lengths: Array, list_counts: Array
) -> int:
    """Valid JSON at each start: a list of numbers, or a list of such lists.

    Fills in all the numbers, each innermost list's length, and how many of those each value has.
    Gives the first value that is anything else, or -1.
    """
    count = lists = 0
    for row in range(len(starts)):
        at, first_list = starts[row], lists
        if byte_at(text, at) != OPEN_LIST:
            return row
        is_nested = byte_at(text, skip_space(text, at + 1)) == OPEN_LIST
        while True:
            at, first = skip_space(text, at + is_nested), count
            if byte_at(text, at) != OPEN_LIST:
                return row
            if byte_at(text, skip_space(text, at + 1)) == CLOSE_LIST:
                at = skip_space(text, at + 1)
            while byte_at(text, at) != CLOSE_LIST:
                at, value = read_number(text, skip_space(text, at + 1), True)
                if at < 0:
                    return row
                values[Word(count)], count, at = value, count + 1, skip_space(text, at)
            if is_nested or count > first:
                lengths[lists], lists = count - first, lists + 1
            at = skip_space(text, at + 1)
            if not is_nested or byte_at(text, at) != COMMA:
                break
        list_counts[row] = lists - first_list
    return -1


@kernel
def copy_strings(text: Array, bounds: Array, out: Array, lengths: Array) -> int:
    """Valid JSON strings, without their quotes, and with one backslash for each two.

    Gives the first with another escape, or -1.
    """
    total = 0
    for row in range(len(bounds)):
        at, stop, first = bounds[row, 0] + 1, bounds[row, 1] - 1, total
        while at < stop:
            byte = byte_at(text, at)
            if byte == BACKSLASH:
                at += 1
                if byte_at(text, at) != BACKSLASH:
                    return row
            out[Word(total)], total, at = byte, total + 1, at + 1
        lengths[row] = total - first
    return -1
