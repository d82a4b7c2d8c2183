"""Columns of values that the scanner has passed over, and so are valid JSON."""

from itertools import pairwise

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.ragged import Ragged
from detkit._core.threads import concatenate, get_num_threads, thread_map
from detkit._kernels import json_records as kernels
from detkit._kernels.numbers import PADDING
from detkit.formats.parsing.json_documents import parse_json
from detkit.formats.parsing.padded import finish_floats, padded

THREADS_FROM = 1 << 18  # bytes


def scannable(spans: Ragged) -> Ragged:
    """A slice of a table has copied its spans, without the zeros that kernels need after them."""
    if len(spans.values) >= spans.bounds.max(initial=0) + PADDING and spans.values.flags.writeable:
        return spans
    return Ragged(padded(spans.values), spans.bounds)


def first_bytes(spans: Ragged) -> Array:
    """Which say what kind of value each is; 0 for one that is absent."""
    spans = scannable(spans)
    return np.where(spans.lengths > 0, spans.values[spans.bounds[:, 0]], 0)


def number_lists(spans: Ragged, numbers: Array, key: str) -> tuple[Array, Ragged]:
    """From lists of numbers, or lists of those: all the numbers, and for each value the lengths
    of its innermost lists. `numbers` are the records' places in their file."""
    spans = scannable(spans)
    ends = spans.ends

    def scan(rows: slice) -> tuple[Array, Ragged]:
        starts = spans.bounds[rows, 0].copy()
        most = int(ends[rows.stop] - ends[rows.start]) // 2  # untouched memory is free
        values, lengths = np.empty(most), np.empty(most, np.int64)
        counts = np.empty(len(starts), np.int64)
        if (bad := kernels.scan_number_lists(spans.values, starts, values, lengths, counts)) >= 0:
            raise InputError(f"record {numbers[rows][bad]}, {key}: expected a list of numbers")
        lengths = lengths[: counts.sum()]
        values = values[: lengths.sum()]
        finish_floats(values, spans.values)
        return values, Ragged.of_lengths(lengths, counts)

    shares = get_num_threads() if ends[-1] >= THREADS_FROM else 1
    cuts = [0, *np.searchsorted(ends, np.linspace(0, ends[-1], shares + 1)[1:-1]), len(spans)]
    values, lengths = zip(*thread_map(scan, [slice(*each) for each in pairwise(cuts)]), strict=True)
    return concatenate(values), Ragged.concatenate(lengths)


def strings(spans: Ragged) -> Ragged:
    """As bytes."""
    spans = scannable(spans)
    out, lengths = np.empty(spans.lengths.sum(), np.uint8), np.empty(len(spans), np.int64)
    if kernels.copy_strings(spans.values, spans.bounds, out, lengths) < 0:
        return Ragged.of_lengths(out[: lengths.sum()], lengths)
    return Ragged.of_bytes(
        [parse_json(each).encode(errors="replace") for each in spans.byte_rows()]
    )
