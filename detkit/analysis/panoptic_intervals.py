"""Intervals of panoptic quality, from resampling the images' sums."""

from collections.abc import Sequence

import numpy as np

from detkit._core.arrays import Array, as_confidence
from detkit._core.errors import InputError, check_choice
from detkit._kernels.segments import FN, TP
from detkit.analysis import bootstrap
from detkit.analysis.comparison import Difference, with_margin
from detkit.panoptic.result import PanopticResult, group_members, qualities


def panoptic_interval(
    result: PanopticResult,
    metric: str = "PQ",
    *,
    confidence: float = 0.95,
    draws: int = 1000,
    seed: int = 0,
) -> tuple[float, float]:
    """How far a metric could move on another sample of images of the same kind.

    Args:
        result: The result of `evaluate_panoptic`, or of a `PanopticEvaluator`.
        metric: A key of `result.metrics`.
        confidence: The share of such intervals that should hold the true value.
        draws: How many times the images are resampled.
        seed: The seed of the random choices. The same seed gives the same result.

    Returns:
        The two ends. They are (0, 1) where there are too few images to say.

    Raises:
        InputError: If there is no such metric.
    """
    (values,) = _resample([result], metric, draws, seed)
    value, margin = result.metrics[metric], _margin(values, result, metric, confidence)
    if margin == np.inf:
        return bootstrap.NO_INTERVAL
    return max(value - margin, 0.0), min(value + margin, 1.0)


def compare_panoptic(
    a: PanopticResult,
    b: PanopticResult,
    metric: str = "PQ",
    *,
    confidence: float = 0.95,
    draws: int = 1000,
    seed: int = 0,
) -> Difference:
    """Test whether b is better than a, by drawing the same images for both.

    Args:
        a: The baseline's result.
        b: Another model's result, on the same ground truth.
        metric: One of their `metrics`.
        confidence: The share of such intervals that should hold the true value.
        draws: How many times the images are resampled.
        seed: The seed of the random choices. The same seed gives the same result.

    Returns:
        The values `a` and `b`, their `difference`, its `interval`, and a `verdict` on b.

    Raises:
        InputError: If the two have different images, classes or true segments.
    """
    first, second = _resample([a, b], metric, draws, seed)
    margin = _margin(second - first, a, metric, confidence)
    return with_margin(a.metrics[metric], b.metrics[metric], margin)


def _resample(results: Sequence[PanopticResult], metric: str, draws: int, seed: int) -> list[Array]:
    if not all(isinstance(each, PanopticResult) for each in results):
        raise InputError("expected a PanopticResult, as evaluate_panoptic gives")
    first = results[0]
    check_choice("metric", metric, first.metrics)
    for other in results[1:]:
        if other.is_thing != first.is_thing or _true_counts(other) != _true_counts(first):
            raise InputError(
                "the two results must have the same classes, images and true segments. If the "
                "images came in another order, give their image_ids"
            )
    place_of = {key: place for place, key in enumerate(first.image_ids)}
    places = [np.array([place_of[key] for key in each.image_ids], int) for each in results]
    measures = [_measure(each, metric) for each in results]
    return bootstrap.resample(measures, places, len(first.image_ids), draws, seed, 0)


def _true_counts(result: PanopticResult) -> dict[object, float]:
    images, _, sums = result.outcomes
    counts = np.bincount(images, sums[:, TP] + sums[:, FN], len(result.image_ids))
    return dict(zip(result.image_ids, counts.tolist(), strict=True))


def _members(result: PanopticResult, metric: str) -> Array:
    return group_members(list(result.is_thing.values()))[metric[2:]]


def _measure(result: PanopticResult, metric: str) -> bootstrap.Measure:
    images, classes, sums = result.outcomes
    rows_by_class = [
        np.flatnonzero(classes == row) for row in _members(result, metric).nonzero()[0]
    ]

    def measure(weights: Array) -> Array:
        totals = np.zeros((weights.shape[1], len(rows_by_class), 4))
        for place, rows in enumerate(rows_by_class):
            totals[:, place] = weights[images[rows]].T.astype(float) @ sums[rows]
        return bootstrap.means(qualities(totals)[metric[:2]])

    return measure


def _margin(values: Array, result: PanopticResult, metric: str, confidence: float) -> float:
    """Infinite where too few images hold the metric's classes."""
    images, classes, _ = result.outcomes
    holders = np.unique(images[_members(result, metric)[classes]])
    (margin,) = bootstrap.margins(values, np.array([len(holders)]), as_confidence(confidence))
    return float(margin) if margin >= 0 else np.inf
