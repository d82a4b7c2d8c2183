"""From a tensor to candidates: scan the scores, then decode the survivors alone."""

import math
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array
from detkit._kernels.boxes import HALF, ONE
from detkit._kernels.jit import helper, kernel
from detkit._kernels.tensors import (
    ALL_MARKS,
    HIGHEST_KEY,
    LOWEST_KEY,
    NO_MARKS,
    Field,
    channels_per_mark,
    key_of,
    mark_rows,
    row_start,
    value_of,
)

IDENTITY, SIGMOID, EXP, SQUARE, SQUARED_SIGMOID = range(5)
CENTRE_AND_SIZE, CORNERS, DISTANCES = range(3)
BLOCK = 64  # rows that one vector test can pass over


class Scoring(NamedTuple):
    activation: int
    """EXP stands for a softmax."""
    multi_label: bool
    least_key: int
    """No raw class score below this can lead to a score above the threshold."""
    has_objectness: bool
    gate_key: int
    """Likewise for whatever is scanned: the objectness if there is one, else the classes."""
    background_shift: int
    """From a row's first class to its background class, in the flat tensor; 0 if it has none."""
    least_log: float
    """For a softmax, the log of a probability that is too low. Otherwise minus infinity."""


class Coding(NamedTuple):
    form: int
    centre_activation: int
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
def _marked_rows(marks: Array, rows: Array) -> int:
    """Fill `rows` with those that have any mark, and say how many there are."""
    count = 0
    for start in range(0, len(marks), BLOCK):
        any_marks = NO_MARKS
        for lane in range(BLOCK):
            any_marks = np.int32(any_marks | marks[np.uint64(start + lane)])
        if any_marks:
            for row in range(start, start + BLOCK):
                rows[np.uint32(count)] = row
                count += marks[np.uint32(row)] != 0
    return count


@helper
def _bit_count(bits: int) -> int:
    count = 0
    while bits:  # the compiler knows this loop for one instruction
        bits, count = bits & (bits - 1), count + 1
    return count


@helper
def _lowest_bit(bits: int) -> int:
    """Its position, read from the exponent of a float."""
    return int((np.float64(bits & -bits).view(np.int64) >> 52) - 1023)


@helper
def _log_total(tensor: Array, table: Array, field: Field, start: int, scoring: Scoring) -> float:
    """The log of a softmax's denominator; infinity if the background leaves no class a chance."""
    background, top = -np.inf, LOWEST_KEY
    if scoring.background_shift:
        background = value_of(tensor[start + scoring.background_shift], table)
    for channel in range(field.channels):
        top = max(
            top, key_of(tensor[np.uint64(start + channel * field.channel_step)], field.mirror)
        )
    peak: float = np.float64(value_of(key_of(top, field.mirror), table))
    if peak - background < scoring.least_log:
        return np.inf
    peak = max(peak, background)
    total = math.exp(background - peak)
    for channel in range(field.channels):
        logit = value_of(tensor[np.uint64(start + channel * field.channel_step)], table)
        total += math.exp(np.float32(logit - peak))
    return peak + math.log(total)


