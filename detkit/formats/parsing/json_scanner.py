"""Long JSON lists of records to columns, a piece at a time and on threads.

A thread cannot know where a record starts, so it guesses: at the first `}, {` of its piece. Its
work is used only if the records before it end exactly there, and is otherwise done again.
"""

import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NoReturn

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.threads import get_num_threads, thread_map
from detkit._kernels import json_records as kernels
from detkit._kernels.json_records import ENDED, FAILED, MORE
from detkit._kernels.json_syntax import end_of_value
from detkit._kernels.numbers import PADDING
from detkit.formats.parsing.json_columns import Piece, Records, Schema
from detkit.formats.parsing.json_documents import parse_json
from detkit.formats.parsing.padded import new_text, padded
from detkit.formats.sources import Entry

PIECE_BYTES = 1 << 20  # a piece and its columns then stay in the processor's cache
PIECES_AT_ONCE = 8  # for each thread; their memory then serves the next ones
OVERLAP_BYTES = 1 << 14  # read beyond a piece, for the record that its end cuts
SMALLEST_RECORD = 48  # bytes, as a guess: a piece of smaller ones takes several calls
_BETWEEN_RECORDS = re.compile(rb"\}[ \t\n\r]*,[ \t\n\r]*\{")
_SPACE = re.compile(rb"[ \t\n\r]*")
_NO_STARTS = np.empty(0, np.int64)


class Text:
    """A document in memory, which the spans of its records can go on pointing into."""

    def __init__(self, text: Array) -> None:
        encoding = json.detect_encoding(text[: min(4, len(text) - PADDING)].tobytes())
        if encoding != "utf-8":
            try:
                text = padded(text[:-PADDING].tobytes().decode(encoding).encode())
            except UnicodeError as error:
                raise InputError(f"not valid JSON: {error}") from None
        self.text, self.size = text, len(text) - PADDING

    def window(self, start: int, stop: int) -> tuple[Array, int]:
        """Text that holds these bytes, and the place in the document of its first."""
        return self.text, 0

    def content(self) -> bytes:
        return self.text[: self.size].tobytes()


class FileText(Text):
    """A file in UTF-8, of which each thread holds only the piece that it is scanning."""

    def __init__(self, path: Path) -> None:
        self.path, self.size, self.buffers = path, path.stat().st_size, threading.local()

    def window(self, start: int, stop: int) -> tuple[Array, int]:
        length = max(min(stop, self.size) - start, 0)
        if len(getattr(self.buffers, "text", ())) < length + PADDING:
            self.buffers.text = new_text(length)
        with self.path.open("rb", buffering=0) as file:
            file.seek(start, os.SEEK_SET)
            filled = 0
            while count := file.readinto(self.buffers.text[filled:length]):
                filled += count
        self.buffers.text[filled : filled + PADDING] = 0
        return self.buffers.text[: filled + PADDING], start

    def content(self) -> bytes:
        return self.path.read_bytes()


def text_of(file: Entry) -> Text:
    with file.opened() as (stream, size):
        text, filled = new_text(size), 0
        while count := stream.readinto(text[filled:size]):  # type: ignore[attr-defined]
            filled += count
    text[filled:] = 0
    return Text(text[: filled + PADDING])


def first_byte(text: Text) -> bytes:
    return _token(text, 0)[0]


def scan_list(text: Text, schema: Schema) -> Records:
    """A document that is one list."""
    records, end = _scan_list(text, _expect(text, 0, b"["), schema, "record")
    _expect(text, end, b"")
    return records


def scan_object(
    text: Text, schemas: Mapping[str, Schema]
) -> tuple[dict[str, Records], dict[str, Array]]:
    """A document that is one object: the lists that have a schema, and the other values' text."""
    lists: dict[str, Records] = {}
    others: dict[str, Array] = {}
    at = _expect(text, 0, b"{")
    while _token(text, at)[0] != b"}":
        token, start = _token(text, _expect(text, at, b",") if lists or others else at)
        if token != b'"':
            _refuse(text)
        at = _end_of_value(text, start)
        key = json.loads(text.text[start:at].tobytes())
        token, start = _token(text, _expect(text, at, b":"))
        lists.pop(key, None), others.pop(key, None)  # of two equal keys, the last counts
        if key in schemas and token == b"[":
            lists[key], at = _scan_list(text, start + 1, schemas[key], f"{key} record")
        else:
            at = _end_of_value(text, start)
            others[key] = text.text[start:at]
    _expect(text, _expect(text, at, b"}"), b"")
    return lists, others


