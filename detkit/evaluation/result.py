"""What an evaluation found, and the questions that can be asked of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from detkit._core.arrays import Array, as_ids, as_number
from detkit._core.counts import Counts
from detkit._core.curves import Curve
from detkit._core.errors import InputError, a_few
from detkit._core.shown import Shown
from detkit.evaluation.grids import Grids
from detkit.evaluation.join import Join, Roster
from detkit.evaluation.matches import Matches
from detkit.evaluation.matching import match
from detkit.evaluation.oddities import doubt_coverage
from detkit.evaluation.protocols import Protocol, as_match_threshold
from detkit.evaluation.rules import contest_of
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import Id, find_ids
from detkit.tables.image_names import as_truth_ids


@dataclass(frozen=True, eq=False)
class Matching:
    """Which detection matched which object, by row of the two tables."""

    truth_row: Array
    """For each detection, the object or crowd that it matched; -1 for none."""
    found_row: Array
    """For each object, the best detection that matched it; -1 for none."""
    tp: Array
    fp: Array
    """Masks over the detections. Those ignored, or not above the score threshold, are neither."""
    fn: Array
    """A mask over the objects."""


class Result(Shown):
    """The outcome of `evaluate`. An undefined figure is NaN."""

    def __init__(
        self, matches: Matches, roster: Roster, joined: Join | None, warnings: list[str]
    ) -> None:
        self._matches, self._roster, self._kept, self._notes = matches, roster, joined, warnings
        self._rematched: tuple[Matches, Array] | None = None
        self.protocol = matches.protocol
        self.image_ids = roster.images
        self.classes: list[Id] = roster.classes.tolist()
        self.class_names = roster.class_names
        self.unlisted_classes = roster.unlisted
        self.sources = (
            (joined.truth_table.origin.description, joined.found_table.origin.description)
            if joined
            else ("", "")
        )
        self._inputs = (*self.truth.origin.inputs, *self.found.origin.inputs) if joined else ()
        self.object_count = len(matches.truth_classes)
        self.detection_count = len(matches.ranking.rows)
        self._grids = Grids(
            matches, np.array([roster.class_frequencies.get(key, "") for key in self.classes], str)
        )
        self.metrics = {name: self._grids.overall(f) for name, f in self._grids.figures.items()}

    @cached_property
    def _has_detections(self) -> Array:
        """For each image."""
        return np.bincount(self._matches.ranking.images, minlength=len(self.image_ids)) > 0

    @cached_property
    def warnings(self) -> list[str]:
        """What you should know before quoting a figure."""
        labelled = self._matches.objects_by_image(len(self.image_ids)) > 0
        warnings = self._notes + doubt_coverage(labelled, self._has_detections)
        if (uncapped := self.metrics.get("AP_uncapped", 0)) > self.metrics["AP"] + 0.0005:
            warnings.append(
                f"The protocol's AP takes at most {self.protocol.caps[-1]:,} detections for each "
                f"{self.protocol.cap_scope}, and some have more. With them it is {uncapped:.3f}."
            )
        return warnings

    def __repr__(self) -> str:
        figures = " ".join(f"{name}={value:.3f}" for name, value in self.metrics.items())
        return "\n".join([f"<Result {self.protocol.title}: {figures}>", *self.warnings])

    @property
    def _joined(self) -> Join:
        if self._kept is None:
            raise InputError(
                "this needs the boxes, and the Evaluator kept only its matches at the protocol's "
                "own IoU thresholds: make it with keep_tables=True"
            )
        return self._kept

    @property
    def truth(self) -> GroundTruth:
        return self._joined.truth_table

    @property
    def found(self) -> Detections:
        return self._joined.found_table

    @cached_property
    def per_class(self) -> dict[Id, dict[str, float]]:
        """For each class, its own value of every figure in `metrics`."""
        columns = {name: self._grids.per_class(f) for name, f in self._grids.figures.items()}
        return {
            key: {name: float(column[index]) for name, column in columns.items()}
            for index, key in enumerate(self.classes)
        }

    @cached_property
    def precision_grid(self) -> Array:
        """Interpolated precision by (IoU threshold, recall point, class, area range, cap)."""
        return self._grids.whole("precision")

    @cached_property
    def recall_grid(self) -> Array:
        """Recall by (IoU threshold, class, area range, cap)."""
        return self._grids.whole("recall")

    def counts(self, iou_threshold: float = 0.5, score_threshold: float = 0.25) -> Counts:
        """TP, FP and FN of the detections with a greater score, whatever the protocol's caps."""
        return Counts(*self._count(iou_threshold, score_threshold).sum(axis=0).tolist())

    def counts_per_class(
        self, iou_threshold: float = 0.5, score_threshold: float = 0.25
    ) -> dict[Id, Counts]:
        rows = self._count(iou_threshold, score_threshold).tolist()
        return {key: Counts(*row) for key, row in zip(self.classes, rows, strict=True)}

    def curve(self, iou_threshold: float = 0.5, class_id: Id | None = None) -> Curve:
        """The precision-recall curve of one class (by id or name), or of all of them pooled."""
        index = None if class_id is None else self._class_index(class_id)
        return self._matches.curve(self._outcomes(iou_threshold), index)

    def best_f1(
        self, iou_threshold: float = 0.5, class_id: Id | None = None
    ) -> tuple[float, Counts]:
        """The score threshold with the best F1 on this data, and the counts there."""
        return self.curve(iou_threshold, class_id).best_f1()

    def matching(self, iou_threshold: float = 0.5, score_threshold: float = 0.25) -> Matching:
        """The rows behind `counts`."""
        matches, partners = self._rematch(iou_threshold)
        passes, rows = self._passes(score_threshold), matches.ranking.rows
        partners = np.where(passes, partners, -1)
        matched = np.flatnonzero(partners >= 0)
        objects, first = np.unique(partners[matched], return_index=True)  # a crowd has many
        found_row = np.full(len(self.truth), -1)
        found_row[objects] = rows[matched[first]]
        place = np.empty_like(rows)
        place[rows] = np.arange(len(rows))
        tp, fp = ((outcome & passes)[place] for outcome in matches.outcomes(0))
        missed = matches.truth_counted[0] & (found_row < 0)
        return Matching(partners[place].astype(np.int64), found_row, tp, fp, missed)

    def for_images(self, image_ids: Iterable[Id]) -> "Result":
        """The result on a slice of the images, without matching again."""
        ids = np.unique(as_ids(list(image_ids), "image_ids"))
        ids = ids if self._kept is None else as_truth_ids(ids, self.truth)
        places = find_ids(ids, self.image_ids, "image_ids")
        if (places < 0).any():
            raise InputError(f"the result has no image {a_few(ids[places < 0].tolist())}")
        wanted = np.isin(np.arange(len(self.image_ids)), places)
        roster = self._roster._replace(images=self.image_ids[wanted])
        joined = self._kept and self._kept.only(wanted)
        return Result(self._matches.only(wanted), roster, joined, self._notes)

    def counts_per_image(
        self, iou_threshold: float = 0.5, score_threshold: float = 0.25
    ) -> dict[Id, Counts]:
        rows = self._count_by_image(iou_threshold, score_threshold).tolist()
        return {key: Counts(*row) for key, row in zip(self.image_ids.tolist(), rows, strict=True)}

    def _count_by_image(self, iou_threshold: float, score_threshold: float) -> Array:
        """(image, 3): TP, FP and FN."""
        matches, passes = self._matches, self._passes(score_threshold)
        tp, fp = (
            np.bincount(matches.ranking.images[outcome & passes], minlength=len(self.image_ids))
            for outcome in self._outcomes(iou_threshold)
        )
        objects = matches.objects_by_image(len(self.image_ids))
        return np.column_stack([tp, fp, objects - tp])

    def _count(self, iou_threshold: float, score_threshold: float) -> Array:
        """(class, 3): TP, FP and FN."""
        passes, starts = self._passes(score_threshold), self._matches.ranking.class_starts
        tp, fp = (
            np.diff(np.searchsorted(np.flatnonzero(outcome & passes), starts))
            for outcome in self._outcomes(iou_threshold)
        )
        return np.column_stack([tp, fp, self._matches.object_counts[0] - tp])

    def _passes(self, score_threshold: float) -> Array:
        # A Python float is compared in the scores' own precision, just as in `postprocess`.
        return self._matches.ranking.scores > as_number(score_threshold, "score_threshold")

    def _outcomes(self, iou_threshold: float) -> tuple[Array, Array]:
        index = self.protocol.threshold_index(as_match_threshold(iou_threshold))
        if index is None:
            return self._rematch(iou_threshold)[0].outcomes(0)
        return self._matches.outcomes(index)

    def _at_threshold(self, iou_threshold: float) -> Protocol:
        index = self.protocol.threshold_index(as_match_threshold(iou_threshold))
        threshold = iou_threshold if index is None else self.protocol.iou_thresholds[index]
        return replace(self.protocol, iou_thresholds=[threshold], area_ranges={})

    def _rematch(self, iou_threshold: float) -> tuple[Matches, Array]:
        protocol, latest = self._at_threshold(iou_threshold), self._rematched
        if latest is None or latest[0].protocol != protocol:
            contest = contest_of(self._joined, protocol)
            self._rematched = latest = match(
                contest, self._matches.ranking, protocol, with_partners=True
            )
        return latest

    def _class_index(self, class_id: Id) -> int:
        names: list[Id] = list(self.class_names.values())
        for keys in (self.classes, names):
            if keys.count(class_id) == 1:
                return keys.index(class_id)
        raise InputError(f"no single class is {class_id!r}; there are {a_few(self.classes)}")
