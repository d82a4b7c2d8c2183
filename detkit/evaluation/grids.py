"""Interpolated precision and recall, and the figures that average them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import NO_CAP, Array
from detkit._core.threads import thread_map
from detkit._kernels.curves import sample_curves
from detkit.evaluation.join import THREADS_FROM
from detkit.evaluation.matching import Matches
from detkit.evaluation.protocols import Figure


class Slice(NamedTuple):
    """One area range under one cap. Classes with no objects in the range are NaN."""

    precision: Array
    """(threshold, class, recall point)."""
    recall: Array
    """(threshold, class)."""


class Grids:
    """Computes each slice when it is first needed: the figures use only some."""

    def __init__(self, matches: Matches) -> None:
        self.matches, self.protocol = matches, matches.protocol
        self._slices: dict[tuple[int, int], Slice] = {}
        self.figures = self.protocol.figures
        if matches.ranking.ranks.max(initial=0) >= self.protocol.max_detections[-1]:
            self.figures["AP_uncapped"] = Figure("precision", 0, NO_CAP)
        self._compute((figure.area_range, figure.cap) for figure in self.figures.values())

    def _compute(self, places: Iterable[tuple[int, int]]) -> None:
        missing = [place for place in dict.fromkeys(places) if place not in self._slices]
        is_large = len(self.matches.ranking.ranks) >= THREADS_FROM
        slices = thread_map(lambda place: self._sample(*place), missing, worthwhile=is_large)
        self._slices.update(zip(missing, slices, strict=True))

    def _sample(self, area_range: int, cap: int) -> Slice:
        matches, points = self.matches, np.array(self.protocol.recall_points)
        object_counts = matches.object_counts[area_range]
        shape = len(self.protocol.iou_thresholds), len(object_counts)
        sampled = Slice(np.full((*shape, len(points)), np.nan), np.full(shape, np.nan))
        sample_curves(
            matches.true_bits[area_range],
            matches.ignored_bits[area_range],
            matches.ranking.ranks,
            min(cap, NO_CAP),
            matches.ranking.class_starts,
            object_counts,
            points,
            *sampled,
        )
        return sampled

    def _values(self, figure: Figure) -> Array:
        """What a figure averages, with the classes last."""
        sampled = self._slices[figure.area_range, figure.cap]
        values = (
            sampled.recall if figure.statistic == "recall" else sampled.precision.swapaxes(1, 2)
        )
        if figure.iou_threshold is None:
            return values
        index = self.protocol.threshold_index(figure.iou_threshold)
        return values[:0] if index is None else values[index : index + 1]

    def overall(self, figure: Figure) -> float:
        # Summed in the order (threshold, point, class), on which COCO's last bit depends.
        defined = self.matches.object_counts[figure.area_range] > 0
        values = self._values(figure).compress(defined, axis=-1).ravel()
        return float(values.mean()) if values.size else math.nan

    def per_class(self, figure: Figure) -> Array:
        values = np.moveaxis(self._values(figure), -1, 0)
        if not values.size:
            return np.full(len(values), np.nan)
        means: Array = np.ascontiguousarray(values).reshape(len(values), -1).mean(axis=1)
        return means

    def whole(self, statistic: str) -> Array:
        """(threshold, [recall point,] class, area range, cap), as pycocotools lays them out."""
        ranges, caps = range(len(self.protocol.all_ranges)), self.protocol.max_detections
        self._compute((area_range, cap) for area_range in ranges for cap in caps)
        grid = np.array(
            [[getattr(self._slices[index, cap], statistic) for cap in caps] for index in ranges]
        )
        axes = (2, 4, 3, 0, 1) if statistic == "precision" else (2, 3, 0, 1)
        return np.ascontiguousarray(grid.transpose(axes))
