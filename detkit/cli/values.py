"""Option values that are more than one number."""

import re

from detkit._core.arrays import Shape, as_shape
from detkit._core.errors import InputError
from detkit.tables.ids import Id, plain_id

CLASS_MAP_HELP = (
    "Renumber classes, after --class-offset: coco80 (0..79 to COCO's ids), coco91 (the reverse), "
    "or pairs such as 0:3,1:4."
)


def numbers(text: str, option: str) -> list[float]:
    """From `8,16,32`, also with spaces or brackets."""
    try:
        return [float(part) for part in re.split(r"[\s,()\[\]]+", text) if part]
    except ValueError:
        raise InputError(f"{option} must be numbers with commas between; got {text!r}") from None


def ratios(text: str, option: str) -> list[float]:
    """As `numbers`, or from `1/255`."""
    above, slash, below = text.partition("/")
    divisor = numbers(below, option) if slash else [1.0]
    if len(divisor) != 1 or not divisor[0]:
        raise InputError(f"{option} must be numbers, or a ratio such as 1/255; got {text!r}")
    return [each / divisor[0] for each in numbers(above, option)]


def setting(text: str) -> tuple[str, object]:
    """From `name=value`, where the value is true, false, a number, several numbers or a word."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes NAME=VALUE; got {text!r}")
    name = name.replace("-", "_")
    if value.lower() in ("true", "false", "yes", "no"):
        return name, value.lower() in ("true", "yes")
    if value[:1].isalpha():
        return name, value
    listed = [int(each) if each.is_integer() else each for each in numbers(value, f"--set {name}")]
    return name, listed[0] if len(listed) == 1 else tuple(listed)


def cap(text: str, option: str) -> int | None:
    if not re.fullmatch(r"none|[1-9]\d{0,17}", text, re.IGNORECASE):
        raise InputError(f"{option} must be 1 or more, or none; got {text!r}")
    return int(text) if text.isdecimal() else None


def shape(text: str, option: str) -> Shape:
    if not (match := re.fullmatch(r"(\d+)(?:\s*[xX,]\s*(\d+))?", text.strip())):
        raise InputError(f"{option} must be HEIGHTxWIDTH, such as 640x640; got {text!r}")
    return as_shape((int(match[1]), int(match[2] or match[1])), option)


def class_map(text: str) -> str | dict[Id, Id]:
    """A map's name, or from `0:3,1:4` or `motorbike:motorcycle`."""
    if ":" not in text:
        return text
    pairs = [[part.strip() for part in entry.split(":")] for entry in text.split(",")]
    if any(len(pair) != 2 or not all(pair) for pair in pairs):
        raise InputError(f"--class-map takes a name, or OLD:NEW with commas between; got {text!r}")
    return {plain_id(old): plain_id(new) for old, new in pairs}
