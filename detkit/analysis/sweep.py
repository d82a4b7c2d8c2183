"""Run NMS settings on one set of images, whose overlaps with the truth are computed once."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import (
    FLOAT32,
    Array,
    mean_of,
)
from detkit._core.threads import thread_map
from detkit.evaluation.checks import conventions
from detkit.evaluation.evaluate import score
from detkit.evaluation.grids import by_class
from detkit.evaluation.join import THREADS_FROM, Join, join
from detkit.evaluation.match_problem import match_problem
from detkit.evaluation.matching import match
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.ranking import rank
from detkit.evaluation.result import Result
from detkit.postprocessing.decoding.levels import Candidates
from detkit.postprocessing.pipeline import DEFAULT_IOU
from detkit.postprocessing.resize import AS_THEY_ARE
from detkit.postprocessing.suppression import Suppression
from detkit.tables.detections import DecodedDetections

SETTINGS_AT_ONCE = 8  # suppressed in turn, to be timed fairly, and then scored side by side


class NmsSetting(NamedTuple):
    """A kind of NMS with its parameter."""

    method: str
    """The kind of NMS, as `postprocess` takes it."""
    value: float
    """Its IoU threshold or, for "soft-gaussian", its sigma."""

    @property
    def options(self) -> dict[str, Any]:
        """The setting as keyword arguments for `postprocess`."""
        name = "sigma" if self.method == "soft-gaussian" else "iou_threshold"
        return {"method": self.method, name: self.value}

    def __str__(self) -> str:
        return f"{self.method}, {'sigma' if 'sigma' in self.options else 'IoU'} {self.value:g}"


DEFAULT_SETTING = NmsSetting("greedy", DEFAULT_IOU)


class NmsTrial(NamedTuple):
    """The metrics that one NMS setting gave in `tune_nms`."""

    setting: NmsSetting
    """The setting that was tried."""
    ap: float
    """The protocol's mAP, from 0 to 1."""
    f1: float
    """The F1 at `score_threshold`."""
    score_threshold: float
    """The score threshold with the best F1 on the tuning split."""
    seconds: float
    """The time that NMS took for one image, in seconds."""


class Survivors(NamedTuple):
    kept: Array
    """A mask over the candidates."""
    scores: Array
    seconds: float


class Sweep:
    def __init__(self, joined: Join, labels: Array, wanted: Array, rule: Suppression) -> None:
        """Of the images that a mask picks. `labels` are the classes that NMS keeps apart."""
        self.joined, self.rule = joined if wanted.all() else joined.only(wanted), rule
        table, side = self.joined.found_table, self.joined.found
        self.class_count = int(labels.max()) + 1
        # As `postprocess` suppresses them: in float32, and before clipping.
        unclipped = table.unclipped if isinstance(table, DecodedDetections) else None
        boxes = (table.xyxy if unclipped is None else unclipped).astype(FLOAT32)
        boxes, scores, labels = (
            column.take(side.by_image, axis=0)
            for column in (boxes, table.scores.astype(FLOAT32), labels[wanted[joined.found.images]])
        )
        polygons = None if table.polygons is None else table.polygons[side.by_image]
        self.candidates = Candidates(boxes, scores, labels, side.image_starts, polygons)
        self.kept_counts: dict[NmsSetting, int] = {}

    def suppress(self, setting: NmsSetting) -> Survivors:
        rule = self.rule._replace(**setting.options)

        side, scores = self.joined.found, self.joined.found_table.scores
        polygons, no_rows = self.candidates.branch, np.zeros(2, np.int32)
        # Loading the kernels is not part of its time.
        rule.apply(
            self.candidates._replace(starts=no_rows), self.class_count, AS_THEY_ARE, polygons
        )
        start = time.perf_counter()
        rows, new_scores = rule.apply(self.candidates, self.class_count, AS_THEY_ARE, polygons)
        seconds = (time.perf_counter() - start) / len(self.joined.images)

        kept = np.zeros(len(scores), bool)
        kept[side.by_image.take(rows)] = True
        if rule.is_soft:
            scores = np.empty_like(scores)
            scores[side.by_image] = new_scores
        self.kept_counts[setting] = len(rows)
        return Survivors(kept, scores, seconds)

    def check_conventions(self) -> None:
        """On what NMS leaves, as an object's many candidates would crowd the others out."""
        kept = self.suppress(DEFAULT_SETTING).kept
        conventions.check_conventions(join(self.joined.truth_table, self.joined.found_table[kept]))

    def trials(
        self, settings: list[NmsSetting], protocol: Protocol, match_iou: float
    ) -> dict[NmsSetting, NmsTrial]:
        joined, for_ap = self.joined, replace(protocol, area_ranges={})
        index = for_ap.threshold_index(match_iou)
        for_f1 = replace(for_ap, iou_thresholds=[match_iou]) if index is None else for_ap
        problems = {each: match_problem(joined, each) for each in {for_ap, for_f1}}

        def measure(run: tuple[NmsSetting, Survivors]) -> NmsTrial:
            setting, (kept, scores, seconds) = run
            ranking = rank(joined.found.only(kept), scores, len(joined.classes), for_ap)
            matches = {each: match(own, ranking, each)[0] for each, own in problems.items()}
            ap = mean_of(by_class(matches[for_ap], for_ap.metrics["AP"]))
            threshold, counts = matches[for_f1].best_f1(matches[for_f1].outcomes(index or 0), None)
            return NmsTrial(setting, ap, counts.f1, threshold, seconds)

        trials, is_large = [], len(joined.found_table) >= THREADS_FROM
        for start in range(0, len(settings), SETTINGS_AT_ONCE):
            runs = [
                (each, self.suppress(each)) for each in settings[start : start + SETTINGS_AT_ONCE]
            ]
            trials += thread_map(measure, runs, worthwhile=is_large)
        return {trial.setting: trial for trial in trials}

    def result(self, setting: NmsSetting, protocol: Protocol) -> Result:
        kept, scores, _ = self.suppress(setting)
        found = self.joined.found_table.replace_unchecked(scores=scores)[kept]
        return score(join(self.joined.truth_table, found), protocol)

    def warnings(self) -> list[str]:
        idle = [
            setting.value
            for setting, count in self.kept_counts.items()
            if setting.method == "greedy" and count == len(self.joined.found_table)
        ]
        if min(idle, default=1) >= 0.9:
            return []
        return [
            f"No two candidates overlap by more than {min(idle):g}. If they have been through NMS "
            "already, only lower thresholds can be judged."
        ]
