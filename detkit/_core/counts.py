"""True and false positives and negatives, and the rates that follow from them."""

import math
from dataclasses import dataclass


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


@dataclass(frozen=True)
class Counts:
    """Outcomes at one operating point. A rate with nothing to divide by is NaN."""

    tp: int
    fp: int
    fn: int
    tn: int | None = None
    """Detection has no true negatives."""

    @property
    def precision(self) -> float:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> float:
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    tpr = recall

    @property
    def fpr(self) -> float:
        return math.nan if self.tn is None else ratio(self.fp, self.fp + self.tn)

    @property
    def tnr(self) -> float:
        return math.nan if self.tn is None else ratio(self.tn, self.fp + self.tn)

    @property
    def accuracy(self) -> float:
        if self.tn is None:
            return math.nan
        return ratio(self.tp + self.tn, self.tp + self.fp + self.fn + self.tn)

    def as_dict(self) -> dict[str, float]:
        names = ["tp", "fp", "fn", "precision", "recall", "f1"]
        names += [] if self.tn is None else ["tn", "fpr", "tnr", "accuracy"]
        return {name: getattr(self, name) for name in names}
