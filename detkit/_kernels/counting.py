"""Count the bits that are set in a word."""

from typing import Any

from detkit._kernels.jit import helper


@helper
def bit_count(bits: Any) -> int:
    count = 0
    while bits:  # the compiler knows this loop for one instruction
        bits, count = bits & (bits - 1), count + 1
    return count
