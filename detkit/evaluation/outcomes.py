"""What became of each detection and each object, and why."""

from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.threads import both
from detkit._kernels.matching import closest_objects
from detkit.evaluation.join import THREADS_FROM, Join
from detkit.evaluation.match_state import MatchState
from detkit.evaluation.matching import one_to_one
from detkit.evaluation.protocols import Protocol, as_match_threshold
from detkit.evaluation.similarities import HIGHEST_THRESHOLD, Pairs, similarities_of

KINDS = ("class", "localisation", "both", "duplicate", "background")
"""Of false positives (TIDE: Bolya et al., 2020)."""
CLASS, LOCALISATION, BOTH, DUPLICATE, BACKGROUND = range(len(KINDS))
REASONS = ("wrong class", "badly placed", "low score", "not seen")
"""For a miss: the first that fits."""
WRONG_CLASS, BADLY_PLACED, LOW_SCORE, NOT_SEEN = range(len(REASONS))
BACKGROUND_IOU = 0.1


class Outcomes(NamedTuple):
    """By row of the detections, at one IoU threshold. It holds at every score threshold, because a
    lower score cannot change what a higher one matched."""

    tp: Array
    fp: Array
    kinds: Array
    """A false positive's place in `KINDS`; -1 for the others."""
    partners: Array
    """The object that it matched, or that explains its kind of error; -1 for none."""
    ious: Array
    """With that object; 0 for none."""
    near: Pairs
    """Detections and counted objects of any class, from the background IoU up."""


class Misses(NamedTuple):
    """By row of the objects, at one score threshold."""

    reasons: Array
    """A missed object's place in `REASONS`; -1 for the others."""
    partners: Array
    """The detection that found it, or that explains why not; -1 for none."""
    ious: Array


_latest: WeakKeyDictionary[MatchState, tuple[tuple[float, float], Outcomes]] = WeakKeyDictionary()
"""A report asks for the same outcomes three times."""


def outcomes_of(
    state: MatchState, iou_threshold: float, background_iou: float | None = None
) -> Outcomes:
    if background_iou is None:
        background_iou = min(BACKGROUND_IOU, as_match_threshold(iou_threshold))
    if as_match_threshold(background_iou) > as_match_threshold(iou_threshold):
        raise InputError(f"background_iou ({background_iou}) is above the IoU threshold")
    thresholds, latest = (iou_threshold, background_iou), _latest.get(state)
    if latest is None or latest[0] != thresholds:
        _latest[state] = latest = thresholds, _outcomes(state, *thresholds)
    return latest[1]


def _outcomes(state: MatchState, iou_threshold: float, background_iou: float) -> Outcomes:
    joined, ranking = state.joined, state.matches.ranking
    counted, count = state.matches.truth_counted[0], len(ranking.rows)
    loose = replace(state.protocol, iou_thresholds=[background_iou])
    pairing, near = both(
        lambda: state.rematch(iou_threshold),
        lambda: similarities_of(joined.across_classes(truth_rows=counted), loose).pairs,
        worthwhile=count >= THREADS_FROM,
    )
    closest, overlaps = np.full((2, count), -1, np.int32), np.zeros((2, count))
    closest_objects((*near,), joined.found.classes, joined.truth.classes, closest, overlaps)
    threshold = min(pairing.matches.protocol.iou_thresholds[0], HIGHEST_THRESHOLD)
    kinds = _kinds(overlaps[0], overlaps[1], threshold, background_iou)
    tp, fp = map(ranking.by_row, pairing.matches.outcomes(0))
    kinds[~fp] = -1
    partners, ious = ranking.by_row(pairing.partners), pairing.ious_by_row()
    for side, own_kinds in enumerate([(LOCALISATION, DUPLICATE), (CLASS, BOTH)]):
        rows = np.flatnonzero((kinds == own_kinds[0]) | (kinds == own_kinds[1]))
        partners[rows], ious[rows] = closest[side, rows], overlaps[side, rows]
    return Outcomes(tp, fp, kinds, partners, ious, near)


