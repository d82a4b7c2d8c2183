"""Compile a kernel with Numba, to an object file that needs only libc and CPython."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from detkit._compiling import intrinsics  # noqa: F401 - it registers itself
from detkit._compiling.loader import METHOD
from detkit._compiling.runtime import RUNTIME
from detkit._compiling.signatures import ArrayKind, Kind, TupleKind

# Division by zero gives inf or NaN instead of a check that would stop loops from vectorizing.
# No fastmath: it gains nothing here, changes the last bits of IoUs and makes isnan false.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def register(helpers: dict[Callable[..., Any], bool]) -> None:
    """Empties `helpers`, which says of each whether it allocates."""
    while helpers:
        step, allocates = helpers.popitem()
        register_jitable(forceinline=True, _nrt=allocates, **OPTIONS)(step)


def plain_dispatcher(function: Callable[..., Any]) -> Any:
    return numba.njit(nogil=True, **OPTIONS)(function)


@global_compiler_lock  # type: ignore[untyped-decorator]
def object_file(function: Callable[..., Any], signature: TupleKind, level: str) -> bytes:
    from detkit._compiling.entry import Entry  # a release of Numba could break even its imports

    taken = tuple(map(_numba_type, signature.items))
    dispatcher = numba.njit(no_cpython_wrapper=True, **OPTIONS)(function)
    dispatcher.compile(taken)
    compiled = dispatcher.overloads[taken]
    if compiled.library.has_dynamic_globals:
        raise RuntimeError("the kernel holds addresses of this process")

    module = binding.parse_assembly(dispatcher.inspect_llvm(taken))
    for part in (str(Entry(compiled, signature).module), RUNTIME):
        module.link_in(binding.parse_assembly(part))
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name != METHOD and each.linkage.name != "appending":
            each.linkage = "internal"
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(level, opt=3, reloc="pic", codemodel="small")
    passes = binding.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions(0)))
    module.verify()
    return bytes(machine.emit_object(module))


def _numba_type(kind: Kind) -> Any:
    if isinstance(kind, TupleKind):
        return types.BaseTuple.from_types(list(map(_numba_type, kind.items)), kind.own_class)
    if isinstance(kind, ArrayKind):
        dtype = numba.from_dtype(np.dtype(kind.dtype))
        return types.Array(
            dtype, kind.ndim, kind.layout, readonly=not kind.is_writable, aligned=kind.is_aligned
        )
    return getattr(types, kind)
