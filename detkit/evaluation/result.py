"""What an evaluation found, and the questions that can be asked of it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from detkit._core.arrays import Array, as_ids
from detkit._core.counts import Counts
from detkit._core.curves import Curve
from detkit._core.errors import InputError, a_few, check_choice
from detkit._core.shown import Shown
from detkit.evaluation.by_class import ByClass
from detkit.evaluation.checks.warnings import (
    class_warnings,
    coverage_warnings,
    repeat_warnings,
    score_warnings,
)
from detkit.evaluation.match_state import MatchState
from detkit.evaluation.operating_points import OperatingPoint, ScoreThresholds, passing
from detkit.evaluation.rows import counts_per_size, rows_of
from detkit.tables import Detections, GroundTruth
from detkit.tables.class_names import distinct_names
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
    """(detections,) booleans: the true positives."""
    fp: Array
    """(detections,) booleans: the false positives. A detection that is ignored, or not above the
    score threshold, is in neither `tp` nor `fp`.
    """
    fn: Array
    """(objects,) booleans: the false negatives."""


class Result(Shown):
    """The outcome of `evaluate`. Metrics are from 0 to 1, and NaN where they are undefined.

    The result of an `Evaluator` without `keep_tables` answers only at the protocol's own IoU
    thresholds. At any other, its methods raise `InputError`.

    Attributes:
        metrics: The protocol's metrics by name. "AP" is mAP: for COCO, over IoU 0.5 to 0.95. "AP50"
            is mAP at IoU 0.5.
        protocol: The `Protocol` that was used.
        image_ids: The ids of the images that were scored, as an array.
        classes: The class ids, in the order of the grids.
        class_names: The name of each class, by class id.
        unlisted_classes: The ids of the detected classes that the ground truth does not list.
        sources: How the ground truth and the detections were read, in words.
        object_count: The number of objects.
        detection_count: The number of detections.
    """

    def __init__(self, state: MatchState) -> None:
        self._state, id_index, joined = state, state.id_index, state.kept_join
        self.protocol = state.protocol
        self.image_ids = id_index.images
        self.classes: list[Id] = id_index.classes.tolist()
        self.class_names = id_index.class_names
        self.unlisted_classes = id_index.unlisted
        self.sources = (
            (joined.truth_table.origin.description, joined.found_table.origin.description)
            if joined
            else ("", "")
        )
        self.inputs = state.inputs
        self.object_count = len(state.matches.truth_classes)
        self.detection_count = len(state.matches.ranking.rows)
        self.metrics = {
            name: state.grids.overall(each) for name, each in state.grids.metrics.items()
        }

    @cached_property
    def warnings(self) -> list[str]:
        """What you should know before quoting a metric."""
        matches = self._state.matches
        labeled = matches.objects_by_image(len(self.image_ids)) > 0
        warnings = self._state.notes + coverage_warnings(labeled, self._state.detection_counts)
        warnings += class_warnings(matches, [self.class_names[key] for key in self.classes])
        warnings += score_warnings(matches) + repeat_warnings(matches)
        if (uncapped := self.metrics.get("AP_uncapped", 0)) > self.metrics["AP"] + 0.0005:
            warnings.append(
                f"The protocol's AP takes at most {self.protocol.caps[-1]:,} detections for each "
                f"{self.protocol.cap_scope}, and some have more. With them it is {uncapped:.3f}."
            )
        return warnings

    def __repr__(self) -> str:
        metrics = " ".join(f"{name}={value:.3f}" for name, value in self.metrics.items())
        return "\n".join([f"<Result {self.protocol.title}: {metrics}>", *self.warnings])

    @property
    def truth(self) -> GroundTruth:
        """The ground truth. Raises `InputError` if an `Evaluator` did not keep its tables."""
        return self._state.joined.truth_table

    @property
    def found(self) -> Detections:
        """The detections. Raises `InputError` if an `Evaluator` did not keep its tables."""
        return self._state.joined.found_table

    @cached_property
    def per_class(self) -> dict[Id, dict[str, float]]:
        """For each class, its own value of every metric in `metrics`. Look it up by id or name."""
        grids = self._state.grids
        columns = {name: grids.per_class(metric) for name, metric in grids.metrics.items()}
        by_id = {
            key: {name: float(column[index]) for name, column in columns.items()}
            for index, key in enumerate(self.classes)
        }
        return ByClass(by_id, self.class_names)

    def to_dict(
        self, prefix: str = "", *, per_class: bool | Sequence[str] = False
    ) -> dict[str, float]:
        """The metrics as flat Python floats, for a logger. Undefined ones are left out.

        So is "AP_uncapped", which only some results have.

        Args:
            prefix: Put before every key, such as "val/".
            per_class: Also each class's values, under keys such as "AP50/person": True for every
                metric, or a list of some. Classes that share a name have their id after it.

        Returns:
            The value of each metric that is defined.

        Raises:
            InputError: If `per_class` lists a metric that the protocol lacks.
        """
        names = [name for name in self.metrics if name != "AP_uncapped"]
        values = {name: self.metrics[name] for name in names}
        wanted = [per_class] if isinstance(per_class, str) else per_class or []
        labels = distinct_names(self.class_names)
        for metric in names if wanted is True else wanted:
            check_choice("per_class", metric, names)
            for key, own in self.per_class.items():
                values[f"{metric}/{labels[key]}"] = own[metric]
        return {prefix + key: float(each) for key, each in values.items() if not math.isnan(each)}

    @cached_property
    def precision_grid(self) -> Array:
        """Interpolated precision by (IoU threshold, recall point, class, area range, cap)."""
        return self._state.grids.whole("precision")

    @cached_property
    def recall_grid(self) -> Array:
        """Recall by (IoU threshold, class, area range, cap)."""
        return self._state.grids.whole("recall")

    def counts(self, iou_threshold: float = 0.5, score_threshold: ScoreThresholds = 0.25) -> Counts:
        """TP, FP and FN of the detections with a greater score, whatever the protocol's caps.

        Args:
            iou_threshold: The least IoU of a match.
            score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping
                from class id or name to threshold. A class with None or no entry is left out,
                unless "*" has one for it.

        Returns:
            The counts of all classes together.

        Raises:
            InputError: If the thresholds seem to be for other classes.
        """
        point = OperatingPoint.of(self._state, iou_threshold, score_threshold)
        return Counts(*point.by_class().sum(axis=0).tolist())

    def counts_per_class(
        self, iou_threshold: float = 0.5, score_threshold: ScoreThresholds = 0.25
    ) -> dict[Id, Counts]:
        """TP, FP and FN of each class.

        Args:
            iou_threshold: The least IoU of a match.
            score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping
                from class id or name to threshold. A class with None or no entry is left out,
                unless "*" has one for it.

        Returns:
            The counts by class id.

        Raises:
            InputError: If the thresholds seem to be for other classes.
        """
        rows = OperatingPoint.of(self._state, iou_threshold, score_threshold).by_class().tolist()
        return {key: Counts(*row) for key, row in zip(self.classes, rows, strict=True)}

    def curve(self, iou_threshold: float = 0.5, class_id: Id | None = None) -> Curve:
        """The precision-recall curve of one class, or of all classes pooled.

        Args:
            iou_threshold: The least IoU of a match.
            class_id: One class, by id or name. By default all classes are pooled.

        Returns:
            The counts at every score threshold.

        Raises:
            InputError: If there is no such class.
        """
        index = None if class_id is None else self._state.class_index(class_id)
        return self._state.matches.curve(self._state.outcomes(iou_threshold), index)

    def best_f1(
        self, iou_threshold: float = 0.5, class_id: Id | None = None
    ) -> tuple[float, Counts]:
        """Find the score threshold with the best F1 on this data.

        Args:
            iou_threshold: The least IoU of a match.
            class_id: One class, by id or name. By default all classes are pooled.

        Returns:
            The threshold, and the counts there. The threshold is NaN if there is no true positive.

        Raises:
            InputError: If there is no such class.
        """
        index = None if class_id is None else self._state.class_index(class_id)
        return self._state.matches.best_f1(self._state.outcomes(iou_threshold), index)

    def matching(
        self, iou_threshold: float = 0.5, score_threshold: ScoreThresholds = 0.25
    ) -> Matching:
        """Find which detection matched which object.

        Args:
            iou_threshold: The least IoU of a match.
            score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping
                from class id or name to threshold. A class with None or no entry is left out,
                unless "*" has one for it.

        Returns:
            The rows behind `counts`.

        Raises:
            InputError: If an `Evaluator` did not keep its tables.
        """
        matches, partners, _ = self._state.rematch(iou_threshold)
        passes, rows = passing(self._state, score_threshold), matches.ranking.rows
        partners = np.where(passes, partners, -1)
        matched = np.flatnonzero(partners >= 0)
        objects, first = np.unique(partners[matched], return_index=True)  # a crowd has many
        found_row = np.full(len(self.truth), -1)
        found_row[objects] = rows[matched[first]]
        by_row = matches.ranking.by_row
        tp, fp = (by_row(outcome & passes) for outcome in matches.outcomes(0))
        missed = matches.truth_counted[0].copy()
        missed[by_row(partners)[tp]] = False
        return Matching(by_row(partners).astype(np.int64), found_row, tp, fp, missed)

    def rows(
        self, iou_threshold: float = 0.5, score_threshold: ScoreThresholds = 0.25
    ) -> dict[str, Array]:
        """What became of each detection above the threshold, and of each object.

        A found object shares the row of its detection, so counting "outcome" gives `counts`.

        The columns are "image_id", "file_name", "class_id", "class", "score", "x1", "y1", "x2",
        "y2" and "size"; "outcome", which is "tp", "fp", "fn" or "ignored"; "error", the kind of a
        false positive or the reason for a miss; "source" ("detection" or "object") and its "row" in
        `found` or `truth`; "partner", "partner_class", "partner_score" and "iou", for the row of
        the other table that it matched or that explains its error; and "annotation_id". What does
        not exist is "", -1 or NaN.

        Args:
            iou_threshold: The least IoU of a match.
            score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping
                from class id or name to threshold. A class with None or no entry is left out,
                unless "*" has one for it.

        Returns:
            Columns of equal length, as `pandas.DataFrame` takes them.

        Raises:
            InputError: If an `Evaluator` did not keep its tables.
        """
        return rows_of(self._state, iou_threshold, score_threshold)

    def counts_per_size(
        self, iou_threshold: float = 0.5, score_threshold: ScoreThresholds = 0.25
    ) -> dict[str, Counts]:
        """TP, FP and FN by the size of the object. A false positive counts by its own area.

        Args:
            iou_threshold: The least IoU of a match.
            score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping
                from class id or name to threshold. A class with None or no entry is left out,
                unless "*" has one for it.

        Returns:
            The counts for "small" (an area below 32 x 32 pixels), "medium" (below 96 x 96) and
            "large". It is empty for boxes in fractions of the image.

        Raises:
            InputError: If an `Evaluator` did not keep its tables.
        """
        return counts_per_size(self._state, iou_threshold, score_threshold)

    def for_images(self, image_ids: Iterable[Id]) -> "Result":
        """Score a slice of the images, without matching again.

        Args:
            image_ids: The ids of the images to keep.

        Returns:
            The result on those images.

        Raises:
            InputError: If an id is not among the result's images.
        """
        ids = np.unique(as_ids(list(image_ids), "image_ids"))
        ids = ids if self._state.kept_join is None else as_truth_ids(ids, self.truth)
        places = find_ids(ids, self.image_ids, "image_ids")
        if (places < 0).any():
            raise InputError(f"the result has no image {a_few(ids[places < 0].tolist())}")
        wanted = np.isin(np.arange(len(self.image_ids)), places)
        return Result(self._state.only(wanted))

    def counts_per_image(
        self, iou_threshold: float = 0.5, score_threshold: ScoreThresholds = 0.25
    ) -> dict[Id, Counts]:
        """TP, FP and FN of each image.

        Args:
            iou_threshold: The least IoU of a match.
            score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping
                from class id or name to threshold. A class with None or no entry is left out,
                unless "*" has one for it.

        Returns:
            The counts by image id.

        Raises:
            InputError: If the thresholds seem to be for other classes.
        """
        rows = OperatingPoint.of(self._state, iou_threshold, score_threshold).by_image().tolist()
        return {key: Counts(*row) for key, row in zip(self.image_ids.tolist(), rows, strict=True)}


def state_of(result: Result) -> MatchState:
    """For detkit's own analyses and reports, which need more than a result's public members."""
    return result._state
