"""From a classifier's probabilities to decisions, with the option not to decide."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_array, as_floats, as_ids, check_finite
from detkit._core.errors import InputError, check_choice
from detkit._core.threads import both, thread_map
from detkit.tables.curves import curve_of

CHUNK = 1 << 17  # probabilities, which then stay in the cache for three passes


class Decisions(NamedTuple):
    truth: Array
    """Flat, without the ignored samples, like the rest."""
    scores: Array
    """(sample, class)."""
    predicted: Array
    confidences: Array
    """The score of each predicted class."""

    def sureness(self, by: str) -> Array:
        """The best probability, or its lead over the second."""
        check_choice("by", by, ("confidence", "margin"))
        if by == "confidence":
            return self.confidences
        best = np.partition(self.scores, -2, axis=1)[:, -2:]
        sureness: Array = best[:, 1] - best[:, 0]
        return sureness

    def true_ranks(self) -> Array:
        own = np.take_along_axis(self.scores, self.truth[:, None], axis=1)
        is_earlier = np.arange(self.scores.shape[1]) < self.truth[:, None]
        ahead = ((self.scores > own) | ((self.scores == own) & is_earlier)).sum(axis=1)
        return np.bincount(ahead, minlength=self.scores.shape[1])


def decide(
    truth: Array, scores: ArrayLike, class_axis: int | None, ignore_index: object
) -> Decisions:
    values = as_floats(scores, "the probabilities")
    axes = range(values.ndim) if class_axis is None else [class_axis % max(values.ndim, 1)]
    fitting = [
        axis for axis in axes if values.shape[:axis] + values.shape[axis + 1 :] == truth.shape
    ]
    fitting = fitting[-1:] if values.ndim == 2 else fitting
    if len(fitting) != 1 or values.shape[fitting[0]] < 2:
        raise InputError(
            f"probabilities of shape {values.shape} must have one axis of two or more classes "
            f"beside those of the truth, {truth.shape}. If several could be it, give class_axis"
        )
    rows = np.moveaxis(values, fitting[0], -1).reshape(-1, values.shape[fitting[0]])
    labels = as_ids(truth, "truth").ravel()
    if labels.dtype.kind == "U":
        raise InputError("with probabilities, the truth must be class numbers")
    if ignore_index is not None:
        rows, labels = rows[labels != ignore_index], labels[labels != ignore_index]
    predicted, confidences = _best_classes(rows)
    if (odd := (labels < 0) | (labels >= rows.shape[1])).any():
        raise InputError(
            f"the truth has label {labels[odd][0]}, but the classes are 0 to {rows.shape[1] - 1}"
        )
    return Decisions(labels, rows, predicted, confidences)


def _best_classes(rows: Array) -> tuple[Array, Array]:
    """And their scores. All scores must be finite."""
    classes, scores = np.empty(len(rows), np.intp), np.empty(len(rows), rows.dtype)
    step = CHUNK // rows.shape[1] + 1

    def fill(start: int) -> bool:
        part = slice(start, start + step)
        own = np.ascontiguousarray(rows[part])
        own.argmax(axis=1, out=classes[part])
        scores[part] = own.take(classes[part] + np.arange(0, own.size, rows.shape[1]))
        return bool(-np.inf < own.min() and scores[part].max() < np.inf)

    if not all(thread_map(fill, range(0, len(rows), step))):
        check_finite(rows, "probability")
    return classes, scores


class CoverageCurve(NamedTuple):
    """The outcome of `accuracy_against_coverage`. The arrays are of equal length."""

    thresholds: Array
    """From the highest down. A sample is accepted if its confidence or margin is greater."""
    coverage: Array
    """The share of the samples that each threshold accepts."""
    accuracy: Array
    """The accuracy on those samples."""


def accuracy_against_coverage(
    truth: ArrayLike,
    probabilities: ArrayLike,
    *,
    by: str = "confidence",
    ignore_index: int | None = None,
    class_axis: int | None = None,
) -> CoverageCurve:
    """Show how accuracy rises as a classifier rejects its least sure samples.

    Args:
        truth: The true labels, of any shape: numbers from 0.
        probabilities: Of the same shape, with one more axis for the classes.
        by: "confidence", the best probability; or "margin", its lead over the second.
        ignore_index: Samples with this true label are left out.
        class_axis: The axis of the probabilities that holds the classes. By default the shapes
            tell.

    Returns:
        The coverage and the accuracy at each threshold.

    Raises:
        InputError: If the shapes do not fit, a label is out of range, or a probability is not
            finite.
    """
    decisions = decide(as_array(truth, "truth"), probabilities, class_axis, ignore_index)
    sureness = decisions.sureness(by)
    is_right = decisions.predicted == decisions.truth
    curve = curve_of(sureness, is_right, ~is_right, 0)
    thresholds, rates = both(
        lambda: curve.thresholds,
        lambda: ((curve.tp + curve.fp) / max(len(is_right), 1), curve.precision),
        worthwhile=len(is_right) > CHUNK,
    )
    return CoverageCurve(thresholds, *rates)
