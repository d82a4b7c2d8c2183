"""The confusion matrix, and the measures that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from detkit._core.arrays import Array, as_count, mean_of
from detkit._core.counts import Counts, ratio
from detkit._core.errors import InputError, a_few

MAX_CLASSES = 10_000  # the table then takes 800 MB


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"there are {count:,} classes, and the limit is {MAX_CLASSES:,}")


@dataclass(frozen=True, eq=False)
class ConfusionMatrix:
    """The counts by true and predicted class, and the metrics that follow from them.

    Add the matrices of several batches with `+` or `sum`. Metrics by class are (classes,) arrays in
    the order of `classes`, with NaN where they are undefined.
    """

    table: Array
    """(true class, predicted class): the number of samples."""
    classes: Array
    """The label of each row and column."""
    rejected: Array
    """By true class: the samples for which no class was predicted. They count as missed."""
    ignore_index: int | str | None = None
    """The true label whose samples were left out, if any."""
    true_ranks: Array | None = None
    """From probabilities: how often the true class came first, second, and so on."""

    def __add__(self, other: Self | int) -> Self:
        if isinstance(other, int) and other == 0:  # where `sum` starts
            return self
        if not isinstance(other, ConfusionMatrix):
            return NotImplemented
        if other.ignore_index != self.ignore_index:
            raise InputError("matrices with different ignore_index cannot be added")
        if (self.classes.dtype.kind == "U") != (other.classes.dtype.kind == "U"):
            if self.total and other.total:
                raise InputError("one matrix has names for classes, and the other numbers")
            return self if self.total else other
        classes = np.union1d(self.classes, other.classes)
        first, second = self.over(classes), other.over(classes)
        ranks = None
        if self.true_ranks is not None and other.true_ranks is not None:
            ranks = np.zeros(len(classes), np.int64)
            for each in (self.true_ranks, other.true_ranks):
                ranks[: len(each)] += each
        return replace(
            first,
            table=first.table + second.table,
            rejected=first.rejected + second.rejected,
            true_ranks=ranks,
        )

    __radd__ = __add__

    def over(self, classes: Array, relabel: Mapping[Any, Any] | None = None) -> Self:
        """With these sorted classes, which must include all that occur, perhaps after
        relabeling."""
        if relabel is None and np.array_equal(classes, self.classes):
            return self
        check_class_count(len(classes))
        own = without_absent(self)
        labels = own.classes
        if relabel:
            labels = np.array([relabel.get(each, each) for each in labels.tolist()], labels.dtype)
        if strays := set(labels.tolist()).difference(np.asarray(classes).tolist()):
            raise InputError(
                f"label {a_few(sorted(strays))} is not among the {len(classes)} classes"
            )
        places, table = np.searchsorted(classes, labels), np.zeros((len(classes),) * 2, np.int64)
        np.add.at(table, (places[:, None], places), own.table)
        rejected = np.bincount(places, own.rejected, len(classes)).astype(np.int64)
        return replace(self, table=table, classes=classes, rejected=rejected)

    @property
    def support(self) -> Array:
        """The samples of each true class."""
        support: Array = self.table.sum(axis=1) + self.rejected
        return support

    @property
    def total(self) -> int:
        """The number of samples, the rejected ones too."""
        return int(self.support.sum())

    def _outcomes(self) -> tuple[Array, Array, Array, Array]:
        tp = self.table.diagonal()
        fp, fn = self.table.sum(axis=0) - tp, self.support - tp
        return tp, fp, fn, self.total - tp - fp - fn

    def _rate(self, part: Array, whole: Array) -> Array:
        is_defined = (whole > 0) & (self.classes != self.ignore_index)
        rates: Array = np.divide(part, whole, out=np.full(len(whole), np.nan), where=is_defined)
        return rates

    def counts(self, label: int | str) -> Counts:
        """Count one class against the rest.

        Args:
            label: One of `classes`.

        Returns:
            Its TP, FP, FN and TN.

        Raises:
            InputError: If there is no such class.
        """
        if label not in (labels := self.classes.tolist()):
            raise InputError(f"there is no class {label!r}, only {a_few(labels)}")
        return Counts(*(int(each[labels.index(label)]) for each in self._outcomes()))

    @property
    def iou(self) -> Array:
        """By class: TP / (TP + FP + FN)."""
        tp, fp, fn, _ = self._outcomes()
        return self._rate(tp, tp + fp + fn)

    @property
    def dice(self) -> Array:
        """By class: 2 TP / (2 TP + FP + FN). `f1` is another name for it."""
        tp, fp, fn, _ = self._outcomes()
        return self._rate(2 * tp, 2 * tp + fp + fn)

    @property
    def precision(self) -> Array:
        """By class: TP / (TP + FP)."""
        return self._rate(self.table.diagonal(), self.table.sum(axis=0))

    @property
    def recall(self) -> Array:
        """By class: TP / (TP + FN). `tpr` is another name for it."""
        return self._rate(self.table.diagonal(), self.support)

    f1, tpr = dice, recall

    @property
    def fpr(self) -> Array:
        """By class, the false positive rate: FP / (FP + TN)."""
        _, fp, _, tn = self._outcomes()
        return self._rate(fp, (fp + tn) * (self.support + fp > 0))

    @property
    def tnr(self) -> Array:
        """By class, the true negative rate: TN / (FP + TN)."""
        return 1 - self.fpr

    @property
    def mean_iou(self) -> float:
        """The mIoU: the mean of `iou` over the classes that occur on either side."""
        return mean_of(self.iou)

    @property
    def mean_dice(self) -> float:
        """The mean of `dice` over the classes that occur on either side."""
        return mean_of(self.dice)

    @property
    def frequency_weighted_iou(self) -> float:
        """The mean of `iou`, with each class weighted by its `support`."""
        return ratio(float(np.nansum(self.iou * self.support)), self.total)

    @property
    def accuracy(self) -> float:
        """The share of all samples that are right. Rejected ones count as wrong."""
        return ratio(int(self.table.trace()), self.total)

    @property
    def coverage(self) -> float:
        """The share of samples that were not rejected."""
        return ratio(int(self.table.sum()), self.total)

    @property
    def accepted_accuracy(self) -> float:
        """The accuracy on the samples that were not rejected."""
        return ratio(int(self.table.trace()), int(self.table.sum()))

    def top_k_accuracy(self, k: int) -> float:
        """How often the true class is among the `k` most probable, before any rejection.

        Of equal probabilities, the lower class ranks first.

        Args:
            k: At least 1.

        Returns:
            The share of the samples, from 0 to 1.

        Raises:
            InputError: If the matrix was made from labels, and not from probabilities.
        """
        if self.true_ranks is None:
            raise InputError("top-k accuracy needs probabilities, not labels")
        return ratio(int(self.true_ranks[: as_count(k, "k", least=1)].sum()), self.total)


def without_absent(matrix: ConfusionMatrix) -> ConfusionMatrix:
    """With only the classes that occur on either side."""
    is_filled = matrix.table != 0
    used = np.flatnonzero(is_filled.any(axis=0) | is_filled.any(axis=1) | (matrix.rejected != 0))
    table = matrix.table.take(used, axis=0).take(used, axis=1)
    return replace(
        matrix, table=table, classes=matrix.classes[used], rejected=matrix.rejected[used]
    )
