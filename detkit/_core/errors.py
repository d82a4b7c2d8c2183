"""The one exception for bad input, and helpers for wording it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice


class InputError(ValueError):
    """The input is wrong. The message says where, and names the likely fix."""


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
    """Prefix errors raised in the block with the file that they concern."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}") from None
