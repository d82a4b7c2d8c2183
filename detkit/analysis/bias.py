"""How far a small sample can have raised a class's AP.

Each hit counts toward its own precision, as do the other hits of its image, and interpolation then
takes the luckiest precision. Scoring each hit by the detections of other images alone, with no
interpolation and with 0 where there are none, errs the other way. The long-run AP lies between the
two, which meet as the class grows.
"""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.grouping import group_rows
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
        order = np.arange(len(classes), dtype=np.int32)
        for keys in (images, classes):
            order, starts = group_rows(order, keys.astype(np.int32), int(keys.max(initial=0)) + 1)
        self.classes, self.class_firsts = classes, starts.astype(int)[classes]
        self.order, self.places = order.astype(int), np.empty(len(order), int)
        self.places[self.order] = np.arange(len(order))
        # A group is the detections of one class in one image.
        is_first = np.diff(images[self.order], prepend=-1) != 0
        is_first[self.class_firsts] = True
        self.groups = (is_first.cumsum() - 1)[self.places]
        self.group_firsts = np.flatnonzero(is_first)[self.groups]

    def above(self, values: Array, at: Array | slice = slice(None)) -> Array:
        in_class, in_image = (np.append(0, each.cumsum()) for each in (values, values[self.order]))
        own = in_image[self.places[at]] - in_image[self.group_firsts[at]]
        sums: Array = in_class[:-1][at] - in_class[self.class_firsts[at]] - own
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
    kept = np.flatnonzero(matches.within_cap(metric.cap))
    classes = np.arange(len(objects)).repeat(np.diff(ranking.class_starts))[kept]
    images = ranking.images[kept]
    others = OtherImages(classes, images)
    thresholds = threshold_range(metric, matches.protocol)

    def at_threshold(threshold: int) -> tuple[Array, Array, Array]:
        """The hits, their precisions, and each detection's pull on the sum of those."""
        word, bit = divmod(threshold, WORD_BITS)
        is_true, is_ignored = (
            bits[metric.area_range, word].take(kept) >> bit & 1 == 1
            for bits in (matches.true_bits, matches.ignored_bits)
        )
        is_judged, hits = is_true | ~is_ignored, np.flatnonzero(is_true)
        other_hits = OtherImages(classes[hits], images[hits])
        steps = 1 / np.maximum(others.above(is_judged, hits), 1)
        precisions = other_hits.above(np.ones(len(hits), int)) * steps
        # A detection also moves the precision of each hit below it.
        losses = np.zeros(len(kept))
        losses[hits] = precisions * steps
        pulls = is_judged * -others.below(losses)
        pulls[hits] = pulls[hits] + other_hits.below(steps) + precisions
        return hits, precisions, pulls

    credits, pulls = np.zeros((2, len(kept)))
    for hits, precisions, own_pulls in map(at_threshold, thresholds):
        credits[hits] += precisions / len(thresholds)
        pulls += own_pulls / len(thresholds)

    floors = np.bincount(classes, credits, len(objects)) / np.maximum(objects, 1)
    areas = sample(matches, metric.area_range, metric.cap).area[thresholds].mean(axis=0)
    # The delta method: the variance is the sum of each image's squared influence.
    shares = covered / np.maximum(objects, 1) / covered.sum()
    counted = matches.truth_counted[metric.area_range]
    gains = np.bincount(images, pulls * shares[classes], image_count)
    dues = (floors * shares)[matches.truth_classes[counted]]
    influences = gains - np.bincount(matches.truth_images[counted], dues, image_count)
    gap, variance = (areas - floors)[covered].mean(), np.square(influences).sum()
    return Floor(float(gap), float(variance), -float(influences.min(initial=0)))
