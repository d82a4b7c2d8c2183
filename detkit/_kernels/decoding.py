"""Decode the rows of a tensor that passed the scan."""

import math
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array
from detkit._kernels.boxes import HALF
from detkit._kernels.jit import helper, kernel
from detkit._kernels.tensors import (
    Field,
    row_start,
    value_of,
)

IDENTITY, SIGMOID, EXP, SQUARE, SQUARED_SIGMOID = range(5)
CENTER_AND_SIZE, CORNERS, DISTANCES = range(3)


class Coding(NamedTuple):
    form: int
    center_activation: int
    size_activation: int
    size_gain: float
    size_limit: float


@helper
def activate(activation: int, value: float) -> float:
    """In float64, so that rounding to float32 gives the same bits on any maths library."""
    if activation in (SIGMOID, SQUARED_SIGMOID):
        value = 1 / (1 + math.exp(-value))
    if activation in (SQUARE, SQUARED_SIGMOID):
        return value * value
    return math.exp(value) if activation == EXP else value


@helper
def _box_number(tensor: Array, table: Array, field: Field, start: int, which: int) -> float:
    """One of a box's four numbers: as it stands, or the mean of a softmax over bins (DFL)."""
    bins = field.channels // 4
    start += which * bins * field.channel_step
    if bins <= 1:  # with none, the prior is the box
        return float(value_of(tensor[np.uint64(start)], table)) if bins else 0.0
    peak = -np.inf
    for index in range(bins):
        peak = max(peak, value_of(tensor[np.uint64(start + index * field.channel_step)], table))
    total = weighted = 0.0
    for index in range(bins):
        logit = value_of(tensor[np.uint64(start + index * field.channel_step)], table)
        weight = math.exp(np.float32(logit - peak))
        total += weight
        weighted += weight * index
    return weighted / total


@helper
def _decode_axis(
    first: float, second: float, coding: Coding, priors: Array, row: int, axis: int
) -> tuple[Any, Any]:
    """A box's two edges on one axis. A prior holds an origin, a unit and a size for each."""
    origin, unit, anchor = priors[row, axis], priors[row, 2 + axis], priors[row, 4 + axis]
    if coding.form == CORNERS:
        return np.float32(origin + first * unit), np.float32(origin + second * unit)
    if coding.form == DISTANCES:
        return np.float32(origin - first * unit), np.float32(origin + second * unit)
    # Rounded before the corners are taken, as the models' own float32 code does.
    center = np.float32(origin + activate(coding.center_activation, first) * unit)
    second = min(second * coding.size_gain, coding.size_limit)
    size = np.float32(activate(coding.size_activation, second) * anchor)
    return center - size * HALF, center + size * HALF


@helper
def _image_at(starts: Array, index: int, image: int) -> int:
    """The image that holds a row, looking from `image` on."""
    while index >= starts[image + 1]:
        image += 1
    return image


@kernel
def decode_boxes(
    tensor: Array,
    table: Array,
    first_image: int,
    starts: Array,
    field: Field,
    coding: Coding,
    priors: Array,
    rows: Array,
) -> tuple[Array, float, float, bool, int]:
    """The corners of `rows` in input pixels; and, for spotting a bad fit, the least and greatest of
    the images' largest raw numbers, whether all boxes are finite, and how many sides are
    negative."""
    boxes = np.empty((len(rows), 4), np.float32)
    least, greatest, sound, negative_sides = np.inf, 0.0, True, 0
    for image in range(len(starts) - 1):
        largest = 0.0
        for index in range(starts[image], starts[image + 1]):
            row = rows[index]
            if index > starts[image] and row == rows[index - 1]:  # another class of the same box
                for corner in range(4):
                    boxes[index, corner] = boxes[index - 1, corner]
                continue
            start, own = row_start(field, first_image + image, row), row if len(priors) > 1 else 0
            for axis in range(2):
                first = _box_number(tensor, table, field, start, axis)
                second = _box_number(tensor, table, field, start, axis + 2)
                low, high = _decode_axis(first, second, coding, priors, own, axis)
                boxes[index, axis], boxes[index, axis + 2] = low, high
                largest = max(largest, max(abs(first), abs(second)))
                sound &= (abs(low) < MAX_COORDINATE) & (abs(high) < MAX_COORDINATE)
                negative_sides += high < low
        least, greatest = min(least, largest) if largest else least, max(greatest, largest)
    return boxes, min(least, greatest), greatest, sound, negative_sides


@kernel
def read_rows(
    tensor: Array, table: Array, first_image: int, starts: Array, field: Field, rows: Array
) -> Array:
    values, image = np.empty((len(rows), field.channels), np.float32), 0
    for index in range(len(rows)):
        image = _image_at(starts, index, image)
        start = row_start(field, first_image + image, rows[index])
        for channel in range(field.channels):
            bits = tensor[np.uint64(start + channel * field.channel_step)]
            values[index, channel] = value_of(bits, table)
    return values


@kernel
def whole_labels(labels: Array, slack: float) -> tuple[Array, int]:
    """The nearest classes; and the first row that is further than `slack` from any, or -1."""
    classes = np.empty(len(labels), np.int32)
    for row in range(len(labels)):
        whole = np.rint(labels[row, 0])
        if not (abs(labels[row, 0] - whole) <= slack and 0 <= whole < 2**24):
            return classes, row
        classes[row] = whole
    return classes, -1


@kernel
def collect(
    boxes: Array,
    scores: Array,
    classes: Array,
    keep: Array,
    starts: Array,
    first_image: int,
    inverses: Array,
) -> tuple[Array, Array, Array, Array]:
    """The kept candidates in their image's pixels, and those images.

    `inverses` holds one of `Resize.inverses` for each image, or one for all.
    """
    kept_boxes, kept_scores = np.empty((len(keep), 4), np.float32), np.empty(len(keep), np.float32)
    kept_classes, images = np.empty(len(keep), np.int64), np.empty(len(keep), np.int64)
    image = 0
    for index in range(len(keep)):
        row = keep[index]
        image = _image_at(starts, row, image)
        images[index] = first_image + image
        kept_scores[index], kept_classes[index] = scores[row], classes[row]
        own = image if len(inverses) > 1 else 0
        for corner in range(4):
            axis = corner & 1
            mapped = (boxes[row, corner] - inverses[own, 0, axis]) / inverses[own, 1, axis]
            kept_boxes[index, corner] = min(
                max(mapped, inverses[own, 2, axis]), inverses[own, 3, axis]
            )
    return kept_boxes, kept_scores, kept_classes, images
