"""Hand a model's outputs to the kernels without copying or converting them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from detkit._core.advice import by_interface
from detkit._core.arrays import FLOAT32, Array, ArrayLike, as_array, as_floats
from detkit._core.errors import InputError, option
from detkit._kernels.decoding import read_rows
from detkit._kernels.tensors import Field
from detkit.heads import Head

FLOAT16 = np.dtype(np.float16)
Quantization: TypeAlias = tuple[float, float]
"""(scale, zero point)."""


class Encoding(NamedTuple):
    """How an output's bits stand for numbers."""

    bits: np.dtype[np.integer]
    mirror: int
    table: Array
    """Every value, indexed by its bits. Empty for float32."""

    def least_key(self, bound: float) -> int:
        """A sort key at or below that of any value that reaches `bound`."""
        if not self.mirror:
            keys = np.arange(np.iinfo(self.bits).min, np.iinfo(self.bits).max + 1)
            return int(keys[0] + np.searchsorted(self.table[keys], np.float32(bound)))
        float_type = np.dtype(f"f{self.bits.itemsize}")
        with np.errstate(over="ignore"):
            below = np.nextafter(float_type.type(bound), float_type.type(-np.inf))
        bits = int(below.view(self.bits))
        return max(bits ^ self.mirror if bits < 0 else bits, -(2**31) + 1)

    def values(self, bits: Array) -> Array:
        return self.table.take(bits) if len(self.table) else bits.view(FLOAT32)


@lru_cache(64)
def encoding_of(dtype: np.dtype[Any], quantization: Quantization | None) -> Encoding:
    if dtype == FLOAT32:
        return Encoding(np.dtype(np.int32), 2**31 - 1, np.empty(0, FLOAT32))
    every_value = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    if dtype == FLOAT16:
        return Encoding(np.dtype(np.int16), 2**15 - 1, every_value.astype(FLOAT32))
    if quantization is None:
        raise InputError(
            f"an output is {dtype}, so quantized: give "
            + by_interface("quantization=(scale, zero_point)", "--quantization SCALE,ZERO_POINT")
        )
    scale, zero_point = np.array(quantization, FLOAT32)
    return Encoding(dtype, 0, (every_value.astype(FLOAT32) - zero_point) * scale)


def encodings_of(tensors: Sequence[Array], quantization: ArrayLike | None) -> list[Encoding]:
    """`quantization` is one pair, or a pair or None for each output."""
    integers = [tensor for tensor in tensors if tensor.dtype.kind != "f"]
    if quantization is not None and not integers:
        raise InputError(
            f"{option('quantization')} is given, but no output holds 8- or 16-bit integers"
        )
    pairs = [quantization] * len(tensors)
    if np.iterable(quantization) and any(np.size(each) > 1 for each in quantization):
        pairs = list(quantization)
    elif len(integers) > 1 and quantization is not None:
        pairs = []  # each output of a model has a scale of its own
    if len(pairs) != len(tensors):
        raise InputError(
            f"quantization needs a (scale, zero_point) for each of {len(tensors)} outputs"
        )
    return [
        encoding_of(tensor.dtype, None if tensor.dtype.kind == "f" else _as_quantization(pair))
        for tensor, pair in zip(tensors, pairs, strict=True)
    ]


def _as_quantization(pair: ArrayLike | None) -> Quantization | None:
    if pair is None:
        return None
    numbers = as_floats(pair, "quantization").ravel()
    if len(numbers) != 2 or not 0 < numbers[0] < np.inf or not numbers[1].is_integer():
        raise InputError(f"quantization must be (scale, zero_point), in that order; got {pair!r}")
    return float(numbers[0]), float(numbers[1])


def as_tensors(outputs: ArrayLike, head: Head) -> list[Array]:
    """One array or several, each of a type that the kernels read, and without gaps in memory."""
    if type(outputs) is np.ndarray:
        listed = [outputs]
    elif isinstance(outputs, Mapping):
        names = [name for name in head.OUTPUT_NAMES if name in outputs]
        if len(names) < 2:
            names = [name for name in head.OTHER_OUTPUT_NAMES if name in outputs]
        listed = [outputs[name] for name in (names if len(names) > 1 else outputs)]
    elif isinstance(outputs, Sequence) and any(hasattr(output, "shape") for output in outputs):
        listed = list(outputs)
    else:
        listed = [outputs]
    return head.arrange([_as_tensor(output) for output in listed])


def _as_tensor(output: ArrayLike) -> Array:
    tensor = as_array(output, "outputs")
    dtype = tensor.dtype
    if dtype is not FLOAT32 and not (dtype.char in "febBhH" and dtype.isnative):
        with np.errstate(over="ignore"):
            return as_floats(tensor, "outputs").astype(FLOAT32, copy=False)
    flags = tensor.flags
    if flags.aligned and (flags.c_contiguous or _is_dense(tensor)):
        return tensor
    return tensor.copy()


def _is_dense(tensor: Array) -> bool:
    """Whether it is a transposition of a contiguous array."""
    axes = sorted(range(tensor.ndim), key=tensor.strides.__getitem__, reverse=True)
    return tensor.transpose(axes).flags.c_contiguous


def flat_bits(tensor: Array, encoding: Encoding) -> Array:
    flat = tensor.ravel("K").view(encoding.bits)
    flat.setflags(write=False)  # always, so that read-only inputs need no second compilation
    return flat


def owner_of(view: Array, tensors: Sequence[Array], name: str) -> int:
    """Which output a head's view looks at."""
    for index, tensor in enumerate(tensors):
        if tensor.dtype == view.dtype and np.shares_memory(view, tensor) and min(view.strides) >= 0:
            return index
    raise InputError(f"a Level's {name} must be a forward view of an output, not a copy")


class Source(NamedTuple):
    """Where the kernels find a head's view in any outputs of the same layout."""

    tensor: int
    table: Array
    field: Field

    def gather(self, flats: Sequence[Array], first_image: int, starts: Array, rows: Array) -> Array:
        """(row, channel), as float32."""
        return read_rows(flats[self.tensor], self.table, first_image, starts, self.field, rows)


def locate(
    view: Array, tensors: Sequence[Array], encodings: Sequence[Encoding], name: str
) -> Source:
    if not 3 <= view.ndim <= 5:
        raise InputError(f"a Level's {name} must have a batch axis, 1 to 3 of rows, and channels")
    owner = owner_of(view, tensors, name)
    tensor, encoding = tensors[owner], encodings[owner]
    offset = (view.ctypes.data - tensor.ctypes.data) // view.itemsize
    steps = [stride // view.itemsize for stride in view.strides]

    # Axes that follow each other in memory merge, which gives the scan long lines.
    axes: list[tuple[int, int]] = []
    for length, step in zip(view.shape[1:-1], steps[1:-1], strict=True):
        if axes and axes[-1][1] == length * step:
            axes[-1] = (axes[-1][0] * length, step)
        elif length > 1:
            axes.append((length, step))
    anchor, y, x = [(1, 0)] * (3 - len(axes)) + axes
    field = Field(offset, steps[0], *anchor, *y, *x, view.shape[-1], steps[-1], encoding.mirror)
    return Source(owner, encoding.table, field)
