"""Fit a calibrator on some images, and judge it on the others."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from detkit._core.arrays import FLOAT64, Array
from detkit._core.errors import InputError, a_few, check_choice, counted, option
from detkit._core.shown import Shown
from detkit.analysis.calibration import (
    Calibration,
    Settings,
    check_scores,
    kept_by,
    measure,
    min_scores_of,
)
from detkit.analysis.calibrator import Calibrator, calibrated
from detkit.analysis.lrp_optimum import RankedOutcomes, paired
from detkit.analysis.score_maps import FITTERS
from detkit.analysis.tuning import held_out_images
from detkit.evaluation.evaluate import score
from detkit.evaluation.result import Result, state_of
from detkit.formats.sidecars.calibrators import CalibratorFile, ClassSteps, ScoreMap, Steps

JUDGED_BY = {"iou": "LaECE", "precision": "D-ECE"}
FROM_FIT = "LRP-optimal on the fitting images"


@dataclass(frozen=True, eq=False)
class CalibratorFit(Shown):
    """The outcome of `fit_calibrator`."""

    calibrator: Calibrator
    """The calibrator, fitted on `fitted_images` alone."""
    description: str
    """The method and its target, in words."""
    before: Calibration | None
    """The calibration of the raw scores on the held-out images. None if `holdout` is 0."""
    after: Calibration | None
    """The calibration of the calibrated scores on the same images. None if `holdout` is 0."""
    fitted_images: Array = field(repr=False)
    """The ids of the images that it was fitted on."""
    held_out_images: Array = field(repr=False)
    """The ids of the images that it was judged on."""
    warnings: list[str] = field(repr=False)
    """What you should know before using it."""
    inputs: tuple[Path, ...] = field(repr=False)
    """The files that it came from. No export writes over them."""


def fit_calibrator(
    result: Result,
    method: str = "platt",
    *,
    target: str = "iou",
    per_class: bool = False,
    min_score: float | None = 0.0,
    holdout: float = 0.5,
    seed: int = 0,
    iou_threshold: float = 0.5,
    localization_iou: float = 0.0,
    official: bool = False,
) -> CalibratorFit:
    """Fit a mapping from scores to calibrated scores, and judge it on other images.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        method: "platt", which keeps the order of scores, or "isotonic", which makes ties.
        target: What a score is to predict: "iou", as LaECE asks, or "precision", as D-ECE does.
        per_class: A mapping for each class, not one for all. It needs far more images.
        min_score: The lowest score kept, before and after the mapping. With None each class has its
            LRP-optimal ones, as in papers; on few objects they fit chance.
        holdout: The share of the images that judge it. With 0 all of them fit it, and none judges.
        seed: The seed of the random choices. The same seed gives the same result.
        iou_threshold: The least IoU of a match for D-ECE.
        localization_iou: The least IoU of a match for LaECE, LaACE and LRP. At 0 even disjoint
            boxes match.
        official: Keep the reference code's quirks, to compare with published numbers. Classes
            without objects then take no part in the fit.

    Returns:
        The calibrator, and the calibration of the held-out images before and after it.

    Raises:
        InputError: If a score is outside 0 to 1, or there is nothing to fit on.
    """
    check_choice("method", method, FITTERS)
    check_choice("target", target, JUDGED_BY)
    settings = Settings.checked(iou_threshold, localization_iou, official)
    check_scores(result.found.scores)
    is_held = held_out_images(len(result.image_ids), holdout, seed)
    fitting = Result(state_of(result).only(~is_held)) if is_held.any() else result

    outcomes = _outcomes(fitting, settings)
    firsts = min_scores_of(fitting, outcomes, min_score, settings)
    if target == "precision":
        tp, fp = state_of(fitting).outcomes(settings.iou_threshold)
        outcomes = RankedOutcomes(tp, fp, tp.astype(FLOAT64))
    used = kept_by(fitting, firsts) & (outcomes.tp | outcomes.fp)
    shared, mappings = _fit(fitting, method, outcomes.ious, used, per_class, official)
    pooled = Steps(float(min_score or 0), shared, float(min_score or 0))

    def steps_with(seconds: Array) -> list[Steps]:
        return list(map(Steps, firsts.tolist(), mappings, seconds.tolist()))

    seconds = firsts
    if min_score is None:  # ties can move the optimum, so it is found again
        again = _rescored(fitting, steps_with(np.zeros_like(firsts)), pooled)
        kept = kept_by(again, np.zeros_like(firsts))
        tp, fp, ious = _outcomes(again, settings)
        seconds = min_scores_of(again, RankedOutcomes(tp & kept, fp & kept, ious), None, settings)
    steps = steps_with(seconds)

    before = after = None
    if is_held.any():
        held = Result(state_of(result).only(is_held))
        rescored, rule = (
            _rescored(held, steps, pooled),
            FROM_FIT if min_score is None else min_score,
        )
        before = measure(held, _outcomes(held, settings), firsts, rule, settings)
        after = measure(rescored, _outcomes(rescored, settings), seconds, rule, settings)
    aim = "IoU" if target == "iou" else f"precision at IoU {settings.iou_threshold:g}"
    return CalibratorFit(
        Calibrator(_as_file(result, aim, steps, pooled), result.inputs),
        f"{method}, {'for each class' if per_class else 'classes pooled'}, to predict {aim}",
        before,
        after,
        result.image_ids[~is_held],
        result.image_ids[is_held],
        [*result.warnings, *_warnings(result, steps, pooled, before, after, JUDGED_BY[target])],
        result.inputs,
    )


def _outcomes(result: Result, settings: Settings) -> RankedOutcomes:
    return RankedOutcomes.of(paired(state_of(result), settings.localization_iou))


def _fit(
    result: Result, method: str, targets: Array, used: Array, per_class: bool, official: bool
) -> tuple[ScoreMap | None, list[ScoreMap | None]]:
    """The pooled mapping, and each class's own."""
    matches = state_of(result).matches
    scores, has_objects = matches.ranking.scores.astype(FLOAT64), matches.object_counts[0] > 0
    if official or per_class:  # alone, a class without objects would learn that it is never right
        used = used & has_objects.repeat(np.diff(matches.ranking.class_starts))
    if not targets[used].any():
        raise InputError("the fitting images have no true positive at this score threshold")

    def fit(part: slice) -> ScoreMap | None:
        own = used[part]
        return FITTERS[method](scores[part][own], targets[part][own]) if own.any() else None

    if per_class:
        return None, [fit(matches.class_slice(index)) for index in range(len(has_objects))]
    return fit(slice(None)), [None] * len(has_objects)