@kernel
def find_candidates(
    tensor: Array,
    table: Array,
    first_image: int,
    image_count: int,
    field: Field,
    gate: Field,
    scoring: Scoring,
    thresholds: Array,
) -> tuple[Array, Array, Array, Array, float, float, bool]:
    """Rows, classes and scores above their class's threshold, by image, row and class; and where
    each image's start.

    Only `gate` is scanned in full: the objectness if there is one, else `field`, the classes. The
    rest is for spotting a bad fit: the least and greatest raw value seen, and whether any image's
    all lie from 0 to 1.
    """
    span = (gate.anchors * gate.height * gate.width // BLOCK + 1) * BLOCK
    marks, passed = np.empty(image_count * span, np.int32), np.empty(image_count * span, np.int32)
    marks.fill(NO_MARKS)
    low, high, gate_key = HIGHEST_KEY, LOWEST_KEY, np.int32(scoring.gate_key)
    any_fractions = False
    for index in range(image_count):
        least, greatest = mark_rows(
            tensor, gate, first_image + index, gate_key, marks[index * span :]
        )
        low, high = min(low, least), max(high, greatest)
        least, greatest = key_of(least, field.mirror), key_of(greatest, field.mirror)
        any_fractions |= value_of(least, table) >= 0 and value_of(greatest, table) <= 1
    passed_count = _marked_rows(marks, passed)

    # Room for every class of every row would be large enough to come as fresh pages on each call.
    capacity = 0 if scoring.multi_label else passed_count
    for place in passed[: passed_count * scoring.multi_label]:
        marked = _bit_count(marks[place] & 0xFFFFFFFF) * channels_per_mark(field)
        capacity += field.channels if scoring.has_objectness else min(marked, field.channels)
    rows, classes = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    scores = np.empty(capacity, np.float32)
    starts = np.empty(image_count + 1, np.int32)
    starts[0] = count = index = 0
    for place in passed[:passed_count]:
        while place >= (index + 1) * span:
            index += 1
            starts[index] = count
        image, row = first_image + index, place - index * span
        start = row_start(field, image, row)
        objectness, stretches, length = ONE, marks[place] & 0xFFFFFFFF, channels_per_mark(field)
        if scoring.has_objectness:
            raw = value_of(tensor[row_start(gate, image, row)], table)
            objectness = np.float32(activate(min(scoring.activation, SIGMOID), raw))
        if scoring.has_objectness or marks[place] == ALL_MARKS:
            stretches, length = 1, field.channels
        log_total = 0.0
        if scoring.activation == EXP:
            log_total = _log_total(tensor, table, field, start, scoring)
            if log_total == np.inf:
                continue
            high = HIGHEST_KEY if math.isnan(log_total) else high  # that key's value is NaN
        top_score, top_class = np.float32(-1), 0
        while stretches:
            first = _lowest_bit(stretches) * length
            stretches &= stretches - 1
            for channel in range(first, min(first + length, field.channels)):
                bits = tensor[np.uint64(start + channel * field.channel_step)]
                key = key_of(bits, field.mirror)
                low, high = min(low, key), max(high, key)
                if key < scoring.least_key:
                    continue
                value = value_of(bits, table) - log_total
                if value < scoring.least_log:
                    continue
                score = objectness * np.float32(activate(scoring.activation, value))
                if score > top_score:
                    top_score, top_class = score, channel
                if scoring.multi_label and score > thresholds[channel]:
                    rows[count], classes[count], scores[count] = row, channel, score
                    count += 1
        if not scoring.multi_label and top_score > thresholds[top_class]:
            rows[count], classes[count], scores[count] = row, top_class, top_score
            count += 1
    starts[index + 1 :].fill(count)
    lowest, highest = (
        value_of(key_of(low, field.mirror), table),
        value_of(key_of(high, field.mirror), table),
    )
    return rows[:count], classes[:count], scores[:count], starts, lowest, highest, any_fractions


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
    centre = np.float32(origin + activate(coding.centre_activation, first) * unit)
    second = min(second * coding.size_gain, coding.size_limit)
    size = np.float32(activate(coding.size_activation, second) * anchor)
    return centre - size * HALF, centre + size * HALF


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
def collect(
    boxes: Array, scores: Array, classes: Array, keep: Array, starts: Array, inverses: Array
) -> tuple[Array, Array, Array, Array]:
    """The kept candidates in their image's pixels, and those images.

    `inverses` holds one of `Resize.inverses` for each image, or one for all.
    """
    kept_boxes, kept_scores = np.empty((len(keep), 4), np.float32), np.empty(len(keep), np.float32)
    kept_classes, images = np.empty(len(keep), np.int64), np.empty(len(keep), np.int64)
    image = 0
    for index in range(len(keep)):
        row = keep[index]
        images[index] = image = _image_at(starts, row, image)
        kept_scores[index], kept_classes[index] = scores[row], classes[row]
        own = image if len(inverses) > 1 else 0
        for corner in range(4):
            axis = corner & 1
            mapped = (boxes[row, corner] - inverses[own, 0, axis]) / inverses[own, 1, axis]
            kept_boxes[index, corner] = min(
                max(mapped, inverses[own, 2, axis]), inverses[own, 3, axis]
            )
    return kept_boxes, kept_scores, kept_classes, images
