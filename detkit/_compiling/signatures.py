"""What one version of a kernel takes, told from its arguments without Numba."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

SCALARS: dict[str, tuple[type, ...]] = {
    "boolean": (bool, np.bool_),
    "int64": (int, np.integer),
    "float64": (float,),
    "float32": (np.float32,),
}


class ArrayKind(NamedTuple):
    dtype: str
    ndim: int
    layout: str
    is_writable: bool
    is_aligned: bool


class TupleKind(NamedTuple):
    own_class: type
    items: tuple["Kind", ...]


Kind: TypeAlias = ArrayKind | TupleKind | str
"""Text is a key of `SCALARS`. A kernel's signature is the kind of the tuple of its arguments."""


def kind_of(value: Any) -> Kind:
    if isinstance(value, tuple):
        return TupleKind(type(value), tuple(map(kind_of, value)))
    if isinstance(value, np.ndarray) and value.dtype.isnative and value.dtype.kind in "biuf":
        flags = value.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return ArrayKind(value.dtype.name, value.ndim, layout, flags.writeable, flags.aligned)
    for name, classes in SCALARS.items():
        if isinstance(value, classes):
            return name
    raise TypeError(f"no kernel takes {getattr(value, 'dtype', type(value))}")


def classes_in(kind: Kind) -> list[type]:
    """Those that an entry tests its arguments against, which it is given in this order."""
    if isinstance(kind, TupleKind):
        inner = [each for item in kind.items for each in classes_in(item)]
        return list(dict.fromkeys([kind.own_class, *inner]))
    return [np.ndarray] if isinstance(kind, ArrayKind) else [*SCALARS[kind], bool]
