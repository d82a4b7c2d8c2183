"""Precision against recall, from scores in any order."""

import numpy as np

from detkit._core.arrays import Array
from detkit._core.curves import Curve
from detkit._core.threads import both
from detkit._kernels.tallies import merge_scores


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
