"""Tables that give each class a color."""

import re
from typing import Any, NamedTuple

from detkit._core.errors import InputError, blaming
from detkit._core.files import PathLike
from detkit.formats.parsing.json_documents import parse_json
from detkit.formats.sources import entry_of

_CHANNEL = r"(\d{1,3})[\s,;]+"
_COLOR = re.compile(
    rf"#([0-9a-f]{{6}})\b|(?<![\w.]){_CHANNEL}{_CHANNEL}(\d{{1,3}})(?![\w.]|[\s,;]+\d)",
    re.IGNORECASE,
)


class ColorTable(NamedTuple):
    """A class for each entry, in order."""

    names: list[str]
    colors: list[int]
    """As 0xRRGGBB."""


def as_color_table(given: PathLike | ColorTable | None) -> ColorTable | None:
    return given if given is None or isinstance(given, ColorTable) else _read(given)


def _read(path: PathLike) -> ColorTable:
    """From lines with a name and `r, g, b` or `#rrggbb`, or from JSON entries with both."""
    with blaming(path):
        text = entry_of(path).text()
        lines = (
            _json_lines(parse_json(text.encode()))
            if text.lstrip().startswith(("{", "["))
            else text.splitlines()
        )
        table, is_reversed = ColorTable([], []), False
        for line in lines:
            if not (match := _COLOR.search(line)):
                is_reversed |= bool(
                    re.search(r"\bb(lue)?\W+g(reen)?\W+r(ed)?\b", line, re.IGNORECASE)
                )
                continue
            channels = (
                bytes.fromhex(match[1]) if match[1] else [int(each) for each in match.groups()[1:]]
            )
            if max(channels) > 255:
                raise InputError(f"{line!r} is no color")
            rest = (line[: match.start()] + line[match.end() :]).strip(" \t,;:\"'()[]")
            if re.search(r"\D[,;]\s*\d+$", rest):
                raise InputError(f"{line!r} has a fourth number: give a name and r, g, b")
            numbered = re.match(r"(\d{1,9})(?:[,;\s]+|$)", rest)
            if numbered and int(numbered[1]) != len(table.names):
                raise InputError(f"{line!r}: ids must run from 0 in order, or be left out")
            name = rest[numbered.end() :] if numbered else rest
            table.names.append(name or str(len(table.names)))
            table.colors.append(int.from_bytes(bytes(channels), "little" if is_reversed else "big"))
        if not table.colors or len(set(table.colors)) < len(table.colors):
            raise InputError("expected a different color for each class, as in: road, 128, 64, 128")
        return table


def _json_lines(document: Any) -> list[str]:
    entries = document.get("classes", document) if isinstance(document, dict) else document
    if isinstance(entries, dict):
        return [f"{name}: {color}" for name, color in entries.items()]
    listed = (
        [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []
    )
    return [f"{each.get('title', each.get('name', ''))}: {each.get('color')}" for each in listed]
