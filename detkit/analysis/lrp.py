"""Optimal LRP: the localization, recall and precision error at each class's best threshold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from detkit._core.arrays import Array, mean_of
from detkit._core.curves import Curve
from detkit._core.shown import Shown
from detkit.analysis.lrp_optimum import (
    RankedOutcomes,
    as_lrp_threshold,
    optimum,
    paired,
    records_by_class,
)
from detkit.evaluation.match_state import MatchState, Pairing
from detkit.evaluation.matching import match
from detkit.evaluation.result import Result, state_of
from detkit.geometry.boxes import SIZES
from detkit.tables.ids import Id
from detkit.tables.thresholds import ClassThresholds

SIZE_NAMES = dict(zip("sml", SIZES, strict=True))


@dataclass(frozen=True, eq=False)
class Lrp(Shown):
    """The outcome of `lrp`. Every metric is an error from 0 to 1, or NaN if it is undefined."""

    metrics: dict[str, float]
    """The error "oLRP"; its components "oLRP_loc", "oLRP_FP" and "oLRP_FN"; and by size,
    "oLRP_small" and so on.
    """
    per_class: dict[Id, dict[str, float]] = field(repr=False)
    """Each class's own metrics, and "min_score": the lowest score that its optimum includes."""
    thresholds: ClassThresholds = field(repr=False)
    """Just below each "min_score", for `Result.counts` and `postprocess`, where a score must be
    greater. None for a class without a true positive."""
    iou_threshold: float
    """The least IoU of a match."""
    warnings: list[str] = field(repr=False)
    """What you should know before quoting a metric."""
    inputs: tuple[Path, ...] = field(repr=False)
    """The files that it came from. No export writes over them."""


def lrp(result: Result, iou_threshold: float = 0.5) -> Lrp:
    """Optimal LRP (Oksuz et al.), under the result's rules of matching and its largest cap.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        iou_threshold: The least IoU of a match, from 0 to below 1.

    Returns:
        The error and its components at each class's best score threshold, and their means.

    Raises:
        InputError: If an `Evaluator` did not keep its tables.
    """
    state, iou = state_of(result), as_lrp_threshold(iou_threshold, "iou_threshold")
    pairing, (objects, *objects_by_size) = paired(state, iou), state.matches.object_counts
    columns = optimum(RankedOutcomes.of(pairing), state.matches.ranking, objects, iou)
    min_scores = columns.pop("min_score")
    for (name, sized), counts in zip(_by_size(state, pairing), objects_by_size, strict=True):
        own = optimum(RankedOutcomes.of(sized), state.matches.ranking, counts, iou)
        columns[f"oLRP_{SIZE_NAMES.get(name, name)}"] = own["oLRP"]
    metrics = {name: mean_of(column) for name, column in columns.items()}
    per_class = records_by_class(result, columns | {"min_score": min_scores})
    scores = state.matches.ranking.scores
    cuts = {
        key: _just_below(lowest, scores[state.matches.class_slice(index)])
        for index, (key, lowest) in enumerate(zip(result.classes, min_scores, strict=True))
    }
    overall = next(iter(cuts.values()), None) if result.protocol.class_agnostic else None
    thresholds = ClassThresholds(cuts, overall, result.class_names)
    return Lrp(metrics, per_class, thresholds, iou, result.warnings, result.inputs)


def _by_size(state: MatchState, pairing: Pairing) -> Iterator[tuple[str, Pairing]]:
    """A range of sizes has its own partners, since objects outside it are only a second choice."""
    problem, matches = pairing.problem, pairing.matches
    ranges = state.protocol.area_ranges.items()
    for (name, (least, most)), counted in zip(ranges, state.matches.truth_counted[1:], strict=True):
        outside = (problem.found_areas < least) | (problem.found_areas > most)
        ignored = outside if problem.ignored is None else outside | problem.ignored
        own = problem._replace(regular=counted, ignored=ignored)
        yield name, Pairing(*match(own, matches.ranking, matches.protocol, with_partners=True), own)


def _just_below(lowest: float, falling_scores: Array) -> float | None:
    """A short decimal that this score exceeds, and no lower one does."""
    if math.isnan(lowest):
        return None
    if lowest == 0:  # a file of thresholds holds no negative number
        return 0.0
    last = np.count_nonzero(falling_scores >= lowest) - 1
    neighbors = falling_scores[last : last + 2]
    return Curve(neighbors, np.zeros(2), np.zeros(2), 0).short_threshold(0)
