"""A column whose rows differ in length."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from detkit._core.arrays import Array


class Ragged:
    """Row `i` is `values[bounds[i, 0] : bounds[i, 1]]`. Rows may leave gaps, in any order."""

    __slots__ = ("bounds", "values")

    def __init__(self, values: Array, bounds: Array) -> None:
        self.values, self.bounds = values, bounds

    @classmethod
    def of_lengths(cls, values: Array, lengths: Sequence[int] | Array) -> Self:
        """From rows that follow each other."""
        ends = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(np.asarray(lengths, np.int64), out=ends[1:])
        return cls(values, np.column_stack([ends[:-1], ends[1:]]))

    @classmethod
    def of_bytes(cls, rows: Sequence[Any]) -> Self:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls.of_lengths(np.frombuffer(b"".join(rows), np.uint8), lengths)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        parts = [part.packed() for part in parts]
        return cls.of_lengths(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.lengths for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, rows: Any) -> Self:
        """A selection of under half of the values gets a copy, and so lets go of the rest."""
        picked = type(self)(self.values, self.bounds[rows].copy())
        return picked.packed() if 2 * picked.lengths.sum() < len(self.values) else picked

    @property
    def lengths(self) -> Array:
        lengths: Array = self.bounds[:, 1] - self.bounds[:, 0]
        return lengths

    @property
    def ends(self) -> Array:
        """0, and then where each row of `packed()` ends."""
        return np.append(0, self.lengths.cumsum())

    def packed(self) -> Self:
        """With the rows in order, and nothing between or around them."""
        ends = self.ends
        if ends[-1] == len(self.values) and (self.bounds[:, 0] == ends[:-1]).all():
            return self
        return self.of_lengths(np.concatenate([self.values[:0], *self.rows()]), self.lengths)

    def rows(self) -> list[Array]:
        return [self.values[start:stop] for start, stop in self.bounds.tolist()]

    def byte_rows(self) -> list[bytes]:
        view = self.values.data
        return [view[start:stop].tobytes() for start, stop in self.bounds.tolist()]
