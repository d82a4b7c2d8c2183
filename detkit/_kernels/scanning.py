"""Scan a tensor's scores for the few that pass."""

import math
from typing import NamedTuple

import numpy as np

from detkit._compiling.bits import trailing_zeros
from detkit._core.arrays import Array
from detkit._kernels.boxes import ONE
from detkit._kernels.counting import bit_count
from detkit._kernels.decoding import EXP, SIGMOID, activate
from detkit._kernels.exponential import UNIT, as_units, exp_below_one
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

BLOCK = 64  # rows that one vector test can pass over


class Scoring(NamedTuple):
    activation: int
    """EXP stands for a softmax."""
    multi_label: bool
    least_key: int
    """No raw class score below this can lead to a score above the threshold."""
    has_objectness: bool
    gate_key: int
    """The key to beat in what is scanned: the objectness if there is one, else the classes."""
    background_shift: int
    """From a row's first class to its background class, in the flat tensor; 0 if it has none."""
    least_log: float
    """For a softmax, the log of a probability that is too low. Otherwise minus infinity."""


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
    if not math.isfinite(peak):
        return np.nan
    units = 0
    for channel in range(field.channels):
        logit = value_of(tensor[np.uint64(start + channel * field.channel_step)], table)
        units += as_units(exp_below_one(logit - np.float32(peak)))
    return peak + math.log(units * UNIT + math.exp(background - peak))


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
        marked = bit_count(marks[place] & 0xFFFFFFFF) * channels_per_mark(field)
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
            first = trailing_zeros(np.uint64(stretches)) * length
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
    lowest = value_of(key_of(low, field.mirror), table)
    highest = value_of(key_of(high, field.mirror), table)
    return rows[:count], classes[:count], scores[:count], starts, lowest, highest, any_fractions
