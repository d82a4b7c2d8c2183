"""Test whether one model is better than another."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_confidence
from detkit._core.errors import InputError, a_few, blaming, check_choice, counted, warn
from detkit._core.files import PathLike
from detkit._core.shown import Shown
from detkit.analysis import bootstrap
from detkit.analysis.gate import Gate, judge
from detkit.analysis.rates import RATES, Rate
from detkit.analysis.resampled import ClassValues
from detkit.evaluation.evaluate import as_truth, evaluate_by
from detkit.evaluation.operating_points import (
    USUAL_SCORE,
    OperatingPoint,
    ScoreThresholds,
    left_out_warnings,
    resolved,
)
from detkit.evaluation.protocols import Metric, Protocol
from detkit.evaluation.result import Result, state_of
from detkit.evaluation.rules import Rules
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import Id, common_spelling, find_ids

TOO_FEW = "too few images"
Draw = Callable[[Sequence[bootstrap.Measure]], list[Array]]


@dataclass(frozen=True)
class Difference:
    """One metric of two models, with a confidence interval for their difference."""

    a: float
    """The metric of model a, the baseline."""
    b: float
    """The metric of model b."""
    interval: tuple[float, float]
    """The low and the high end for b - a. It is (-1, 1) if there are too few images."""

    @property
    def difference(self) -> float:
        """b - a. It is positive if b is better."""
        return self.b - self.a

    @property
    def significant(self) -> bool:
        """Whether the interval excludes 0."""
        return self.interval[0] > 0 or self.interval[1] < 0

    @property
    def verdict(self) -> str:
        """The verdict on b: "better", "worse", "unclear" or "too few images"."""
        if not self.interval[1] - self.interval[0] < 2:
            return TOO_FEW
        return "unclear" if not self.significant else "better" if self.b > self.a else "worse"


class ImageChange(NamedTuple):
    """An image's false positives and false negatives together, under each model."""

    image_id: Id
    """The image's id."""
    errors_a: int
    """FP + FN of model a."""
    errors_b: int
    """FP + FN of model b."""


@dataclass(frozen=True)
class Comparison(Difference, Shown):
    """The outcome of `compare` and `compare_results`."""

    metric: str
    """The name of the metric that is compared."""
    confidence: float
    """The share of such intervals that should hold the true value."""
    per_class: dict[Id, Difference] = field(repr=False)
    """The difference by class id. The intervals are widened to hold for all classes at once."""
    class_names: dict[Id, str] = field(repr=False)
    """The name of each class, by class id."""
    score_thresholds: tuple[ScoreThresholds, ScoreThresholds]
    """For a and b: where errors are counted, and precision, recall or F1."""
    better_images: list[ImageChange] = field(repr=False)
    """The images on which b makes fewer errors, the largest change first."""
    worse_images: list[ImageChange] = field(repr=False)
    """The images on which b makes more errors, the largest change first."""
    warnings: list[str]
    """What you should know before quoting a metric."""
    inputs: tuple[Path, ...] = field(repr=False)
    """The files that it came from. No export writes over them."""
    image_count: int
    """How many images the two were compared on."""
    iou_threshold: float
    """The least IoU of a match, for all that is counted at `score_thresholds`."""

    def gate(self, max_drop: float) -> Gate:
        """Pass b only if the interval rules out that its metric is more than `max_drop` lower.

        Args:
            max_drop: In the metric's own units: 0.01 is one point of AP.

        Returns:
            The verdict, which is true only if b passed. An unclear one says about how many images
            would settle it.

        Raises:
            InputError: If `max_drop` is not at least 0 and below 1.
        """
        return judge(
            self.metric,
            self.a,
            self.difference,
            self.interval,
            self.confidence,
            self.image_count,
            max_drop,
        )


