"""The order in which detections are matched and counted."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT64, Array
from detkit._core.threads import get_num_threads, thread_map
from detkit._kernels import matching as kernels
from detkit._kernels.grouping import gather, group_rows
from detkit._kernels.sorting import sort_by_score
from detkit.evaluation.join import THREADS_FROM, Join, Side
from detkit.evaluation.protocols import Protocol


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

    def by_row(self, ranked: Array) -> Array:
        """A value for each ranked detection, back in the table's order."""
        values = np.empty_like(ranked)
        values[self.rows] = ranked
        return values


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
        ranking.ranks[:] = places_in_groups(starts)
    elif protocol.cap_scope == "image":
        if known_ranks is None:
            by_score, known_ranks = found.by_image.copy(), np.empty(len(scores), np.int32)
            sort_by_score(wide_scores, by_score, found.image_starts)
            known_ranks[by_score] = places_in_groups(found.image_starts)
        ranking.ranks[:] = known_ranks.take(rows)
    return ranking


def places_in_groups(starts: Array) -> Array:
    places: Array = np.arange(starts[-1], dtype=np.int32) - starts[:-1].repeat(np.diff(starts))
    return places


def rank_table(joined: Join, protocol: Protocol) -> Ranking:
    found = joined.found
    if (
        joined.found_table.origin.is_ranked
        and protocol.rulebook.ties_in_file_order
        and protocol.cap_scope != "image"
    ):
        found = found._replace(by_image=np.arange(len(found.images), dtype=np.int32))
    return rank(found, joined.found_table.scores, len(joined.classes), protocol)
