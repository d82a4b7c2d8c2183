"""Run the matcher, and hold what it decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT64, Array
from detkit._core.curves import Curve
from detkit._core.threads import both, get_num_threads, thread_map
from detkit._kernels import matching as kernels
from detkit._kernels.grouping import gather, group_rows, take
from detkit._kernels.sorting import sort_by_score
from detkit.evaluation.join import THREADS_FROM, Join, Side
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.rules import Contest, contest_of
from detkit.evaluation.similarities import HIGHEST_THRESHOLD
from detkit.tables.curves import curve_of


class Ranking(NamedTuple):
    """Detections by class, then best score first; ties go by image, then input order."""

    rows: Array
    class_starts: Array
    scores: Array
    images: Array
    ranks: Array
    """Each detection's place among those that a cap counts it with, from 0."""

    def only(self, kept: Array) -> "Ranking":
        """Those at these rising positions."""
        starts = np.searchsorted(kept, self.class_starts).astype(np.int32)
        return Ranking(
            self.rows[kept], starts, self.scores[kept], self.images[kept], self.ranks[kept]
        )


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
    truth_images: Array
    truth_classes: Array
    truth_counted: Array
    """(area range, object): whether it must be found."""

    @cached_property
    def object_counts(self) -> Array:
        """(area range, class)."""
        classes = len(self.ranking.class_starts) - 1
        counts = [np.bincount(self.truth_classes, each, classes) for each in self.truth_counted]
        return np.array(counts, int)

    def objects_by_image(self, image_count: int, class_index: int | None = None) -> Array:
        counted = self.truth_counted[0]
        counted = counted if class_index is None else counted & (self.truth_classes == class_index)
        return np.bincount(self.truth_images[counted], minlength=image_count)

    def outcomes(self, threshold_index: int) -> tuple[Array, Array]:
        """Which ranked detections are true positives, and which false, over all areas."""
        word, bit = divmod(threshold_index, kernels.WORD_BITS)
        true, ignored = self.true_bits[0, word], self.ignored_bits[0, word]
        return true & (1 << bit) != 0, (true | ignored) & (1 << bit) == 0

    def curve(self, outcomes: tuple[Array, Array], class_index: int | None) -> Curve:
        """Of one class, or of all pooled."""
        part, counts = self.class_slice(class_index), self.object_counts[0]
        objects = counts.sum() if class_index is None else counts[class_index]
        return curve_of(
            self.ranking.scores[part], outcomes[0][part], outcomes[1][part], int(objects)
        )

    def class_slice(self, class_index: int | None) -> slice:
        starts = self.ranking.class_starts
        return slice(None) if class_index is None else slice(*starts[class_index : class_index + 2])

    def only(self, wanted: Array) -> "Matches":
        """Of the images that a mask picks, with images and rows numbered afresh."""
        ranking, new_images = self.ranking, np.cumsum(wanted, dtype=np.int32) - 1
        kept, objects = np.flatnonzero(wanted[ranking.images]), wanted[self.truth_images]
        is_kept, ranking = np.zeros(len(ranking.rows), bool), ranking.only(kept)
        is_kept[ranking.rows] = True
        if self.protocol.cap_scope == "class":
            ranking = ranking._replace(ranks=_places_in_groups(ranking.class_starts))
        new_rows = np.cumsum(is_kept, dtype=np.int32) - 1
        return replace(
            self,
            ranking=ranking._replace(
                rows=new_rows[ranking.rows], images=new_images[ranking.images]
            ),
            true_bits=self.true_bits.take(kept, axis=-1),
            ignored_bits=self.ignored_bits.take(kept, axis=-1),
            truth_images=new_images[self.truth_images[objects]],
            truth_classes=self.truth_classes[objects],
            truth_counted=self.truth_counted.compress(objects, axis=1),
        )


