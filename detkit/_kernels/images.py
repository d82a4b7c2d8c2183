"""Bilinear resampling: of bytes in OpenCV's fixed-point arithmetic, and of floats."""

from typing import NamedTuple

import numpy as np

from detkit._compiling.bits import load_word
from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel

WEIGHT_ONE = 2048
BYTES_PER_PIXEL = 4
"""The most, since two neighboring pixels are fetched as one word."""
FILL = 256
"""Where a table holds the value of the padding, after those of the 256 pixel values."""
PERIOD = 96  # values: whole vectors, and whole pixels of 2, 3 or 4 channels
LUMA = (9798, 19235, 3735)  # the shares of red, green and blue in gray (BT.601), out of 2**15


class Taps(NamedTuple):
    """How one axis is sampled, from the first output position that the image covers."""

    first: int
    offsets: Array
    """(2, N): where in the flat image the two neighbors of each position are."""
    weights: Array
    """(2, N)."""


class Steps(NamedTuple):
    """From one value of a flat image to the next, along each axis."""

    row: int
    column: int
    channel: int


@helper
def _fetch(source: Array, start: int, offsets: Array, pairs: Array) -> None:
    """Both neighbors of each column in one word. With these in a row, later loops vectorize."""
    row = source[start:]
    if max(offsets[0], offsets[-1]) + 8 <= len(row):
        for x in range(len(pairs)):
            pairs[x] = load_word(row, offsets[x])
        return
    for x in range(len(pairs)):  # a word could reach beyond the image
        rest, pairs[x] = row[offsets[x] :], 0
        for byte in range(min(8, len(rest))):
            pairs[x] |= np.uint64(rest[byte]) << np.uint64(8 * byte)


@helper
def _split(pairs: Array, pixel_bits: int, left: Array, right: Array) -> None:
    for x in range(len(pairs)):
        left[x], right[x] = np.uint32(pairs[x]), np.uint32(pairs[x] >> np.uint64(pixel_bits))


@helper
def _byte(pixel: int, lift: np.uint32) -> np.uint32:
    """Numba would shift by a variable in 64 bits, which halves the pixels in each vector."""
    return np.uint32(np.uint32(pixel * lift) >> 24)


@helper
def _make_gray(pixels: Array, lifts: Array) -> None:
    """In the top byte."""
    red, green, blue = lifts[0], lifts[1], lifts[2]
    for x in range(len(pixels)):
        pixel = pixels[x]
        total = _byte(pixel, red) * LUMA[0] + _byte(pixel, green) * LUMA[1]
        pixels[x] = np.uint32(total + _byte(pixel, blue) * LUMA[2] + 2**14) << 9


@helper
def _mix_columns(left: Array, right: Array, lift: np.uint32, weights: Array, line: Array) -> None:
    """Keeps 7 bits of each fraction."""
    for x in range(len(line)):
        total = _byte(left[x], lift) * weights[0, x] + _byte(right[x], lift) * weights[1, x]
        line[x] = np.uint32(total) >> 4


@helper
def _mix_rows(upper: Array, lower: Array, above: int, below: int, line: Array) -> None:
    """Each product is cut to 2 bits of fraction before the sum is rounded, as in OpenCV."""
    for x in range(len(line)):
        line[x] = np.uint16((upper[x] * above >> 16) + (lower[x] * below >> 16) + 2) >> 2


@helper
def _pick(pixels: Array, lift: np.uint32, line: Array) -> None:
    for x in range(len(line)):
        line[x] = _byte(pixels[x], lift)


@helper
def _interleave(lines: Array, out: Array) -> None:
    for x in range(lines.shape[1]):
        for channel in range(3):
            out[np.uint64(3 * x + channel)] = lines[channel, x]


@helper
def _changes_nothing(tables: Array) -> bool:
    for channel in range(len(tables)):
        for value in range(FILL):
            if tables[channel, value] != value:
                return False
    return True


@helper
def _look_up(lines: Array, tables: Array, steps: Steps, out: Array) -> None:
    for channel in range(len(lines)):
        line, table, values = lines[channel], tables[channel], out[channel * steps.channel :]
        for x in range(len(line)):
            values[np.uint64(x * steps.column)] = table[line[x]]


