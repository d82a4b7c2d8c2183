"""Plain-text tables, safe to print whatever the names in them hold."""

import math
import re
from collections.abc import Iterable, Sequence

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and line feed
FORMULA_STARTS = ("=", "+", "-", "@")


def spreadsheet_text(text: str) -> str:
    """For a CSV cell: it can neither drive a terminal nor run as a formula."""
    text = CONTROL_CHARACTERS.sub(lambda match: printable(match[0]), text)
    is_formula = text.lstrip().lstrip("'").startswith(FORMULA_STARTS) or text.startswith("\t")
    return f"'{text}" if is_formula else text


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def coordinate(value: float) -> str:
    """Whole pixels, or a fraction's digits."""
    return f"{value:.4g}" if abs(value) < 10 else f"{value:.0f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Aligned columns: the first `left` of them to the left, and the rest to the right."""
    from rich.cells import cell_len  # a character may be two columns wide

    lines = [[cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def align(text: str, place: int) -> str:
        padding = " " * (widths[place] - cell_len(text))
        return text + padding if place < left else padding + text

    return "\n".join("  ".join(map(align, line, range(len(line)))).rstrip() for line in lines)


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    value = seconds * scale
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"
