"""Results go to standard output; progress, warnings and errors to standard error."""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

import msgspec

from detkit._core.errors import blaming
from detkit.cli.options import Option
from detkit.report.text import printable

Item = TypeVar("Item")
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]

PATIENCE = 1.0  # seconds of work before it is worth a word


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def finish(
    data: dict[str, Any], text: str, as_json: bool, failures: Sequence[str] | None = None
) -> None:
    """`failures` are those of the gates, if any were set."""
    data = data if failures is None else data | {"failures": failures}
    # msgspec turns NaN into null; the standard encoder then escapes all but ASCII.
    text = json.dumps(msgspec.json.decode(msgspec.json.encode(data))) if as_json else text
    with blaming("standard output"):
        try:
            print(text, flush=True)
        except OSError as error:
            # Or it fails again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):  # `head`, say, may have had enough
                raise
    for warning in data.get("warnings", ()):
        note(f"Warning: {warning}")
    for failure in failures or ():
        note(f"Failed: {failure}")
    if failures:
        sys.exit(1)


@contextmanager
def show_compilation() -> Iterator[None]:
    log, handler = logging.getLogger("detkit"), logging.StreamHandler()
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
