"""A protocol's metric, with each image counted any number of times."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.matching import WORD_BITS
from detkit._kernels.resampling import resampled_sums, weigh_objects
from detkit.evaluation.grids import precision_rule, threshold_range
from detkit.evaluation.matches import Matches
from detkit.evaluation.protocols import Metric, Protocol


def weighed(classes: Array, images: Array, weights: Array, class_count: int) -> Array:
    """(class, draw): how many of these rows each draw holds."""
    counts = np.zeros((class_count, weights.shape[1]), np.int32)
    weigh_objects(classes, images, weights, counts)
    return counts


class ClassValues:
    """AP or AR of each class. All that the draws share is prepared once."""

    def __init__(self, matches: Matches, metric: Metric) -> None:
        self.protocol, self.statistic = matches.protocol, metric.statistic
        self.thresholds = threshold_range(metric, matches.protocol)
        counted = matches.truth_counted[metric.area_range]
        self.objects = matches.truth_classes[counted], matches.truth_images[counted]
        is_kept = matches.within_cap(metric.cap)
        if metric.statistic == "recall":
            is_kept &= matches.true_bits[metric.area_range].any(axis=0)
        kept = np.flatnonzero(is_kept)
        ranking = matches.ranking.only(kept)
        self.images, self.class_starts, self.words = ranking.images, ranking.class_starts, []
        for first in self.thresholds[::WORD_BITS]:
            word, bit = divmod(first, WORD_BITS)
            count = min(self.thresholds.stop - first, WORD_BITS)
            true, ignored = (
                bits[metric.area_range, word].take(kept) >> bit & 2**count - 1
                for bits in (matches.true_bits, matches.ignored_bits)
            )
            # Recall is the area under a curve that has no false positive.
            self.words.append((true, ~true if metric.statistic == "recall" else ignored, count))

    def __call__(self, weights: Array) -> Array:
        """From uint8 (image, draw) to (draw, class); NaN where a draw lacks the class."""
        objects = weighed(*self.objects, weights, len(self.class_starts) - 1)
        sums = np.where(objects > 0, 0.0, np.nan)
        for true, ignored, count in self.words:
            detections = true, ignored, self.images, self.class_starts
            points = _weighted_points(self.protocol, self.statistic)
            rule = precision_rule(self.protocol)
            resampled_sums(detections, count, weights, objects, points, rule, sums)
        means: Array = sums.T / len(self.thresholds)
        return means


def _weighted_points(protocol: Protocol, statistic: str) -> tuple[Array, Array]:
    """The recall points, and the running sum of their weights in AP. An area has none."""
    if protocol.interpolation == "area" or statistic == "recall":
        return np.empty(0), np.empty(0)
    points = np.array(protocol.recall_points, float)
    if protocol.interpolation == "trapezoid":
        middles = (points[1:] + points[:-1]) / 2
        return points, np.concatenate([points[:1], middles, points[-1:]]) - points[0]
    return points, np.linspace(0, 1, len(points) + 1)
