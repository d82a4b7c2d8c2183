"""Compile kernels with Numba, behind a disk cache that is quick to load and safe to share.

Numba's own `cache=True` is not used:

- Before it loads anything it imports all of the compiler, and SciPy, which takes 0.2 s and 50 MB.
- Processes that compile different signatures of one function at once can cross their files, and
  later runs return garbage. Here each signature has a file of its own, written atomically.
- A helper edited in another file, or a changed setting, leaves stale code. Here the folder's name
  is a hash of every kernel source and of those settings.
- A damaged file or an unwritable folder raises. Here either costs only a compilation, and so would
  a change to the two private methods with which Numba packs and unpacks its code.
"""

import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from llvmlite import binding
from numba.core import config, serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from detkit._core import arrays
from detkit._core.files import atomic_write
from detkit._kernels import intrinsics  # noqa: F401 - it registers itself

# Division by zero gives inf or NaN instead of a check that would stop loops from vectorizing.
# No fastmath: it gains nothing here, changes the last bits of IoUs and makes isnan false.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
CHECKSUM_BYTES = 32

log = logging.getLogger("detkit")


def dispatcher_for(
    function: Callable[..., Any],
    new_helpers: dict[Callable[..., Any], bool],
    lock: AbstractContextManager[Any],
    is_as_imported: Callable[[], bool],
) -> Any:
    """`new_helpers` says of each whether it allocates."""
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    if config.DISABLE_JIT:
        return dispatcher
    compile_in_memory = dispatcher.compile

    def compile_through_cache(signature: tuple[Any, ...]) -> Any:
        path = _cache_folder() / f"{function.__name__}-{_digest(signature)}.kernel"
        with lock, global_compiler_lock:
            # After an upgrade under a running program, the folder's name is not of this code.
            is_usable = is_as_imported()
            if signature not in dispatcher.overloads and not (
                is_usable and _load(dispatcher, path)
            ):
                log.info("compiling %s (first use only)", function.__name__)
                while new_helpers:
                    step, allocates = new_helpers.popitem()
                    register_jitable(forceinline=True, _nrt=allocates, **OPTIONS)(step)
                compile_in_memory(signature)
                if is_usable:
                    _save(dispatcher.overloads[signature], path)
            return dispatcher.overloads[signature].entry_point

    dispatcher.compile = compile_through_cache
    return dispatcher


def _load(dispatcher: Any, path: Path) -> bool:
    try:
        content = path.read_bytes()
        if hashlib.sha256(content[CHECKSUM_BYTES:]).digest() != content[:CHECKSUM_BYTES]:
            return False
        rtsys.initialize(dispatcher.targetctx)
        parts = pickle.loads(content[CHECKSUM_BYTES:])
        dispatcher.add_overload(CompileResult._rebuild(dispatcher.targetctx, *parts))
    except Exception as error:
        log.debug("cannot load %s: %r", path, error)
        return False
    return True


def _save(code: Any, path: Path) -> None:
    if code.library.has_dynamic_globals:  # addresses that hold only in this process
        return
    try:
        content = serialize.dumps(code._reduce())
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(hashlib.sha256(content).digest() + content)
    except Exception as error:
        log.debug("cannot save %s: %r", path, error)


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
