"""What there is to say of a result, and the four ways to write it down."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._core.files import atomic_write, check_suffix
from detkit._core.text import cell, printable, spreadsheet_text, table

MOST_LISTED = 10  # rows of a table that is meant for reading
# What a spreadsheet would run if the table were pasted into it; a signed number is harmless.
FORMULA_START = re.compile(r"^(\s*)([=@]|[+-](?![\d.,]*( to [+-]?[\d.]+)?$))")


class Sheet(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    footnote: str = ""
    left: int = 1
    """How many columns are aligned to the left."""


class Document(NamedTuple):
    blocks: list[str | Sheet]
    """Paragraphs and tables, for reading."""
    records: list[dict[str, Any]]
    """The main table in full, for a spreadsheet."""
    data: dict[str, Any]
    """Everything, for JSON."""

    def extended(self, blocks: Sequence[str | Sheet], **data: Any) -> "Document":
        """With more to read, and more for JSON."""
        return Document([*self.blocks, *blocks], self.records, self.data | data)

    @property
    def with_warnings(self) -> list[str | Sheet]:
        return [*self.blocks, *(f"Warning: {each}" for each in self.data.get("warnings", ()))]


def _pieces(
    blocks: Sequence[str | Sheet], paragraph: Callable[[str], str], grid: Callable[[Sheet], str]
) -> Iterator[list[str]]:
    for block in blocks:
        if isinstance(block, str):
            yield [paragraph(block)]
        else:
            title, footnote = (text and paragraph(text) for text in (block.title, block.footnote))
            yield list(filter(None, [title, grid(block), footnote]))


def as_text(blocks: Sequence[str | Sheet]) -> str:
    pieces = _pieces(blocks, printable, lambda sheet: table(sheet.header, sheet.rows, sheet.left))
    return "\n\n".join(map("\n".join, pieces))


def as_markdown(blocks: Sequence[str | Sheet]) -> str:
    def literal(value: object) -> str:
        text = re.sub(r"[\\`*_\[\]<|$~&]", r"\\\g<0>", cell(value))
        return FORMULA_START.sub(r"\1\\\2", text)

    def grid(sheet: Sheet) -> str:
        header, *rows = (list(map(literal, row)) for row in (sheet.header, *sheet.rows))
        rule = ["---" if place < sheet.left else "---:" for place in range(len(header))]
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))

    return "\n\n".join(map("\n\n".join, _pieces(blocks, literal, grid))) + "\n"


def as_html(blocks: Sequence[str | Sheet]) -> str:
    """A fragment. Its classes keep a notebook from reading dollar signs as mathematics."""

    def grid(sheet: Sheet) -> str:
        def line(row: Sequence[object], tag: str) -> str:
            sides = ["left"] * sheet.left + ["right"] * len(row)
            cells = (
                f'<{tag} style="text-align:{side}">{escape(cell(value))}</{tag}>'
                for value, side in zip(row, sides, strict=False)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line(row, "td") for row in sheet.rows)
        scroller = '<div style="max-height:30em;overflow:auto">'
        header = line(sheet.header, "th")
        return f"{scroller}<table><thead>{header}</thead><tbody>{body}</tbody></table></div>"

    pieces = _pieces(blocks, lambda text: f"<p>{escape(printable(text))}</p>", grid)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map("".join, pieces))}</div>'


def records_of(columns: Mapping[str, Array]) -> list[dict[str, Any]]:
    """A float32 keeps its own few digits, and does not gain a float64's."""
    lists = [
        (each.astype(str).astype(float) if each.dtype == np.float32 else each).tolist()
        for each in columns.values()
    ]
    return [dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]


def as_csv(records: Sequence[dict[str, Any]]) -> str:
    """With every digit. An undefined value is an empty cell."""

    def plain(value: object) -> object:
        if isinstance(value, str):
            return spreadsheet_text(value)
        return None if isinstance(value, float) and math.isnan(value) else value

    file = io.StringIO()
    rows = [*records[:1], *(record.values() for record in records)]
    csv.writer(file).writerows(map(plain, row) for row in rows)
    return file.getvalue()


WRITERS = {"text": as_text, "markdown": as_markdown, "html": as_html}
FORMATS_BY_SUFFIX = {".csv": "csv", ".md": "markdown"}


def save(document: Document, path: Path) -> None:
    check_suffix(path, FORMATS_BY_SUFFIX)
    text = written(document, FORMATS_BY_SUFFIX[path.suffix.lower()])
    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def written(document: Document, format: str) -> str:
    return as_csv(document.records) if format == "csv" else WRITERS[format](document.with_warnings)
