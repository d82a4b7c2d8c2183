"""One batch's matches, packed small, and the way from many of those back to `Matches`."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from detkit._core.arrays import FLOAT64, Array
from detkit._kernels.fingerprints import mix_rows, mix_spans
from detkit._kernels.grouping import group_rows
from detkit.evaluation.join import Join, Side
from detkit.evaluation.matches import Matches
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.ranking import rank
from detkit.tables.base import Table
from detkit.tables.ids import plain_id
from detkit.tables.shapes import COLUMN_OF


class Fingerprint(NamedTuple):
    """Hashes of an image's two sides, and a number that rounding hardly moves."""

    objects: int
    detections: int
    best_score: float
    """-inf without detections."""


@dataclass(frozen=True, eq=False)
class Records:
    """Detections in rank order, and objects. Each has the index of its image and class."""

    images: Array
    classes: Array
    scores: Array
    found_places: Array
    """(2, detection): image and class, in the narrowest type that holds them."""
    found_ranks: Array
    true_bits: Array
    ignored_bits: Array
    truth_places: Array
    truth_counted: Array

    @classmethod
    def of(cls, matches: Matches, joined: Join) -> Self:
        ranking = matches.ranking
        narrow = np.min_scalar_type(max(len(joined.images), len(joined.classes)))
        return cls(
            joined.images,
            joined.classes,
            ranking.scores,
            np.array([ranking.images, joined.found.classes.take(ranking.rows)], narrow),
            ranking.ranks.astype(np.min_scalar_type(ranking.ranks.max(initial=0))),
            matches.true_bits,
            matches.ignored_bits,
            np.array([joined.truth.images, joined.truth.classes], narrow),
            matches.truth_counted,
        )

    def only(self, wanted: Array) -> Self:
        """Of the images that a mask picks."""
        found, truth = wanted[self.found_places[0]], wanted[self.truth_places[0]]
        places = self.found_places[:, found], self.truth_places[:, truth]
        for each in places:
            each[0] = (np.cumsum(wanted) - 1)[each[0]]
        return replace(
            self,
            images=self.images[wanted],
            scores=self.scores[found],
            found_places=places[0],
            found_ranks=self.found_ranks[found],
            true_bits=self.true_bits[..., found],
            ignored_bits=self.ignored_bits[..., found],
            truth_places=places[1],
            truth_counted=self.truth_counted[:, truth],
        )


def combine(
    batches: Sequence[Records],
    indices: Sequence[Sequence[Array]],
    counts: tuple[int, int],
    protocol: Protocol,
) -> Matches:
    """`indices` takes each batch's images, and its classes, to those of the whole."""

    def placed(name: str, axis: int) -> Array:
        parts = [
            index.take(getattr(batch, name)[axis])
            for batch, index in zip(batches, indices[axis], strict=True)
        ]
        return np.concatenate(parts, dtype=np.int32)

    def stacked(name: str) -> Array:
        filled = [batch for batch in batches if getattr(batch, name).size] or batches[:1]
        return np.concatenate([getattr(batch, name) for batch in filled], axis=-1)

    images, classes = placed("found_places", 0), placed("found_places", 1)
    by_image = group_rows(np.arange(len(images), dtype=np.int32), images, counts[0])
    # Ties between classes within an image were settled in its batch, by the order of input.
    known_ranks = stacked("found_ranks") if protocol.cap_scope == "image" else None
    ranking = rank(
        Side(images, classes, *by_image), stacked("scores"), counts[1], protocol, known_ranks
    )
    true_bits, ignored_bits = (
        stacked(name).take(ranking.rows, axis=-1) for name in ("true_bits", "ignored_bits")
    )
    return Matches(
        protocol,
        ranking,
        true_bits,
        ignored_bits,
        placed("truth_places", 0),
        placed("truth_places", 1),
        stacked("truth_counted"),
    )


def fingerprints(joined: Join, iou_type: str) -> list[Fingerprint]:
    """For each image, a hash of what was sent for it, whatever else its batch held."""
    truth, found = joined.truth_table, joined.found_table
    labels = np.array([_label(key) for key in joined.classes.tolist()], np.uint64)
    both = np.zeros((2, len(joined.images)), np.uint64)
    for table, side, own, hashes in (
        (truth, joined.truth, [truth.crowd, truth.ignore], both[0]),
        (found, joined.found, [found.scores], both[1]),
    ):
        if len(table):
            areas = [] if table.areas is None else [table.areas]
            numbers = np.column_stack(
                [table.xywh_view, *own, *areas, *_points(table, iou_type)]
            ).astype(FLOAT64, copy=False)
            row_hashes = labels.take(side.classes)
            if COLUMN_OF.get(iou_type) == "masks" and table.masks is not None:
                mix_spans(table.masks.spans, table.masks.bounds, row_hashes)
            mix_rows(numbers.view(np.uint64), row_hashes, side.by_image, side.images, hashes)
    best_scores = np.full(len(joined.images), -np.inf, found.scores.dtype)
    np.maximum.at(best_scores, joined.found.images, found.scores)
    return list(map(Fingerprint, *both.tolist(), best_scores.tolist()))


def _label(key: int | str) -> int:
    key = plain_id(key)
    return (
        key % 2**64
        if isinstance(key, int)
        else int.from_bytes(hashlib.sha256(ascii(key).encode()).digest()[:8])
    )


def _points(table: Table, iou_type: str) -> list[Array]:
    points = getattr(table, COLUMN_OF[iou_type]) if iou_type in ("keypoints", "obb") else None
    return [] if points is None else [points.reshape(len(table), -1)]
