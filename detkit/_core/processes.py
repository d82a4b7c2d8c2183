"""Share parsing, which holds the GIL, between forked processes.

Only a program that owns its process may allow this: a library that forked could copy a lock that
another thread holds. So the commands do, and functions called from Python never fork.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, Self, TypeVar

from detkit._core.threads import get_num_threads

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_meanwhile: Callable[[], object] | None = None


@contextmanager
def forking(meanwhile: Callable[[], object]) -> Iterator[None]:
    """Allow it within the block. This process does `meanwhile` while it waits."""
    global _meanwhile
    _meanwhile = meanwhile if sys.platform == "linux" else None  # elsewhere, forking is unsafe
    try:
        yield
    finally:
        _meanwhile = None


def process_count() -> int:
    return get_num_threads() if _meanwhile else 1


def process_map(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """`[function(item) for item in items]`, with a process for each item if that is allowed."""
    if _meanwhile is None or len(items) < 2:
        return [function(item) for item in items]
    with ExitStack() as stack:
        children = [stack.enter_context(_Child(function, item)) for item in items]
        _meanwhile()
        return [child.outcome() for child in children]


class _Child:
    """Its outcome comes back through a file in memory, which, unlike a pipe, never fills up."""

    def __init__(self, function: Callable[[Any], Any], item: object) -> None:
        self.work, self.process = partial(function, item), 0
        self.file: BinaryIO | None = None

    def __enter__(self) -> Self:
        with suppress(OSError):  # no more processes are allowed
            self.file = os.fdopen(os.memfd_create("detkit"), "w+b")
            self.process = os.fork()
            if not self.process:
                try:
                    pickle.dump(self.work(), self.file, pickle.HIGHEST_PROTOCOL)
                    self.file.flush()
                    os._exit(0)
                finally:
                    os._exit(1)
        return self

    def outcome(self) -> Any:
        """If the child failed, its work is done again here, to raise the error where it shows."""
        process, self.process = self.process, 0
        if not process or not self.file or os.waitpid(process, 0)[1]:
            return self.work()
        with self.file as file:
            file.seek(0)
            return pickle.load(file)

    def __exit__(self, *_: object) -> None:
        if self.process:
            os.kill(self.process, signal.SIGKILL)
            os.waitpid(self.process, 0)
        if self.file:
            self.file.close()
