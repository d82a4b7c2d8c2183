"""What a network is given for each of the 256 values of a pixel."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from detkit._core.advice import by_interface
from detkit._core.arrays import Array, ArrayLike, as_floats
from detkit._core.errors import InputError, option

Numbers = tuple[float, ...]
MOST_CLIPPED = 0.3  # of the pixel values; calibration cuts off only the rare extremes


def value_tables(
    channels: int,
    dtype: DTypeLike,
    fill: ArrayLike,
    scale: ArrayLike = 1,
    mean: ArrayLike = 0,
    std: ArrayLike = 1,
    quantization: ArrayLike | None = None,
) -> Array:
    """(channels, 257) of (pixel * scale - mean) / std: for pixels 0 to 255, and then for `fill`."""
    given = {"fill": fill, "scale": scale, "mean": mean, "std": std}
    numbers = [_per_channel(value, name, channels) for name, value in given.items()]
    steps = None if quantization is None else _as_quantization(quantization)
    return _tables(channels, as_tensor_dtype(dtype), steps, *numbers)


def as_tensor_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        known = np.dtype(dtype)
    except TypeError:
        known = np.dtype(object)
    if known.kind not in "fiu" or known.itemsize > 8:
        raise InputError(f"dtype must be a NumPy float or integer type; got {dtype!r}")
    return known


def _per_channel(value: ArrayLike, name: str, channels: int) -> Numbers:
    if isinstance(value, int | float) and abs(value) < np.inf:  # spares each frame four arrays
        return (float(value),)
    numbers = as_floats(value, name)
    if numbers.size not in (1, channels) or not np.isfinite(numbers).all():
        raise InputError(
            f"{name} must be a number, or one for each channel ({channels}); got {value!r}"
        )
    return tuple(numbers.ravel().tolist())


def _as_quantization(value: ArrayLike) -> Numbers:
    pair = as_floats(value, "quantization")
    if pair.size != 2 or not 0 < pair.flat[0] < np.inf or not float(pair.flat[1]).is_integer():
        raise InputError(
            f"quantization must be (scale above 0, whole zero point), or None; got {value!r}"
        )
    return tuple(pair.ravel().tolist())


@lru_cache(16)
def _tables(
    channels: int, dtype: np.dtype[Any], quantization: Numbers | None, *numbers: Numbers
) -> Array:
    fill, scale, mean, std = (np.reshape(each, (-1, 1)) for each in numbers)
    if not (scale.all() and std.all()):
        raise InputError(f"{option('scale')} and {option('std')} must not be 0")
    if fill.min() < 0 or fill.max() > 255:
        raise InputError(f"fill must be a pixel value, 0 to 255; got {fill.ravel().tolist()}")
    pixels = np.tile(np.arange(257.0), (channels, 1))
    pixels[:, -1:] = fill
    values: Array = (pixels * scale - mean) / std
    if dtype.kind == "f":
        if quantization is not None:
            raise InputError(f"quantization needs an integer dtype, such as int8; got {dtype}")
        fits = np.abs(values).max() <= float(np.finfo(dtype).max)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if quantization is not None:
            values = _quantized(values, quantization, low, high)
        values[:, -1] = values[:, -1].round()
        fits = np.allclose(values, values.round().clip(low, high), rtol=0, atol=1e-6)
        values = values.round()
    if not fits:
        raise InputError(
            f"{dtype} cannot hold (pixel * scale - mean) / std: for plain pixels, give "
            f"{option('scale', 1)}, {option('mean', 0)} and {option('std', 1)}"
            + by_interface(". Or give quantization=, in a Detector input_quantization=", "")
        )
    return values.astype(dtype)


def _quantized(values: Array, quantization: Numbers, low: int, high: int) -> Array:
    step, zero = quantization
    steps: Array = np.rint(values / step) + zero
    if ((steps < low) | (steps > high)).mean() > MOST_CLIPPED:
        raise InputError(
            f"the quantized input holds {(low - zero) * step:.3g} to {(high - zero) * step:.3g}, "
            f"but (pixel * scale - mean) / std gives {values.min():.3g} to {values.max():.3g}. "
            f"Set {option('scale')}, {option('mean')} and {option('std')} as in training"
        )
    return steps.clip(low, high)
