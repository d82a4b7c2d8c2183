"""Text as kernels scan it: an array of bytes that ends in zeros."""

import re

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.numbers import LEFT_TO_PYTHON, PADDING

_NUMBER = re.compile(rb"[-+\d.eE]+")


def new_text(length: int) -> Array:
    text = np.empty(length + PADDING, np.uint8)
    text[length:] = 0
    return text


def padded(content: bytes | Array) -> Array:
    text = new_text(len(content))
    text[: len(content)] = np.frombuffer(content, np.uint8)
    return text


def finish_floats(values: Array, text: Array) -> None:
    """Fill in the numbers that the kernel has left to Python, as NaNs that hold their places."""
    if not np.isnan(values.max(initial=0)):
        return
    flat = values.reshape(-1)
    places = flat.view(np.uint64) ^ LEFT_TO_PYTHON
    for cell in np.flatnonzero(places < len(text)).tolist():
        if match := _NUMBER.match(text.data, int(places[cell])):
            flat[cell] = float(match[0])