@helper
def _pad(count: int, tables: Array, steps: Steps, out: Array) -> None:
    """Interleaved channels are slow to write, so after a `PERIOD` they are copied."""
    written = min(count, PERIOD // steps.column) if steps.column > 1 else count
    for channel in range(len(tables)):
        fill, values = tables[channel, FILL], out[channel * steps.channel :]
        for x in range(written):
            values[np.uint64(x * steps.column)] = fill
    for place in range((count - written) * steps.column):
        out[np.uint64(place + PERIOD)] = out[np.uint64(place)]


@kernel
def resample_bytes(
    source: Array,
    pixel_bits: int,
    lifts: Array,
    rows: Taps,
    columns: Taps,
    tables: Array,
    out: Array,
    steps: Steps,
    width: int,
    band: tuple[int, int],
) -> None:
    """Write a `band` of the rows of the flat `out`: resized, padded and looked up in `tables`.

    A column's second neighbor lies `pixel_bits` after its first. Each of `lifts` is the factor that
    moves a channel to a pixel's top byte. Three for one table are RGB, to be mixed to gray.
    """
    channels, covered = len(tables), columns.offsets.shape[1]
    makes_gray, end = len(lifts) > channels, columns.first + covered
    is_plain_rgb = steps.column == 3 and _changes_nothing(tables)
    # At scale 1, or 1/3 as from 1920 to 640, each sample falls on a pixel.
    mixes = rows.weights[1].any() or columns.weights[1].any()
    pairs = np.empty(covered, np.uint64)
    left, right = np.empty(covered, np.uint32), np.empty(covered, np.uint32)
    # When enlarging, a source row serves several times. The two latest are kept.
    sampled, starts = np.empty((2, channels, covered), np.uint16), np.full(2, -1)
    lines = np.empty((channels, covered), np.uint8)
    for y in range(band[0], band[1]):
        row, values = y - rows.first, out[y * steps.row :]
        if not covered or not 0 <= row < rows.offsets.shape[1]:
            _pad(width, tables, steps, values)
            continue
        upper = 1 if starts[1] == rows.offsets[0, row] else 0
        lower = upper if rows.offsets[0, row] == rows.offsets[1, row] else 1 - upper
        for side in range(2):
            slot, start = lower if side else upper, rows.offsets[side, row]
            if starts[slot] == start:
                continue
            starts[slot] = start
            _fetch(source, start, columns.offsets[0], pairs)
            _split(pairs, pixel_bits, left, right)
            if makes_gray:
                _make_gray(left, lifts)
                _make_gray(right, lifts)
            for channel in range(channels):
                lift = np.uint32(1 if makes_gray else lifts[channel])
                if mixes:
                    _mix_columns(left, right, lift, columns.weights, sampled[slot, channel])
                else:
                    _pick(left, lift, lines[channel])
        above, below = rows.weights[0, row], rows.weights[1, row]
        for channel in range(channels if mixes else 0):
            _mix_rows(
                sampled[upper, channel], sampled[lower, channel], above, below, lines[channel]
            )
        _pad(columns.first, tables, steps, values)
        if is_plain_rgb:
            _interleave(lines, values[columns.first * steps.column :])
        else:
            _look_up(lines, tables, steps, values[columns.first * steps.column :])
        _pad(width - end, tables, steps, values[end * steps.column :])


@helper
def _mix_floats(line: Array, columns: Taps, x: int) -> np.float32:
    left, right = line[np.uint64(columns.offsets[0, x])], line[np.uint64(columns.offsets[1, x])]
    return np.float32(left + (right - left) * columns.weights[1, x])


@kernel
def resample_floats(
    source: Array, rows: Taps, columns: Taps, out: Array, band: tuple[int, int]
) -> None:
    """Write what the flat `source` covers in a `band` of the rows of `out`, (H, W, channels)."""
    for y in range(max(band[0], rows.first), min(band[1], rows.first + rows.offsets.shape[1])):
        row = y - rows.first
        for channel in range(out.shape[2]):
            upper = source[rows.offsets[0, row] + channel :]
            lower = source[rows.offsets[1, row] + channel :]
            line, weight = out[y, columns.first :, channel], rows.weights[1, row]
            for x in range(columns.offsets.shape[1]):
                above, below = _mix_floats(upper, columns, x), _mix_floats(lower, columns, x)
                line[x] = above + (below - above) * weight
