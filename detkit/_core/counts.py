"""True and false positives and negatives, and the rates that follow from them."""

import math
from dataclasses import dataclass


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


@dataclass(frozen=True)
class Counts:
    """Outcomes at one operating point. A rate with nothing to divide by is NaN."""

    tp: int
    """True positives."""
    fp: int
    """False positives."""
    fn: int
    """False negatives."""
    tn: int | None = None
    """True negatives. None for detection, which has none."""

    @property
    def precision(self) -> float:
        """TP / (TP + FP)."""
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float:
        """TP / (TP + FN)."""
        return ratio(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall: 2 TP / (2 TP + FP + FN)."""
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    tpr = recall
    """The true positive rate: the same as `recall`."""

    @property
    def fpr(self) -> float:
        """The false positive rate: FP / (FP + TN). NaN without `tn`."""
        return math.nan if self.tn is None else ratio(self.fp, self.fp + self.tn)

    @property
    def tnr(self) -> float:
        """The true negative rate: TN / (FP + TN). NaN without `tn`."""
        return math.nan if self.tn is None else ratio(self.tn, self.fp + self.tn)

    @property
    def accuracy(self) -> float:
        """(TP + TN) / all samples. NaN without `tn`."""
        if self.tn is None:
            return math.nan
        return ratio(self.tp + self.tn, self.tp + self.fp + self.fn + self.tn)

    def as_dict(self) -> dict[str, float]:
        """The counts and rates by name.

        Returns:
            "tp", "fp", "fn", "precision", "recall" and "f1". With `tn`, also "tn", "fpr", "tnr" and
            "accuracy".
        """
        names = ["tp", "fp", "fn", "precision", "recall", "f1"]
        names += [] if self.tn is None else ["tn", "fpr", "tnr", "accuracy"]
        return {name: getattr(self, name) for name in names}
