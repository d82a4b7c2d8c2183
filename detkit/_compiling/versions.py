"""A kernel's version for some arguments: stored, else compiled, else left to plain Numba."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from detkit._compiling import state, store
from detkit._compiling.loader import Version, load
from detkit._compiling.processors import usable_levels
from detkit._compiling.signatures import TupleKind, kind_of
from detkit._compiling.state import log

in_use: list[tuple[Callable[..., Any], TupleKind]] = []
"""Each kernel and signature that this process has called."""


def version_for(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Version:
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        return lambda arguments: function(*arguments)
    signature = cast(TupleKind, kind_of(arguments))
    if (function, signature) in in_use:
        raise TypeError(f"{function.__name__} refuses the arguments that it was compiled for")
    try:
        version = stored_version(function, signature, usable_levels())
    except Exception as error:
        log.warning(
            "%s cannot be stored as machine code here (%s), so Numba compiles it in each process",
            function.__name__,
            error,
        )
        version = _left_to_numba(function)
    in_use.append((function, signature))
    return version


def name_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__.rpartition('.')[2]}.{function.__name__}"


def stored_version(
    function: Callable[..., Any], signature: TupleKind, levels: list[str]
) -> Version:
    # After an upgrade under a running program, the files are not of the code that it imported.
    name, can_store = name_of(function), state.is_as_imported()
    if can_store and (stored := store.read(name, signature, levels)):
        with suppress(RuntimeError):  # another machine's may need a symbol that this one lacks
            return load(stored, signature)
    log.info("compiling %s (first use only)", function.__name__)
    from detkit._compiling import compiler

    compiler.register(state.new_helpers)
    code = compiler.object_file(function, signature, levels[0])
    version = load(code, signature)  # only what links is stored
    if can_store and state.is_as_imported():
        store.write(name, signature, levels[0], code)
    return version


def _left_to_numba(function: Callable[..., Any]) -> Version:
    from detkit._compiling import compiler

    compiler.register(state.new_helpers)
    dispatcher = compiler.plain_dispatcher(function)
    compile_unguarded = dispatcher.compile

    def compile_between_forks(signature: Any) -> Any:
        with state.lock:
            return compile_unguarded(signature)

    dispatcher.compile = compile_between_forks
    return lambda arguments: dispatcher(*arguments)
