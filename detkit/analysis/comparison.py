"""Is one model really better? A bootstrap over images, on matches that are made once."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_confidence, as_count, mean_of
from detkit._core.errors import InputError, a_few, blaming, check_choice, counted
from detkit._core.files import PathLike
from detkit._core.shown import Shown
from detkit._core.threads import thread_map
from detkit.evaluation import Protocol, Result, evaluate
from detkit.evaluation.evaluate import as_truth
from detkit.evaluation.grids import by_class
from detkit.evaluation.join import THREADS_FROM
from detkit.evaluation.protocols import Figure
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import Id, common_spelling, find_ids

# In simulation, resampling raises AP by about a third of what a small sample has raised it.
FLATTERY = 3
TOO_FEW = "too few images"
FEWEST_DRAWS, MOST_DRAWS = 20, 100_000


@dataclass(frozen=True)
class Difference:
    a: float
    b: float
    interval: tuple[float, float]
    """For b - a. It is (-1, 1) where there are too few images to say anything."""

    @property
    def difference(self) -> float:
        return self.b - self.a

    @property
    def significant(self) -> bool:
        return self.interval[0] > 0 or self.interval[1] < 0

    @property
    def verdict(self) -> str:
        """Of b: "better", "worse", "unclear" or "too few images"."""
        if not self.interval[1] - self.interval[0] < 2:
            return TOO_FEW
        return "unclear" if not self.significant else "better" if self.b > self.a else "worse"


class Change(NamedTuple):
    """An image's false positives and false negatives together, under each model."""

    image_id: Id
    errors_a: int
    errors_b: int


@dataclass(frozen=True)
class Comparison(Difference, Shown):
    metric: str
    confidence: float
    per_class: dict[Id, Difference] = field(repr=False)
    """Widened so that the confidence holds for all classes at once."""
    class_names: dict[Id, str] = field(repr=False)
    score_thresholds: tuple[float, float]
    """At which each model's errors are counted."""
    better_images: list[Change] = field(repr=False)
    worse_images: list[Change] = field(repr=False)
    """The largest change first."""
    warnings: list[str]


def compare(
    truth: GroundTruth | PathLike,
    found_a: Detections | PathLike,
    found_b: Detections | PathLike,
    protocol: Protocol | str = "coco",
    *,
    iou_type: str | None = None,
    check_conventions: bool = True,
    metric: str = "AP",
    confidence: float = 0.95,
    draws: int = 1000,
    seed: int = 0,
    iou_threshold: float = 0.5,
    score_threshold: float | None = None,
) -> Comparison:
    """`evaluate` both models, and then `compare_results`."""
    protocol = Protocol.named(protocol, iou_type=iou_type)
    truth, results = as_truth(truth, protocol), []
    for name, found in (("model a", found_a), ("model b", found_b)):
        with blaming(name):
            results.append(evaluate(truth, found, protocol, check_conventions=check_conventions))
    return compare_results(
        *results,
        metric=metric,
        confidence=confidence,
        draws=draws,
        seed=seed,
        iou_threshold=iou_threshold,
        score_threshold=score_threshold,
    )


def compare_results(
    a: Result,
    b: Result,
    *,
    metric: str = "AP",
    confidence: float = 0.95,
    draws: int = 1000,
    seed: int = 0,
    iou_threshold: float = 0.5,
    score_threshold: float | None = None,
) -> Comparison:
    """How much better b's `metric` is than a's on one ground truth, overall and for each class.

    Both models are scored on the same `draws` resamples of the images. The images that got better
    and worse are counted at `iou_threshold`, and at each model's best F1 or at `score_threshold`.
    """
    if a.protocol != b.protocol:
        raise InputError("the two results must be of one protocol")
    figure, confidence = _figure(a, metric), as_confidence(confidence)
    images, places = _common_images([a, b])
    objects = [
        _objects_by_image(each, own, len(images)) for each, own in zip((a, b), places, strict=True)
    ]
    classes = a._roster.classes[a._grids.covered(figure)]
    columns = [find_ids(classes, each._roster.classes, "classes") for each in (a, b)]
    if not np.array_equal(objects[0], objects[1]) or (columns[1] < 0).any():
        raise InputError("the two results must be of one ground truth, on the same images")

    first, second = _resample([a, b], figure, places, len(images), draws, seed)
    gaps = second[:, columns[1]] - first[:, columns[0]]
    holders = _images_holding(a, figure)
    margins = _margins(gaps, holders[columns[0]], 1 - (1 - confidence) / max(len(classes), 1))
    per_class = {
        key: _difference(a.per_class[key][metric], b.per_class[b.classes[column]][metric], margin)
        for key, column, margin in zip(classes.tolist(), columns[1], margins, strict=True)
    }
    (margin,) = _margins(_means(gaps), np.array([np.count_nonzero(objects[0])]), confidence)
    overall = _difference(a.metrics[metric], b.metrics[metric], margin)

    cuts = [
        each.best_f1(iou_threshold)[0] if score_threshold is None else score_threshold
        for each in (a, b)
    ]
    errors = np.zeros((2, len(images)), int)
    for row, each, own, cut in zip(errors, (a, b), places, cuts, strict=True):
        row[own] = each._count_by_image(iou_threshold, np.nan_to_num(cut, nan=np.inf))[:, 1:].sum(1)
    notes = [*dict.fromkeys([*a.warnings, *b.warnings]), *_coverage_notes(a, b)]
    if math.isinf(margin):
        notes.append("Too few images hold objects to tell any two models apart.")
    elif unjudged := [a.class_names[key] for key in classes[np.isinf(margins)].tolist()]:
        notes.append(
            f"Too few images to judge {counted(len(unjudged), 'class')}: {a_few(unjudged)}."
        )
    return Comparison(
        overall.a,
        overall.b,
        overall.interval,
        metric,
        confidence,
        per_class,
        a.class_names,
        (cuts[0], cuts[1]),
        _changes(images, errors, errors[0] - errors[1]),
        _changes(images, errors, errors[1] - errors[0]),
        notes,
    )


