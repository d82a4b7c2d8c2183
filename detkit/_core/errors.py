"""The one exception for bad input, and helpers for wording it."""

import shlex
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice


class InputError(ValueError):
    """The input is wrong. The message says where, and names the likely fix."""


class DetkitWarning(UserWarning):
    """A metric is right, but could mislead."""


def warn(texts: Iterable[str]) -> None:
    """As Python's own warnings, from the line that called the public function that calls this."""
    for text in texts:
        warnings.warn(text, DetkitWarning, stacklevel=3)


PER_SIDE_FLAGS = (
    *("detection-format", "detection-names", "detection-class-field", "box-format", "normalized"),
    *("swap-axes", "undo", "class-offset", "class-map", "join-images"),
    *("head", "input-shape", "resize", "channel-order", "scale", "mean", "std", "exif"),
)
_flag_suffix: str | None = None


@contextmanager
def naming_flags(suffix: str = "") -> Iterator[None]:
    """Within the block, messages name command-line flags, those of one model with this ending."""
    global _flag_suffix
    before, _flag_suffix = _flag_suffix, suffix
    try:
        yield
    finally:
        _flag_suffix = before


def option(keyword: str, value: object = ..., *, flag: str | None = None) -> str:
    """For a message: `box_format='xywh'` in Python, and `--box-format xywh` in a command.

    `flag` is for a flag that is not named after its keyword.
    """
    if _flag_suffix is None:
        return f"{keyword}=" if value is ... else f"{keyword}={value!r}"
    name = flag or keyword.replace("_", "-")
    name += _flag_suffix if name in PER_SIDE_FLAGS else ""
    if isinstance(value, dict):
        value = shlex.quote(",".join(f"{old}:{new}" for old, new in value.items()))
    if value is None:
        value = "none"
    if value is False:
        return f"--no-{name}"
    return f"--{name}" if value is ... or value is True else f"--{name} {value}"


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def a_few(values: Collection[object], limit: int = 5) -> str:
    """The first few values, for a message."""
    shown = ", ".join(repr(value) for value in islice(values, limit))
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """`1 image`, `2,000 images`."""
    plural = noun + ("es" if noun.endswith(("s", "x")) else "s")
    return f"{count:,} {noun if count == 1 else plural}"


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Prefix errors raised in the block with the file that they concern, unless that is None."""
    try:
        yield
    except InputError as error:
        if source is None:
            raise
        raise type(error)(f"{source}: {error}") from None
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}") from None
