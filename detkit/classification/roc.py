"""Scores or distances against yes-or-no labels."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detkit._core.arrays import (
    Array,
    ArrayLike,
    as_array,
    as_floats,
    as_fraction,
    as_number,
    as_positive,
    check_finite,
)
from detkit._core.counts import Counts
from detkit._core.curves import Curve
from detkit._core.errors import InputError, a_few, check_choice, option
from detkit.geometry.ids import number_ids
from detkit.tables.curves import curve_of

YES = {"1", "1.0", "yes", "y", "true", "positive", "p", "genuine", "same"}
NO = {"0", "0.0", "-1", "no", "n", "false", "negative", "impostor", "imposter", "different"}


@dataclass(frozen=True, eq=False)
class Roc:
    """The ROC and precision-recall curves that `roc` gives.

    Arrays have a point for each distinct value, from the strictest threshold on.
    """

    _curve: Curve
    """Of scores; distances are negated."""
    negatives: int
    """The number of negative samples."""
    distances: bool
    """Whether the values are distances, where less means positive."""

    @property
    def positives(self) -> int:
        """The number of positive samples."""
        return self._curve.object_count

    @property
    def _sign(self) -> int:
        return -1 if self.distances else 1

    @property
    def values(self) -> Array:
        """The distinct scores or distances."""
        return self._curve.scores * self._sign

    @property
    def thresholds(self) -> Array:
        """The threshold of each point: halfway between two neighboring values."""
        return self._curve.thresholds * self._sign

    @property
    def tp(self) -> Array:
        """The number of true positives at each point."""
        return self._curve.tp

    @property
    def fp(self) -> Array:
        """The number of false positives at each point."""
        return self._curve.fp

    @property
    def tpr(self) -> Array:
        """The true positive rate at each point: TP / `positives`."""
        return self._curve.recall

    recall = tpr
    """The same as `tpr`."""

    @property
    def fpr(self) -> Array:
        """The false positive rate at each point: FP / `negatives`."""
        return self.fp / (self.negatives or math.nan)

    @property
    def precision(self) -> Array:
        """TP / (TP + FP) at each point."""
        return self._curve.precision

    @cached_property
    def auc(self) -> float:
        """The ROC AUC: the chance that a positive outranks a negative. A tie counts half."""
        if not self.positives or not self.negatives:
            return math.nan
        tp, fp = self.tp, self.fp
        doubled = int(tp[0] * fp[0]) + int(np.dot(fp[1:] - fp[:-1], tp[1:] + tp[:-1]))
        return doubled / (2 * self.positives * self.negatives)

    @cached_property
    def average_precision(self) -> float:
        """The average precision, without interpolation, as in scikit-learn."""
        return float(np.diff(self.tp, prepend=0) @ self.precision / (self.positives or math.nan))

    @cached_property
    def eer(self) -> float:
        """The equal error rate: where FPR = 1 - TPR, on a straight line between two points."""
        if math.isnan(self.auc):
            return math.nan
        fpr, tpr = np.append(0, self.fpr), np.append(0, self.tpr)
        return float(np.interp(1, fpr + tpr, fpr))

    def tpr_at_fpr(self, fpr: float) -> float:
        """The best true positive rate that a threshold gives within a false positive rate.

        Args:
            fpr: The largest false positive rate, from 0 to 1.

        Returns:
            The rate, without interpolation. NaN without both positives and negatives.

        Raises:
            InputError: If `fpr` is outside 0 to 1.
        """
        allowed = self.fpr <= as_fraction(fpr, "fpr")
        return math.nan if math.isnan(self.auc) else float(self.tpr[allowed].max(initial=0))

    def at(self, threshold: float) -> Counts:
        """Count the outcomes at one threshold.

        Args:
            threshold: A sample is positive if its score is greater, or its distance less.

        Returns:
            TP, FP, FN and TN.
        """
        passing = np.count_nonzero(
            self._curve.scores > as_number(threshold, "threshold") * self._sign
        )
        tp, fp = (int(each[passing - 1]) if passing else 0 for each in (self.tp, self.fp))
        return Counts(tp, fp, self.positives - tp, self.negatives - fp)

    def choose_threshold(
        self,
        best: str | None = None,
        *,
        max_fpr: float | None = None,
        min_tpr: float | None = None,
        costs: tuple[float, float] | None = None,
    ) -> float:
        """Choose a threshold by one rule; by default the best F1.

        Choose it on a tuning split, and report its metrics on other data.

        Args:
            best: The metric to maximize: "f1", or "youden" for TPR - FPR.
            max_fpr: Get the best true positive rate within this false positive rate.
            min_tpr: Get the strictest threshold that reaches this true positive rate.
            costs: The costs of a false positive and of a false negative. Their total is minimized.

        Returns:
            The threshold, as `at` takes it.

        Raises:
            InputError: If several rules are given, or there are no positives or no negatives.
        """
        if sum(rule is not None for rule in (best, max_fpr, min_tpr, costs)) > 1:
            raise InputError("choose by one rule: best F1 or Youden, a target rate, or costs")
        if math.isnan(self.auc):
            raise InputError("choosing a threshold needs both positives and negatives")
        # Before the first point lies the threshold that accepts nothing.
        tp, fp = np.append(0, self.tp), np.append(0, self.fp)
        if max_fpr is not None:
            merit = np.where(fp / self.negatives <= as_fraction(max_fpr, "max_fpr"), tp, -1)
        elif min_tpr is not None:
            merit = tp / self.positives >= as_fraction(min_tpr, "min_tpr")
        elif costs is not None:
            if np.shape(costs) != (2,):
                raise InputError("costs must be those of a false positive and a false negative")
            merit = tp * as_positive(costs[1], "a cost") - fp * as_positive(costs[0], "a cost")
        else:
            check_choice("best", best or "f1", ("f1", "youden"))
            merit = (
                tp * self.negatives - fp * self.positives
                if best == "youden"
                else np.append(0, self._curve.f1)
            )
        point = int(merit.argmax())
        return self._sign * (
            self._curve.short_threshold(point - 1) if point else float(self._curve.scores[0])
        )


def roc(
    labels: ArrayLike, scores: ArrayLike, distances: bool = False, *, positive: object = None
) -> Roc:
    """The ROC and precision-recall curves of a binary classifier or a verifier.

    Args:
        labels: (N,) true labels: 1 and 0, booleans, or words such as yes and no. Others need
            `positive`.
        scores: (N,) scores, or (N, classes) probabilities. Their column is `positive`, or the
            second of two.
        distances: The scores are distances, so less means positive.
        positive: The label of the positive class.

    Returns:
        The curves, with AUC, average precision and equal error rate.

    Raises:
        InputError: If the shapes differ, a score is not finite, or the positive label is unclear.
    """
    labels, values = as_array(labels, "labels"), as_floats(scores, "scores")
    if labels.ndim == 1 and values.ndim == 2 and values.shape[1] > 1:
        column = 1 if positive is None and values.shape[1] == 2 else positive
        if not isinstance(column, int | np.integer) or not 0 <= column < values.shape[1]:
            raise InputError(
                f"the scores have {values.shape[1]} columns: name the positive class's number"
            )
        values = values[:, column]
    if labels.squeeze().shape != values.squeeze().shape:
        raise InputError(f"the labels have shape {labels.shape}, but the scores {values.shape}")
    is_positive, values = _as_booleans(labels.ravel(), positive), values.ravel()
    check_finite(values, "score")

    signed = -values if distances else values
    curve = curve_of(signed, is_positive, ~is_positive, int(np.count_nonzero(is_positive)))
    return Roc(curve, len(values) - curve.object_count, bool(distances))


def _as_booleans(labels: Array, positive: object) -> Array:
    if positive is not None:
        matches: Array = (
            np.char.lower(np.char.strip(labels.astype(str))) == positive.strip().lower()
            if isinstance(positive, str)
            else labels == positive
        )
        if len(labels) and not matches.any():
            raise InputError(
                f"no label is {positive!r}: they are "
                f"{a_few(np.unique(labels.astype(str)).tolist())}"
            )
        return matches
    if labels.dtype == bool:
        return labels
    if labels.dtype.kind in "iuf":
        is_one: Array = labels == 1
        if len(labels) - np.count_nonzero(is_one) in (
            np.count_nonzero(labels == each) for each in (0, -1)
        ):
            return is_one
    texts = labels.astype(str)
    codes, first_rows = number_ids(texts)
    distinct = texts[first_rows]
    words = [each.strip().lower() for each in distinct.tolist()]
    if labels.dtype.kind in "iuf" or not set(words) <= YES | NO:
        raise InputError(
            "labels must be 1 and 0, yes and no, or true and false; got "
            f"{a_few(sorted(distinct.tolist()))}. "
            f"For others, name the positive one with {option('positive')}"
        )
    return np.array([word in YES for word in words], bool)[codes]
