"""Hand a model's outputs to the kernels without copying or converting them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from detkit._core.advice import quantization_option
from detkit._core.arrays import FLOAT32, FLOAT64, Array, ArrayLike, as_array, as_floats
from detkit._core.errors import InputError, option
from detkit._kernels.decoding import read_rows
from detkit._kernels.tensors import Field
from detkit.heads import Head, PackingHead

FLOAT16 = np.dtype(np.float16)
Quantization: TypeAlias = tuple[float, float]
"""(scale, zero point)."""


class NotAViewError(InputError):
    """A head has described an output with a copy."""


class Encoding(NamedTuple):
    """How an output's bits stand for numbers."""

    bits: np.dtype[Any]
    """As kernels take it: an integer type, or float64."""
    mirror: int
    table: Array
    """Every value, indexed by its bits. Empty for float32 and float64."""

    def least_key(self, bound: float) -> int:
        """A sort key at or below that of any value that reaches `bound`."""
        if not self.mirror:
            keys = np.arange(np.iinfo(self.bits).min, np.iinfo(self.bits).max + 1)
            return int(keys[0] + np.searchsorted(self.table[keys], np.float32(bound)))
        float_type = FLOAT16 if len(self.table) else FLOAT32
        with np.errstate(over="ignore"):
            below = np.nextafter(float_type.type(bound), float_type.type(-np.inf))
        bits = int(below.view(f"i{float_type.itemsize}"))
        return max(bits ^ self.mirror if bits < 0 else bits, -(2**31) + 1)

    def values(self, bits: Array) -> Array:
        if self.bits == FLOAT64:
            with np.errstate(over="ignore"):
                return bits.astype(FLOAT32)
        return self.table.take(bits) if len(self.table) else bits.view(FLOAT32)


@lru_cache(64)
def encoding_of(dtype: np.dtype[Any], quantization: Quantization | None) -> Encoding:
    if dtype in (FLOAT32, FLOAT64):
        bits = np.dtype(np.int32) if dtype == FLOAT32 else dtype
        return Encoding(bits, 2**31 - 1, np.empty(0, FLOAT32))
    every_value = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    if dtype == FLOAT16:
        return Encoding(np.dtype(np.int16), 2**15 - 1, every_value.astype(FLOAT32))
    if quantization is None:
        raise InputError(f"an output is {dtype}, so quantized: give {quantization_option()}")
    scale, zero_point = np.array(quantization, FLOAT32)
    return Encoding(dtype, 0, (every_value.astype(FLOAT32) - zero_point) * scale)


def encodings_of(tensors: Sequence[Array], quantization: ArrayLike | None) -> list[Encoding]:
    pairs = _pairs_for(tensors, quantization)
    return [
        encoding_of(tensor.dtype, None if tensor.dtype.kind == "f" else _as_quantization(pair))
        for tensor, pair in zip(tensors, pairs, strict=True)
    ]


def _is_by_output(quantization: ArrayLike) -> bool:
    return np.iterable(quantization) and any(np.size(each) > 1 for each in quantization)


def _pairs_for(tensors: Sequence[Array], quantization: ArrayLike | None) -> list[Any]:
    """`quantization` is one pair, or a pair or None for each output."""
    integers = [tensor for tensor in tensors if tensor.dtype.kind != "f"]
    if quantization is not None and not integers:
        raise InputError(
            f"{option('quantization')} is given, but no output holds 8- or 16-bit integers"
        )
    pairs = [quantization] * len(tensors)
    if quantization is not None and _is_by_output(quantization):
        pairs = list(quantization)
    elif len(integers) > 1 and quantization is not None:
        pairs = []  # each output of a model has a scale of its own
    if len(pairs) != len(tensors):
        raise InputError(
            f"quantization needs a (scale, zero_point) for each of {len(tensors)} outputs"
        )
    return pairs


def _as_quantization(pair: ArrayLike | None) -> Quantization | None:
    if pair is None:
        return None
    numbers = as_floats(pair, "quantization").ravel()
    if len(numbers) != 2 or not 0 < numbers[0] < np.inf or not numbers[1].is_integer():
        raise InputError(f"quantization must be (scale, zero_point), in that order; got {pair!r}")
    return float(numbers[0]), float(numbers[1])


