"""Share parsing, which holds the GIL, between forked processes.

Only a program that owns its process may allow this: a library that forked could copy a lock that
another thread holds. So the commands do, and functions called from Python never fork.
"""

import mmap
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, TypeVar

from detkit._core.threads import get_num_threads

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_may_fork = False
_meanwhile: Callable[[], object] | None = None


def own_process() -> None:
    """Say that nothing else runs in this process."""
    global _may_fork
    # Elsewhere than on Linux forking is unsafe; and a launcher may have children reaped unseen.
    is_linux = sys.platform == "linux" and hasattr(os, "memfd_create")
    _may_fork = is_linux and signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL


@contextmanager
def forking(meanwhile: Callable[[], object]) -> Iterator[None]:
    """Fork within the block, if this process may. This process does `meanwhile` while it waits."""
    global _meanwhile
    _meanwhile = meanwhile if _may_fork else None
    try:
        yield
    finally:
        _meanwhile = None


def process_count() -> int:
    return get_num_threads() if _meanwhile else 1


def process_chain(
    function: Callable[[Item], Iterable[Outcome]], items: Sequence[Item]
) -> list[Outcome]:
    """All that `function` yields for each item in turn, with a process for each if that is
    allowed."""
    if _meanwhile is None or len(items) < 2:
        return [outcome for item in items for outcome in function(item)]
    with ExitStack() as stack:
        children = [stack.enter_context(_forked(partial(function, item))) for item in items]
        _meanwhile()
        return [outcome for wait in children for outcome in wait()]


@contextmanager
def _forked(work: Callable[[], Iterable[Outcome]]) -> Iterator[Callable[[], Iterable[Outcome]]]:
    """Start a child, and give the function that waits for its outcomes.

    They come back through files in memory, which, unlike a pipe, never fill up. If there can be no
    child, or it fails, the work is done here, which raises any error where it shows.
    """
    process = 0

    def wait() -> Iterable[Outcome]:
        nonlocal process
        child, process = process, 0
        return _received(*files) if child and not os.waitpid(child, 0)[1] else work()

    with ExitStack() as stack:
        with suppress(OSError):
            files = [
                stack.enter_context(os.fdopen(os.memfd_create("detkit"), "w+b")) for _ in range(2)
            ]
            if not (process := os.fork()):
                try:
                    _send(work(), *files)
                    os._exit(0)
                finally:
                    os._exit(1)
        try:
            yield wait
        finally:
            if process:
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)


def _send(outcomes: Iterable[object], pickles: BinaryIO, arrays: BinaryIO) -> None:
    """Arrays go to a file of their own, where the parent can use them without a copy."""
    for outcome in outcomes:
        buffers: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(outcome, 5, buffer_callback=buffers.append)
        pickle.dump((rest, [arrays.write(each.raw()) for each in buffers]), pickles)
    arrays.write(b"\0")  # an empty file cannot be mapped
    pickles.flush()
    arrays.flush()


def _received(pickles: BinaryIO, arrays: BinaryIO) -> Iterator[Any]:
    memory, start, end = memoryview(mmap.mmap(arrays.fileno(), 0)), 0, pickles.seek(0, os.SEEK_END)
    pickles.seek(0)
    while pickles.tell() < end:
        rest, sizes = pickle.load(pickles)
        yield pickle.loads(
            rest, buffers=[memory[start : (start := start + size)] for size in sizes]
        )
