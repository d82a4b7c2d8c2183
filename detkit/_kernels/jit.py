"""The decorators. Nothing is loaded or compiled until a kernel is called."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from detkit._compiling import state

Function = TypeVar("Function", bound=Callable[..., Any])


def helper(function: Function) -> Function:
    """A step that kernels call, inlined into them. It must neither get nor give a new array.

    That spares it Numba's counting of references, with atomic instructions even in an inner loop.
    """
    state.new_helpers[function] = False
    return function


def allocating_helper(function: Function) -> Function:
    state.new_helpers[function] = True
    return function


def kernel(function: Function) -> Function:
    """A function that Python calls, with a compiled version for each kind of arguments."""
    versions: list[Callable[[tuple[Any, ...]], Any]] = []

    @wraps(function)
    def call(*arguments: Any) -> Any:
        tried = len(versions)
        for version in versions:
            if (result := version(arguments)) is not NotImplemented:
                return result
        with state.lock:
            if len(versions) == tried:  # or another thread has just added one
                from detkit._compiling.versions import version_for

                versions.append(version_for(function, arguments))
        return call(*arguments)

    return cast(Function, call)