def as_tensors(
    outputs: ArrayLike, head: Head, quantization: ArrayLike | None
) -> tuple[list[Array], ArrayLike | None]:
    """Arrays of types that the kernels read, laid out as they need; and their quantization."""
    names: Sequence[object] = ()
    if type(outputs) is np.ndarray:
        listed = [outputs]
    elif isinstance(outputs, Mapping):
        names = _wanted_names(outputs, head)
        listed = [outputs[name] for name in names]
        if quantization is not None and _is_by_output(quantization):
            by_name = dict(zip(outputs, quantization, strict=False))
            if len(quantization) == len(outputs):  # each pair follows its output
                quantization = [by_name[name] for name in names]
    elif isinstance(outputs, Sequence) and any(hasattr(output, "shape") for output in outputs):
        listed = list(outputs)
    else:
        listed = [outputs]
    if isinstance(head, PackingHead):
        values = _dequantized([as_array(each, "outputs") for each in listed], quantization)
        keys = map(str, names or range(len(values)))
        listed, quantization = [head.pack(dict(zip(keys, values, strict=True)))], None
    return head.arrange([_as_tensor(output) for output in listed]), quantization


def _wanted_names(outputs: Mapping[Any, Any], head: Head) -> list[Any]:
    for known_names in (head.OUTPUT_NAMES, head.OTHER_OUTPUT_NAMES):
        if len(names := [name for name in known_names if name in outputs]) > 1:
            return names
    return list(outputs)


def _dequantized(arrays: list[Array], quantization: ArrayLike | None) -> list[Array]:
    """Integers without a scale stay as they are. TFLite gives those a scale of 0."""
    values = [each if each.dtype.kind in "fiu" else as_floats(each, "outputs") for each in arrays]
    if quantization is None:
        return values
    for index, pair in enumerate(_pairs_for(values, quantization)):
        if values[index].dtype.kind != "f" and np.any(pair) and (numbers := _as_quantization(pair)):
            scale, zero_point = np.array(numbers, FLOAT32)
            values[index] = (values[index].astype(FLOAT32) - zero_point) * scale
    return values


def _as_tensor(output: ArrayLike) -> Array:
    tensor = as_array(output, "outputs")
    dtype = tensor.dtype
    if dtype is not FLOAT32 and not (dtype.char in "fdebBhH" and dtype.isnative):
        with np.errstate(over="ignore"):
            return as_floats(tensor, "outputs").astype(FLOAT32, copy=False)
    flags = tensor.flags
    if flags.aligned and (flags.c_contiguous or _runs_forward(tensor)):
        return tensor
    return tensor.copy()


def _runs_forward(tensor: Array) -> bool:
    """Whether each axis steps over all of the finer ones, and the finest has no gaps."""
    reach = tensor.itemsize
    for step, size in sorted(zip(tensor.strides, tensor.shape, strict=True)):
        if size > 1:
            if step < reach or step > reach == tensor.itemsize:
                return False
            reach += (size - 1) * step
    return True


def span_of(view: Array) -> int:
    """How many values lie from a forward view's first to its last, with those in its gaps."""
    last = sum((size - 1) * step for size, step in zip(view.shape, view.strides, strict=True))
    return last // view.itemsize + 1 if view.size else 0


def flat_bits(tensor: Array, span: int, encoding: Encoding) -> Array:
    whole = tensor if span == tensor.size else as_strided(tensor, (span,), (tensor.itemsize,))
    flat = whole.ravel("K").view(encoding.bits)
    flat.setflags(write=False)  # always, so that read-only inputs need no second compilation
    return flat


def _offset_in(tensor: Array, view: Array) -> int:
    return (view.ctypes.data - tensor.ctypes.data) // view.itemsize


def owner_of(view: Array, tensors: Sequence[Array], name: str) -> int:
    """Which output a head's view looks at."""
    for index, tensor in enumerate(tensors):
        if (
            tensor.dtype == view.dtype
            and min(view.strides) >= 0
            and 0 <= _offset_in(tensor, view) <= span_of(tensor) - span_of(view)
            and np.shares_memory(view, tensor)
        ):
            return index
    raise NotAViewError(f"a Level's {name} must be a forward view of an output, not a copy")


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
    offset = _offset_in(tensor, view)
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