def _rescored(result: Result, steps: list[Steps], pooled: Steps) -> Result:
    """Matched afresh, since ties change who is first. What the thresholds drop gets a score below
    any other, so that rows and classes keep their numbers."""
    joined = state_of(result).joined
    scores = calibrated(result.found.scores, joined.found.classes, steps, pooled)
    found = result.found.replace_unchecked(scores=scores)
    return score(replace(joined, found_table=found), result.protocol)


def _as_file(result: Result, target: str, steps: list[Steps], pooled: Steps) -> CalibratorFile:
    if result.protocol.class_agnostic:
        (only,) = steps
        pooled = Steps(only.min_score_before, only.mapping or pooled.mapping, only.min_score_after)
    if result.protocol.class_agnostic or all(_is_plain(each, pooled) for each in steps):
        return CalibratorFile(target=target, pooled=pooled, classes=[])
    classes = [
        ClassSteps(each.min_score_before, each.mapping, each.min_score_after, key, name)
        for each, (key, name) in zip(steps, result.class_names.items(), strict=True)
    ]
    return CalibratorFile(target=target, pooled=pooled, classes=classes)


def _is_plain(steps: Steps, pooled: Steps) -> bool:
    return steps == Steps(pooled.min_score_before, None, pooled.min_score_after)


def _warnings(
    result: Result,
    steps: list[Steps],
    pooled: Steps,
    before: Calibration | None,
    after: Calibration | None,
    metric: str,
) -> list[str]:
    warnings, counts = [], np.diff(state_of(result).matches.ranking.class_starts)
    if unmapped := [
        name
        for name, each, count in zip(result.class_names.values(), steps, counts, strict=True)
        if count and not (each.mapping or pooled.mapping)
    ]:
        which = f"{counted(len(unmapped), 'class')}: {a_few(unmapped)}"
        warnings.append(f"Nothing to fit on, so scores stay as they are, for {which}.")
    if before is None or after is None:
        warnings.append(f"No image was held out, so it is not judged: see {option('holdout')}.")
    elif not after.metrics[metric] < before.metrics[metric]:
        warnings.append(
            f"The mapping does not lower {metric} on the held-out images. Keep the raw scores, or "
            "fit on more images."
        )
    return warnings
