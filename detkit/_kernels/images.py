"""Bilinear resampling."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel


@helper
def _sample_line(line: Array, taps: Array, weights: Array, out: Array) -> None:
    for x in range(len(out)):
        left, right = np.float32(line[taps[0, x]]), np.float32(line[taps[1, x]])
        out[x] = left + (right - left) * weights[x]


@kernel
def resample(
    source: Array,
    y_taps: Array,
    y_weights: Array,
    x_taps: Array,
    x_weights: Array,
    rounding: float,
    out: Array,
    left: int,
) -> None:
    """Fill `out` from column `left` on. Each value mixes two taps on each axis.

    Channels are folded into the second axis of both images, and into `x_taps`.
    """
    upper, lower = np.empty(len(x_weights), np.float32), np.empty(len(x_weights), np.float32)
    upper_row = lower_row = -1
    for y in range(len(y_weights)):
        if y_taps[0, y] == lower_row:  # when enlarging, source lines serve several times
            upper, lower, upper_row, lower_row = lower, upper, lower_row, upper_row
        if y_taps[0, y] != upper_row:
            upper_row = int(y_taps[0, y])
            _sample_line(source[upper_row], x_taps, x_weights, upper)
        if y_taps[1, y] != lower_row:
            lower_row = int(y_taps[1, y])
            _sample_line(source[lower_row], x_taps, x_weights, lower)
        line, weight = out[y, left:], y_weights[y]
        for x in range(len(upper)):
            line[x] = upper[x] + (lower[x] - upper[x]) * weight + np.float32(rounding)
