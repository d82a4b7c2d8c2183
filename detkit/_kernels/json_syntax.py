"""Pass over JSON, and check it on the way. Each step gives where it ended, or -1 for an error.

The grammar is that of Python's `json`, which adds NaN, Infinity and -Infinity.
"""

import numpy as np

from detkit._compiling.bits import Word, load_word, trailing_zeros
from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.numbers import (
    HIGH_BITS,
    LETTER_E,
    LOWER_CASE,
    MINUS,
    ONES,
    PLUS,
    POINT,
    ZERO,
    byte_at,
    skip_digits,
)

MAX_DEPTH = 1000
QUOTE, BACKSLASH, COMMA, COLON, SPACE, TAB, LINE_FEED, RETURN = b'"\\,: \t\n\r'
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, LETTER_A, LETTER_U = b"[]{}au"
SHORT_ESCAPES = tuple(b'"\\/bfnrt')
NULL, TRUE, FALSE, NAN, INFINITY = (
    Word(int.from_bytes(text, "little"))
    for text in (b"null", b"true", b"false", b"NaN", b"Infinity")
)


@helper
def starts_with(text: Array, at: int, literal: Word, length: int) -> bool:
    return bool((load_word(text, at) ^ literal) << Word(64 - 8 * length) == Word(0))


@helper
def skip_space(text: Array, at: int) -> int:
    byte = byte_at(text, at)
    while byte <= SPACE and byte in (SPACE, LINE_FEED, TAB, RETURN):
        at += 1
        byte = byte_at(text, at)
    return at


@helper
def hexadecimal(text: Array, at: int) -> int:
    """Of four digits; -1 if there are not four."""
    value = 0
    for place in range(at, at + 4):
        digit, letter = byte_at(text, place) - ZERO, (byte_at(text, place) | LOWER_CASE) - LETTER_A
        if not (0 <= digit < 10 or 0 <= letter < 6):
            return -1
        value = 16 * value + (digit if digit < 10 else letter + 10)
    return value


@helper
def _skip_character(text: Array, at: int) -> int:
    """One of two to four bytes in UTF-8, in its shortest form."""
    first, second = byte_at(text, at), byte_at(text, at + 1)
    if not 0xC2 <= first <= 0xF4 or (first == 0xF4 and second > 0x8F):
        return -1
    if (first == 0xE0 and second < 0xA0) or (first == 0xF0 and second < 0x90):
        return -1
    stop = at + 2 + (first >= 0xE0) + (first >= 0xF0)
    for place in range(at + 1, stop):
        if byte_at(text, place) >> 6 != 2:
            return -1
    return stop


@helper
def skip_string(text: Array, at: int) -> int:
    at += 1
    while at >= 0:
        word = load_word(text, at)
        # A byte's high bit ends up set if it is a control, a quote, a backslash or not ASCII.
        quotes, backslashes = word ^ ONES * Word(QUOTE), word ^ ONES * Word(BACKSLASH)
        special = word | (word - ONES * Word(SPACE)) | (quotes - ONES) | (backslashes - ONES)
        if special & HIGH_BITS == Word(0):
            at += 8
            continue
        at += trailing_zeros(special & HIGH_BITS) >> 3
        byte = byte_at(text, at)
        if byte == QUOTE:
            return at + 1
        if byte != BACKSLASH:
            at = _skip_character(text, at)
        elif byte_at(text, at + 1) in SHORT_ESCAPES:
            at += 2
        else:
            is_code = byte_at(text, at + 1) == LETTER_U and hexadecimal(text, at + 2) >= 0
            at = at + 6 if is_code else -1
    return -1


@helper
def _skip_scalar(text: Array, at: int) -> int:
    first = at + (byte_at(text, at) == MINUS)
    stop = skip_digits(text, first)
    if stop == first:
        if starts_with(text, at, NULL, 4) or starts_with(text, at, TRUE, 4):
            return at + 4
        if starts_with(text, at, FALSE, 5):
            return at + 5
        if starts_with(text, at, NAN, 3):
            return at + 3
        return first + 8 if starts_with(text, first, INFINITY, 8) else -1
    if stop > first + 1 and byte_at(text, first) == ZERO:
        return -1
    if byte_at(text, stop) == POINT:
        first, stop = stop + 1, skip_digits(text, stop + 1)
    if stop > first and byte_at(text, stop) | LOWER_CASE == LETTER_E:
        first = stop + 1 + (byte_at(text, stop + 1) in (PLUS, MINUS))
        stop = skip_digits(text, first)
    return stop if stop > first else -1


@helper
def skip_value(text: Array, at: int, closers: Array) -> int:
    """`closers` is room for the bracket that each open list or object needs."""
    depth, is_key = 0, False
    while True:
        at = skip_space(text, at)
        byte = byte_at(text, at)
        if byte == QUOTE:
            at = skip_string(text, at)
        elif is_key:
            return -1
        elif byte in (OPEN_LIST, OPEN_OBJECT):
            if depth == len(closers):
                return -1
            at = skip_space(text, at + 1)
            if byte_at(text, at) != byte + 2:  # in ASCII, each closes two after it opens
                closers[depth], depth, is_key = byte + 2, depth + 1, byte == OPEN_OBJECT
                continue
            at += 1
        else:
            at = _skip_scalar(text, at)
        if at < 0:
            return -1
        while depth:
            at = skip_space(text, at)
            if is_key or byte_at(text, at) != closers[depth - 1]:
                break
            at, depth = at + 1, depth - 1
        if not depth:
            return at
        if byte_at(text, at) != (COLON if is_key else COMMA):
            return -1
        at, is_key = at + 1, not is_key and closers[depth - 1] == CLOSE_OBJECT


@kernel
def end_of_value(text: Array, at: int) -> int:
    return skip_value(text, at, np.empty(MAX_DEPTH, np.uint8))
