"""JSON files to typed records, and records to columns."""

import codecs
import io
import json
import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np

from detkit._core.arrays import Array, as_ids
from detkit._core.errors import InputError
from detkit._core.processes import process_chain, process_count
from detkit.tables.ids import respell

Columns = TypeVar("Columns")

PIECE_BYTES = 1 << 17  # a piece's records then stay in the processor's cache
SHARE_BYTES = 1 << 21  # less is not worth a process
MARK = math.pi
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*\{")
_NOT_PLAIN_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def read_json(source: Path | bytes, kind: Any) -> Any:
    """The file as `kind`. Numbers may be spelled as text, and whole numbers as floats."""
    content = source if isinstance(source, bytes) else source.read_bytes()
    try:
        return msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=kind, strict=False)
    except _NOT_PLAIN_JSON:
        # The standard parser reads the NaN that Python writes, and says where an error is.
        document = _parse(content)
    try:
        return msgspec.convert(document, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(_in_words(error)) from None


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content)
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        text = error.doc.strip()
        if text.startswith(("[", "{")) and (
            error.pos >= len(text) or text[-1] != {"[": "]", "{": "}"}[text[0]]
        ):
            raise InputError(
                f"the JSON is incomplete: cut off at line {error.lineno}, column {error.colno}"
            ) from None
        raise InputError(f"not valid JSON: {error}") from None
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _in_words(error: msgspec.ValidationError) -> str:
    """`$.images[3].id` becomes `images record 3, id`."""
    problem, _, place = str(error).partition(" - at `$")
    place = re.sub(r"\[(\d+)\]", r" record \1,", place.rstrip("`"), count=1).replace(".", " ")
    problem = problem[0].lower() + problem[1:].replace("`", "")
    return f"{place.strip(' ,')}: {problem}" if place else problem


def read_json_list(
    source: Path | bytes, decode: Callable[[bytes], Columns]
) -> list[Columns] | None:
    """A long list of records, a piece at a time: faster than whole, and in far less memory.

    None if the file is anything but that. `read_json` then reads it, or says what is wrong.
    """
    try:
        return process_chain(lambda share: map(decode, _pieces(source, *share)), _shares(source))
    except _NOT_PLAIN_JSON:
        return None


def opened(source: Path | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _shares(source: Path | bytes) -> list[tuple[int, int | None]]:
    """Where each process starts and stops. A cut is at `}, {`, which neither side then has."""
    starts: list[int] = [0]
    stops: list[int] = []
    with opened(source) as file:
        size = file.seek(0, io.SEEK_END)
        count = min(process_count(), size // SHARE_BYTES)
        for share in range(1, count):
            place = file.seek(size * share // count)
            if cut := _BETWEEN_RECORDS.search(file.read(PIECE_BYTES)):
                stops.append(place + cut.start())
                starts.append(place + cut.end())
    return list(zip(starts, [*stops, None], strict=True))


def _pieces(source: Path | bytes, start: int, stop: int | None) -> Iterator[bytes]:
    """Cut likewise. A cut inside a record leaves a piece that is not JSON, so none goes unseen."""
    with opened(source) as file:
        file.seek(start)
        pending = [b"[{" if start else file.read(3).removeprefix(codecs.BOM_UTF8)]
        while block := file.read(min(PIECE_BYTES, stop - file.tell()) if stop else PIECE_BYTES):
            if cut := _BETWEEN_RECORDS.search(block):
                yield b"".join([*pending, block[: cut.start()], b"}]"])
                pending = [b"[{", block[cut.end() :]]
            else:
                pending.append(block)
        yield b"".join([*pending, b"}]" if stop else b""])


def float_column(values: Sequence[float]) -> Array:
    return np.frombuffer(struct.pack(f"{len(values)}d", *values))  # thrice as fast as np.array


def int_column(values: Sequence[Any]) -> Array:
    """Raises `struct.error` for anything but whole numbers of 64 bits."""
    return np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)


def ids_of(values: Sequence[int | str], name: str) -> Array:
    try:
        return int_column(values)
    except struct.error:  # text, or numbers too long for 64 bits
        texts = as_ids(np.array(values, str), name)
        return respell(texts, name) if any(type(value) is int for value in values) else texts


def box_column(boxes: Sequence[Any]) -> Array:
    """(N, 4) from sequences of four floats."""
    return float_rows(boxes, (MARK,) * 4)


def float_rows(records: Sequence[Any], marked: Any) -> Array:
    """A row for each of many records that are shaped like `marked`, of the floats that it marks.

    MessagePack spells all of them alike, so NumPy can read the numbers in place. That is three
    times as fast as any way through Python's iterators.
    """
    return unpacked_rows(msgspec.msgpack.encode(records), len(records), marked)


def unpacked_rows(packed: bytes, count: int, marked: Any) -> Array:
    """Likewise, from the last `count` records of what is packed already."""
    stored, native = _layouts(msgspec.msgpack.encode(marked))
    rows = np.frombuffer(packed, stored, offset=len(packed) - count * stored.itemsize)
    return rows.astype(native).view(float).reshape(count, len(native))


@cache
def _layouts(packed: bytes) -> tuple[Any, Any]:
    """A packed record's floats as a dtype, and the same floats side by side."""
    places = [mark.start() for mark in re.finditer(re.escape(struct.pack(">d", MARK)), packed)]
    names = list(map(str, places))
    fields: Any = {
        "names": names,
        "formats": [">f8"] * len(names),
        "offsets": places,
        "itemsize": len(packed),
    }
    return np.dtype(fields), np.dtype([(name, float) for name in names])