def _kinds(own: Array, other: Array, threshold: float, background: float) -> Array:
    """From the best IoU with each detection's own class and with the others; 0 below
    `background`."""
    kinds = np.where(other > background, np.int8(BOTH), np.int8(BACKGROUND))
    kinds[own >= threshold] = DUPLICATE
    kinds[other >= threshold] = CLASS
    kinds[(own > 0) & (own < threshold)] = LOCALISATION
    return kinds


def misses_of(state: MatchState, outcomes: Outcomes, iou_threshold: float, passes: Array) -> Misses:
    """`passes` marks the detections above the score threshold. `web/counting.js` does the same in
    the report, where the threshold moves."""
    joined, counted = state.joined, state.matches.truth_counted[0]
    partners, ious = np.full(len(counted), -1, np.int32), np.zeros(len(counted))
    reasons = np.where(counted, np.int8(NOT_SEEN), np.int8(-1))

    def explain(rows: Array, objects: Array, overlaps: Array, reason: int) -> None:
        partners[objects], ious[objects], reasons[objects] = rows, overlaps, reason

    def explain_by(rows: Array, reason: int) -> None:
        explain(rows, outcomes.partners[rows], outcomes.ious[rows], reason)

    # From the last reason that fits to the first, each replacing the one before.
    protocol = state.at_threshold(iou_threshold)
    shared = shared_boxes(state, protocol, outcomes)
    explain(*shared.take(passes[shared.found_rows]), BADLY_PLACED)
    explain_by(np.flatnonzero(outcomes.tp & ~passes), LOW_SCORE)
    loose = np.flatnonzero(passes & (outcomes.kinds == LOCALISATION))
    loose = loose[np.lexsort([loose, -joined.found_table.scores[loose]])]
    explain_by(loose[np.unique(outcomes.partners[loose], return_index=True)[1]], BADLY_PLACED)
    explain_by(np.flatnonzero(outcomes.tp & passes), -1)
    mixed = mix_ups(joined, protocol, outcomes.near, outcomes.fp & passes, reasons >= 0)
    explain(*mixed, WRONG_CLASS)
    return Misses(reasons, partners, ious)


def shared_boxes(state: MatchState, protocol: Protocol, outcomes: Outcomes) -> Pairs:
    """For objects that are never found: the best-scoring detection that would match each, had it
    not gone to a neighbor."""
    joined, pairs = state.joined, outcomes.near
    is_found = np.zeros(len(joined.truth_table), bool)
    is_found[outcomes.partners[outcomes.tp]] = True
    threshold = min(protocol.iou_thresholds[0], HIGHEST_THRESHOLD)
    pairs = pairs.take(~is_found.take(pairs.truth_rows) & (pairs.values >= threshold))
    pairs = pairs.take(
        joined.found.classes[pairs.found_rows] == joined.truth.classes[pairs.truth_rows]
    )
    pairs = pairs.take(np.argsort(-joined.found_table.scores[pairs.found_rows], kind="stable"))
    return pairs.take(np.unique(pairs.truth_rows, return_index=True)[1])


def other_class_pairs(joined: Join, protocol: Protocol, pairs: Pairs) -> Pairs:
    """Those that would match, but for their classes."""
    found, truth = joined.found.classes, joined.truth.classes
    threshold = min(protocol.iou_thresholds[0], HIGHEST_THRESHOLD)
    differs = found.take(pairs.found_rows) != truth.take(pairs.truth_rows)
    return pairs.take(differs & (pairs.values >= threshold))


def mix_ups(
    joined: Join, protocol: Protocol, pairs: Pairs, is_false: Array, is_missed: Array
) -> Pairs:
    """False positives matched, one to one, with missed objects of other classes."""
    pairs = pairs.take(is_false.take(pairs.found_rows) & is_missed.take(pairs.truth_rows))
    pairs, has_pair = other_class_pairs(joined, protocol, pairs), np.zeros(len(is_false), bool)
    has_pair[pairs.found_rows] = True
    rest = joined.across_classes(is_missed, has_pair)
    return one_to_one(rest, pairs, joined.found_table.scores, is_missed, protocol)
