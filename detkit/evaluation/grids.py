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

EPSILON = 2.0**-52  # COCO adds it to the denominator of precision, which shows in the last bit


class Slice(NamedTuple):
    """One area range under one cap. Classes with no objects in the range are NaN."""

    precision: Array
    """(threshold, class, recall point)."""
    recall: Array
    """(threshold, class)."""
    area: Array
    """(threshold, class): under the whole interpolated curve."""
    reached_at: Array
    """Like `precision`, if asked for: the ranked detection that reaches each point, or -1."""


def sample(matches: Matches, area_range: int, cap: int, with_positions: bool = False) -> Slice:
    protocol, object_counts = matches.protocol, matches.object_counts[area_range]
    shape = len(protocol.iou_thresholds), len(object_counts), len(protocol.recall_points)
    positions = np.full(shape if with_positions else (0, 0, 0), -1, np.int32)
    sampled = Slice(
        np.empty(shape), np.full(shape[:2], np.nan), np.full(shape[:2], np.nan), positions
    )
    sampled.precision[:, object_counts == 0] = np.nan
    sample_curves(
        matches.true_bits[area_range],
        matches.ignored_bits[area_range],
        matches.ranking.ranks,
        min(cap, NO_CAP),
        matches.ranking.class_starts,
        object_counts,
        np.array(protocol.recall_points),
        (
            EPSILON if protocol.rules in ("coco", "lvis") else 0.0,
            protocol.interpolation == "trapezoid",
        ),
        (*sampled,),
    )
    return sampled


class Grids:
    """Computes each slice when it is first needed: the figures use only some."""

    def __init__(self, matches: Matches, frequencies: Array) -> None:
        self.matches, self.protocol, self.frequencies = matches, matches.protocol, frequencies
        self._slices: dict[tuple[int, int], Slice] = {}
        self.figures = self.protocol.figures
        if matches.ranking.ranks.max(initial=0) >= self.protocol.caps[-1]:
            self.figures["AP_uncapped"] = Figure("precision", 0, NO_CAP)
        self._compute((figure.area_range, figure.cap) for figure in self.figures.values())

    def _compute(self, places: Iterable[tuple[int, int]]) -> None:
        missing = [place for place in dict.fromkeys(places) if place not in self._slices]
        is_large = len(self.matches.ranking.ranks) >= THREADS_FROM
        slices = thread_map(
            lambda place: sample(self.matches, *place), missing, worthwhile=is_large
        )
        self._slices.update(zip(missing, slices, strict=True))

    def _values(self, figure: Figure) -> tuple[Array, Array]:
        """What a figure averages, as (threshold, class, point), and the classes that it covers."""
        sampled, interpolation = (
            self._slices[figure.area_range, figure.cap],
            self.protocol.interpolation,
        )
        if figure.statistic == "recall":
            values = sampled.recall[..., None]
        elif interpolation == "points":
            values = sampled.precision
        elif interpolation == "area":
            values = sampled.area[..., None]
        else:
            values = np.asarray(np.trapezoid(sampled.precision, self.protocol.recall_points))[
                ..., None
            ]
        if figure.iou_threshold is not None:
            values = values[self.protocol.threshold_index(figure.iou_threshold), None]
        covered = self.matches.object_counts[figure.area_range] > 0
        return values, covered & (
            self.frequencies == figure.frequency
        ) if figure.frequency else covered

    def overall(self, figure: Figure) -> float:
        values, covered = self._values(figure)
        # Summed in the order (threshold, point, class), on which COCO's last bit depends.
        values = values.compress(covered, axis=1).swapaxes(1, 2).ravel()
        return float(values.mean()) if values.size else math.nan

    def per_class(self, figure: Figure) -> Array:
        values, covered = self._values(figure)
        by_class = values.transpose(1, 0, 2).reshape(
            len(covered), values.shape[0] * values.shape[2]
        )
        return np.where(covered, by_class.mean(axis=1), np.nan)

    def whole(self, statistic: str) -> Array:
        """(threshold, [recall point,] class, area range, cap), as pycocotools lays them out."""
        ranges, caps = range(len(self.protocol.all_ranges)), self.protocol.caps
        self._compute((area_range, cap) for area_range in ranges for cap in caps)
        slices = [
            [getattr(self._slices[index, cap], statistic) for cap in caps] for index in ranges
        ]
        axes = (2, 4, 3, 0, 1) if statistic == "precision" else (2, 3, 0, 1)
        return np.ascontiguousarray(np.array(slices).transpose(axes))