def compare(
    truth: GroundTruth | PathLike | Any,
    found_a: Detections | PathLike | Any,
    found_b: Detections | PathLike | Any,
    protocol: Protocol | str | None = None,
    *,
    iou_type: str | None = None,
    check_conventions: bool = True,
    metric: str = "AP",
    confidence: float = 0.95,
    draws: int = 1000,
    seed: int = 0,
    iou_threshold: float = 0.5,
    score_threshold: ScoreThresholds | None = None,
) -> Comparison:
    """Test whether model b is better than model a: `evaluate` both, then `compare_results`.

    Where a model's file needs options, pass the table that `read_detections` makes of it.

    Args:
        truth: The ground truth: a `GroundTruth`, or a path or data that `read_truth` takes.
        found_a: The baseline's detections: a `Detections`, or a path or data that `read_detections`
            takes.
        found_b: The other model's detections, on the same images.
        protocol: A `Protocol`, or its name: "coco", "voc07", "voc12", "dota", "lvis", "lvis-fixed",
            "openimages", "ultralytics" or "ultralytics-8.4.277". By default "coco", unless the
            ground truth has the fields of LVIS or Open Images.
        iou_type: What is compared: "bbox", "segm" (masks), "boundary", "keypoints" or "obb"
            (oriented boxes). By default the protocol's, or "obb" if both sides have oriented boxes.
        check_conventions: Refuse a systematic mistake in the boxes or classes, such as a wrong box
            format, with an error that says how to read them.
        metric: One of the protocol's, such as "AP" (mAP); or "precision", "recall" or "F1", as
            `Result.counts` gives them. Letter case does not matter.
        confidence: The share of such intervals that should hold the true value.
        draws: How many times the images are resampled.
        seed: The seed of the random choices. The same seed gives the same result.
        iou_threshold: The least IoU of a match, for each image's errors and for precision, recall
            and F1.
        score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping from
            class id or name to threshold. A class with None or no entry is left out, unless "*" has
            one for it. It applies to the same counts. By default each model has that of its best
            F1, or 0.25 if `metric` is precision, recall or F1.

    Returns:
        The difference with its interval, overall and by class, and the images that changed. Its
        `warnings` are also raised, as `DetkitWarning`.

    Raises:
        InputError: If `evaluate` refuses either model, or the metric is unknown or undefined.
    """
    rules = Rules.of(protocol, iou_type=iou_type)
    truth, results = as_truth(truth, rules.stated), []
    for name, found in (("model a", found_a), ("model b", found_b)):
        with blaming(name):
            results.append(evaluate_by(rules, truth, found, check_conventions))
    comparison = compare_results(
        *results,
        metric=metric,
        confidence=confidence,
        draws=draws,
        seed=seed,
        iou_threshold=iou_threshold,
        score_threshold=score_threshold,
    )
    warn(comparison.warnings)
    return comparison


def compare_results(
    a: Result,
    b: Result,
    *,
    metric: str = "AP",
    confidence: float = 0.95,
    draws: int = 1000,
    seed: int = 0,
    iou_threshold: float = 0.5,
    score_threshold: ScoreThresholds | None = None,
) -> Comparison:
    """Test whether b's mAP, or another metric, is better than a's.

    Both models are scored on the same resamples of the images: a paired bootstrap.

    Args:
        a: The baseline's result.
        b: Another model's result, on the same ground truth.
        metric: One of the protocol's, such as "AP" (mAP); or "precision", "recall" or "F1", as
            `Result.counts` gives them. Letter case does not matter.
        confidence: The share of such intervals that should hold the true value.
        draws: How many times the images are resampled.
        seed: The seed of the random choices. The same seed gives the same result.
        iou_threshold: The least IoU of a match, for each image's errors and for precision, recall
            and F1.
        score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping from
            class id or name to threshold. A class with None or no entry is left out, unless "*" has
            one for it. It applies to the same counts. By default each model has that of its best
            F1, or 0.25 if `metric` is precision, recall or F1.

    Returns:
        The difference with its interval, overall and by class, and the images that changed.

    Raises:
        InputError: If the results differ in protocol or ground truth, or the metric is unknown or
            undefined.
    """
    if a.protocol != b.protocol:
        raise InputError("the two results must be of one protocol")
    metric, confidence = _metric_name(metric, a), as_confidence(confidence)
    # A rate counts the same objects as AP.
    definition, _ = (
        bootstrap.metric_definition(each, "AP" if metric in RATES else metric) for each in (a, b)
    )
    images, places = _common_images([a, b])
    classes = state_of(a).id_index.classes[state_of(a).grids.covered(definition)]
    if not len(classes):
        raise InputError(f"{metric} is undefined: the ground truth has no objects that it counts")
    columns = [find_ids(classes, state_of(each).id_index.classes, "classes") for each in (a, b)]
    if not np.array_equal(_objects(a, places[0], columns[0]), _objects(b, places[1], columns[1])):
        raise InputError("the two results must be of one ground truth, on the same images")

    if score_threshold is None and metric in RATES:
        score_threshold = USUAL_SCORE
    cuts = [
        each.best_f1(iou_threshold)[0]
        if score_threshold is None
        else resolved(state_of(each), score_threshold)
        for each in (a, b)
    ]
    points = [
        OperatingPoint.of(state_of(each), iou_threshold, _or_nothing_passes(cut))
        for each, cut in zip((a, b), cuts, strict=True)
    ]

    def draw(measures: Sequence[bootstrap.Measure]) -> list[Array]:
        return bootstrap.resample(measures, places, len(images), draws, seed, a.detection_count)

    if metric in RATES:
        values, gaps, holders = _of_rate(points, metric, columns, draw)
    else:
        values, gaps, holders = _of_average([a, b], metric, definition, columns, draw)
    margins = bootstrap.margins(gaps[:, :-1], holders[:-1], 1 - (1 - confidence) / len(classes))
    (margin,) = bootstrap.margins(gaps[:, -1:], holders[-1:], confidence)
    *by_class, overall = map(with_margin, *values.tolist(), [*margins, margin])
    per_class = dict(zip(classes.tolist(), by_class, strict=True))

    errors = np.zeros((2, len(images)), int)
    for row, point, own in zip(errors, points, places, strict=True):
        row[own] = point.by_image()[:, 1:].sum(axis=1)
    notes = [*dict.fromkeys([*a.warnings, *b.warnings]), *_coverage_notes(a, b, metric, cuts[0])]
    notes += left_out_warnings(state_of(a), cuts[0]) if score_threshold is not None else []
    if math.isinf(margin):
        evidence = "detections" if metric == "precision" else "objects"
        notes.append(f"Too few images hold {evidence} to tell any two models apart.")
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
        a.inputs + b.inputs,
        len(images),
        iou_threshold,
    )


