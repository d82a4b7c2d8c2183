"""JSON files to typed records, and records to columns."""

import codecs
import gc
import io
import json
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np

from detkit._core.arrays import Array, as_ids
from detkit._core.errors import InputError
from detkit.tables.ids import respell

Columns = TypeVar("Columns")

PIECE_BYTES = 1 << 17  # a piece's records then stay in the processor's cache
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*\{")
_NOT_PLAIN_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


@contextmanager
def paused_collector() -> Iterator[None]:
    """Records hold no cycles, and looking for some among millions of lists doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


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
    source: Path | bytes, record: Any, to_columns: Callable[[list[Any]], Columns]
) -> list[Columns] | None:
    """A long list of records, a piece at a time: faster than whole, and in far less memory.

    None if the file is anything but that. `read_json` then reads it, or says what is wrong.
    """
    decoder = msgspec.json.Decoder(list[record], strict=False)
    try:
        return [to_columns(decoder.decode(piece)) for piece in _pieces(source)]
    except _NOT_PLAIN_JSON:
        return None


def opened(source: Path | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _pieces(source: Path | bytes) -> Iterator[bytes]:
    """Cut at `}, {`. A cut inside a record leaves a piece that is not JSON, so none goes unseen."""
    with opened(source) as file:
        pending = [file.read(PIECE_BYTES).removeprefix(codecs.BOM_UTF8)]
        while block := file.read(PIECE_BYTES):
            if cut := _BETWEEN_RECORDS.search(block):
                yield b"".join([*pending, block[: cut.start()], b"}]"])
                pending = [b"[{", block[cut.end() :]]
            else:
                pending.append(block)
        yield b"".join(pending)


def float_column(values: Sequence[float]) -> Array:
    return np.frombuffer(struct.pack(f"{len(values)}d", *values))  # thrice as fast as np.array


def ids_of(values: Sequence[int | str], name: str) -> Array:
    try:
        return np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)
    except struct.error:  # text, or numbers too long for 64 bits
        texts = as_ids(np.array(values, str), name)
        return respell(texts, name) if any(type(value) is int for value in values) else texts


def box_column(boxes: Sequence[Any]) -> Array:
    """(N, 4) from sequences of four floats.

    MessagePack spells each as one byte and then four tagged big-endian doubles, which NumPy can
    read in place. That is three times as fast as any way through Python's iterators.
    """
    layout = np.dtype([("length", "u1"), ("numbers", [("tag", "u1"), ("value", ">f8")], 4)])
    packed = msgspec.msgpack.encode(boxes)
    rows = np.frombuffer(packed, layout, offset=len(packed) - len(boxes) * layout.itemsize)
    return rows["numbers"]["value"].astype(float)
