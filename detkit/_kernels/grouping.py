"""Number distinct ids, and gather the rows that share one."""

from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import allocating_helper, helper, kernel

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads any run of ids evenly


@helper
def _same_id(words: Array, row: int, other: Any) -> bool:
    same = words[row, 0] == words[other, 0]  # a number is one word, and so needs no loop
    for word in range(1, words.shape[1]):
        same &= words[row, word] == words[other, word]
    return bool(same)


@allocating_helper
def _number_in_table(words: Array, slot_bits: int, codes: Array, first_rows: Array) -> int:
    """How many ids are distinct, or -1 if a hash table of this size fills up."""
    table = np.empty(1 << slot_bits, np.int32)
    table.fill(-1)
    distinct = 0
    for row in range(len(words)):
        mixed = np.uint64(words[row, 0]) * GOLDEN_RATIO
        for word in range(1, words.shape[1]):
            mixed = (mixed ^ (mixed >> np.uint64(32)) ^ np.uint64(words[row, word])) * GOLDEN_RATIO
        slot = np.uint32(mixed >> np.uint64(64 - slot_bits))
        while table[slot] >= 0 and not _same_id(
            words, row, np.uint32(first_rows[np.uint32(table[slot])])
        ):
            slot = np.uint32((slot + 1) & (len(table) - 1))
        if table[slot] < 0:
            if 4 * distinct > len(table):
                return -1
            table[slot] = distinct
            first_rows[distinct] = row
            distinct += 1
        codes[row] = table[slot]
    return distinct


@allocating_helper
def numbered(words: Array) -> tuple[Array, Array]:
    """A code 0, 1, ... for each row of int64 `words`, and the first row that has each code."""
    codes = np.empty(len(words), np.int32)
    first_rows = np.empty(len(words), np.int32)
    slot_bits, distinct = 6, -1
    while distinct < 0:
        slot_bits += 3
        distinct = _number_in_table(words, slot_bits, codes, first_rows)
    return codes, first_rows[:distinct]


@kernel
def number_ids(words: Array) -> tuple[Array, Array]:
    return numbered(words)


@kernel
def group_rows(rows: Array, group_of: Array, group_count: int) -> tuple[Array, Array]:
    """`rows` sorted stably by `group_of[row]`, and where each group starts (and the last ends)."""
    starts = np.empty(group_count + 2, np.int32)
    starts.fill(0)
    for row in rows:
        starts[np.uint32(group_of[np.uint32(row)] + 2)] += 1
    for group in range(group_count):
        starts[group + 2] += starts[group + 1]
    # Each group's cursor sits one place later, so that it ends up as the next group's start.
    grouped = np.empty(len(rows), np.int32)
    for row in rows:
        cursor = np.uint32(group_of[np.uint32(row)] + 1)
        grouped[np.uint32(starts[cursor])] = row
        starts[cursor] += 1
    return grouped, starts[:-1]


@kernel
def gather(values: Array, rows: Array, out: Array) -> None:
    """NumPy's own `take` first copies int32 rows to int64, which doubles its time and memory."""
    for index in range(len(rows)):
        out[index] = values[np.uint32(rows[index])]


def take(values: Array, rows: Array) -> Array:
    gather(values, rows, out := np.empty(len(rows), values.dtype))
    return out