def scan_at(text: Array, starts: Array, schema: Schema) -> Records:
    """Objects in valid JSON, one at each start."""
    cells = schema.new_cells(len(starts))
    kernels.scan_records(text, 0, len(text), np.ascontiguousarray(starts), schema.fields, cells)
    records = Records(schema, text, "record")
    records.extend([schema.piece(cells, len(starts), text)])
    return records


def _token(text: Text, at: int) -> tuple[bytes, int]:
    """The next byte that is not white space, empty at the end, and its place."""
    while at < text.size:
        window, offset = text.window(at, at + OVERLAP_BYTES)
        space = _SPACE.match(window.data, at - offset)
        end = space.end() if space else 0
        if end < len(window) - PADDING:
            return window[end : end + 1].tobytes(), offset + end
        at = max(offset + end, at + 1)
    return b"", at


def _expect(text: Text, at: int, wanted: bytes) -> int:
    token, at = _token(text, at)
    if token != wanted:
        _refuse(text)
    return at + 1


def _end_of_value(text: Text, start: int) -> int:
    if (end := end_of_value(text.text, start)) < 0:
        _refuse(text)
    return end


def _refuse(text: Text, otherwise: str = "the JSON is nested too deeply") -> NoReturn:
    parse_json(text.content())  # a syntax error is the library's to word
    raise InputError(otherwise)


def _scan_list(text: Text, at: int, schema: Schema, noun: str) -> tuple[Records, int]:
    """From just inside its bracket. Also gives where it ends."""
    token, at = _token(text, at)
    records, pieces, first = Records(schema, getattr(text, "text", None), noun), list[Piece](), at
    outcome, at = (ENDED, at + 1) if token == b"]" else (MORE, at)
    guesses = _guesses(text, at, schema) if outcome == MORE else iter(())
    while outcome == MORE:
        stop, start, scanned = next(guesses, (text.size + 1, -1, None))
        if at >= stop:
            continue
        overlap = OVERLAP_BYTES
        if start != at or scanned is None:
            scanned = [], FAILED, at
        while True:
            own, outcome, at = scanned
            pieces += own
            if outcome != FAILED or overlap > 8 * (text.size + OVERLAP_BYTES):
                break
            # The window may have ended within a long record.
            scanned = _scan_piece(*text.window(at, stop + overlap), at, stop, schema)
            overlap *= 8
        if outcome == MORE and len(pieces) >= PIECES_AT_ONCE * get_num_threads():
            records.extend(pieces, (at - first) / (text.size + 1 - first))
            pieces.clear()
    records.extend(pieces)
    if outcome == FAILED:
        is_object = _token(text, at)[0] == b"{"
        problem = "is nested too deeply" if is_object else "is not an object"
        _refuse(text, f"{noun} {len(records)} {problem}")
    return records, at


Scanned = tuple[list[Piece], int, int]
"""The pieces, the outcome, and the place in the document where scanning stopped."""


def _guesses(text: Text, first: int, schema: Schema) -> Iterator[tuple[int, int, Scanned | None]]:
    """For each piece: where it stops, where its first record seems to start, and what follows."""
    is_over = False

    def guess(start: int) -> tuple[int, int, Scanned | None]:
        nonlocal is_over
        stop = start + PIECE_BYTES
        if is_over:  # what follows the list is most likely no part of it
            return stop, -1, None
        window, offset = text.window(start, stop + OVERLAP_BYTES)
        if start > first:
            if not (cut := _BETWEEN_RECORDS.search(window.data, start - offset, stop - offset)):
                return stop, -1, None
            start = offset + cut.end() - 1
        # The record that the next piece's search passes over belongs to this one.
        cut = _BETWEEN_RECORDS.search(window.data, stop - offset, stop - offset + OVERLAP_BYTES)
        stop = offset + cut.end() - 1 if cut else stop
        scanned = _scan_piece(window, offset, start, stop, schema)
        is_over |= scanned[1] == ENDED and not isinstance(text, FileText)
        return stop, start, scanned

    starts, step = range(first, text.size, PIECE_BYTES), PIECES_AT_ONCE * get_num_threads()
    for index in range(0, len(starts), step):
        yield from thread_map(guess, starts[index : index + step])


def _scan_piece(window: Array, offset: int, at: int, stop: int, schema: Schema) -> Scanned:
    pieces, outcome, at, stop = [], MORE, at - offset, stop - offset
    while outcome == MORE and at < stop:
        cells = schema.new_cells((min(stop, len(window)) - at) // SMALLEST_RECORD + 16)
        count, outcome, at = kernels.scan_records(
            window, at, stop, _NO_STARTS, schema.fields, cells
        )
        pieces.append(schema.piece(cells, count, window))
    return pieces, outcome, offset + at
