"""Numbers in text, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

from detkit._core.errors import InputError

THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")


def float_or_nan(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def number(text: str | None, name: str, decimal_commas: bool = False) -> float:
    """1,200 is ambiguous, unless the file is known to have `decimal_commas`."""
    text = text or ""
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    if "," in text and not decimal_commas and THOUSANDS.fullmatch(text):
        raise InputError(f"{name}: {text!r} could be a thousand times more or less")
    if not math.isfinite(value := float_or_nan(text)):
        raise InputError(f"{name}: {text!r} is not a finite number")
    return value


def has_decimal_commas(words: Iterable[str]) -> bool:
    """Whether any has a comma that cannot be one of thousands."""
    return any(
        "," in word and re.fullmatch(r"\s*-?\d+,\d+\s*", word) and not THOUSANDS.fullmatch(word)
        for word in words
    )


def is_number(word: str) -> bool:
    return not math.isnan(float_or_nan(word))


@lru_cache(64)  # a file has a few spellings, many times over
def as_flag(text: str | None, name: str) -> bool:
    """Open Images has -1 for unknown."""
    word = (text or "").strip().lower().removesuffix(".0").removesuffix(",0")
    if word not in ("1", "true", "yes", "0", "false", "no", "", "-1", "unspecified"):
        raise InputError(f"{name}: expected 0 or 1, got {text!r}")
    return word in ("1", "true", "yes")


def comma_numbers(line: str) -> list[float]:
    """Of a line of numbers with commas between; none for any other line."""
    try:
        return [float(part) for part in line.rstrip(", ").split(",")]
    except ValueError:
        return []
