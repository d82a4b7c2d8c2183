"""Why detections are wrong, and the AP that each reason costs (TIDE: Bolya et al., 2020)."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from detkit._core.arrays import NO_CAP, Array, as_number, mean_of
from detkit._core.shown import Shown
from detkit._core.threads import thread_map
from detkit._kernels.sorting import score_order
from detkit.evaluation.grids import by_class
from detkit.evaluation.join import THREADS_FROM
from detkit.evaluation.outcomes import BACKGROUND, BOTH, CLASS, KINDS, LOCALISATION, outcomes_of
from detkit.evaluation.protocols import Metric
from detkit.evaluation.ranking import Ranking, rank
from detkit.evaluation.result import Result, state_of
from detkit.tables import Detections


@dataclass(frozen=True, eq=False)
class ErrorBreakdown(Shown):
    """The outcome of `error_breakdown`."""

    iou_threshold: float
    """The least IoU of a match."""
    ap: float
    """The mAP at `iou_threshold`, from 0 to 1."""
    counts: dict[str, int]
    """The number of errors of each kind: "class", "localisation", "both", "duplicate", "background"
    and "missed".
    """
    costs: dict[str, float]
    """The AP gained by fixing one kind alone; also for all "false positives" and "false
    negatives". They do not add up."""
    missed: Array = field(repr=False)
    """(objects,) booleans: the false negatives that no class or localisation error explains."""
    found: Detections = field(repr=False)
    """The detections that `kinds` refers to."""
    _codes: Array = field(repr=False)
    inputs: tuple[Path, ...] = field(repr=False)
    """The files that it came from. No export writes over them."""

    @property
    def kinds(self) -> Array:
        """For each detection, its kind of error; "" if it is none."""
        kinds: Array = np.array([*KINDS, ""])[self._codes]
        return kinds

    def missing_labels(self, score_threshold: float = 0.5) -> Detections:
        """Find confident false positives that no labeled object explains.

        Args:
            score_threshold: Only greater scores count.

        Returns:
            The detections with a "background" or "both" error, best score first.
        """
        return self.found[self.missing_label_rows(score_threshold)]

    def missing_label_rows(self, score_threshold: float = 0.5) -> Array:
        """Find the rows of `missing_labels`.

        Args:
            score_threshold: Only greater scores count.

        Returns:
            Their indices in `found`, best score first.
        """
        unexplained = (self._codes == BACKGROUND) | (self._codes == BOTH)
        confident = self.found.scores > as_number(score_threshold, "score_threshold")
        rows = np.flatnonzero(unexplained & confident)
        return rows.take(score_order(self.found.scores[rows]))


def error_breakdown(
    result: Result, iou_threshold: float = 0.5, *, background_iou: float | None = None
) -> ErrorBreakdown:
    """Sort the errors into kinds, and measure how much mAP each kind costs.

    It covers all the detections that the protocol's AP counts.

    A false positive is the first of these that fits: "localisation" if its best IoU with its own
    class is from `background_iou` (0.1) to below `iou_threshold`; "class" if it matches another
    class; "duplicate" if it matches its own; "both" if it exceeds `background_iou` with any object;
    and else "background".

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        iou_threshold: The least IoU of a match.
        background_iou: The IoU below which a detection is on the background. By default 0.1.

    Returns:
        The count and the cost of each kind, and each detection's kind.

    Raises:
        InputError: If an `Evaluator` did not keep its tables, or a threshold is out of range.
    """
    outcomes = outcomes_of(state_of(result), iou_threshold, background_iou)
    joined, is_large = state_of(result).joined, result.detection_count >= THREADS_FROM
    matches, partners, _ = state_of(result).rematch(iou_threshold)
    ranking, protocol, count = matches.ranking, matches.protocol, result.detection_count
    within_cap = matches.within_cap()
    is_true, is_false = (outcome & within_cap for outcome in matches.outcomes(0))
    regular = matches.truth_counted[0]
    unfound = regular.copy()
    unfound[partners[is_true]] = False
    kinds = outcomes.kinds.take(ranking.rows)
    kinds[~within_cap] = -1

    # Of the errors that could have found an object, fixing makes the best one find it.
    claims = np.flatnonzero((kinds == CLASS) | (kinds == LOCALISATION))
    targets = outcomes.partners[ranking.rows[claims]]
    claims, targets = claims[unfound[targets]], targets[unfound[targets]]
    by_score = np.lexsort([ranking.rows[claims], -ranking.scores[claims]])
    claimed, first = np.unique(targets[by_score], return_index=True)
    winners = claims[by_score[first]]
    missed = unfound.copy()
    missed[claimed] = False

    def ap(true: Array, false: Array, objects: Array = regular, order: Ranking = ranking) -> float:
        true_bits, ignored_bits = (
            each.astype(np.uint16)[None, None] for each in (true, ~(true | false))
        )
        fixed = replace(
            matches,
            ranking=order,
            true_bits=true_bits,
            ignored_bits=ignored_bits,
            truth_counted=objects[None],
        )
        return mean_of(by_class(fixed, Metric("precision", 0, NO_CAP)))

    def ap_without(kind: int) -> float:
        true, false = is_true.copy(), is_false & (kinds != kind)
        own = kinds[winners] == kind
        true[winners[own]] = True
        if kind != CLASS:
            return ap(true, false)
        classes, places = joined.found.classes.copy(), np.empty_like(ranking.rows)
        classes[ranking.rows[winners[own]]] = joined.truth.classes[claimed[own]]
        places[ranking.rows] = np.arange(count)
        side = joined.found._replace(classes=classes)
        order = rank(side, joined.found_table.scores, len(joined.classes), protocol)
        places = places.take(order.rows)
        return ap(true.take(places), false.take(places), order=order)

    fixed = dict(
        zip(KINDS, thread_map(ap_without, range(len(KINDS)), worthwhile=is_large), strict=True)
    )
    fixed["missed"] = ap(is_true, is_false, regular & ~missed)
    fixed["false positives"] = ap(is_true, np.zeros_like(is_false))
    fixed["false negatives"] = ap(is_true, is_false, regular & ~unfound)
    base = ap(is_true, is_false)
    counts = [*np.bincount(kinds + 1, minlength=len(KINDS) + 1)[1:].tolist(), int(missed.sum())]
    return ErrorBreakdown(
        iou_threshold,
        base,
        dict(zip([*KINDS, "missed"], counts, strict=True)),
        # With every object gone, nothing is left to get wrong.
        {kind: (1.0 if math.isnan(value) else value) - base for kind, value in fixed.items()},
        missed,
        result.found,
        ranking.by_row(kinds),
        result.inputs,
    )
