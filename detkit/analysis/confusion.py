"""Where the errors at one operating point lie: between which classes, and in which images."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from detkit._core.arrays import Array, as_count
from detkit._core.counts import Counts
from detkit._core.shown import Shown
from detkit._kernels.grouping import take
from detkit.classification.matrix import check_class_count
from detkit.evaluation.join import Join
from detkit.evaluation.match_problem import match_problem
from detkit.evaluation.match_state import MatchState
from detkit.evaluation.matching import match
from detkit.evaluation.operating_points import OperatingPoint, ScoreThresholds, passing, resolved
from detkit.evaluation.outcomes import mix_ups
from detkit.evaluation.ranking import Ranking
from detkit.evaluation.result import Result, state_of
from detkit.evaluation.similarities import similarities_of
from detkit.tables.ids import Id


@dataclass(frozen=True, eq=False)
class DetectionConfusion(Shown):
    """The outcome of `detection_confusion`."""

    table: Array
    """(true class, detected class), with a last row and column for the background.

    The diagonal holds each class's TP. The rest of its row adds up to its FN, and the rest of its
    column to its FP.
    """
    classes: list[Id] = field(repr=False)
    """The class id of each row and column, without the background."""
    names: list[str] = field(repr=False)
    """The name of each of `classes`."""
    iou_threshold: float
    """The least IoU of a match."""
    score_threshold: ScoreThresholds
    """Only detections with a greater score are counted."""
    inputs: tuple[Path, ...] = field(repr=False)
    """The files that it came from. No export writes over them."""

    def mix_ups(self) -> list[tuple[str, str, int]]:
        """List the pairs of classes that were confused.

        Returns:
            (true class name, detected class name, count), the most common first.
        """
        true, detected = np.nonzero(self.table[:-1, :-1])
        cells = zip(
            true.tolist(), detected.tolist(), self.table[true, detected].tolist(), strict=True
        )
        rows = [(self.names[i], self.names[j], count) for i, j, count in cells if i != j]
        return sorted(rows, key=lambda row: -row[2])


def detection_confusion(
    result: Result, iou_threshold: float = 0.5, score_threshold: ScoreThresholds = 0.25
) -> DetectionConfusion:
    """The confusion matrix of a detector, with a row and a column for the background.

    Objects are first matched within their class, as in `Result.counts`. The rest are then matched
    across classes.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        iou_threshold: The least IoU of a match.
        score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping from
            class id or name to threshold. A class with None or no entry is left out, unless "*" has
            one for it.

    Returns:
        The counts by true class and detected class.

    Raises:
        InputError: If an `Evaluator` did not keep its tables, or there are too many classes for a
            matrix.
    """
    state, background = state_of(result), len(result.classes)
    check_class_count(background)
    protocol = state.at_threshold(iou_threshold)
    joined, ranked = _above(state, score_threshold)
    matches, partners = match(match_problem(joined, protocol), ranked, protocol, with_partners=True)
    is_true, is_false = matches.outcomes(0)
    hits, unfound = partners.compress(is_true), matches.truth_counted[0].copy()
    unfound[hits] = False
    wrong = ranked.by_row(is_false)

    pairs = similarities_of(joined.across_classes(unfound, wrong), protocol).pairs
    mixed = mix_ups(joined, protocol, pairs, wrong, unfound)
    wrong[mixed.found_rows], unfound[mixed.truth_rows] = False, False

    true_of, detected_of = joined.truth.classes, joined.found.classes
    table = np.zeros((background + 1, background + 1), np.int64)
    np.add.at(table, (true_of[mixed.truth_rows], detected_of[mixed.found_rows]), 1)
    np.fill_diagonal(table, np.bincount(true_of[hits], minlength=background + 1))
    table[background] = np.bincount(detected_of.compress(wrong), minlength=background + 1)
    table[:, background] = np.bincount(true_of.compress(unfound), minlength=background + 1)
    names = list(result.class_names.values())
    return DetectionConfusion(
        table,
        result.classes,
        names,
        iou_threshold,
        resolved(state, score_threshold),
        result.inputs,
    )


def _above(state: MatchState, score_threshold: ScoreThresholds) -> tuple[Join, Ranking]:
    """As if the other detections had never been made. They are most, and would slow each step."""
    ranked = state.matches.ranking.only(np.flatnonzero(passing(state, score_threshold)))
    rows = np.sort(ranked.rows).astype(np.intp)
    new_rows = np.empty(len(state.joined.found_table), np.int32)
    new_rows[rows] = np.arange(len(rows))
    return state.joined.with_detections(rows), ranked._replace(rows=take(new_rows, ranked.rows))


def worst_images(
    result: Result,
    iou_threshold: float = 0.5,
    score_threshold: ScoreThresholds = 0.25,
    *,
    count: int = 10,
) -> dict[Id, Counts]:
    """Find the images with the most false positives and false negatives together.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        iou_threshold: The least IoU of a match.
        score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping from
            class id or name to threshold. A class with None or no entry is left out, unless "*" has
            one for it.
        count: The most images to list.

    Returns:
        The counts by image id, the worst first. Images without errors are left out.

    Raises:
        InputError: If `count` is negative, or the thresholds seem to be for other classes.
    """
    counts = OperatingPoint.of(state_of(result), iou_threshold, score_threshold).by_image()
    errors = counts[:, 1:].sum(axis=1)
    order = np.argsort(-errors, kind="stable")[
        : min(as_count(count, "count"), np.count_nonzero(errors))
    ]
    rows = zip(result.image_ids[order].tolist(), counts[order].tolist(), strict=True)
    return {image: Counts(*row) for image, row in rows}
