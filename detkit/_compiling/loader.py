"""Link stored machine code into this process, as a built-in function."""

import ctypes
import pickle
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any, NamedTuple, NoReturn

from llvmlite import binding
from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

from detkit._compiling.signatures import Kind, classes_in

Version = Callable[[tuple[Any, ...]], Any]
"""Takes the tuple of arguments, and gives `NotImplemented` if they are of another kind."""

METHOD = "detkit_method"
"""The symbol of the entry's `PyMethodDef`."""

_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))
_links = count()  # one that fails uses up its name too
_libraries: list[object] = []  # never unloaded: an array is freed by the code that made it


def _raise(error: bytes) -> NoReturn:
    """Numba compiles each `raise` to a pickle, which is part of the machine code."""
    kind, arguments, _ = pickle.loads(error)
    raise kind(*arguments or ())


class Constants(NamedTuple):
    """What an entry needs of this process. The classes of its signature follow."""

    mismatch: object = NotImplemented
    nothing: None = None
    numpy_api: object = _ARRAY_API
    raise_error: Callable[[bytes], NoReturn] = _raise


@cache
def _linker() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def load(code: bytes, signature: Kind) -> Version:
    """Raises if a symbol does not resolve, where the linker that Numba uses would abort."""
    builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    library = builder.export_symbol(METHOD).link(_linker(), f"kernel{next(_links)}")
    _libraries.append(library)
    version: Version = _new_function(library[METHOD], (*Constants(), *classes_in(signature)), None)
    return version
