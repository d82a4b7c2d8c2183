"""How far a small sample can have raised a class's AP.

Each hit counts toward its own precision, as do the other hits of its image, and interpolation then
takes the luckiest precision. Scoring each hit by the detections of other images alone, with no
interpolation and with 0 where there are none, errs the other way. The long-run AP lies between the
two, which meet as the class grows.
"""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.matching import WORD_BITS
from detkit.evaluation.grids import sample, threshold_range
from detkit.evaluation.matches import Matches
from detkit.evaluation.protocols import Metric


class Floor(NamedTuple):
    """The AP that errs downward."""

    gap: float
    """How far below the interpolated AP it lies."""
    variance: float
    """Its own, from sample to sample. Interpolation hides some of it from the resamples."""
    worst_image: float
    """The most that one image lowers it."""


class OtherImages:
    """Sums, for each ranked detection, over those of its class in other images."""

    def __init__(self, classes: Array, images: Array) -> None:
        self.classes = classes
        keys = classes * (int(images.max(initial=0)) + 1) + images
        self.groups = np.unique(keys, return_inverse=True)[1]
        self.order = np.argsort(self.groups, kind="stable")
        self.places, self.class_firsts = np.argsort(self.order), np.searchsorted(classes, classes)
        self.group_firsts = np.searchsorted(self.groups[self.order], self.groups)

    def above(self, values: Array) -> Array:
        in_class, in_image = (np.append(0, each.cumsum()) for each in (values, values[self.order]))
        own = in_image[self.places] - in_image[self.group_firsts]
        sums: Array = in_class[:-1] - in_class[self.class_firsts] - own
        return sums

    def below(self, values: Array) -> Array:
        in_class, own = (np.bincount(each, values)[each] for each in (self.classes, self.groups))
        sums: Array = in_class - own - self.above(values)
        return sums


def floor_of(matches: Matches, metric: Metric, covered: Array, image_count: int) -> Floor:
    """For the mean over the `covered` classes. Recall has no bias."""
    if metric.statistic == "recall":
        return Floor(0, 0, 0)
    ranking, objects = matches.ranking, matches.object_counts[metric.area_range]
    kept = np.flatnonzero(ranking.ranks < min(metric.cap, 2**31 - 1))
    classes = np.arange(len(objects)).repeat(np.diff(ranking.class_starts))[kept]
    others = OtherImages(classes, ranking.images[kept])
    thresholds = threshold_range(metric, matches.protocol)
    credits, pulls = np.zeros((2, len(kept)))
    for threshold in thresholds:
        word, bit = divmod(threshold, WORD_BITS)
        is_true, is_ignored = (
            bits[metric.area_range][word, kept] >> bit & 1 == 1
            for bits in (matches.true_bits, matches.ignored_bits)
        )
        is_judged = is_true | ~is_ignored
        steps = is_true / np.maximum(others.above(is_judged), 1)
        precisions = others.above(is_true) * steps
        credits += precisions / len(thresholds)
        # A detection also moves the precision of each hit below it.
        moved = is_true * others.below(steps) - is_judged * others.below(precisions * steps)
        pulls += (precisions + moved) / len(thresholds)

    floors = np.bincount(classes, credits, len(objects)) / np.maximum(objects, 1)
    areas = sample(matches, metric.area_range, metric.cap).area[thresholds].mean(axis=0)
    # The delta method: the variance is the sum of each image's squared influence.
    shares = covered / np.maximum(objects, 1) / covered.sum()
    counted = matches.truth_counted[metric.area_range]
    gains = np.bincount(ranking.images[kept], pulls * shares[classes], image_count)
    dues = (floors * shares)[matches.truth_classes[counted]]
    influences = gains - np.bincount(matches.truth_images[counted], dues, image_count)
    gap, variance = (areas - floors)[covered].mean(), np.square(influences).sum()
    return Floor(float(gap), float(variance), -float(influences.min(initial=0)))
