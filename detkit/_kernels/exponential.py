"""A softmax's sum of exponentials, in steps that vectorize. The maths library's `exp` does not."""

import math
from typing import Any

import numpy as np

from detkit._kernels.jit import helper

LOWEST_POWER = np.float32(-80)  # its exponential is far below a unit, and still a normal float32
LOG2_E = np.float32(1 / math.log(2))
LN2_HIGH = np.float32(355 / 512)  # few bits, so that its product with an exponent is exact
LN2_LOW = np.float32(math.log(2) - 355 / 512)
ROUNDER = np.float32(1.5 * 2**23)  # adding it leaves the nearest integer in the lowest bits
TAYLOR = tuple(np.float32(1 / math.factorial(degree)) for degree in range(7, -1, -1))
UNIT = 2.0**-36  # a sum of integers may be taken in any order, and 2**27 weights still fit
UNIT_ROUNDER = UNIT * 2**52


@helper
def exp_below_one(power: Any) -> Any:
    """Of a float32 that is at most 0, to about its last bit."""
    power = power if power > LOWEST_POWER else LOWEST_POWER
    shifted = np.float32(power * LOG2_E + ROUNDER)
    exponent = shifted - ROUNDER
    rest = power - exponent * LN2_HIGH - exponent * LN2_LOW
    value = np.float32(0)
    for coefficient in TAYLOR:
        value = value * rest + coefficient
    biased = (shifted.view(np.int32) + 127) & 0xFF
    return value * np.int32(biased << 23).view(np.float32)


@helper
def as_units(weight: Any) -> Any:
    """A weight from 0 to 1, as the nearest count of `UNIT`."""
    return np.float64(np.float64(weight) + UNIT_ROUNDER).view(np.int64) & (2**52 - 1)
