"""How often a model agrees with the labels, by score, size and class, counted on the data."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array

MOST_BINS = 16
STEPS = 1000
CLASS_PRIOR = 3
"""A class's own misses outweigh those of all classes once it should have had this many."""


def shares_below(reference: Array, values: Array) -> Array:
    """For each value, the share of `reference` that does not exceed it, to within 1 / `STEPS`."""
    steps = np.sort(reference)[:: max(len(reference) // STEPS, 1)]
    shares: Array = np.searchsorted(steps, values, "right") / max(len(steps), 1)
    return shares


class Precision(NamedTuple):
    """The share of detections that agree with the labels, which rises with their level.

    A level is a score as `shares_below` those of the true positives, so it is free of its scale.
    """

    levels: Array
    shares: Array

    @classmethod
    def of(cls, agreeing: Array, disagreeing: Array) -> "Precision":
        if not len(agreeing):
            return cls(np.zeros(1), np.zeros(1))
        count = _bin_count(len(agreeing))
        bins = _bins(agreeing, count)
        right, wrong = (
            np.bincount(at, minlength=count) for at in (bins, _bins(disagreeing, count))
        )
        used = right > 0  # tied scores leave gaps
        centers = np.bincount(bins, agreeing, count)[used] / right[used]
        # One more wrong in each bin, so that a few agreements are not taken for certainty.
        shares = _with_neighbors(right[used]) / _with_neighbors((right + wrong + 1)[used])
        rising = (np.maximum.accumulate(shares) + np.minimum.accumulate(shares[::-1])[::-1]) / 2
        # Past the outer bins it goes on toward 0 and 1, which it must not reach.
        lowest, highest = -1 / len(agreeing), 2 - centers[-1] + 1 / count
        return cls(np.r_[lowest, centers, highest], np.r_[0, rising, 1])

    def at(self, levels: Array) -> Array:
        shares: Array = np.interp(levels, self.levels, self.shares)
        return shares

    def level_for(self, share: float) -> float:
        """No lower level reaches it."""
        return float(self.levels[self.shares < share].max(initial=0))


def scale_odds(shares: Array, factors: Array) -> Array:
    scaled: Array = shares * factors / (shares * factors + 1 - shares)
    return scaled


def recall_of_like(areas: Array, classes: Array, found: Array, missed: Array) -> Array:
    """For each object, the share that the model finds of the others of its size and class."""
    known = found | missed
    count = _bin_count(int(known.sum()))
    sizes = _bins(shares_below(areas[known], areas), count)
    misses, totals = (np.bincount(sizes, each, count)[sizes] for each in (missed, known))
    by_size = (misses - missed + 1) / (totals - known + 1)

    def against_expected(observed: Array, expected: Array) -> Array:
        seen, due = (np.bincount(classes, each)[classes] - each for each in (observed, expected))
        ratio: Array = (seen + CLASS_PRIOR) / (due + CLASS_PRIOR)
        return ratio

    finds = against_expected(found, (1 - by_size) * known)
    return scale_odds(1 - by_size, finds / against_expected(missed, by_size * known))


def _with_neighbors(counts: Array) -> Array:
    return np.convolve(np.pad(counts, 1, "edge"), np.ones(3), "valid")


def _bin_count(cases: int) -> int:
    return int(np.clip(np.sqrt(cases) / 3, 1, MOST_BINS))


def _bins(shares: Array, count: int) -> Array:
    bins = np.multiply(shares, count, out=np.empty(len(shares), np.intp), casting="unsafe")
    np.minimum(bins, count - 1, out=bins)
    return bins
