"""Decimal text to the float that Python would make of it.

Digits are read eight at a time. Rounding is by Eisel and Lemire's method ("Number Parsing at a
Gigabyte per Second", 2021), which is exact up to 19 digits. The rare number beyond that is left to
Python, as a NaN that holds its place in the text.

All text that kernels scan ends in `PADDING` zero bytes. Zero continues no token, so every loop
stops there, and a whole word can be loaded at any place before it.
"""

import numpy as np

from detkit._compiling.bits import (
    Word,
    float_from_bits,
    leading_zeros,
    load_word,
    trailing_zeros,
    wide_product,
)
from detkit._core.arrays import Array
from detkit._kernels.jit import helper

PADDING = 16
ONES = Word(0x0101010101010101)
HIGH_BITS = Word(0x8080808080808080)
ZERO, PLUS, MINUS, POINT, LETTER_E = b"0+-.e"
LOWER_CASE = 32
MOST_DIGITS = 19  # that a word holds
MOST_EXPONENT = 64  # of ten; within it, no float is subnormal or infinite
LEFT_TO_PYTHON = Word(0x7FFC << 48)  # the bits of a NaN, to which the number's place is added
POWERS_OF_TEN = np.array([10**power for power in range(9)], np.uint64)


def _power_of_five(power: int) -> tuple[int, int]:
    """Its leading 128 bits, rounded as the method's proof needs them."""
    value: int = 5 ** abs(power)
    if power < 0:
        shift = value.bit_length() + 127 if power >= -27 else 2 * value.bit_length() + 128
        value = (1 << shift) // value + 1
    return divmod((value << 128) >> value.bit_length(), 2**64)


POWERS_OF_FIVE = np.array(
    [_power_of_five(power) for power in range(-MOST_EXPONENT, MOST_EXPONENT + 1)], np.uint64
)


@helper
def byte_at(text: Array, at: int) -> int:
    return int(np.int64(text[np.uint64(at)]))


@helper
def _leading_digits(word: Word) -> int:
    """How many of its bytes are digits before the first that is not, once "0" is taken off."""
    return trailing_zeros(((word + ONES * Word(118)) | word) & HIGH_BITS) >> 3


@helper
def skip_digits(text: Array, at: int) -> int:
    count = 8
    while count == 8:
        count = _leading_digits(load_word(text, at) ^ ONES * Word(ZERO))
        at += count
    return at


@helper
def _append_digits(text: Array, at: int, value: Word) -> tuple[int, Word]:
    count = 8
    while count == 8:
        word = load_word(text, at) ^ ONES * Word(ZERO)
        count = _leading_digits(word)
        if count == 0:
            break
        word <<= Word(64 - 8 * count)
        word = (word * Word(10 << 8 | 1) >> Word(8)) & Word(0x00FF00FF00FF00FF)  # pairs
        word = (word * Word(100 << 16 | 1) >> Word(16)) & Word(0x0000FFFF0000FFFF)  # fours
        value = value * POWERS_OF_TEN[Word(count)] + (word * Word(10000 << 32 | 1) >> Word(32))
        at += count
    return at, value


@helper
def _nearest_float(digits: Word, exponent: int) -> float:
    """To `digits * 10 ** exponent`."""
    if exponent == 0 or digits == Word(0):
        return float(digits)
    shift, row = leading_zeros(digits), Word(exponent + MOST_EXPONENT)
    digits <<= Word(shift)
    high, low = wide_product(digits, POWERS_OF_FIVE[row, 0])
    if high & Word(511) == Word(511):  # a carry from further bits could change the result
        carry = wide_product(digits, POWERS_OF_FIVE[row, 1])[0]
        low += carry
        high += Word(low < carry)
    top = high >> Word(63)
    mantissa = high >> (top + Word(9))
    is_halfway = low <= Word(1) and -4 <= exponent <= 23 and mantissa << (top + Word(9)) == high
    if is_halfway and mantissa & Word(3) == Word(1):
        mantissa -= Word(1)  # ties go to the even neighbor
    mantissa = (mantissa + (mantissa & Word(1))) >> Word(1)
    power_of_two = (217706 * exponent >> 16) + 63 + np.int64(top) - shift  # 217706: log2(10) * 2^16
    # The mantissa's leading bit, and any carry from rounding, add to the exponent's field.
    return float_from_bits((Word(power_of_two + 1022) << Word(52)) + mantissa)


@helper
def _leading_zero_count(text: Array, at: int) -> int:
    count = 0
    while byte_at(text, at) in (ZERO, POINT):
        count += byte_at(text, at) == ZERO
        at += 1
    return count


@helper
def read_number(text: Array, start: int, is_json: bool) -> tuple[int, float]:
    """Where it ends, or -1 if there is none, and its value. JSON has no `+1`, `01`, `.5` or `5.`"""
    sign = byte_at(text, start)
    first = start + (sign == MINUS or (sign == PLUS and not is_json))
    at, digits = _append_digits(text, first, Word(0))
    count, exponent = at - first, 0
    if is_json and (count == 0 or (count > 1 and byte_at(text, first) == ZERO)):
        return -1, 0.0
    if byte_at(text, at) == POINT:
        point = at + 1
        at, digits = _append_digits(text, point, digits)
        count, exponent = count + at - point, point - at
        if is_json and at == point:
            return -1, 0.0
    if count == 0:
        return -1, 0.0
    is_whole = exponent == 0
    if byte_at(text, at) | LOWER_CASE == LETTER_E:
        direction = byte_at(text, at + 1)
        power_start = at + 1 + (direction in (PLUS, MINUS))
        at, power = _append_digits(text, power_start, Word(0))
        if at == power_start:
            return -1, 0.0
        if at - power_start > 4:
            return at, float_from_bits(LEFT_TO_PYTHON + Word(start))
        exponent += -int(np.int64(power)) if direction == MINUS else int(np.int64(power))
        is_whole = False
    if abs(exponent) > MOST_EXPONENT or (
        count > MOST_DIGITS and count - _leading_zero_count(text, first) > MOST_DIGITS
    ):
        return at, float_from_bits(LEFT_TO_PYTHON + Word(start))
    value = _nearest_float(digits, exponent)
    if sign != MINUS or (is_json and is_whole and digits == Word(0)):  # JSON's -0 is an integer
        return at, value
    return at, -value


@helper
def read_integer(text: Array, start: int) -> tuple[int, int]:
    """Likewise for one of JSON's integers that fits 64 bits."""
    first = start + (byte_at(text, start) == MINUS)
    at, digits = _append_digits(text, first, Word(0))
    following, count = byte_at(text, at), at - first
    if (
        not 0 < count <= MOST_DIGITS
        or digits >> Word(63)
        or (count > 1 and byte_at(text, first) == ZERO)
        or following == POINT
        or following | LOWER_CASE == LETTER_E
    ):
        return -1, 0
    return at, -int(np.int64(digits)) if first > start else int(np.int64(digits))
