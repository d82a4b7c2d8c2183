"""Run the matcher, and hold what it decides."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT64, Array
from detkit._core.threads import get_num_threads, thread_map
from detkit._kernels import matching as kernels
from detkit._kernels.grouping import group_rows
from detkit._kernels.sorting import sort_by_score
from detkit.evaluation.join import THREADS_FROM, Join
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.similarities import Similarities

HIGHEST_THRESHOLD = 1 - 1e-10  # rounding must not keep identical boxes from matching at 1


class Ranking(NamedTuple):
    """Detections by class, then best score first; ties go by image, then input order."""

    rows: Array
    class_starts: Array
    scores: Array
    images: Array
    ranks: Array
    """Each detection's place among those of its image and class, from 0."""


@dataclass(frozen=True, eq=False)
class Matches:
    """All that counts and curves are made from: no boxes, only outcomes.

    Every detection is matched, whatever the caps: a lower score cannot change what a higher one
    matched, so caps and score thresholds are applied afterwards.
    """

    protocol: Protocol
    ranking: Ranking
    true_bits: Array
    """(area range, word, ranked detection): a bit for each threshold at which it is a TP."""
    ignored_bits: Array
    """Likewise, for being neither a TP nor an FP."""
    truth_classes: Array
    truth_counted: Array
    """(area range, object): whether it must be found."""

    @cached_property
    def object_counts(self) -> Array:
        """(area range, class)."""
        classes = len(self.ranking.class_starts) - 1
        counts = [np.bincount(self.truth_classes[c], minlength=classes) for c in self.truth_counted]
        return np.stack(counts)

    def outcomes(self, threshold_index: int) -> tuple[Array, Array]:
        """Which ranked detections are true positives, and which false, over all areas."""
        word, bit = divmod(threshold_index, kernels.WORD_BITS)
        true, ignored = self.true_bits[0, word], self.ignored_bits[0, word]
        return true & (1 << bit) != 0, (true | ignored) & (1 << bit) == 0


def rank(joined: Join) -> Ranking:
    found, scores = joined.found, joined.found_table.scores
    rows, starts = group_rows(found.by_image, found.classes, len(joined.classes))
    wide_scores = scores.astype(FLOAT64, copy=False)
    ranking = Ranking(rows, starts, np.empty_like(scores), np.empty_like(rows), np.empty_like(rows))

    def rank_classes(bounds: Array) -> None:
        part = slice(bounds[0], bounds[-1])
        sort_by_score(wide_scores, rows, bounds)
        scores.take(rows[part], out=ranking.scores[part], mode="clip")
        found.images.take(rows[part], out=ranking.images[part], mode="clip")
        kernels.rank_within_images(ranking.images, bounds, len(joined.images), ranking.ranks)

    shares = 4 * get_num_threads() if len(rows) >= THREADS_FROM else 1
    cuts = np.unique(np.searchsorted(starts, np.linspace(0, len(rows), shares + 1)))
    thread_map(rank_classes, [starts[first : last + 1] for first, last in pairwise(cuts)])
    return ranking


def match(
    joined: Join, ranking: Ranking, similarities: Similarities, protocol: Protocol
) -> tuple[Matches, Array]:
    """The matches, and each ranked detection's object at the first threshold (-1 for none)."""
    truth, ranges = joined.truth_table, protocol.all_ranges
    matchable, starts, order = kernels.rank_pairs(ranking.rows, similarities.found_rows)
    targets, values = similarities.truth_rows.take(order), similarities.values.take(order)
    reached = _thresholds_reached(values, protocol)
    areas = similarities.found_areas.take(ranking.rows)
    regular = ~(truth.crowd | truth.ignore)
    counted = np.stack([regular & _within(similarities.truth_areas, ends) for ends in ranges])
    true_bits = np.zeros((len(ranges), len(reached), len(areas)), np.uint16)
    ignored_bits = np.empty_like(true_bits)

    def match_range(place: tuple[int, int]) -> Array:
        area_range, word = place
        # Until it matches, a detection outside the range is ignored.
        outside = ~_within(areas, ranges[area_range])
        np.multiply(outside, np.uint16(kernels.ALL_BITS), out=ignored_bits[place])
        partners = np.full(len(matchable), -1, np.int32)
        out = true_bits[place], ignored_bits[place], partners
        pairs = targets, values, reached[word]
        kernels.match_word(matchable, starts, pairs, counted[area_range], truth.crowd, out)
        return partners

    places = list(product(range(len(ranges)), range(len(reached))))
    first_partners, *_ = thread_map(match_range, places, worthwhile=len(areas) >= THREADS_FROM)
    partners = np.full(len(areas), -1, np.int32)
    partners[matchable] = first_partners
    matches = Matches(protocol, ranking, true_bits, ignored_bits, joined.truth.classes, counted)
    return matches, partners


def lowest_threshold(protocol: Protocol) -> float:
    return min(*protocol.iou_thresholds, HIGHEST_THRESHOLD)


def _thresholds_reached(values: Array, protocol: Protocol) -> Array:
    """(word, pair)."""
    thresholds, size = np.minimum(protocol.iou_thresholds, HIGHEST_THRESHOLD), kernels.WORD_BITS
    words = [thresholds[start : start + size] for start in range(0, len(thresholds), size)]
    reached = np.zeros((len(words), len(values)), np.uint16)
    for word, out in zip(words, reached, strict=True):
        kernels.thresholds_reached(values, word, out)
    return reached


def _within(areas: Array, ends: tuple[float, float]) -> Array:
    inside: Array = (areas >= ends[0]) & (areas <= ends[1])
    return inside
