"""Precision against recall, counted and not interpolated."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detkit._core.arrays import Array
from detkit._core.counts import Counts


@dataclass(frozen=True, eq=False)
class Curve:
    """The counts at every score threshold that changes them, from the highest down.

    Detections with a score greater than `thresholds[i]` give `tp[i]` and `fp[i]`. Each threshold
    lies halfway between two neighboring scores.
    """

    scores: Array
    """(points,): the lowest score that each point includes."""
    tp: Array
    """(points,): the number of true positives."""
    fp: Array
    """(points,): the number of false positives."""
    object_count: int
    """The number of objects to find."""

    @cached_property
    def thresholds(self) -> Array:
        """(points,): the score threshold that gives each point."""
        just_below = np.nextafter(self.scores, self.scores.dtype.type(-np.inf))
        halfway = self.scores / 2 + np.append(self.scores[1:], just_below[-1:]) / 2
        thresholds: Array = np.minimum(halfway, just_below)
        return thresholds

    @property
    def precision(self) -> Array:
        """(points,): TP / (TP + FP), without interpolation."""
        precision: Array = self.tp / (self.tp + self.fp)
        return precision

    @property
    def recall(self) -> Array:
        """(points,): TP / `object_count`. NaN without objects."""
        return self.tp / (self.object_count or math.nan)

    @property
    def f1(self) -> Array:
        """(points,): the harmonic mean of precision and recall."""
        f1: Array = 2 * self.tp / (self.tp + self.fp + self.object_count)
        return f1

    def best_f1(self) -> tuple[float, Counts]:
        """Find the point with the best F1.

        Returns:
            Its score threshold, in few digits, and its counts. The threshold is NaN if there is no
            true positive.
        """
        if not self.tp.any():
            return math.nan, Counts(0, 0, self.object_count)
        return self.cut_at(int(self.f1.argmax()))

    def cut_at(self, point: int) -> tuple[float, Counts]:
        tp, fp = int(self.tp[point]), int(self.fp[point])
        return self.short_threshold(point), Counts(tp, fp, self.object_count - tp)

    def short_threshold(self, point: int) -> float:
        """The shortest decimal that cuts the scores where `thresholds[point]` does."""
        exact, lowest_in = float(self.thresholds[point]), self.scores[point]
        # Past the last score lies all that the detector left out, so the cut stays close to it.
        is_last = point + 1 == len(self.scores)
        highest_out = lowest_in - abs(lowest_in) / 20 if is_last else self.scores[point + 1]
        for digits in range(2, 18):
            rounded = round(exact, digits)
            for threshold in (rounded, round(rounded - 10**-digits, digits)):
                if highest_out <= threshold < lowest_in:
                    return threshold
        return exact
