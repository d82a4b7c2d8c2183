"""How far a small sample can have raised a class's AP.

Each hit counts toward its own precision, as do the other hits of its image, and interpolation then
takes the luckiest precision. Scoring each hit by the detections of other images alone, with no
interpolation and with 0 where there are none, errs the other way. The long-run AP lies between the
two, which meet as the class grows.
"""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.matching import WORD_BITS
from detkit.evaluation.grids import sample, threshold_range
from detkit.evaluation.matches import Matches
from detkit.evaluation.protocols import Metric


def largest_bias(matches: Matches, metric: Metric) -> Array:
    """For each class with objects. Recall has none."""
    ranking, objects = matches.ranking, matches.object_counts[metric.area_range]
    if metric.statistic == "recall":
        return np.zeros(len(objects))
    kept = np.flatnonzero(ranking.ranks < min(metric.cap, 2**31 - 1))
    classes = np.arange(len(objects)).repeat(np.diff(ranking.class_starts))[kept]
    groups = ranking.images[kept].astype(np.int64) * len(objects) + classes
    order = np.argsort(groups, kind="stable")
    places, class_firsts = np.argsort(order), np.searchsorted(classes, classes)
    group_firsts = np.searchsorted(groups[order], groups)

    def in_other_images(flags: Array, hits: Array) -> Array:
        """How many of the flagged detections of its class rank above each hit."""
        in_class, in_image = (np.append(0, each.cumsum()) for each in (flags, flags[order]))
        own = in_image[places[hits]] - in_image[group_firsts[hits]]
        others: Array = in_class[hits] - in_class[class_firsts[hits]] - own
        return others

    thresholds, sums = threshold_range(metric, matches.protocol), np.zeros(len(objects))
    for threshold in thresholds:
        word, bit = divmod(threshold, WORD_BITS)
        is_true, is_ignored = (
            bits[metric.area_range][word, kept] >> bit & 1 == 1
            for bits in (matches.true_bits, matches.ignored_bits)
        )
        hits = np.flatnonzero(is_true)
        true, judged = (in_other_images(each, hits) for each in (is_true, is_true | ~is_ignored))
        sums += np.bincount(classes[hits], true / np.maximum(judged, 1), len(objects))
    areas = sample(matches, metric.area_range, metric.cap).area[thresholds].mean(axis=0)
    bias: Array = areas - sums / len(thresholds) / np.maximum(objects, 1)
    return bias
