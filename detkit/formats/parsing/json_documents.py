"""Whole JSON documents as Python's objects, for the formats that are small or deeply nested."""

import codecs
import json
import re
from typing import Any

import msgspec

from detkit._core.errors import InputError


def parse_json(content: bytes, kind: Any = Any) -> Any:
    """The document as `kind`. Numbers may be spelled as text, and whole numbers as floats."""
    try:
        return msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        # The standard parser reads the NaN that Python writes, and says where an error is.
        return as_kind(_parse(content), kind)


def as_kind(value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(_in_words(error)) from None
    except UnicodeError:
        raise InputError("a number is spelled as text that is not valid Unicode") from None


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


def encode_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # half of a surrogate pair, which only an escape can spell
        return json.dumps(value, default=msgspec.to_builtins).encode()
