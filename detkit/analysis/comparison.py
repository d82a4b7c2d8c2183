"""Test whether one model is better than another."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_confidence
from detkit._core.errors import InputError, a_few, blaming, counted, warn
from detkit._core.files import PathLike
from detkit._core.shown import Shown
from detkit.analysis import bootstrap
from detkit.evaluation.evaluate import as_truth, evaluate_by
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.result import Result, state_of
from detkit.evaluation.rules import Rules
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import Id, common_spelling, find_ids

TOO_FEW = "too few images"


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
    inputs: tuple[Path, ...] = field(repr=False)


def compare(
    truth: GroundTruth | PathLike,
    found_a: Detections | PathLike,
    found_b: Detections | PathLike,
    protocol: Protocol | str | None = None,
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
    """`evaluate` both models, and then `compare_results`.

    Where a model's file needs options, pass the table that `read_detections` makes of it.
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
    score_threshold: float | None = None,
) -> Comparison:
    """How much better b's `metric` is than a's on one ground truth, overall and for each class.

    Both models are scored on the same `draws` resamples of the images. The images that got better
    and worse are counted at `iou_threshold`, and at each model's best F1 or at `score_threshold`.
    """
    if a.protocol != b.protocol:
        raise InputError("the two results must be of one protocol")
    definition, confidence = bootstrap.metric_definition(a, metric), as_confidence(confidence)
    bootstrap.metric_definition(b, metric)
    images, places = _common_images([a, b])
    classes = state_of(a).id_index.classes[state_of(a).grids.covered(definition)]
    if not len(classes):
        raise InputError(f"{metric} is undefined: the ground truth has no objects that it counts")
    columns = [find_ids(classes, state_of(each).id_index.classes, "classes") for each in (a, b)]
    if not np.array_equal(_objects(a, places[0], columns[0]), _objects(b, places[1], columns[1])):
        raise InputError("the two results must be of one ground truth, on the same images")

    first, second = bootstrap.resample([a, b], definition, places, len(images), draws, seed)
    gaps = second[:, columns[1]] - first[:, columns[0]]
    holders, by_class = bootstrap.images_holding(a, definition)
    margins = bootstrap.margins(gaps, by_class[columns[0]], 1 - (1 - confidence) / len(classes))
    per_class = {
        key: _difference(a.per_class[key][metric], b.per_class[b.classes[column]][metric], margin)
        for key, column, margin in zip(classes.tolist(), columns[1], margins, strict=True)
    }
    (margin,) = bootstrap.margins(bootstrap.means(gaps), np.array([holders]), confidence)
    overall = _difference(a.metrics[metric], b.metrics[metric], margin)

    cuts = [
        each.best_f1(iou_threshold)[0] if score_threshold is None else score_threshold
        for each in (a, b)
    ]
    errors = np.zeros((2, len(images)), int)
    for row, each, own, cut in zip(errors, (a, b), places, cuts, strict=True):
        row[own] = (
            state_of(each)
            .count_by_image(iou_threshold, np.nan_to_num(cut, nan=np.inf))[:, 1:]
            .sum(1)
        )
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
        a.inputs + b.inputs,
    )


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


def _difference(a: float, b: float, margin: float) -> Difference:
    low, high = np.clip(b - a + np.array([-margin, margin]), -1, 1).tolist()
    return Difference(a, b, (low, high))


def _changes(images: Array, errors: Array, gains: Array) -> list[Change]:
    order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
    return list(map(Change, images[order].tolist(), *errors[:, order].tolist()))


def _coverage_notes(a: Result, b: Result) -> Iterator[str]:
    """A file cut at a higher score, or of fewer images, loses AP through no fault of its model."""
    floors = [float(state_of(each).matches.ranking.scores.min(initial=np.inf)) for each in (a, b)]
    if 0.05 < max(floors) < np.inf and max(floors) > 4 * min(floors) >= 0:
        yield (
            f"The lowest score is {floors[0]:.3g} in a and {floors[1]:.3g} in b. AP needs the low "
            "scores too: if one was cut at a higher threshold, the comparison is unfair to it."
        )
    seen = [int(state_of(each).has_detections.sum()) for each in (a, b)]
    if min(seen) < 0.9 * max(seen):
        images = counted(seen[0], "image")
        yield f"a has detections on {images} and b on {seen[1]:,}. Run both on every image."
