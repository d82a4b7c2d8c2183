"""Precision against recall, from scores in any order."""

import numpy as np

from detkit._core.arrays import Array
from detkit._core.counts import Counts
from detkit._core.curves import Curve
from detkit._core.threads import both
from detkit._kernels.tallies import merge_scores

SAMPLED_SCORES = 10_000


def curve_of(scores: Array, is_true: Array, is_false: Array, object_count: int) -> Curve:
    """Sorting the values alone is several times as fast as finding their order."""

    def ordered(wanted: Array) -> Array:
        own = scores.compress(wanted)
        own.sort()
        return own

    true, false = both(
        lambda: ordered(is_true), lambda: ordered(is_false), worthwhile=len(scores) > 50_000
    )
    levels = np.empty(len(true) + len(false), scores.dtype)
    tp, fp = np.empty((2, len(levels)), np.int64)
    count = merge_scores(true, false, levels, tp, fp)
    return Curve(levels[:count], tp[:count], fp[:count], object_count)


def best_f1_of(
    scores: Array, is_true: Array, is_false: Array, object_count: int
) -> tuple[float, Counts]:
    """That of the whole curve. Its head is enough if even finding every object could not make up
    for the false positives that the head already holds."""
    if len(scores) > max(SAMPLED_SCORES, 6 * object_count):
        sample = np.sort(scores[:: len(scores) // SAMPLED_SCORES])
        is_high = scores >= sample[-1 - 3 * object_count * len(sample) // len(scores)]
        head = curve_of(scores, is_true & is_high, is_false & is_high, object_count)
        found = np.count_nonzero(is_true)
        if head.tp.any() and head.f1.max() > 2 * found / (found + head.fp[-1] + object_count):
            return head.best_f1()
    return curve_of(scores, is_true, is_false, object_count).best_f1()
