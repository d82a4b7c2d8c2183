"""The one sort: by falling score, with equal scores in input order.

A radix sort on the leading bits in which the scores differ, finished by insertion. Indices are
cast to unsigned where it matters: Numba tests every signed index for being negative.
"""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import allocating_helper, helper, kernel

SHORT_RUN = 24  # left to insertion
MAX_BUCKET_BITS = 13  # 32 KB of counters, which stay in the first-level cache


@helper
def _key(score: float) -> np.uint64:
    """An integer that rises as the score falls."""
    bits = np.float64(score + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    return bits if bits >> np.uint64(63) else bits ^ np.uint64(2**63 - 1)


@helper
def _spread(keys: Array, rows: Array, spare_keys: Array, spare_rows: Array, ends: Array) -> int:
    """Move keys into buckets of equal range. Gives the number of buckets; `ends` bounds them."""
    low = high = keys[0]
    for index in range(len(keys)):
        spare_keys[index], spare_rows[index] = keys[index], rows[index]
        low, high = min(low, keys[index]), max(high, keys[index])
    if low == high:
        return 0
    shift = np.uint64(0)
    while (high - low) >> shift >= np.uint64(min(2 * len(keys), 1 << MAX_BUCKET_BITS)):
        shift += np.uint64(1)
    buckets = np.int64((high - low) >> shift) + 1

    for bucket in range(buckets):
        ends[bucket] = 0
    for index in range(len(keys)):
        ends[(keys[index] - low) >> shift] += 1
    total = 0
    for bucket in range(buckets):
        ends[bucket], total = total, total + ends[bucket]
    for index in range(len(keys)):
        home = (spare_keys[index] - low) >> shift
        place = np.uint32(ends[home])
        keys[place], rows[place] = spare_keys[index], spare_rows[index]
        ends[home] += 1
    return int(buckets)


@helper
def _insertion_sort(keys: Array, rows: Array) -> None:
    for index in range(1, len(keys)):
        key, row, place = keys[np.uint32(index)], rows[np.uint32(index)], index
        while place > 0 and keys[np.uint32(place - 1)] > key:
            keys[np.uint32(place)] = keys[np.uint32(place - 1)]
            rows[np.uint32(place)] = rows[np.uint32(place - 1)]
            place -= 1
        keys[np.uint32(place)], rows[np.uint32(place)] = key, row


@allocating_helper
def sort_rows(scores: Array, rows: Array) -> None:
    count = len(rows)
    keys, spare_keys = np.empty(count, np.uint64), np.empty(count, np.uint64)
    spare_rows = np.empty(count, np.int32)
    for index in range(count):
        keys[index] = _key(scores[np.uint32(rows[index])])

    ends = np.empty(min(2 * count, 1 << MAX_BUCKET_BITS), np.int32)
    long_runs = np.empty(2 * (count // SHORT_RUN + 1), np.int32)  # a stack of (start, stop)
    long_runs[0], long_runs[1] = 0, count
    pending = 2 if count > SHORT_RUN else 0
    while pending:
        pending -= 2
        start, stop = long_runs[pending], long_runs[pending + 1]
        begin = 0
        for bucket in range(
            _spread(keys[start:stop], rows[start:stop], spare_keys, spare_rows, ends)
        ):
            if ends[bucket] - begin > SHORT_RUN:
                long_runs[pending], long_runs[pending + 1] = start + begin, start + ends[bucket]
                pending += 2
            begin = ends[bucket]
    _insertion_sort(keys, rows)


@kernel
def sort_by_score(scores: Array, rows: Array, starts: Array) -> None:
    """Sort each of `rows[starts[i]:starts[i + 1]]` in place."""
    for group in range(len(starts) - 1):
        sort_rows(scores, rows[starts[group] : starts[group + 1]])


@allocating_helper
def best_first(scores: Array) -> Array:
    rows = np.empty(len(scores), np.int32)
    for row in range(len(rows)):
        rows[row] = row
    sort_rows(scores, rows)
    return rows


@kernel
def score_order(scores: Array) -> Array:
    return best_first(scores)
