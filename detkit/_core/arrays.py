"""Turn whatever users pass into the few kinds of array and scalar that kernels are compiled for."""

import operator
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from detkit._core.errors import InputError

Array: TypeAlias = NDArray[Any]
ArrayLike: TypeAlias = Any
"""Lists, NumPy arrays, torch tensors: anything that NumPy can read."""
Shape: TypeAlias = tuple[int, int]
"""(height, width)."""

FLOAT32, FLOAT64, INT64 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)
NO_CAP = sys.maxsize
WIDEST_TEXT = 64  # characters
MAX_COORDINATE = 1e18  # beyond this, an area overflows float32


def as_array(values: ArrayLike, name: str) -> Array:
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "detach"):  # a torch tensor: NumPy takes neither gradients nor bfloat16
        values = values.detach().cpu()
        values = (values.float() if str(values.dtype) == "torch.bfloat16" else values).numpy()
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not a rectangular array: {error}") from None


def as_floats(values: ArrayLike, name: str) -> Array:
    """A contiguous array: float32 from float16 and float32, float64 from the rest."""
    array = values if type(values) is np.ndarray else as_array(values, name)
    dtype = array.dtype
    # Numba would compile again for a read-only or strided array, so those are copied too.
    if (dtype is FLOAT32 or dtype is FLOAT64) and array.flags.carray:
        return array
    if dtype.kind not in "fiubO":
        raise InputError(f"{name} must hold real numbers, not {dtype}")
    narrow = dtype.kind == "f" and dtype.itemsize <= 4
    try:
        return np.array(array, FLOAT32 if narrow else FLOAT64, order="C")
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from None


def as_boxes(values: ArrayLike, name: str = "boxes") -> Array:
    boxes = as_floats(values, name)
    if boxes.ndim == 2 and boxes.shape[1] == 4:
        return boxes
    if boxes.shape in ((0,), (4,)):
        return boxes.reshape(-1, 4)
    raise InputError(f"{name} must have shape (N, 4), not {boxes.shape}")


def check_column(column: Array, name: str, length: int) -> Array:
    """The column, flat, if it has one value for each of `length` boxes."""
    if column.shape == (length,):
        return column
    if column.shape == (length, 1) or (column.ndim == 0 and length == 1):
        return column.reshape(length)
    raise InputError(f"{name} must have shape ({length},), one for each box, not {column.shape}")


def check_finite(values: Array, name: str, limit: float = np.inf, unit: str = "row") -> None:
    if values.size and not (-limit < values.min() and values.max() < limit):
        row = np.argwhere(~(np.abs(values) < limit))[0, 0]
        demand = f"below {limit:g} in size" if np.isfinite(values[row]).all() else "finite"
        raise InputError(f"{name} of {unit} {row} must be {demand}; got {values[row].tolist()}")


def as_texts(values: Sequence[object]) -> Array:
    """NumPy's text is as wide as the longest in every row, so long text is held by reference."""
    texts = list(map(str, values))
    return np.array(texts, str if max(map(len, texts), default=0) <= WIDEST_TEXT else object)


def is_text(ids: Array) -> bool:
    return ids.dtype.kind in "UO"


def as_ids(values: ArrayLike, name: str) -> Array:
    """Class or image ids, as a contiguous array of int64 or of text."""
    if type(values) is list and str in set(map(type, values)) <= {str, int, np.str_}:
        return as_texts(values)
    ids = as_array(values, name)
    if ids.dtype is INT64 and ids.flags.carray:
        return ids
    if ids.dtype.kind in "OT":
        listed = ids.ravel().tolist()
        if any(isinstance(each, str) for each in listed[:1]) and set(map(type, listed)) == {str}:
            return as_texts(listed).reshape(ids.shape)
        ids = as_array(ids.tolist(), name)
    kind = ids.dtype.kind
    if kind in "US" and ids.size:
        return (
            ids
            if kind == "U" and ids.flags.carray and ids.dtype.isnative
            else ids.astype(str, order="C")
        )
    if kind in "ib" or not ids.size or (kind == "u" and ids.max() < 2**63):
        return ids.astype(INT64, order="C")
    if kind == "f":
        exact = (ids == np.floor(ids)) & (np.abs(ids) <= np.float64(2**53))
        if exact.all():
            return ids.astype(INT64, order="C")
        raise InputError(f"{name} must be whole numbers or text; got {ids[~exact][0]}")
    raise InputError(f"{name} must be whole numbers below 2**63 or text, not {ids.dtype}")


def mean_of(values: Array) -> float:
    """Over the classes that have a value."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def as_number(value: Any, name: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = np.nan
    if number != number:
        raise InputError(f"{name} must be a number; got {value!r}")
    return number


def as_fraction(value: Any, name: str) -> float:
    number = value if type(value) is float else as_number(value, name)
    if not 0 <= number <= 1:
        raise InputError(f"{name} must be between 0 and 1; got {value}")
    return number


def as_confidence(value: Any) -> float:
    if not 0.5 <= (number := as_number(value, "confidence")) < 1:
        raise InputError(f"confidence must be from 0.5 to below 1, such as 0.9; got {value}")
    return number


def as_positive(value: Any, name: str) -> float:
    number = as_number(value, name)
    if not 0 < number < np.inf:
        raise InputError(f"{name} must be above 0; got {value}")
    return number


def as_count(value: Any, name: str, least: int = 0) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        count = least - 1
    if count < least:
        raise InputError(f"{name} must be a whole number, {least} or more; got {value!r}")
    return count


def as_cap(value: Any, name: str) -> int:
    return NO_CAP if value is None else min(as_count(value, name), NO_CAP)


def as_shape(value: Any, name: str) -> Shape:
    """(height, width), from that pair or the side of a square."""
    sides = as_floats(value, name)
    if sides.shape not in ((), (2,)) or not all(
        side >= 1 and side.is_integer() for side in sides.ravel().tolist()
    ):
        raise InputError(f"{name} must be (height, width) in whole pixels; got {value!r}")
    return int(sides.flat[0]), int(sides.flat[-1])


def as_image_shape(shape: ArrayLike) -> Shape:
    """Also from an image's own `.shape`, with its channels."""
    has_channels = isinstance(shape, tuple | list) and len(shape) == 3 and shape[2] in (1, 3, 4)
    return as_shape(shape[:2] if has_channels else shape, "image_shape")


def take_or(values: Array, rows: Array) -> Array:
    """The values at these rows, and for row -1 a blank: -1, NaN or "", by their type."""
    blank = {"i": -1, "f": np.nan}.get(values.dtype.kind, "")
    picked = np.full(len(rows), blank, values.dtype)
    picked[rows >= 0] = values[rows[rows >= 0]]
    return picked


def sigmoid(logits: Array) -> Array:
    probabilities: Array = 0.5 + 0.5 * np.tanh(logits / 2)  # this form cannot overflow
    return probabilities
