"""Steps that a processor takes in one instruction, which `intrinsics.py` gives to kernels."""

import numpy as np

from detkit._core.arrays import Array

Word = np.uint64


def load_word(text: Array, at: int) -> Word:
    """Eight bytes from any place, with the first as the lowest."""
    return Word(int.from_bytes(bytes(text[at + each] for each in range(8)), "little"))


def leading_zeros(word: Word) -> int:
    return 64 - int(word).bit_length()


def trailing_zeros(word: Word) -> int:
    return (int(word) & -int(word)).bit_length() - 1 if word else 64


def wide_product(a: Word, b: Word) -> tuple[Word, Word]:
    """The high and the low half."""
    high, low = divmod(int(a) * int(b), 2**64)
    return Word(high), Word(low)


def float_from_bits(word: Word) -> float:
    return float(Word(word).view(np.float64))
