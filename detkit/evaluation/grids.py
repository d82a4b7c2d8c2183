"""Interpolated precision and recall, and the metrics that average them."""

import math
from typing import Literal, NamedTuple

import numpy as np

from detkit._core.arrays import NO_CAP, Array
from detkit._core.threads import thread_map
from detkit._kernels.curves import sample_curves
from detkit.evaluation.join import THREADS_FROM
from detkit.evaluation.matches import Matches
from detkit.evaluation.protocols import Metric, Protocol, Statistic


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
    object_counts: Array


def precision_rule(protocol: Protocol) -> tuple[float, bool]:
    return protocol.rulebook.precision_epsilon, protocol.interpolation == "trapezoid"


def sample(
    matches: Matches,
    area_range: int,
    cap: int,
    wanted: Literal["recall", "precision", "positions"] = "precision",
) -> Slice:
    """Recall alone is quicker."""
    protocol = matches.protocol
    weights, object_counts = (
        matches.within_cap(cap).view(np.uint8),
        matches.object_counts[area_range],
    )
    shape = len(protocol.iou_thresholds), len(object_counts), len(protocol.recall_points)
    positions = np.full(shape if wanted == "positions" else (0, 0, 0), -1, np.int32)
    recall, area = np.full(shape[:2], np.nan), np.full(shape[:2], np.nan)
    precision = np.empty((0, *shape[1:]) if wanted == "recall" else shape)
    sampled = Slice(precision, recall, area, positions, object_counts)
    sampled.precision[:, object_counts == 0] = np.nan
    sample_curves(
        matches.true_bits[area_range],
        matches.ignored_bits[area_range],
        weights,
        matches.ranking.class_starts,
        object_counts,
        np.array(protocol.recall_points),
        precision_rule(protocol),
        sampled[:4],
    )
    return sampled


def _values(sampled: Slice, metric: Metric, protocol: Protocol) -> Array:
    """What a metric averages, as (threshold, class, point)."""
    if metric.statistic == "recall":
        values = sampled.recall[..., None]
    elif protocol.interpolation == "points":
        values = sampled.precision
    elif protocol.interpolation == "area":
        values = sampled.area[..., None]
    else:
        values = np.asarray(np.trapezoid(sampled.precision, protocol.recall_points))[..., None]
    if metric.iou_threshold is None:
        return values
    return values[protocol.threshold_index(metric.iou_threshold), None]


def threshold_range(metric: Metric, protocol: Protocol) -> range:
    """The indexes of the IoU thresholds that a metric averages."""
    wanted = metric.iou_threshold
    index = None if wanted is None else protocol.threshold_index(wanted)
    return range(len(protocol.iou_thresholds)) if index is None else range(index, index + 1)


def by_class(matches: Matches, metric: Metric) -> Array:
    """One metric alone, for each class; NaN for those without objects."""
    sampled = sample(matches, metric.area_range, metric.cap, metric.statistic)
    means: Array = _values(sampled, metric, matches.protocol).mean(axis=(0, 2))
    return means


class Grids:
    """Computes each slice when it is first needed: the metrics use only some."""

    def __init__(self, matches: Matches, frequencies: Array) -> None:
        self.matches, self.protocol, self.frequencies = matches, matches.protocol, frequencies
        self._slices: dict[tuple[int, int], Slice] = {}
        self.metrics = self.protocol.metrics
        if matches.ranking.ranks.max(initial=0) >= self.protocol.caps[-1]:
            self.metrics["AP_uncapped"] = Metric("precision", 0, NO_CAP)
        # Precision comes later in this order, so it stands wherever both are needed.
        metrics = sorted(self.metrics.values(), key=lambda metric: metric.statistic == "precision")
        self._compute({(metric.area_range, metric.cap): metric.statistic for metric in metrics})

    def _compute(self, wanted: dict[tuple[int, int], Statistic]) -> None:
        places = sorted(wanted, key=lambda place: (wanted[place], place[0]))  # the longest first
        slices = thread_map(
            lambda place: sample(self.matches, *place, wanted=wanted[place]),
            places,
            worthwhile=len(self.matches.ranking.ranks) >= THREADS_FROM,
        )
        self._slices.update(zip(places, slices, strict=True))

    def covered(self, metric: Metric) -> Array:
        """The classes that a metric averages."""
        has_objects: Array = self.matches.object_counts[metric.area_range] > 0
        return (
            has_objects & (self.frequencies == metric.frequency)
            if metric.frequency
            else has_objects
        )

    def values(self, metric: Metric) -> Array:
        return _values(self._slices[metric.area_range, metric.cap], metric, self.protocol)

    def overall(self, metric: Metric) -> float:
        values, covered = self.values(metric), self.covered(metric)
        # Summed in the order (threshold, point, class), on which COCO's last bit depends.
        values = values.compress(covered, axis=1).swapaxes(1, 2).ravel()
        return float(values.mean()) if values.size else math.nan

    def per_class(self, metric: Metric) -> Array:
        values, covered = self.values(metric), self.covered(metric)
        rows = values.transpose(1, 0, 2).reshape(len(covered), values.shape[0] * values.shape[2])
        return np.where(covered, rows.mean(axis=1), np.nan)

    def whole(self, statistic: Statistic) -> Array:
        """(threshold, [recall point,] class, area range, cap), as pycocotools lays them out."""
        ranges, caps = range(len(self.protocol.all_ranges)), self.protocol.caps
        places = [(area_range, cap) for area_range in ranges for cap in caps]
        lacking = [
            each
            for each in places
            if each not in self._slices or not len(getattr(self._slices[each], statistic))
        ]
        self._compute(dict.fromkeys(lacking, statistic))
        slices = [
            [getattr(self._slices[index, cap], statistic) for cap in caps] for index in ranges
        ]
        axes = (2, 4, 3, 0, 1) if statistic == "precision" else (2, 3, 0, 1)
        return np.ascontiguousarray(np.array(slices).transpose(axes))
