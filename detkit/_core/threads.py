"""Run kernels that release the GIL on several threads.

Numba's own `parallel=True` is avoided: its OpenMP layer kills forked workers, and its fallback
layer aborts when two Python threads call it at once.
"""

import operator
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import accumulate, count
from typing import Any, TypeVar

import numpy as np

from detkit._core.arrays import Array, as_count

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Progress = Callable[[Sequence[Any]], Iterable[Any]]
"""Wraps a list of batches to show how far the work is, as `tqdm` does."""

DEFAULT_THREAD_LIMIT = 8  # the kernels are bound by memory well before this
_chosen_threads: int | None = None


def set_num_threads(threads: int | None) -> None:
    """Set the most threads that one call may use. No result changes.

    Args:
        threads: At least 1. None restores the default.

    Raises:
        InputError: If `threads` is not a whole number of at least 1.
    """
    global _chosen_threads
    _chosen_threads = None if threads is None else as_count(threads, "threads", least=1)


def get_num_threads() -> int:
    """The most threads that one call may use.

    Returns:
        The value given to `set_num_threads`; else the environment variable `DETKIT_NUM_THREADS`;
        else the number of usable cores, up to 8.

    Raises:
        InputError: If the variable is not a whole number of at least 1.
    """
    if _chosen_threads:
        return _chosen_threads
    if setting := os.environ.get("DETKIT_NUM_THREADS"):
        return as_count(int(setting) if setting.isdecimal() else setting, "DETKIT_NUM_THREADS", 1)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, DEFAULT_THREAD_LIMIT)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="detkit")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool, but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def both(
    first: Callable[[], Item], second: Callable[[], Outcome], *, worthwhile: bool = True
) -> tuple[Item, Outcome]:
    """Two independent steps, side by side."""
    steps: list[Callable[[], Any]] = [first, second]
    one, other = thread_map(operator.call, steps, worthwhile=worthwhile)
    return one, other


def thread_map(
    function: Callable[[Item], Outcome], items: Sequence[Item], *, worthwhile: bool = True
) -> list[Outcome]:
    """`[function(item) for item in items]`, shared between threads if that is `worthwhile`."""
    threads = min(get_num_threads(), len(items)) if worthwhile else 1
    if threads <= 1:
        return [function(item) for item in items]

    tickets = count()
    outcomes: dict[int, Outcome] = {}
    failures: dict[int, BaseException] = {}

    def work() -> None:
        while not failures and (index := next(tickets)) < len(items):
            try:
                outcomes[index] = function(items[index])
            except BaseException as error:
                failures[index] = error

    helpers = []
    with suppress(RuntimeError):  # no new work starts once the main thread has ended
        for _ in range(threads - 1):
            helpers.append(_pool().submit(work))
    work()
    for helper in helpers:
        if not helper.cancel():  # never wait for a helper that is still queued behind other work
            helper.result()
    if failures:
        raise failures[min(failures)]  # the same error as one thread would meet first
    return [outcomes[index] for index in range(len(items))]


def concatenate(parts: Sequence[Array]) -> Array:
    """NumPy's, of one dtype, with the copying and the first touch of the memory shared."""
    ends = list(accumulate(map(len, parts), initial=0))
    whole = np.empty((ends[-1], *parts[0].shape[1:]), parts[0].dtype)

    def move(index: int) -> None:
        whole[ends[index] : ends[index + 1]] = parts[index]

    thread_map(move, range(len(parts)), worthwhile=whole.nbytes > 2**22)
    return whole


def ahead(
    function: Callable[[Item], Outcome], items: Iterable[Item], workers: int
) -> Iterator[Outcome]:
    """`map` on threads, which stay a few items ahead of the caller."""
    pending: deque[Future[Outcome]] = deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="detkit-images")
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
