"""The polygons that masks are drawn from."""

import struct
from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import numpy as np

from detkit._core.arrays import Array
from detkit._core.ragged import Ragged

Outline = list[list[float]]
"""One object's polygons, each as x, y, x, y, ..."""


class Outlines:
    """For each object, any number of polygons with any number of corners."""

    __slots__ = ("coordinates", "polygon_lengths")

    def __init__(self, coordinates: Ragged, polygon_lengths: Ragged) -> None:
        self.coordinates = coordinates
        """x, y, x, y, ... of the object's polygons in turn."""
        self.polygon_lengths = polygon_lengths
        """How many of those numbers each polygon has."""

    @classmethod
    def from_lists(cls, outlines: Sequence[Outline]) -> Self:
        polygons = list(chain.from_iterable(outlines))
        packed = b"".join([struct.pack(f"{len(each)}d", *each) for each in polygons])
        lengths = np.fromiter(map(len, polygons), np.int64, len(polygons))
        counts = np.fromiter(map(len, outlines), np.int64, len(outlines))
        return cls.from_flat(np.frombuffer(packed).copy(), Ragged.of_lengths(lengths, counts))

    @classmethod
    def from_flat(cls, coordinates: Array, polygon_lengths: Ragged) -> Self:
        ends = np.append(0, polygon_lengths.values.cumsum())
        return cls(Ragged(coordinates, ends[polygon_lengths.bounds]), polygon_lengths)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Ragged.concatenate([part.coordinates for part in parts]),
            Ragged.concatenate([part.polygon_lengths for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.coordinates)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.coordinates[rows], self.polygon_lengths[rows])

    def moved(self, affine: Array) -> Self:
        """By each object's own (x, y) factors and shifts."""
        own = self.coordinates.packed()
        each = affine.repeat(own.lengths // 2, axis=0)
        values = (own.values.reshape(-1, 2) * each[:, :2] + each[:, 2:]).ravel()
        return type(self)(Ragged(values, own.bounds), self.polygon_lengths)

    def enclosing_boxes(self) -> Array:
        """Corners; zeros for an object without polygons."""
        own, boxes = self.coordinates.packed(), np.zeros((len(self), 4))
        points, is_drawn = own.values.reshape(-1, 2), own.lengths > 0
        starts = own.bounds[is_drawn, 0] // 2
        boxes[is_drawn, :2] = np.minimum.reduceat(points, starts)
        boxes[is_drawn, 2:] = np.maximum.reduceat(points, starts)
        return boxes

    def quadrilaterals(self) -> Array | None:
        """(N, 4, 2), if every object is one polygon of four corners."""
        if (self.polygon_lengths.lengths != 1).any() or (self.coordinates.lengths != 8).any():
            return None
        return self.coordinates.packed().values.reshape(-1, 4, 2) if len(self) else None

    def tolist(self) -> list[Outline]:
        lengths, numbers = self.polygon_lengths.packed(), self.coordinates.packed().values.tolist()
        ends = lengths.values.cumsum().tolist()
        polygons = [numbers[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]
        return [polygons[start:stop] for start, stop in lengths.bounds.tolist()]
