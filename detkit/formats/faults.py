"""Where a fault in a label file is, and whether reading stops at it.

A reader that goes through files or objects one by one wraps each in `Faults.guard`. One that tests
whole columns raises `RowError`, and `check` runs it again without those rows: once for each test
that fails, however many rows fail it.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from detkit._core.errors import InputError
from detkit.formats.sources import Entry


class Place(NamedTuple):
    file: Entry | None = None
    """None for the only file."""
    unit: str = ""
    """Ends in "line", "record" or "object"; empty for a whole file."""
    number: int = 0

    def __str__(self) -> str:
        parts = (self.file.name if self.file else "", self.unit and f"{self.unit} {self.number}")
        return ": ".join(filter(None, parts))


class Fault(NamedTuple):
    kind: str
    place: Place
    problem: str


class RowError(InputError):
    """Its message is of the first row. The others are looked at only if `faults` is read."""

    faults: Iterable[Fault] = ()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return InputError, self.args  # a generator cannot be sent to another process


def refuse_rows(faults: Iterator[Fault], separator: str = ": ") -> None:
    if first := next(faults, None):
        error = RowError(f"{first.place}{separator}{first.problem}")
        error.faults = chain([first], faults)
        raise error


class Faults:
    """By default the first one is raised. If it `reads_on`, they are collected."""

    def __init__(self, reads_on: bool = False) -> None:
        self.reads_on = reads_on
        self.found: list[Fault] = []
        self.skipped_lines: dict[str, set[int]] = {}
        """By the path of their file, which is empty for the only one."""

    def report(self, kind: str, place: Place, problem: str) -> None:
        if not self.reads_on:
            raise InputError(f"{place}: {problem}")
        self.found.append(Fault(kind, place, problem))

    @contextmanager
    def guard(self, place: Place, name: str | None = None) -> Iterator[None]:
        """An error in the block ends the block or the read. Within another guard, or `blaming`,
        `name` says only what that has not."""
        try:
            yield
        except (InputError, OSError) as error:
            problem = str(getattr(error, "strerror", None) or error)
            if not self.reads_on:
                raise InputError(f"{name or place}: {problem}") from None
            rest = "" if place.unit else ". The rest of this file was not checked"
            self.report("malformed", place, problem + rest)

    def skip(self, error: RowError) -> bool:
        """Whether any of its lines is new, so that the next read will get further."""
        before = len(self.found)
        for fault in error.faults:
            file = fault.place.file
            lines = self.skipped_lines.setdefault(file.path if file else "", set())
            if fault.place.number not in lines:
                lines.add(fault.place.number)
                self.found.append(fault)
        return len(self.found) > before
