"""Compile kernels with Numba, behind a disk cache that is safe to share.

Numba's `cache=True` alone has traps, all dealt with here:

- Processes that compile different signatures of one function at once can cross their files, and
  later runs return garbage. Each signature gets a folder of its own.
- A helper edited in another file, or a changed setting, leaves stale code. The folder's name is a
  hash of every kernel source and of those settings.
- A damaged file or an unwritable folder raises. Here either costs only a compilation.
"""

import hashlib
import logging
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

import numba
import numpy as np
import platformdirs
from llvmlite import binding
from numba.core import config, event
from numba.extending import register_jitable

from detkit._core import arrays

# Division by zero gives inf or NaN instead of a check that would stop loops from vectorising.
# No fastmath: it gains nothing here, changes the last bits of IoUs and makes isnan false.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

log = logging.getLogger("detkit")


def register_helper(function: Callable[..., Any]) -> None:
    register_jitable(forceinline=True, **OPTIONS)(function)


def dispatcher_for(function: Callable[..., Any], lock: AbstractContextManager[Any]) -> Any:
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    if config.DISABLE_JIT:
        return dispatcher
    compile_in_memory = dispatcher.compile

    def compile_through_cache(signature: tuple[Any, ...]) -> Any:
        with lock, event.install_listener("numba:compile", _Announcer(function)):
            if signature not in dispatcher.overloads and (code := _cached(function, signature)):
                dispatcher.add_overload(code)
            return compile_in_memory(signature)  # finds the overload, if there now is one

    dispatcher.compile = compile_through_cache
    return dispatcher


def _cached(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    """The code from the cache, compiled and saved if it is new. None if the cache is unusable."""
    folder = _cache_folder() / f"{function.__name__}-{_digest(signature)}"
    for _ in range(2):
        builder = _caching_dispatcher(function, folder)
        try:
            builder.compile(signature)
        except Exception as error:  # a damaged pickle can raise anything
            log.debug("cannot use %s: %r", folder, error)
        if builder.overloads:  # also when only the saving failed
            return builder.overloads[signature]
        shutil.rmtree(folder, ignore_errors=True)
    return None


def _caching_dispatcher(function: Callable[..., Any], folder: Path) -> Any:
    Locator.folders[function] = folder
    theirs = config.CACHE_LOCATOR_CLASSES
    # Numba's own locators stay listed, in case another thread decorates a function right now.
    config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator,InTreeCacheLocator,UserWideCacheLocator"
    try:
        return numba.njit(cache=True, nogil=True, **OPTIONS)(function)
    finally:
        config.CACHE_LOCATOR_CLASSES = theirs


@cache
def _cache_folder() -> Path:
    if chosen := os.environ.get("DETKIT_CACHE_DIR"):
        root = Path(chosen)
    elif config.CACHE_DIR:
        root = Path(config.CACHE_DIR, "detkit")
    else:
        root = platformdirs.user_cache_path("detkit", appauthor=False)
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    sources.append(Path(arrays.__file__).read_bytes())  # its limits are compiled in
    versions = (numba.__version__, np.__version__, sys.implementation.cache_tag)
    settings = (config.BOUNDSCHECK, int(config.OPT), config.LOOP_VECTORIZE, config.SLP_VECTORIZE)
    processor = (
        config.CPU_NAME or (binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()),
        config.CPU_FEATURES,
    )
    return root.absolute() / _digest((sources, versions, settings, processor))


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class Locator:
    """Tells Numba where one kernel is cached. Unlike Numba's own, it accepts a read-only folder."""

    folders: ClassVar[dict[Callable[..., Any], Path]] = {}

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def from_function(cls, function: Callable[..., Any], _source: str) -> Self | None:
        return cls(cls.folders[function]) if function in cls.folders else None

    def get_cache_path(self) -> str:
        return str(self.folder)

    def ensure_cache_path(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> int:
        return 0  # the folder's name covers the source; file times change when images are copied

    def get_disambiguator(self) -> str:
        return "0"


class _Announcer(event.Listener):  # type: ignore[misc]
    """Logs real compilations, which the command line shows as progress."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is self.function:
            log.info("compiling %s (first use only)", self.function.__name__)

    def on_end(self, _ended: Any) -> None:
        pass
