"""Find the NMS setting that suits a model, and check it on held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from detkit._core.arrays import (
    NO_CAP,
    Array,
    ArrayLike,
    as_cap,
    as_count,
    as_fraction,
    as_positive,
)
from detkit._core.errors import InputError, check_choice, warn
from detkit._core.files import PathLike
from detkit._core.shown import Shown
from detkit.analysis import bootstrap
from detkit.analysis.comparison import Comparison, compare_results
from detkit.analysis.sweep import NmsSetting, NmsTrial, Sweep
from detkit.evaluation.evaluate import as_tables, fitted, refuse_crowds_alone
from detkit.evaluation.join import join
from detkit.evaluation.operating_points import OperatingPoint
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.result import Result, state_of
from detkit.evaluation.rules import Rules
from detkit.geometry.ids import number_ids
from detkit.heads import Head
from detkit.postprocessing.pipeline import DEFAULT_IOU, decode
from detkit.postprocessing.suppression import METHODS, Suppression
from detkit.tables import Detections, GroundTruth
from detkit.tables.detections import DecodedDetections

USUAL_METHODS = ("greedy", "diou", "soft-linear", "soft-gaussian")
USUAL_THRESHOLDS = (0.3, 0.4, DEFAULT_IOU, 0.5, 0.6, 0.7, 0.8)
USUAL_SIGMAS = (0.1, 0.3, 0.5)


@dataclass(frozen=True, eq=False)
class Tuning(Shown):
    """The outcome of `tune_nms`."""

    trials: list[NmsTrial] = field(repr=False)
    """Every setting's metrics on the tuning split."""
    best: NmsTrial
    """The best of `trials`."""
    held_out: NmsTrial | None
    """The best setting's metrics on the held-out images. None if `holdout` is 0."""
    default_held_out: NmsTrial | None
    """The default setting's metrics on the held-out images. None if `holdout` is 0."""
    gain: Comparison | None = field(repr=False)
    """The change in mAP from the default to the best setting, on the held-out images, if any."""
    recommended: NmsTrial
    """The best setting if the held-out images favor it, or `holdout` is 0; else the default."""
    options: dict[str, Any]
    """Keyword arguments with which `postprocess` gives the recommended setting's metrics."""
    image_counts: tuple[int, int]
    """The number of images in the tuning split, and in the held-out split."""
    warnings: list[str]
    """What you should know before quoting a metric."""
    inputs: tuple[Path, ...] = field(repr=False)
    """The files that it came from. No export writes over them."""
    default: NmsSetting
    """What the best setting had to beat: greedy NMS at `default_iou`."""


def tune_nms(
    truth: GroundTruth | PathLike,
    candidates: Detections | PathLike | ArrayLike,
    protocol: Protocol | str | None = None,
    *,
    iou_type: str | None = None,
    check_conventions: bool = True,
    methods: Sequence[str] | None = None,
    iou_thresholds: Sequence[float] = USUAL_THRESHOLDS,
    default_iou: float = DEFAULT_IOU,
    soft_sigmas: Sequence[float] = USUAL_SIGMAS,
    best: str = "AP",
    match_iou: float = 0.5,
    holdout: float = 0.5,
    seed: int = 0,
    score_threshold: float = 0.001,
    class_agnostic: bool = False,
    max_detections: int | None = 300,
    head: Head | str | None = None,
    **decoding: Any,
) -> Tuning:
    """Find the NMS setting with the best mAP or F1.

    The best setting is chosen on a tuning split. It is recommended over the default only if it wins
    by more than chance on the held-out images.

    Args:
        truth: The ground truth: a `GroundTruth`, or a path that `read_truth` takes.
        candidates: Detections before NMS, as a table or a path. With `head`, the raw outputs.
        protocol: A `Protocol`, or its name: "coco", "voc07", "voc12", "dota", "lvis", "lvis-fixed",
            "openimages", "ultralytics" or "ultralytics-8.4.277". By default "coco", unless the
            ground truth has the fields of LVIS or Open Images.
        iou_type: What is compared: "bbox", "segm" (masks), "boundary", "keypoints" or "obb"
            (oriented boxes). By default the protocol's, or "obb" if both sides have oriented boxes.
        check_conventions: Refuse a systematic mistake in the boxes or classes, such as a wrong box
            format, with an error that says how to read them.
        methods: The kinds of NMS to try, as `postprocess` names them. By default all but "darknet";
            for oriented boxes only "greedy".
        iou_thresholds: The NMS IoU thresholds to try with each method but "soft-gaussian".
        default_iou: The IoU threshold of the default setting, which is greedy NMS.
        soft_sigmas: The sigmas to try with "soft-gaussian".
        best: The metric to maximize: "AP" (mAP) or "F1".
        match_iou: The least IoU of a match, for F1.
        holdout: The share of the images that is held out. With 0 the best setting is always
            recommended.
        seed: The seed of the random choices. The same seed gives the same result.
        score_threshold: Only candidates with a greater score enter NMS.
        class_agnostic: Let boxes of different classes suppress each other.
        max_detections: The most detections to keep for an image. None is no cap.
        head: How to read the outputs: a `detkit.heads` object, or its name.
        **decoding: With `head`, any other option of `decode`.

    Returns:
        Every trial, the recommended setting, and its options for `postprocess`. Its `warnings` are
        also raised, as `DetkitWarning`.

    Raises:
        InputError: If a side cannot be read, no candidate passes `score_threshold`, or the tuning
            split has no objects.
    """
    check_choice("best", best := str(best).upper(), ("AP", "F1"))
    rules = Rules.of(protocol, iou_type=iou_type)
    floor = as_fraction(score_threshold, "score_threshold")
    if head is not None:
        candidates = decode(candidates, head, score_threshold=floor, **decoding)
        check_tunable(isinstance(candidates, DecodedDetections))
    elif decoding:
        raise InputError(f"{', '.join(decoding)}: options for raw outputs need a head")
    truth, found = as_tables(truth, candidates, rules.stated)
    protocol = rules.for_tables(truth, found)
    found = found if (passes := found.scores > floor).all() else found[passes]
    if not len(found):
        raise InputError(f"no candidate has a score above {floor:g}")
    baseline = NmsSetting("greedy", as_fraction(default_iou, "default_iou"))
    settings = _settings(methods, iou_thresholds, soft_sigmas, found.polygons is not None)
    rule = Suppression(
        "", 0, 0, floor, class_agnostic, NO_CAP, as_cap(max_detections, "max_detections")
    )
    joined = join(truth, found, protocol.class_agnostic)
    protocol, is_held = fitted(joined, protocol), held_out_images(len(joined.images), holdout, seed)
    refuse_crowds_alone(truth)
    labels = number_ids(found.classes)[0]
    sweep = Sweep(joined, labels, ~is_held, rule)
    if not len(sweep.joined.truth_table):
        raise InputError("the tuning split holds no objects: hold fewer out")

    if check_conventions:
        Sweep(joined, labels, np.ones_like(is_held), rule).check_conventions()
    tried = sweep.trials([*dict.fromkeys([*settings, baseline])], protocol, match_iou)
    trials = [tried[setting] for setting in settings]
    winner = max(trials, key=partial(_merit, best, baseline.value))
    checks, results = [], []
    if is_held.any():
        others = Sweep(joined, labels, is_held, rule)
        for trial in (tried[baseline], winner):
            results.append(result := others.result(trial.setting, protocol))
            counts = result.counts(match_iou, np.nan_to_num(trial.score_threshold, nan=np.inf))
            checks.append(trial._replace(ap=result.metrics["AP"], f1=counts.f1))
    default, held_out = checks or (None, None)
    gain = compare_results(*results) if held_out and held_out.ap >= 0 else None
    is_favored = gain is not None and (
        gain.verdict == "better"
        if best == "AP"
        else _wins_in_f1(results, checks, match_iou, gain.confidence)
    )
    recommended = winner if is_favored or holdout == 0 else tried[baseline]
    notes = [
        *(results[0].warnings if results else [*truth.warnings, *found.warnings]),
        *sweep.warnings(),
    ]
    sizes = int((~is_held).sum()), int(is_held.sum())
    options: dict[str, Any] = {
        **recommended.setting.options,
        "score_threshold": max(floor, recommended.score_threshold) if best == "F1" else floor,
        "class_agnostic": class_agnostic,
        "max_detections": max_detections,
        **{name: decoding[name] for name in ("multi_label", "classes") if name in decoding},
    }
    inputs = truth.origin.inputs + found.origin.inputs
    warn(notes)
    return Tuning(
        trials,
        winner,
        held_out,
        default,
        gain,
        recommended,
        options,
        sizes,
        notes,
        inputs,
        baseline,
    )


