"""The entry of a stored kernel takes its own kind of arguments, and no other."""

import gc
import sys
from typing import NamedTuple

import numpy as np
import pytest

from detkit._compiling import compiler
from detkit._compiling.loader import load
from detkit._compiling.processors import usable_levels
from detkit._compiling.signatures import kind_of


class Pair(NamedTuple):
    rows: np.ndarray
    factor: float


def version_of(function, *arguments):
    signature = kind_of(arguments)
    return load(compiler.object_file(function, signature, usable_levels()[0]), signature)


def total(pair, flag, start):
    value = 0.0
    for row in range(pair.rows.shape[0]):
        for column in range(pair.rows.shape[1]):
            value += pair.rows[row, column] * pair.factor * (column + 1)
    return value, not flag, start + 1, pair.rows[1:]


def arrays():
    plain = np.arange(12.0).reshape(3, 4)
    frozen = plain.copy()
    frozen.flags.writeable = False
    unaligned = np.zeros(97, np.uint8)[1:].view(float).reshape(3, 4)
    unaligned[:] = plain
    return [
        plain,
        frozen,
        unaligned,
        plain.T,
        plain[::-1, ::2],
        plain.astype("f4"),
        plain.astype("i8"),
    ]


@pytest.mark.parametrize("own", range(len(arrays())))
def test_each_kind_of_array_has_a_version_of_its_own(own):
    rows = arrays()[own]
    version = version_of(total, Pair(rows, 2.0), True, 1)
    *numbers, view = version((Pair(rows, np.float64(0.5)), np.False_, np.int8(-3)))
    assert numbers == [(rows * np.arange(1, rows.shape[1] + 1)).sum() / 2, True, -2]
    assert np.shares_memory(view, rows)
    np.testing.assert_array_equal(view, rows[1:])
    others = [each for place, each in enumerate(arrays()) if place != own]
    swapped = rows.astype(rows.dtype.newbyteorder())
    for other in [*others, swapped, rows[0], rows[None], rows.astype(object), rows.tolist(), None]:
        assert version((Pair(other, 2.0), True, 1)) is NotImplemented


def test_other_scalars_and_tuples_are_refused_and_no_reference_is_kept():
    pair = Pair(np.ones((2, 2)), 2.0)
    version, before = version_of(total, pair, True, 1), sys.getrefcount(pair.rows)
    for arguments in [
        (pair, True),
        (pair, True, 1, 1),
        (pair, 1, 1),
        (pair, True, True),
        (pair, True, 1.0),
        (pair, True, "1"),
        (tuple(pair), True, 1),
        (pair._replace(factor=np.float32(2)), True, 1),
        None,
    ]:
        assert version(arguments) is NotImplemented
    with pytest.raises(OverflowError):
        version((pair, True, 2**70))
    version((pair, True, 1))
    after = sys.getrefcount(pair.rows)
    assert after == before
    with pytest.raises(TypeError, match="no kernel takes"):
        kind_of((np.ones(1, np.dtype(float).newbyteorder()),))


def allocate(size):
    block = np.empty(size, np.int64)
    for place in range(min(size, 6)):
        block[place] = place
    return block[:6].reshape((2, 3)), block[1:3]


def test_new_arrays_outlive_each_other_and_a_failed_allocation_raises():
    version = version_of(allocate, 1)
    table, part = version((6,))
    assert table.tolist() == [[0, 1, 2], [3, 4, 5]]
    del table
    gc.collect()
    version((6,))[0][:] = -1  # in the same memory, had that been freed
    assert part.tolist() == [1, 2]
    with pytest.raises(MemoryError):
        version((2**55,))
    with pytest.raises(ValueError, match="negative"):
        version((-1,))


def element(values, place):
    return values[place]


def test_bounds_checks_raise(monkeypatch):
    monkeypatch.setitem(compiler.OPTIONS, "boundscheck", True)
    version = version_of(element, np.ones(2), 0)
    assert version((np.ones(2), 1)) == 1
    with pytest.raises(IndexError):
        version((np.ones(2), 2))
