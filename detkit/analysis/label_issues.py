"""Likely faults in the labels, ranked by a model's detections."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from detkit._core.arrays import Array, as_fraction, as_texts, take_or
from detkit._core.shown import Shown
from detkit.analysis.label_suspects import KINDS, Evidence
from detkit.evaluation.result import Result, state_of
from detkit.formats.coco.ids import annotation_ids


@dataclass(frozen=True, eq=False)
class LabelIssues(Shown):
    """Likely faults in the labels, the most suspect first. The arrays are of equal length."""

    kinds: Array
    """Each is "missing", "wrong class", "badly drawn" or "spurious"."""
    scores: Array
    """From 0 to 1, higher is more suspect. It ranks all kinds together, and is no probability."""
    truth_rows: Array
    """The label's row in `result.truth`; -1 for a missing one."""
    found_rows: Array
    """The row in `result.found` of the detection that suggests the fix; -1 for a spurious label."""
    iou_threshold: float
    """The least IoU of a match."""
    min_suspicion: float
    """The least score that is listed."""
    result: Result = field(repr=False)
    """What the rows refer to."""
    inputs: tuple[Path, ...] = field(repr=False)
    """The files that it came from. No export writes over them."""

    def __len__(self) -> int:
        return len(self.scores)

    def rows(self) -> dict[str, Array]:
        """The issues as a table. What does not exist is "", -1 or NaN.

        The columns are "kind", "score", "image_id" and "file_name"; the label's "class_id",
        "class", "x1", "y1", "x2", "y2", "annotation_id" and "truth_row"; and the detection's
        "suggested_class_id", "suggested_class", "suggested_x1" to "suggested_y2", "detection_score"
        and "found_row".

        Returns:
            Columns of equal length, as `pandas.DataFrame` takes them.
        """
        joined = state_of(self.result).joined
        labels, detections = self.truth_rows, self.found_rows
        images = np.maximum(
            take_or(joined.truth.images, labels), take_or(joined.found.images, detections)
        )
        names = as_texts(list(self.result.class_names.values()))
        file_names = joined.truth_table.file_names_of(joined.images)
        columns = {
            "kind": self.kinds,
            "score": self.scores,
            "image_id": joined.images[images],
            "file_name": np.full(len(self), "") if file_names is None else file_names[images],
        }
        for prefix, side, table, rows in (
            ("", joined.truth, joined.truth_table, labels),
            ("suggested_", joined.found, joined.found_table, detections),
        ):
            classes, boxes = take_or(side.classes, rows), np.full((4, len(self)), np.nan)
            boxes[:, rows >= 0] = table.boxes_only()[rows[rows >= 0]].xyxy.T
            columns[f"{prefix}class_id"] = take_or(joined.classes, classes)
            columns[f"{prefix}class"] = take_or(names, classes)
            for name, values in zip(("x1", "y1", "x2", "y2"), boxes, strict=True):
                columns[prefix + name] = values
        ids = annotation_ids(joined.truth_table)
        return columns | {
            "detection_score": take_or(joined.found_table.scores, detections),
            "annotation_id": take_or(ids, labels),
            "truth_row": labels,
            "found_row": detections,
        }


def label_issues(
    result: Result, iou_threshold: float = 0.5, *, min_suspicion: float | None = None
) -> LabelIssues:
    """Find the labels that are likely missing, of the wrong class, badly drawn or spurious.

    Where model and labels disagree, the score is how often they agree in like cases of this very
    data. Only the order of the detections' scores matters. Use a model that was not trained on
    these labels, and keep its low-scoring detections.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        iou_threshold: The least IoU of a match.
        min_suspicion: The least score to list; 0 lists all. By default, those worth a look.

    Returns:
        One entry for each fault: no label or detection is in two.

    Raises:
        InputError: If an `Evaluator` did not keep its tables.
    """
    least = None if min_suspicion is None else as_fraction(min_suspicion, "min_suspicion")
    evidence = Evidence(state_of(result), iou_threshold)
    least = evidence.worth_a_look() if least is None else least
    kinds, scores, truth_rows, found_rows = evidence.suspects(least)
    names = np.array(KINDS)[kinds]
    return LabelIssues(
        names, scores, truth_rows, found_rows, iou_threshold, least, result, result.inputs
    )