def rank(
    found: Side,
    scores: Array,
    class_count: int,
    protocol: Protocol,
    known_ranks: Array | None = None,
) -> Ranking:
    rows, starts = group_rows(found.by_image, found.classes, class_count)
    wide_scores, image_count = scores.astype(FLOAT64, copy=False), len(found.image_starts) - 1
    ranking = Ranking(
        rows, starts, np.empty(len(rows), scores.dtype), np.empty_like(rows), np.empty_like(rows)
    )

    def rank_classes(bounds: Array) -> None:
        part = slice(bounds[0], bounds[-1])
        sort_by_score(wide_scores, rows, bounds)
        gather(scores, rows[part], ranking.scores[part])
        gather(found.images, rows[part], ranking.images[part])
        if protocol.cap_scope == "image and class":
            kernels.rank_within_images(ranking.images, bounds, image_count, ranking.ranks)

    if len(rows) < THREADS_FROM:
        rank_classes(starts)
    else:
        cuts = np.unique(
            np.searchsorted(starts, np.linspace(0, len(rows), 4 * get_num_threads() + 1))
        )
        thread_map(rank_classes, [starts[first : last + 1] for first, last in pairwise(cuts)])

    if protocol.cap_scope == "class":
        ranking.ranks[:] = _places_in_groups(starts)
    elif protocol.cap_scope == "image":
        if known_ranks is None:
            by_score, known_ranks = found.by_image.copy(), np.empty(len(scores), np.int32)
            sort_by_score(wide_scores, by_score, found.image_starts)
            known_ranks[by_score] = _places_in_groups(found.image_starts)
        ranking.ranks[:] = known_ranks.take(rows)
    return ranking


def _places_in_groups(starts: Array) -> Array:
    places: Array = np.arange(starts[-1], dtype=np.int32) - starts[:-1].repeat(np.diff(starts))
    return places


def rank_table(joined: Join, protocol: Protocol) -> Ranking:
    found = joined.found
    if joined.found_table.ties_by_row and protocol.rules == "voc" and protocol.cap_scope != "image":
        found = found._replace(by_image=np.arange(len(found.images), dtype=np.int32))
    return rank(found, joined.found_table.scores, len(joined.classes), protocol)


def match_tables(joined: Join, protocol: Protocol) -> Matches:
    contest, ranking = both(
        lambda: contest_of(joined, protocol),
        lambda: rank_table(joined, protocol),
        worthwhile=len(joined.found_table) >= THREADS_FROM,
    )
    return match(contest, ranking, protocol)[0]


def match(
    contest: Contest, ranked: Ranking, protocol: Protocol, with_partners: bool = False
) -> tuple[Matches, Array]:
    """The matches, and if asked, each ranked detection's object at the first threshold or -1."""
    is_large, ranges = len(ranked.rows) >= THREADS_FROM, protocol.all_ranges

    def in_order() -> tuple[Array, ...]:
        pairs = contest.pairs
        positions, starts, order = kernels.rank_pairs(
            ranked.rows, len(contest.found_areas), pairs.found_rows
        )
        values = take(pairs.values, order)
        reached = _thresholds_reached(values, protocol.iou_thresholds)
        return positions, starts, take(pairs.truth_rows, order), values, reached

    ordered, areas = both(
        in_order,
        lambda: take(contest.found_areas, ranked.rows) if protocol.area_ranges else None,
        worthwhile=is_large,
    )
    matchable, starts, targets, values, reached = ordered
    excused = None if contest.excused is None else contest.excused.take(ranked.rows)
    counted = np.array([contest.regular & _within(contest.truth_areas, ends) for ends in ranges])
    true_bits = np.empty((len(ranges), len(reached), len(ranked.rows)), np.uint16)
    ignored_bits = np.empty_like(true_bits)
    first_partners = np.full((len(matchable), int(with_partners)), -1, np.int32)

    def match_range(place: tuple[int, int]) -> None:
        area_range, word = place
        # Until it matches, a detection outside the range is ignored.
        outside = ~_within(areas, ranges[area_range]) if area_range and areas is not None else False
        ignored_bits[place] = outside if excused is None else outside | excused
        ignored_bits[place] *= kernels.ALL_BITS
        true_bits[place] = 0
        out = (
            true_bits[place],
            ignored_bits[place],
            np.empty((0, 0), np.int32) if any(place) else first_partners,
        )
        pairs = targets, values, reached[word]
        kernels.match_word(matchable, starts, pairs, counted[area_range], contest.reusable, out)

    thread_map(
        match_range, list(product(range(len(ranges)), range(len(reached)))), worthwhile=is_large
    )
    partners = np.full(len(ranked.rows) if with_partners else 0, -1, np.int32)
    if with_partners:
        partners[matchable] = first_partners[:, 0]
    objects = contest.truth.images, contest.truth.classes, counted
    return Matches(protocol, ranked, true_bits, ignored_bits, *objects), partners


def match_matrix(
    similarities: Array, counted: Array, crowd: Array, thresholds: Sequence[float]
) -> Array:
    """(threshold, detection): the object matched, or -1, for one image and class of a caller's own
    similarities, (detection, object), with the best detection first."""
    count, objects = similarities.shape
    values = np.array(similarities, float, order="C").ravel()
    positions, targets = (
        np.arange(count + 1, dtype=np.int32),
        np.tile(np.arange(objects, dtype=np.int32), count),
    )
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
