"""Resize and pad an image, straight from its own memory into an array of any layout."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from detkit._core.arrays import FLOAT32, Array
from detkit._core.threads import get_num_threads, thread_map
from detkit._kernels.images import (
    BYTES_PER_PIXEL,
    WEIGHT_ONE,
    Steps,
    Taps,
    resample_bytes,
    resample_floats,
)

VALUES_PER_THREAD = 300_000  # fewer are written before a thread has woken


class Axis(NamedTuple):
    """One axis of a `Resize`."""

    image_size: int
    input_size: int
    scale: float
    pad: float


def paste_bytes(
    pixels: Array,
    axes: Sequence[Axis],
    tables: Array,
    out: Array,
    *,
    channels_first: bool = False,
    threads: bool = True,
) -> None:
    """Fill the contiguous `out` from uint8 (height, width, up to 4 channels) with any strides.

    `tables` is (channels, 257): what to write for each pixel value, and then for the padding.
    With a single table, RGB turns gray.
    """
    pixel_bytes = abs(pixels.strides[2]) * (pixels.shape[2] - 1) + 1
    if max(pixel_bytes, abs(pixels.strides[1])) > BYTES_PER_PIXEL:  # transposed or thinned out
        pixels = pixels.copy()
    rows, columns = _byte_taps(axes[0], pixels.strides[0]), _paired_taps(axes[1], pixels.strides[1])
    lifts = _lifts(pixels.shape[2], pixels.strides[2])
    height, width, channels = axes[0].input_size, axes[1].input_size, len(tables)
    steps = (
        Steps(width, 1, height * width) if channels_first else Steps(width * channels, channels, 1)
    )
    bits = f"u{out.itemsize}"  # values are only copied, so one kernel serves all types of a size
    source = _memory_of(pixels), 8 * abs(pixels.strides[1]), lifts, rows, columns
    target = tables.view(bits), out.ravel().view(bits), steps, width
    _in_bands(lambda band: resample_bytes(*source, *target, band), height, out.size, threads)


def paste_floats(pixels: Array, axes: Sequence[Axis], out: Array) -> None:
    """Onto `out`, which holds the padding. Both are float32 (height, width, channels)."""
    source, channels = np.require(pixels, FLOAT32, ["C", "W", "A"]).ravel(), pixels.shape[2]
    rows, columns = map(_float_taps, axes, (pixels.shape[1] * channels, channels))
    _in_bands(lambda band: resample_floats(source, rows, columns, out, band), len(out), out.size)


def _in_bands(
    write: Callable[[tuple[int, int]], None], height: int, values: int, threads: bool = True
) -> None:
    count = min(get_num_threads(), values // VALUES_PER_THREAD + 1) if threads else 1
    thread_map(write, [(height * i // count, height * (i + 1) // count) for i in range(count)])


def _memory_of(pixels: Array) -> Array:
    """The bytes from a view's lowest address to its highest, without a copy."""
    forward = pixels[tuple(slice(None, None, -1 if step < 0 else 1) for step in pixels.strides)]
    last = sum((size - 1) * step for size, step in zip(forward.shape, forward.strides, strict=True))
    return as_strided(forward, (last + 1,), (1,), writeable=False)


def _offsets(indices: Array, size: int, stride: int) -> Array:
    """From the lowest address on this axis."""
    return (indices if stride >= 0 else size - 1 - indices).astype(np.int64) * abs(stride)


@lru_cache(16)
def _lifts(channels: int, stride: int) -> Array:
    places = _offsets(np.arange(channels), channels, stride)
    lifts: Array = 256 ** (BYTES_PER_PIXEL - 1 - places)
    return lifts.astype(np.uint32)


def _positions(axis: Axis) -> tuple[int, Array]:
    """The first input pixel whose center is on the image, and where those from there on sample."""
    centers = (np.arange(axis.input_size) + 0.5 - axis.pad) * (1 / axis.scale)
    covered = (centers >= 0) & (centers < axis.image_size)
    return int(covered.argmax()), centers[covered] - 0.5


def _taps(axis: Axis, stride: int, first: int, before: Array, weights: Array) -> Taps:
    # A neighbor without weight is not read, which saves whole rows at whole ratios.
    indices = np.stack([before, before + (weights[1] > 0)]).clip(0, axis.image_size - 1)
    return Taps(first, _offsets(indices, axis.image_size, stride), weights)


@lru_cache(64)  # frames come in few sizes
def _byte_taps(axis: Axis, stride: int) -> Taps:
    first, positions = _positions(axis)
    before, share = np.divmod(positions.astype(FLOAT32), 1)  # OpenCV's precision decides ties
    weights = np.rint(np.stack([1 - share, share]) * WEIGHT_ONE).astype(np.uint16)
    return _taps(axis, stride, first, before, weights)


@lru_cache(64)
def _paired_taps(axis: Axis, stride: int) -> Taps:
    """In the order of memory, and with all weight on the first neighbor where they are one."""
    first, offsets, weights = _byte_taps(axis, stride)
    if stride < 0:
        offsets, weights = offsets[::-1].copy(), weights[::-1]
    alone = np.array([[WEIGHT_ONE], [0]], np.uint16)
    return Taps(first, offsets, np.where(offsets[0] == offsets[1], alone, weights))


@lru_cache(16)
def _float_taps(axis: Axis, stride: int) -> Taps:
    first, positions = _positions(axis)
    before, share = np.divmod(positions.astype(FLOAT32), 1)
    return _taps(axis, stride, first, before, np.stack([1 - share, share]).astype(FLOAT32))
