"""Fill the cache on several cores. Numba compiles one kernel at a time, so this takes processes."""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from typing import Any

from detkit._compiling import processors, store, versions
from detkit._compiling.signatures import TupleKind
from detkit._core.errors import InputError
from detkit._core.threads import get_num_threads
from detkit._warmup.rehearsals import rehearsals_of, rehearse

Wanted = tuple[str, str, TupleKind]
"""A kernel's module and name, and a signature."""


def fill_cache(only: str | None, portable: bool) -> int:
    """Gives the count of kernels. `portable` is for every level, and not only this processor's."""
    with _pool() as pool:
        used = pool.map(_used_by, rehearsals_of(only))
        wanted = list(dict.fromkeys(each for own in used for each in own))
    for level in processors.LEVELS_IN_USE if portable else []:
        with _pool(_optimize_for, level) as pool:
            list(pool.map(_compile, wanted, [level] * len(wanted)))
    for each in wanted:
        if not store.read(versions.name_of(_function(each)), each[2], processors.usable_levels()):
            raise InputError(f"{store.cache_folder()}: {each[1]} could not be stored there")
    return len(wanted)


def _pool(start: Callable[..., None] | None = None, *arguments: str) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(get_num_threads(), get_context("spawn"), start, arguments)  # type: ignore[arg-type]


def _used_by(job: Callable[[], None]) -> list[Wanted]:
    rehearse(job)
    return [(each.__module__, each.__name__, signature) for each, signature in versions.in_use]


def _optimize_for(level: str) -> None:
    """Numba chooses the width of its vectors by these, when it is imported."""
    os.environ.update(NUMBA_CPU_NAME=level, NUMBA_CPU_FEATURES="")


def _function(wanted: Wanted) -> Any:
    return getattr(import_module(wanted[0]), wanted[1]).__wrapped__


def _compile(wanted: Wanted, level: str) -> None:
    versions.stored_version(_function(wanted), wanted[2], [level])