def _wins_in_f1(
    results: list[Result], trials: list[NmsTrial], iou: float, confidence: float
) -> bool:
    """Whether the second's F1 is higher by more than chance, by a jackknife over the images."""
    left_out = []
    for result, trial in zip(results, trials, strict=True):
        counts = OperatingPoint.of(
            state_of(result), iou, np.nan_to_num(trial.score_threshold, nan=np.inf)
        ).by_image()
        tp, fp, fn = (counts.sum(axis=0) - counts).T
        left_out.append(2 * tp / np.maximum(2 * tp + fp + fn, 1))
    gaps = (left_out[1] - left_out[0])[:, None]
    holders, _ = bootstrap.images_holding(results[0], bootstrap.metric_definition(results[0], "AP"))
    # Leaving one of n images out moves a metric 1 / sqrt(n) as far as resampling them does.
    (margin,) = bootstrap.margins(gaps * np.sqrt(len(gaps)), np.array([holders]), confidence)
    return bool(trials[1].f1 - trials[0].f1 > margin)


def _merit(metric: str, default_iou: float, trial: NmsTrial) -> tuple[float, int, float]:
    """Of equals, the one nearest the default. Rounding keeps a sum's last bits from choosing."""
    method, value = trial.setting
    return (
        round(trial.ap if metric == "AP" else trial.f1, 12),
        -METHODS.index(method),
        -abs(value - default_iou),
    )


def check_tunable(uses_nms: bool) -> None:
    if not uses_nms:
        raise InputError("this head takes no NMS, so there is none to tune")


def _settings(
    methods: Sequence[str] | None, thresholds: ArrayLike, sigmas: ArrayLike, is_oriented: bool
) -> list[NmsSetting]:
    if methods is None:
        methods = USUAL_METHODS[:1] if is_oriented else USUAL_METHODS
    thresholds = [as_fraction(each, "an IoU threshold") for each in np.ravel(thresholds).tolist()]
    sigmas = [as_positive(each, "a sigma") for each in np.ravel(sigmas).tolist()]
    settings = []
    for method in [methods] if isinstance(methods, str) else methods:
        check_choice("a method", method, METHODS)
        settings += [
            NmsSetting(method, each)
            for each in (sigmas if method == "soft-gaussian" else thresholds)
        ]
    if not settings:
        raise InputError("there is no setting to try")
    return list(dict.fromkeys(settings))


def held_out_images(image_count: int, share: float, seed: int) -> Array:
    if as_fraction(share, "holdout") == 1:
        raise InputError("holdout must be below 1: the tuning split needs some images")
    order = np.random.default_rng(as_count(seed, "seed")).permutation(image_count)
    is_held: Array = order < int(image_count * share)
    return is_held