def confidence_interval(
    result: Result,
    metric: str = "AP",
    *,
    confidence: float = 0.95,
    draws: int = 1000,
    seed: int = 0,
) -> tuple[float, float]:
    """Where one of `result.metrics` would lie on very many more images of the same kind.

    Interpolated AP flatters small classes, so the interval reaches further down than up.
    """
    figure, confidence = _figure(result, metric), as_confidence(confidence)
    count, value = len(result.image_ids), result.metrics[metric]
    (values,) = _resample([result], figure, [np.arange(count)], count, draws, seed)
    holders = np.count_nonzero(_objects_by_image(result, np.arange(count), count))
    covered = result._grids.covered(figure)
    (margin,) = _margins(_means(values[:, covered]), np.array([holders]), confidence)
    rises = _means((values - result._grids.per_class(figure))[:, covered].T)
    flattery = max(0, FLATTERY * mean_of(rises))
    low, high = np.clip([value - flattery - margin, value + margin], 0, 1).tolist()
    return low, high


def _figure(result: Result, metric: str) -> Figure:
    check_choice("metric", metric, result.protocol.figures)
    return result.protocol.figures[metric]


def _common_images(results: Sequence[Result]) -> tuple[Array, list[Array]]:
    """Where the truth lists no images, each model adds those on which it alone fired."""
    ids = common_spelling((each.image_ids for each in results), "image_ids")
    images = np.unique(np.concatenate(ids))
    return images, [np.searchsorted(images, each) for each in ids]


def _objects_by_image(result: Result, places: Array, image_count: int) -> Array:
    matches = result._matches
    return np.bincount(
        places[matches.truth_images[matches.truth_counted[0]]], minlength=image_count
    )


def _images_holding(result: Result, figure: Figure) -> Array:
    """For each class."""
    matches, count = result._matches, len(result.classes)
    keys = matches.truth_images.astype(int) * count + matches.truth_classes
    present = np.unique(keys[matches.truth_counted[figure.area_range]])
    return np.bincount(present % max(count, 1), minlength=count)


def _resample(
    results: Sequence[Result],
    figure: Figure,
    places: Sequence[Array],
    image_count: int,
    draws: int,
    seed: int,
) -> list[Array]:
    """For each result, the figure by (draw, class). An image drawn twice weighs twice."""
    if as_count(draws, "draws", FEWEST_DRAWS) > MOST_DRAWS:
        raise InputError(f"draws must be at most {MOST_DRAWS:,}; got {draws:,}")
    seed = as_count(seed, "seed")

    def draw(number: int) -> list[Array]:
        # A generator for each draw, so that no result depends on the threads.
        drawn = np.random.default_rng([seed, number]).integers(
            max(image_count, 1), size=image_count
        )
        weights = np.bincount(drawn, minlength=image_count).astype(np.uint8)
        return [
            by_class(each._matches, figure, weights[own])
            for each, own in zip(results, places, strict=True)
        ]

    is_large = results[0].detection_count >= THREADS_FROM
    values = thread_map(draw, range(draws), worthwhile=is_large)
    return [np.array(each) for each in zip(*values, strict=True)]


def _means(values: Array) -> Array:
    """(draw, 1), over the classes that each draw has objects of."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        means: Array = np.nanmean(values, axis=1, keepdims=True)
    return means


def _margins(values: Array, image_counts: Array, confidence: float) -> Array:
    """Half of each column's interval: Student's t times the draws' standard deviation.

    Percentiles would need far more draws at the confidence that many classes call for, and are
    too narrow on few images.
    """
    from scipy.special import stdtrit

    # Below this, even one model winning on every image could be chance.
    enough = 2.0 ** (1 - image_counts) <= 1 - confidence
    margins, counts = np.full(len(image_counts), np.inf), image_counts[enough]
    deviations = np.nanstd(values[:, enough], axis=0, ddof=1) * np.sqrt(counts / (counts - 1))
    margins[enough] = stdtrit(counts - 1, (1 + confidence) / 2) * deviations
    return margins


def _difference(a: float, b: float, margin: float) -> Difference:
    low, high = np.clip(b - a + np.array([-margin, margin]), -1, 1).tolist()
    return Difference(a, b, (low, high))


def _changes(images: Array, errors: Array, gains: Array) -> list[Change]:
    order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
    return list(map(Change, images[order].tolist(), *errors[:, order].tolist()))


def _coverage_notes(a: Result, b: Result) -> list[str]:
    """A file cut at a higher score, or of fewer images, loses AP through no fault of its model."""
    floors = [float(each._matches.ranking.scores.min(initial=np.inf)) for each in (a, b)]
    if not (0.05 < max(floors) < np.inf and max(floors) > 4 * min(floors) >= 0):
        return []
    return [
        f"The lowest score is {floors[0]:.3g} in a and {floors[1]:.3g} in b. AP needs the low "
        "scores too: if one was cut at a higher threshold, the comparison is unfair to it."
    ]