def _or_nothing_passes(cut: ScoreThresholds) -> ScoreThresholds:
    """A model without a true positive has no best F1."""
    return math.inf if isinstance(cut, float) and math.isnan(cut) else cut


def _metric_name(metric: str, result: Result) -> str:
    names = [*result.metrics, *RATES]
    fits = [name for name in names if name.casefold() == str(metric).casefold()]
    metric = fits[0] if len(fits) == 1 else metric
    check_choice("metric", metric, names)
    return metric


class _Evidence(NamedTuple):
    """Each array has a column for each class that is compared, and a last one for the whole."""

    values: Array
    """(model, column)."""
    gaps: Array
    """(draw, column): b's value less a's."""
    holders: Array
    """How many images are evidence of each."""


def _of_average(
    results: Sequence[Result], metric: str, definition: Metric, columns: list[Array], draw: Draw
) -> _Evidence:
    first, second = draw([ClassValues(state_of(each).matches, definition) for each in results])
    gaps = second[:, columns[1]] - first[:, columns[0]]
    holders, by_class = bootstrap.images_holding(results[0], definition)
    values = [
        [*(each.per_class[each.classes[column]][metric] for column in own), each.metrics[metric]]
        for each, own in zip(results, columns, strict=True)
    ]
    return _Evidence(
        np.array(values),
        np.hstack([gaps, bootstrap.means(gaps)]),
        np.append(by_class[columns[0]], holders),
    )


def _of_rate(
    points: Sequence[OperatingPoint], metric: str, columns: list[Array], draw: Draw
) -> _Evidence:
    rates, columns = [Rate(metric, each) for each in points], [np.append(c, -1) for c in columns]
    first, second = draw(rates)
    values = [
        rate(np.ones((len(point.state.id_index.images), 1), np.uint8))[0, own]
        for rate, point, own in zip(rates, points, columns, strict=True)
    ]
    holders = [rate.images_holding()[own] for rate, own in zip(rates, columns, strict=True)]
    gaps = second[:, columns[1]] - first[:, columns[0]]
    return _Evidence(np.array(values), gaps, np.min(holders, axis=0))


def _common_images(results: Sequence[Result]) -> tuple[Array, list[Array]]:
    """Where the truth lists no images, each model adds those on which it alone fired."""
    ids = common_spelling((each.image_ids for each in results), "image_ids")
    images = np.unique(np.concatenate(ids))
    return images, [np.searchsorted(images, each) for each in ids]


def _objects(result: Result, places: Array, columns: Array) -> Array:
    """Each object's image and class as one number, sorted. `columns` are the classes that count."""
    matches, labels = state_of(result).matches, np.full(len(result.classes) + 1, -1)
    labels[columns] = np.arange(len(columns))
    keys = places[matches.truth_images] * (len(columns) + 1) + labels[matches.truth_classes]
    return np.sort(keys[matches.truth_counted[0]])


def with_margin(a: float, b: float, margin: float) -> Difference:
    if not math.isfinite(b - a + margin):
        return Difference(a, b, (-1.0, 1.0))
    low, high = np.clip(b - a + np.array([-margin, margin]), -1, 1).tolist()
    return Difference(a, b, (low, high))


def _changes(images: Array, errors: Array, gains: Array) -> list[ImageChange]:
    order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
    return list(map(ImageChange, images[order].tolist(), *errors[:, order].tolist()))


def _coverage_notes(a: Result, b: Result, metric: str, cut: ScoreThresholds) -> Iterator[str]:
    """A file cut at a higher score, or of fewer images, loses AP through no fault of its model."""
    floors = [float(state_of(each).matches.ranking.scores.min(initial=np.inf)) for each in (a, b)]
    cuts = (
        [each for each in cut.values() if each is not None] if isinstance(cut, Mapping) else [cut]
    )
    lowest_needed = min(cuts, default=1) if metric in RATES else 0
    if lowest_needed + 0.05 < max(floors) < np.inf and max(floors) > 4 * min(floors) >= 0:
        yield (
            f"The lowest score is {floors[0]:.3g} in a and {floors[1]:.3g} in b. {metric} needs "
            "the low scores too: if one was cut at a higher threshold, the comparison is unfair "
            "to it."
        )
    seen = [int(state_of(each).has_detections.sum()) for each in (a, b)]
    if min(seen) < 0.9 * max(seen):
        images = counted(seen[0], "image")
        yield f"a has detections on {images} and b on {seen[1]:,}. Run both on every image."
