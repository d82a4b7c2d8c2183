"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import logging
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from detkit._core.errors import blaming
from detkit._core.text import printable
from detkit.cli.options import Option
from detkit.cli.streams import discard, write_error

Item = TypeVar("Item")
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]

COMPILING = "Compiling kernels (first use only) ..."
PATIENCE = 1.0  # seconds of work before it is worth a word


class GateError(Exception):
    """A gate failed, and the user has been told how."""


def note(message: str) -> None:
    write_error(f"{printable(message)}\n")


def _as_json(data: dict[str, Any]) -> str:
    """In ASCII, which can also spell the lone surrogates of an undecodable file name."""
    import msgspec  # --help has no need of it

    text = json.dumps(msgspec.to_builtins(data))
    if "NaN" in text or "Infinity" in text:  # JSON has neither, so they become null
        return json.dumps(json.loads(text, parse_constant=lambda _: None))
    return text


def finish(
    data: dict[str, Any], text: str, as_json: bool, failures: Sequence[str] | None = None
) -> None:
    """`failures` are those of the gates, if any were set."""
    data = data if failures is None else data | {"failures": failures}
    text = _as_json(data) if as_json else text
    with blaming("standard output"):
        try:
            print(text, flush=True)
        except OSError as error:
            discard(sys.stdout)
            if not isinstance(error, BrokenPipeError):  # `head`, say, may have had enough
                raise
    for warning in data.get("warnings", ()):
        note(f"Warning: {warning}")
    for failure in failures or ():
        note(f"Failed: {failure}")
    if failures:
        raise GateError


class _OneLineOfEachKind(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.levels: set[int] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno not in self.levels:
            self.levels.add(record.levelno)
            is_progress = record.levelno == logging.INFO
            note(COMPILING if is_progress else f"Warning: {record.getMessage()}")


@contextmanager
def show_compilation() -> Iterator[None]:
    log, handler = logging.getLogger("detkit"), _OneLineOfEachKind()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def step(description: str) -> Iterator[None]:
    """Say what is going on, if it takes long."""
    timer = threading.Timer(PATIENCE, note, [f"{description} ..."])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def track(items: Sequence[Item], description: str) -> Iterator[Item]:
    """The items, with a progress bar on a terminal, and a line now and then in a log."""
    if sys.stderr.isatty():
        from rich import console, progress

        terminal = console.Console(stderr=True)
        yield from progress.track(items, description, console=terminal, transient=True)
        return
    due = time.monotonic() + PATIENCE
    for done, item in enumerate(items):
        if time.monotonic() > due:
            note(f"{description}: {done:,} of {len(items):,}")
            due = time.monotonic() + 5 * PATIENCE
        yield item
