"""How often a model agrees with the labels, by score, size and class, counted on the data."""

import numpy as np

from detkit._core.arrays import Array

MOST_BINS = 16
CLASS_PRIOR = 3
"""A class's own misses outweigh those of all classes once it should have had this many."""


def shares_below(reference: Array, values: Array) -> Array:
    """For each value, the share of `reference` that does not exceed it."""
    shares: Array = np.searchsorted(np.sort(reference), values, "right") / max(len(reference), 1)
    return shares


def precision_at(levels: Array, agreeing: Array, disagreeing: Array) -> Array:
    """The share that agree among the detections near each level. It rises with the level.

    All three are levels: scores as `shares_below` those of the true positives.
    """
    count = _bin_count(len(agreeing))
    right, wrong = (
        np.bincount(_bins(each, count), minlength=count) for each in (agreeing, disagreeing)
    )
    # One more wrong in each bin, so that a few agreements are not taken for certainty.
    shares = right / (right + wrong + 1)
    rising = (np.maximum.accumulate(shares) + np.minimum.accumulate(shares[::-1])[::-1]) / 2
    centers = (np.arange(count) + 0.5) / count
    precision: Array = np.interp(levels, [0, *centers], [0, *rising])
    return precision


def recall_of_like(areas: Array, classes: Array, found: Array, missed: Array) -> Array:
    """For each object, the share that the model finds of the others of its size and class."""
    known = found | missed
    count = _bin_count(int(known.sum()))
    sizes = _bins(shares_below(areas[known], areas), count)
    misses, totals = (np.bincount(sizes, each, count)[sizes] for each in (missed, known))
    by_size = (misses - missed + 1) / (totals - known + 1)
    observed, expected = (
        np.bincount(classes, each)[classes] - each for each in (missed, by_size * known)
    )
    odds_ratio = (observed + CLASS_PRIOR) / (expected + CLASS_PRIOR)
    recall: Array = (1 - by_size) / (1 - by_size + by_size * odds_ratio)
    return recall


def _bin_count(cases: int) -> int:
    return int(np.clip(np.sqrt(cases) / 3, 1, MOST_BINS))


def _bins(shares: Array, count: int) -> Array:
    bins: Array = np.minimum((shares * count).astype(np.intp), count - 1)
    return bins
