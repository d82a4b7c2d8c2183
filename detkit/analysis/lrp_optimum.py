"""Each class's LRP-optimal cut, which LRP and calibration both start from."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_number
from detkit._core.errors import InputError
from detkit._kernels.calibration import lowest_lrp
from detkit.evaluation.match_state import MatchState, Pairing
from detkit.evaluation.ranking import Ranking
from detkit.evaluation.result import Result
from detkit.tables.ids import Id


class RankedOutcomes(NamedTuple):
    """For each ranked detection. One that is ignored, or past the protocol's cap, is neither."""

    tp: Array
    fp: Array
    ious: Array
    """With its object, for a true positive; else 0."""

    @classmethod
    def of(cls, pairing: Pairing) -> "RankedOutcomes":
        ranking, (tp, fp) = pairing.matches.ranking, pairing.matches.outcomes(0)
        within_cap = pairing.matches.within_cap()
        tp, ious = tp & within_cap, np.zeros(len(tp))
        places = np.flatnonzero(tp)
        ious[places] = pairing.ious_by_row()[ranking.rows[places]]
        return cls(tp, fp & within_cap, ious)


def as_lrp_threshold(value: float, name: str) -> float:
    if not 0 <= (threshold := as_number(value, name)) < 1:  # LRP divides by 1 - threshold
        raise InputError(f"{name} must be from 0 to below 1; got {value}")
    return threshold


def paired(state: MatchState, iou_threshold: float) -> Pairing:
    return state.rematch(iou_threshold) if iou_threshold else state.rematch_at_zero()


def optimum(
    outcomes: RankedOutcomes, ranking: Ranking, objects: Array, iou: float
) -> dict[str, Array]:
    """Columns with a value for each class."""
    best = np.full((len(objects), 5), np.nan)
    lowest_lrp((*outcomes,), ranking.class_starts, objects, iou, best)
    positions, errors, localization, tp, fp = best.T
    is_found, min_scores = ~np.isnan(positions), np.full(len(objects), np.nan)
    min_scores[is_found] = ranking.scores[positions[is_found].astype(int)]
    all_missed = np.where(objects > 0, 1.0, np.nan)
    with np.errstate(invalid="ignore"):
        return {
            "oLRP": np.where(is_found, errors, all_missed),
            "oLRP_loc": localization / tp,
            "oLRP_FP": fp / (tp + fp),
            "oLRP_FN": np.where(is_found, (objects - tp) / objects, all_missed),
            "min_score": min_scores,
        }


def records_by_class(result: Result, columns: dict[str, Array]) -> dict[Id, dict[str, float]]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return {
        key: dict(zip(columns, row, strict=True))
        for key, row in zip(result.classes, rows, strict=True)
    }
