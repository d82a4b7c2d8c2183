"""Hand a model's outputs to the kernels without copying or converting them."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT32, Array, ArrayLike, as_array, as_floats
from detkit._core.errors import InputError
from detkit._kernels.tensors import Field

FLOAT16 = np.dtype(np.float16)


class Encoding(NamedTuple):
    """How an output's bits stand for numbers."""

    bits: np.dtype[np.integer]
    mirror: int
    table: Array
    """Every value, indexed by its bits. Empty for float32."""

    def least_key(self, bound: float) -> int:
        """A sort key at or below that of any value that reaches `bound`."""
        float_type = np.dtype(f"f{self.bits.itemsize}")
        with np.errstate(over="ignore"):
            below = np.nextafter(float_type.type(bound), float_type.type(-np.inf))
        bits = int(below.view(self.bits))
        return max(bits ^ self.mirror if bits < 0 else bits, -(2**31) + 1)


@cache
def encoding_of(dtype: np.dtype[np.generic]) -> Encoding:
    if dtype == FLOAT16:
        table = np.arange(2**16, dtype=np.uint16).view(FLOAT16).astype(FLOAT32)
        return Encoding(np.dtype(np.int16), 2**15 - 1, table)
    return Encoding(np.dtype(np.int32), 2**31 - 1, np.empty(0, FLOAT32))


def as_tensors(outputs: ArrayLike) -> list[Array]:
    """One array or several, each float32 or float16 and without gaps in memory."""
    if type(outputs) is np.ndarray:
        return [_as_tensor(outputs)]
    if isinstance(outputs, Mapping):
        outputs = list(outputs.values())
    if isinstance(outputs, Sequence) and any(hasattr(output, "shape") for output in outputs):
        return [_as_tensor(output) for output in outputs]
    return [_as_tensor(outputs)]


def _as_tensor(output: ArrayLike) -> Array:
    tensor = as_array(output, "outputs")
    if tensor.dtype is not FLOAT32 and tensor.dtype != FLOAT16:
        if tensor.dtype.kind in "iu" and tensor.itemsize == 1:
            raise InputError(f"the output is {tensor.dtype}, so quantised: dequantise it first")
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


def locate(view: Array, tensors: Sequence[Array], name: str) -> tuple[int, Field]:
    """Which tensor a head's (batch, rows..., channels) view looks at, and where."""
    owners = [
        index
        for index, tensor in enumerate(tensors)
        if tensor.dtype == view.dtype and np.shares_memory(view, tensor)
    ]
    if not owners or not 3 <= view.ndim <= 5 or min(view.strides) < 0:
        raise InputError(
            f"a Level's {name} must be a forward view of an output: (batch, rows..., channels)"
        )
    tensor = tensors[owners[0]]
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
    mirror = encoding_of(view.dtype).mirror
    return owners[0], Field(offset, steps[0], *anchor, *y, *x, view.shape[-1], steps[-1], mirror)
