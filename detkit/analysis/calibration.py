"""How far scores are from the precision, and from the IoU, that they should predict."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT64, Array, as_fraction, mean_of
from detkit._core.errors import InputError, a_few, counted, option
from detkit._core.shown import Shown
from detkit._kernels.calibration import sum_bins
from detkit.analysis.lrp_optimum import (
    RankedOutcomes,
    as_lrp_threshold,
    optimum,
    paired,
    records_by_class,
)
from detkit.evaluation.protocols import as_match_threshold
from detkit.evaluation.result import Result, state_of
from detkit.tables.ids import Id

BIN_COUNTS = {"D-ECE": 10, "LaECE": 25}  # as published; other counts give other numbers
LRP_OPTIMAL = "LRP-optimal"
FEW_DETECTIONS = 100  # in a class; with 25 bins, chance alone then gives an error of about 0.1


@dataclass(frozen=True, eq=False)
class Calibration(Shown):
    """The outcome of `calibration`. Every metric is an error from 0 to 1, or NaN if undefined."""

    metrics: dict[str, float]
    """The errors "D-ECE", "LaECE" and "LaACE"; and "LRP", which shows what the score threshold
    costs.
    """
    min_score: float | str
    """The lowest score that counts, or in words where each class's comes from."""
    per_class: dict[Id, dict[str, float]] = field(repr=False)
    """Each class's metrics, its "min_score", and the number of "detections" that count."""
    bins: dict[str, dict[str, Array]] = field(repr=False)
    """For "D-ECE" and "LaECE", with classes pooled, the columns "low", "high", "count", and the
    mean "score" and "target"."""
    iou_threshold: float = field(repr=False)
    """The least IoU of a match for D-ECE."""
    localization_iou: float = field(repr=False)
    """The least IoU of a match for LaECE, LaACE and LRP."""
    official: bool = field(repr=False)
    """Whether the reference code's quirks are kept."""
    class_names: dict[Id, str] = field(repr=False)
    """The name of each class, by class id."""
    warnings: list[str] = field(repr=False)
    """What you should know before quoting a metric."""
    inputs: tuple[Path, ...] = field(repr=False)
    """The files that it came from. No export writes over them."""

    @property
    def scope(self) -> str:
        """The score threshold in words, to quote with any metric."""
        if isinstance(self.min_score, str):
            return f"scores >= each class's threshold ({self.min_score})"
        return f"scores >= {self.min_score:g}"


class Settings(NamedTuple):
    iou_threshold: float
    localization_iou: float
    official: bool

    @classmethod
    def checked(cls, iou_threshold: float, localization_iou: float, official: bool) -> "Settings":
        localization_iou = as_lrp_threshold(localization_iou, "the localization IoU")
        return cls(as_match_threshold(iou_threshold), localization_iou, bool(official))


def calibration(
    result: Result,
    *,
    min_score: float | None = None,
    iou_threshold: float = 0.5,
    localization_iou: float = 0.0,
    official: bool = False,
) -> Calibration:
    """Measure whether scores mean what they say: D-ECE, LaECE and LaACE.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        min_score: Scores of at least this count. By default each class has its LRP-optimal one.
        iou_threshold: The least IoU of a match for D-ECE.
        localization_iou: The least IoU of a match for LaECE, LaACE and LRP. At 0 even disjoint
            boxes match.
        official: Keep the reference code's quirks, to compare with published numbers.

    Returns:
        The metrics, the score thresholds that they hold for, and the bins.

    Raises:
        InputError: If a score is outside 0 to 1, or an `Evaluator` did not keep its tables.
    """
    settings = Settings.checked(iou_threshold, localization_iou, official)
    check_scores(state_of(result).matches.ranking.scores)
    outcomes = RankedOutcomes.of(paired(state_of(result), settings.localization_iou))
    min_scores = min_scores_of(result, outcomes, min_score, settings)
    rule = LRP_OPTIMAL if min_score is None else float(min_score)
    return measure(result, outcomes, min_scores, rule, settings)


def check_scores(scores: Array) -> None:
    if len(scores) and not 0 <= scores.min() <= scores.max() <= 1:
        raise InputError(
            f"calibration needs scores from 0 to 1, but these run from {scores.min():.9g} to "
            f"{scores.max():.9g}. Divide percentages by 100, or put logits through a sigmoid"
        )


def min_scores_of(
    result: Result, outcomes: RankedOutcomes, min_score: float | None, settings: Settings
) -> Array:
    """For each class. One without a true positive has no optimum, and keeps every score."""
    if min_score is not None:
        return np.full(len(result.classes), as_fraction(min_score, "the lowest score"))
    matches = state_of(result).matches
    best = optimum(outcomes, matches.ranking, matches.object_counts[0], settings.localization_iou)
    min_scores: Array = np.nan_to_num(best["min_score"])
    return min_scores


