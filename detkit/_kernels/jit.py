"""The decorators. Numba itself is loaded only when a kernel is first called."""

import os
import threading
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_unregistered_helpers: dict[Callable[..., Any], bool] = {}


def source_stamps() -> dict[str, int]:
    with os.scandir(Path(__file__).parent) as entries:
        return {each.name: each.stat().st_mtime_ns for each in entries if each.name.endswith(".py")}


_stamps_at_import = source_stamps()
_compile_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child forked in mid-compilation would inherit held locks
    os.register_at_fork(
        before=_compile_lock.acquire,
        after_in_parent=_compile_lock.release,
        after_in_child=_compile_lock.release,
    )


def helper(function: Function) -> Function:
    """A step that kernels call, inlined into them. It must neither get nor give a new array.

    That spares it Numba's counting of references, with atomic instructions even in an inner loop.
    """
    _unregistered_helpers[function] = False
    return function


def allocating_helper(function: Function) -> Function:
    _unregistered_helpers[function] = True
    return function


def kernel(function: Function) -> Function:
    """A function that Python calls, compiled once for each machine and set of argument types."""
    compiled: Callable[..., Any] | None = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            with _compile_lock:
                from detkit._kernels import compiler

                compiled = compiled or compiler.dispatcher_for(
                    function,
                    _unregistered_helpers,
                    _compile_lock,
                    lambda: source_stamps() == _stamps_at_import,
                )
        return compiled(*arguments)

    return cast(Function, call)
