"""Intervals from resampling the images, on matches that are made once."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from detkit._core.arrays import Array, as_confidence, as_count
from detkit._core.errors import InputError, check_choice, warn
from detkit._core.threads import thread_map
from detkit._kernels.distributions import student_bound
from detkit.analysis.bias import floor_of
from detkit.analysis.resampled import ClassValues
from detkit.evaluation.join import THREADS_FROM
from detkit.evaluation.protocols import Metric
from detkit.evaluation.result import Result, state_of

FEWEST_DRAWS, MOST_DRAWS = 20, 100_000
NO_INTERVAL = (0.0, 1.0)
LARGEST_VARIANCE = 1 / 4  # of anything between 0 and 1
Measure = Callable[[Array], Array]
"""From uint8 weights, (image, draw), to a metric's values, (draw, value)."""
DRAWS_AT_ONCE = 64  # the lanes of a few vectors


def confidence_interval(
    result: Result,
    metric: str = "AP",
    *,
    confidence: float = 0.95,
    draws: int = 1000,
    seed: int = 0,
) -> tuple[float, float]:
    """A bootstrap confidence interval for mAP or another metric.

    It says where the metric would lie on very many more images of the same kind. AP is biased
    upward in small classes, so the interval reaches further down than up.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        metric: A key of `result.metrics`. "AP" is mAP.
        confidence: The share of such intervals that should hold the true value.
        draws: How many times the images are resampled.
        seed: The seed of the random choices. The same seed gives the same result.

    Returns:
        The low and the high end, from 0 to 1. They are (0, 1), with a warning, if there are too few
        images or most classes are in one image only.

    Raises:
        InputError: If there is no such metric, or an option is out of range.
    """
    definition, confidence = metric_definition(result, metric), as_confidence(confidence)
    count, value = len(result.image_ids), result.metrics[metric]
    measure, size = ClassValues(state_of(result).matches, definition), result.detection_count
    (values,) = resample([measure], [np.arange(count)], count, draws, seed, size)
    covered = state_of(result).grids.covered(definition)
    holders, class_holders = images_holding(result, definition)
    is_lone = class_holders[covered] == 1
    if holders < 2 or is_lone.mean() > 1 / 2:
        warn([f"There are too few images for an interval of {metric}: it could be anything."])
        return NO_INTERVAL
    # Resamples cannot show how a class in one image varies, so it gets the most that it could.
    hidden = LARGEST_VARIANCE * is_lone.sum() / len(is_lone) ** 2
    floor = floor_of(state_of(result).matches, definition, covered, count)
    variance = np.nanvar(means(values[:, covered]), ddof=1)
    variances = np.array([max(variance, floor.variance), variance]) + hidden
    below, above = margins_of(variances, np.full(2, holders), confidence)
    # False positives come in bursts, and a sample rarely holds the worst: that image counts twice.
    low, high = value - max(floor.gap, 0) - floor.worst_image - below, value + above
    # Resamples show no kind of image that the sample lacks, which could be this share of all.
    unseen = 1 - ((1 - confidence) / 2) ** (1 / max(holders, 1))
    ends = np.clip([min(low, value * (1 - unseen)), max(high, value + (1 - value) * unseen)], 0, 1)
    return float(ends[0]), float(ends[1])


def metric_definition(result: Result, metric: str) -> Metric:
    check_choice("metric", metric, state_of(result).grids.metrics)
    return state_of(result).grids.metrics[metric]


def images_holding(result: Result, definition: Metric) -> tuple[int, Array]:
    """How many images have objects that the metric counts: in all, and for each class."""
    matches, count = state_of(result).matches, max(len(result.classes), 1)
    counted = (
        matches.truth_counted[definition.area_range]
        & state_of(result).grids.covered(definition)[matches.truth_classes]
    )
    pairs = np.unique(
        matches.truth_images[counted].astype(int) * count + matches.truth_classes[counted]
    )
    return len(np.unique(pairs // count)), np.bincount(pairs % count, minlength=len(result.classes))


def resample(
    measures: Sequence[Measure],
    places: Sequence[Array],
    image_count: int,
    draws: int,
    seed: int,
    detection_count: int,
) -> list[Array]:
    """Each measure's values, with a row for each draw. An image drawn twice weighs twice."""
    if as_count(draws, "draws", FEWEST_DRAWS) > MOST_DRAWS:
        raise InputError(f"draws must be at most {MOST_DRAWS:,}; got {draws:,}")
    seed = as_count(seed, "seed")

    def draw(first: int) -> list[Array]:
        weights = np.empty((image_count, min(DRAWS_AT_ONCE, draws - first)), np.uint8)
        for lane in range(weights.shape[1]):
            # A generator for each draw, so that no result depends on the threads.
            generator = np.random.default_rng([seed, first + lane])
            drawn = generator.integers(max(image_count, 1), size=image_count)
            weights[:, lane] = np.bincount(drawn, minlength=image_count)
        return [measure(weights[own]) for measure, own in zip(measures, places, strict=True)]

    is_large = detection_count >= THREADS_FROM
    values = thread_map(draw, range(0, draws, DRAWS_AT_ONCE), worthwhile=is_large)
    return [np.concatenate(each) for each in zip(*values, strict=True)]


def means(values: Array) -> Array:
    """(draw, 1), over the classes that each draw has objects of."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        means: Array = np.nanmean(values, axis=1, keepdims=True)
    return means


def margins(values: Array, image_counts: Array, confidence: float) -> Array:
    """Half of each column's interval: Student's t times the draws' standard deviation.

    Percentiles would need far more draws at the confidence that many classes call for, and are
    too narrow on few images.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return margins_of(np.nanvar(values, axis=0, ddof=1), image_counts, confidence)


def margins_of(variances: Array, image_counts: Array, confidence: float) -> Array:
    # Below this, even one model winning on every image could be chance.
    enough = 2.0 ** (1 - image_counts) <= 1 - confidence
    halves, counts = np.full(len(image_counts), np.inf), image_counts[enough]
    deviations = np.sqrt(variances[enough] * counts / (counts - 1))
    halves[enough] = student_bound(counts - 1.0, confidence) * deviations
    return halves
