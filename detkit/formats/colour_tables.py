"""Tables that give each class a colour."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from detkit._core.errors import InputError, blaming
from detkit._core.files import PathLike
from detkit.formats.csv_tables import read_text
from detkit.formats.json_records import read_json

_CHANNEL = r"(\d{1,3})[\s,;]+"
_COLOUR = re.compile(
    rf"#([0-9a-f]{{6}})\b|(?<![\w.]){_CHANNEL}{_CHANNEL}(\d{{1,3}})(?![\w.]|[\s,;]+\d)",
    re.IGNORECASE,
)


class ColourTable(NamedTuple):
    """A class for each entry, in order."""

    names: list[str]
    colours: list[int]
    """As 0xRRGGBB."""


def as_colour_table(given: PathLike | ColourTable | None) -> ColourTable | None:
    return given if given is None or isinstance(given, ColourTable) else _read(given)


def _read(path: PathLike) -> ColourTable:
    """From lines with a name and `r, g, b` or `#rrggbb`, or from JSON entries with both."""
    with blaming(path):
        text = read_text(Path(path))
        lines = (
            _json_lines(read_json(Path(path), Any))
            if text.lstrip().startswith(("{", "["))
            else text.splitlines()
        )
        table, is_reversed = ColourTable([], []), False
        for line in lines:
            if not (match := _COLOUR.search(line)):
                is_reversed |= bool(
                    re.search(r"\bb(lue)?\W+g(reen)?\W+r(ed)?\b", line, re.IGNORECASE)
                )
                continue
            channels = (
                bytes.fromhex(match[1]) if match[1] else [int(each) for each in match.groups()[1:]]
            )
            if max(channels) > 255:
                raise InputError(f"{line!r} is no colour")
            rest = (line[: match.start()] + line[match.end() :]).strip(" \t,;:\"'()[]")
            if re.search(r"\D[,;]\s*\d+$", rest):
                raise InputError(f"{line!r} has a fourth number: give a name and r, g, b")
            numbered = re.match(r"(\d{1,9})(?:[,;\s]+|$)", rest)
            if numbered and int(numbered[1]) != len(table.names):
                raise InputError(f"{line!r}: ids must run from 0 in order, or be left out")
            name = rest[numbered.end() :] if numbered else rest
            table.names.append(name or str(len(table.names)))
            table.colours.append(
                int.from_bytes(bytes(channels), "little" if is_reversed else "big")
            )
        if not table.colours or len(set(table.colours)) < len(table.colours):
            raise InputError(
                "expected a different colour for each class, as in: road, 128, 64, 128"
            )
        return table


def _json_lines(document: Any) -> list[str]:
    entries = document.get("classes", document) if isinstance(document, dict) else document
    if isinstance(entries, dict):
        return [f"{name}: {colour}" for name, colour in entries.items()]
    listed = (
        [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []
    )
    return [f"{each.get('title', each.get('name', ''))}: {each.get('color')}" for each in listed]
