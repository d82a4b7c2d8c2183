"""Read a detector's tensor in place, whatever its layout and dtype.

A tensor arrives flat, and as integers: its floats' bit patterns, or its quantized values. Integer
maxima vectorize where float ones do not, and only the few values that matter are ever converted.
A float64 tensor arrives as it is, and each value is narrowed to float32's bits when it is read.
"""

from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper

LOWEST_KEY, HIGHEST_KEY = np.int32(-(2**31)), np.int32(2**31 - 1)
NO_MARKS, ALL_MARKS = np.int32(0), np.int32(-1)


class Field(NamedTuple):
    """Where some channels lie in a flat tensor. Rows run by anchor, then y, then x."""

    offset: int
    image_step: int
    anchors: int
    anchor_step: int
    height: int
    y_step: int
    width: int
    x_step: int
    channels: int
    channel_step: int
    mirror: int
    """The bits to flip in a negative value so that integers sort as the values do."""


@helper
def row_start(field: Field, image: int, row: int) -> int:
    start = field.offset + image * field.image_step
    if field.anchors * field.height == 1:  # the usual export: spare it the divisions
        return start + row * field.x_step
    line, x = np.uint32(row) // np.uint32(field.width), np.uint32(row) % np.uint32(field.width)
    anchor = np.uint32(line) // np.uint32(field.height)
    y = np.uint32(line) % np.uint32(field.height)
    return int(
        start
        + np.int64(anchor) * field.anchor_step
        + np.int64(y) * field.y_step
        + np.int64(x) * field.x_step
    )


@helper
def _bits_of(element: Any) -> Any:
    """Numba compiles only the branch that the type takes, so a narrow integer stays narrow."""
    if isinstance(element, float):
        return np.float32(element).view(np.int32)
    return element


@helper
def key_of(element: Any, mirror: Any) -> Any:
    """An int32 that sorts as the value does. It is its own inverse. NaN is beyond either end."""
    bits = _bits_of(element)
    # A choice and not a shift, which Numba would widen to 64 bits.
    return np.int32(bits ^ np.int32(mirror)) if bits < 0 else np.int32(bits)


@helper
def value_of(element: Any, table: Array) -> Any:
    """The float32 value. Types of one or two bytes come with a table of all their values."""
    bits = _bits_of(element)
    return (
        table[np.uint32(bits & (len(table) - 1))] if len(table) else np.int32(bits).view(np.float32)
    )


@helper
def channels_per_mark(field: Field) -> int:
    """A row's 32 marks each stand for this many channels: a multiple of the four in a pass."""
    return 4 * ((field.channels + 127) // 128)


@helper
def _mark_down_columns(line: Array, field: Field, least_key: Any, marks: Array) -> tuple[Any, Any]:
    """Channels first. Four channels a pass keep this at the speed of memory."""
    low, high, last, mirror = HIGHEST_KEY, LOWEST_KEY, field.channels - 1, field.mirror
    for channel in range(0, field.channels, 4):
        mark = np.int32(1 << (channel // channels_per_mark(field)))
        first = line[channel * field.channel_step :]
        second = line[min(channel + 1, last) * field.channel_step :]
        third = line[min(channel + 2, last) * field.channel_step :]
        fourth = line[min(channel + 3, last) * field.channel_step :]
        for x in range(len(marks)):
            a, b = key_of(first[x], mirror), key_of(second[x], mirror)
            c, d = key_of(third[x], mirror), key_of(fourth[x], mirror)
            peak = max(max(a, b), max(c, d))
            marks[x] |= mark if peak >= least_key else NO_MARKS
            low, high = min(low, min(min(a, b), min(c, d))), max(high, peak)
    return low, high


@helper
def _mark_along_rows(line: Array, field: Field, least_key: Any, marks: Array) -> tuple[Any, Any]:
    """Channels last. The compiler makes a vector copy of the loop for a channel step of 1."""
    low, high = HIGHEST_KEY, LOWEST_KEY
    for x in range(len(marks)):
        peak, start = LOWEST_KEY, x * field.x_step
        for channel in range(field.channels):
            key = key_of(line[np.uint64(start + channel * field.channel_step)], field.mirror)
            low, peak = min(low, key), max(peak, key)
        marks[x] = ALL_MARKS if peak >= least_key else NO_MARKS
        high = max(high, peak)
    return low, high


@helper
def mark_rows(
    tensor: Array, field: Field, image: int, least_key: Any, marks: Array
) -> tuple[Any, Any]:
    """Set a bit for each stretch of a row's channels that reaches the key. Gives their range."""
    low, high = HIGHEST_KEY, LOWEST_KEY
    for row in range(0, field.anchors * field.height * field.width, field.width):
        line, out = tensor[row_start(field, image, row) :], marks[row : row + field.width]
        if field.x_step == 1:
            least, greatest = _mark_down_columns(line, field, least_key, out)
        else:
            least, greatest = _mark_along_rows(line, field, least_key, out)
        low, high = min(low, least), max(high, greatest)
    return low, high
