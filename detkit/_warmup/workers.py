"""Fill the cache on all cores. Numba compiles one kernel at a time, so this takes processes."""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from detkit._compiling import processors, versions
from detkit._compiling.signatures import TupleKind
from detkit._core.threads import get_num_threads
from detkit._warmup.rehearsals import rehearsals_of, rehearse

Wanted = tuple[str, str, TupleKind]
"""A kernel's module and name, and a signature."""


def fill_cache(only: str | None, portable: bool) -> tuple[list[Wanted], list[str]]:
    """What was compiled, and for which levels. `portable` is for all, and not only this one's."""
    jobs, levels = rehearsals_of(only), processors.usable_levels()[:1]
    with _pool() as pool:
        wanted = list(dict.fromkeys(each for own in pool.map(_used_by, jobs) for each in own))
    for level in processors.LEVELS_IN_USE if portable else []:
        with _pool(_optimize_for, level) as pool:
            list(pool.map(_compile, wanted, [level] * len(wanted)))
    return wanted, processors.LEVELS_IN_USE if portable else levels


def _pool(start: Callable[..., None] | None = None, *arguments: str) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(get_num_threads(), get_context("spawn"), start, arguments)  # type: ignore[arg-type]


def _used_by(job: Callable[[], None]) -> list[Wanted]:
    rehearse(job)
    return [(each.__module__, each.__name__, signature) for each, signature in versions.in_use]


def _optimize_for(level: str) -> None:
    """Numba chooses the width of its vectors by these, when it is imported."""
    os.environ.update(NUMBA_CPU_NAME=level, NUMBA_CPU_FEATURES="")


def _compile(wanted: Wanted, level: str) -> None:
    module, name, signature = wanted
    versions.machine_code(getattr(import_module(module), name).__wrapped__, signature, [level])