def kept_by(result: Result, min_scores: Array) -> Array:
    """Which ranked detections are within the cap and reach their class's score."""
    matches = state_of(result).matches
    ranking = matches.ranking
    limits = min_scores.astype(ranking.scores.dtype).repeat(np.diff(ranking.class_starts))
    kept: Array = (ranking.scores >= limits) & matches.within_cap()
    return kept


def measure(
    result: Result,
    outcomes: RankedOutcomes,
    min_scores: Array,
    rule: float | str,
    settings: Settings,
) -> Calibration:
    state, kept = state_of(result), kept_by(result, min_scores)
    ranking, objects = state.matches.ranking, state.matches.object_counts[0]
    scores = ranking.scores.astype(FLOAT64, copy=False)

    def binned(targets: Array, which: Array, metric: str) -> Array:
        sums = np.zeros((len(objects), BIN_COUNTS[metric], 4))
        sum_bins(scores, targets, which, ranking.class_starts, _edges(sums.shape[1]), sums)
        return sums

    tp, fp = state.outcomes(settings.iou_threshold)
    by_precision = binned(tp.astype(FLOAT64), kept & (tp | fp), "D-ECE")
    by_iou = binned(outcomes.ious, kept & (outcomes.tp | outcomes.fp), "LaECE")
    unbinned = (binned(outcomes.ious, kept, "LaECE") if settings.official else by_iou).sum(axis=1)
    detections, _, iou_sums, _ = by_iou.sum(axis=1).T
    hits = np.diff(np.searchsorted(np.flatnonzero(outcomes.tp & kept), ranking.class_starts))
    mistakes = (detections - hits) + (objects - hits)
    with np.errstate(invalid="ignore"):
        errors = {
            "LaECE": _binned_error(by_iou),
            "LaACE": unbinned[:, 3] / unbinned[:, 0],
            "LRP": ((hits - iou_sums) / (1 - settings.localization_iou) + mistakes)
            / (hits + mistakes),
        }
    errors = {name: np.where(objects > 0, each, np.nan) for name, each in errors.items()}
    pooled = {
        "D-ECE": (by_precision[objects > 0] if settings.official else by_precision).sum(axis=0),
        "LaECE": by_iou[objects > 0].sum(axis=0),
    }
    metrics = {"D-ECE": float(_binned_error(pooled["D-ECE"]))}
    for name, each in errors.items():
        drops_zeros = settings.official and name != "LRP"
        metrics[name] = mean_of(each[each != 0] if drops_zeros else each)
    columns = {"min_score": min_scores, "detections": detections.astype(int)}
    return Calibration(
        metrics,
        rule,
        records_by_class(result, columns | {"D-ECE": _binned_error(by_precision)} | errors),
        {name: _as_columns(sums) for name, sums in pooled.items()},
        *settings,
        result.class_names,
        [*result.warnings, *_warnings(result, rule, min_scores, detections)],
        result.inputs,
    )


def _edges(bin_count: int) -> Array:
    return np.linspace(0, 1, bin_count + 1)


def _binned_error(sums: Array) -> Array:
    with np.errstate(invalid="ignore"):
        errors: Array = abs(sums[..., 1] - sums[..., 2]).sum(axis=-1) / sums[..., 0].sum(axis=-1)
    return errors


def _as_columns(sums: Array) -> dict[str, Array]:
    edges, counts = _edges(len(sums)), sums[:, 0]
    scores, targets = sums[:, 1:3].T / np.where(counts > 0, counts, math.nan)
    columns = {"low": edges[:-1], "high": edges[1:], "count": counts.astype(int)}
    return columns | {"score": scores, "target": targets}


def _warnings(result: Result, rule: float | str, min_scores: Array, detections: Array) -> list[str]:
    if not detections.any():
        return ["No detection counts at this score threshold, so calibration is undefined."]
    warnings, names = [], np.array(list(result.class_names.values()), object)
    if isinstance(rule, str) and len(uncut := names[(min_scores == 0) & (detections > 0)]):
        warnings.append(
            f"Without a true positive there is no LRP-optimal score, so every detection counts for "
            f"{counted(len(uncut), 'class')}: {a_few(uncut.tolist())}. "
            f"{option('min_score', 0.3, flag='score')} sets one for all."
        )
    averaged = detections[(state_of(result).matches.object_counts[0] > 0) & (detections > 0)]
    if (few := np.count_nonzero(averaged < FEW_DETECTIONS)) > len(averaged) / 2:
        warnings.append(
            f"Under {FEW_DETECTIONS} detections count in {few:,} of "
            f"{counted(len(averaged), 'class')}. Chance alone raises LaECE then: compare it only "
            "on the same images."
        )
    return warnings
