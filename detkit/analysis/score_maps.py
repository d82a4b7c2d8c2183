"""Fit and apply the two mappings of scores: isotonic regression and Platt scaling."""

from collections.abc import Callable

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.calibration import pool_violators
from detkit._kernels.sorting import score_order
from detkit.formats.sidecars.calibrators import Isotonic, Platt, ScoreMap

EPSILON = 2.0**-52  # keeps the logits of 0 and 1 finite
MOST_STEPS = 50  # Newton's method needs under ten, unless a score separates right from wrong
SMALLEST_GAIN = 1e-14  # in mean cross-entropy: less is lost in rounding


def mapped(mapping: ScoreMap | None, scores: Array) -> Array:
    if isinstance(mapping, Platt):
        return _sigmoid(mapping.a * _logit(scores) + mapping.b)
    if isinstance(mapping, Isotonic):
        values: Array = np.interp(scores, mapping.scores, mapping.values).clip(0, 1)
        return values
    return scores


def fit_isotonic(scores: Array, targets: Array) -> Isotonic:
    """The rising function with the least squared error. Equal scores are pooled."""
    order = score_order(scores)[::-1]
    rising = scores.take(order)
    starts = np.flatnonzero(np.append(True, rising[1:] != rising[:-1]))
    distinct, sums = rising[starts], np.add.reduceat(targets.take(order), starts)
    weights = np.diff(starts, append=len(scores)).astype(float)
    ends = np.empty(len(distinct), np.int64)
    ends = ends[: pool_violators(sums, weights, ends)]
    knots = np.union1d(np.append(0, ends[:-1] + 1), ends)
    blocks = np.searchsorted(ends, knots)
    return Isotonic(distinct[knots].tolist(), (sums[blocks] / weights[blocks]).clip(0, 1).tolist())


def fit_platt(scores: Array, targets: Array) -> Platt:
    """The least cross-entropy with a >= 0, by Newton's method."""
    logits = _logit(scores)
    constant = Platt(0.0, float(_logit(targets.mean())))
    # The loss is convex. So if it does not fall as `a` leaves 0, the best `a` is 0.
    if np.ptp(logits) == 0 or np.mean((logits - logits.mean()) * (targets - targets.mean())) <= 0:
        return constant
    features = np.stack([logits, np.ones_like(logits)])

    def cross_entropy(weights: Array) -> float:
        values = weights @ features
        softplus = np.maximum(values, 0) + np.log1p(np.exp(-abs(values)))
        return float(np.mean(softplus - targets * values))

    weights = np.array([constant.a, constant.b])
    loss = cross_entropy(weights)
    for _ in range(MOST_STEPS):
        predicted = _sigmoid(weights @ features)
        gradient = features @ (predicted - targets) / len(targets)
        hessian = (features * (predicted * (1 - predicted))) @ features.T / len(targets)
        step = np.linalg.lstsq(hessian, gradient, rcond=None)[0]
        if gradient @ step < SMALLEST_GAIN:
            weights = weights - step
            break
        while (next_loss := cross_entropy(weights - step)) > loss:
            step = step / 2
        weights, loss = weights - step, next_loss
    return Platt(max(float(weights[0]), 0.0), float(weights[1]))


def _logit(scores: Array) -> Array:
    clipped = np.clip(scores, EPSILON, 1 - EPSILON)
    logits: Array = np.log(clipped / (1 - clipped))
    return logits


def _sigmoid(logits: Array) -> Array:
    with np.errstate(over="ignore"):
        values: Array = 1 / (1 + np.exp(-logits))
    return values


FITTERS: dict[str, Callable[[Array, Array], ScoreMap]] = {
    "platt": fit_platt,
    "isotonic": fit_isotonic,
}
