"""Run the matcher."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from detkit._core.arrays import Array
from detkit._core.threads import both, thread_map
from detkit._kernels import matching as kernels
from detkit._kernels.grouping import take
from detkit.evaluation.groups import credit_groups
from detkit.evaluation.join import THREADS_FROM, Join
from detkit.evaluation.match_problem import MatchProblem, match_problem
from detkit.evaluation.matches import Matches
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.ranking import Ranking, rank, rank_table
from detkit.evaluation.similarities import HIGHEST_THRESHOLD, Pairs


def match_tables(joined: Join, protocol: Protocol) -> Matches:
    problem, ranking = both(
        lambda: match_problem(joined, protocol),
        lambda: rank_table(joined, protocol),
        worthwhile=len(joined.found_table) >= THREADS_FROM,
    )
    return match(problem, ranking, protocol)[0]


def match(
    problem: MatchProblem, ranked: Ranking, protocol: Protocol, with_partners: bool = False
) -> tuple[Matches, Array]:
    """The matches, and if asked, each ranked detection's object at the first threshold or -1."""
    is_large, ranges = len(ranked.rows) >= THREADS_FROM, protocol.all_ranges

    def in_order() -> tuple[Array, ...]:
        pairs = problem.pairs
        positions, starts, order = kernels.rank_pairs(
            ranked.rows, len(problem.found_areas), pairs.found_rows
        )
        values = take(pairs.values, order)
        reached = _thresholds_reached(values, protocol.iou_thresholds)
        return positions, starts, take(pairs.truth_rows, order), values, reached

    ordered, areas = both(
        in_order,
        lambda: take(problem.found_areas, ranked.rows) if protocol.area_ranges else None,
        worthwhile=is_large,
    )
    matchable, starts, targets, values, reached = ordered
    ignored = None if problem.ignored is None else problem.ignored.take(ranked.rows)
    counted = np.array([problem.regular & _within(problem.truth_areas, ends) for ends in ranges])
    true_bits = np.empty((len(ranges), len(reached), len(ranked.rows)), np.uint16)
    ignored_bits = np.empty_like(true_bits)
    first_partners = np.full((len(matchable), int(with_partners)), -1, np.int32)

    def match_range(place: tuple[int, int]) -> None:
        area_range, word = place
        # Until it matches, a detection outside the range is ignored.
        outside = ~_within(areas, ranges[area_range]) if area_range and areas is not None else False
        ignored_bits[place] = outside if ignored is None else outside | ignored
        ignored_bits[place] *= kernels.ALL_BITS
        true_bits[place] = 0
        out = (
            true_bits[place],
            ignored_bits[place],
            np.empty((0, 0), np.int32) if any(place) else first_partners,
        )
        pairs = targets, values, reached[word]
        kernels.match_word(matchable, starts, pairs, counted[area_range], problem.reusable, out)

    thread_map(
        match_range, list(product(range(len(ranges)), range(len(reached)))), worthwhile=is_large
    )
    if problem.groups is not None:
        positions = matchable.repeat(np.diff(starts))
        own = problem.groups[targets] & (
            ranked.scores[positions] > 0
        )  # 0 stands for no score there
        absorbed = positions[own], targets[own], reached[:, own]
        credit_groups(absorbed, len(protocol.iou_thresholds), true_bits[0], ignored_bits[0])
        counted[0] |= problem.groups
    partners = np.full(len(ranked.rows) if with_partners else 0, -1, np.int32)
    if with_partners:
        partners[matchable] = first_partners[:, 0]
    objects = problem.truth.images, problem.truth.classes, counted
    return Matches(protocol, ranked, true_bits, ignored_bits, *objects), partners


def one_to_one(joined: Join, pairs: Pairs, scores: Array, free: Array, protocol: Protocol) -> Pairs:
    """The pairs that match, by these scores and with the objects that are `free`."""
    ranking = rank(joined.found, scores, len(joined.classes), protocol)
    areas = np.zeros(len(scores)), np.zeros(len(free))  # no range of sizes is scored
    problem = MatchProblem(pairs, *areas, joined.truth, free, np.zeros_like(free))
    partners = np.full(len(scores), -1, np.int32)
    partners[ranking.rows] = match(problem, ranking, protocol, with_partners=True)[1]
    return pairs.take(partners.take(pairs.found_rows) == pairs.truth_rows)


def match_matrix(
    similarities: Array, counted: Array, crowd: Array, thresholds: Sequence[float]
) -> Array:
    """(threshold, detection): the object matched, or -1, for one image and class of a caller's own
    similarities, (detection, object), with the best detection first."""
    count, objects = similarities.shape
    values = np.array(similarities, float, order="C").ravel()
    positions = np.arange(count + 1, dtype=np.int32)
    targets = np.tile(np.arange(objects, dtype=np.int32), count)
    words = []
    for reached in _thresholds_reached(values, thresholds):
        out = (
            np.zeros(count, np.uint16),
            np.zeros(count, np.uint16),
            np.full((count, kernels.WORD_BITS), -1, np.int32),
        )
        if objects:
            kernels.match_word(
                positions[:-1],
                positions * np.int32(objects),
                (targets, values, reached),
                counted,
                crowd,
                out,
            )
        words.append(out[2].T)
    return np.concatenate(words)[: len(thresholds)]


def _thresholds_reached(values: Array, levels: Sequence[float]) -> Array:
    """(word, pair)."""
    thresholds, size = np.minimum(levels, HIGHEST_THRESHOLD), kernels.WORD_BITS
    words = [thresholds[start : start + size] for start in range(0, len(thresholds), size)]
    reached = np.zeros((len(words), len(values)), np.uint16)
    for word, out in zip(words, reached, strict=True):
        kernels.thresholds_reached(values, word, out)
    return reached


def _within(areas: Array, ends: tuple[float, float]) -> Array:
    inside: Array = (areas >= ends[0]) & (areas <= ends[1])
    return inside
