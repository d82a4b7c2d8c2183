"""Where a model and the labels disagree, and how much each disagreement speaks against a label."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._core.threads import both
from detkit._kernels.matching import closest_objects
from detkit.analysis.track_record import Precision, recall_of_like, scale_odds, shares_below
from detkit.evaluation.join import THREADS_FROM
from detkit.evaluation.match_state import MatchState
from detkit.evaluation.outcomes import BACKGROUND_IOU, outcomes_of
from detkit.evaluation.similarities import HIGHEST_THRESHOLD, Pairs, similarities_of
from detkit.geometry.nms import nms, rotated_nms

KINDS = ("missing", "wrong class", "badly drawn", "spurious")
MISSING, WRONG_CLASS, BADLY_DRAWN, SPURIOUS = range(len(KINDS))
LIKELY = 0.5
UPPER_HALF = 0.5
"""The level of the median true positive."""
WORTH_A_LOOK = 0.9
"""As a share of the precision of the model's confident detections, which faults lower too."""


class Suspects(NamedTuple):
    kinds: Array
    scores: Array
    truth_rows: Array
    found_rows: Array

    def take(self, which: Array) -> "Suspects":
        return Suspects(*(column[which] for column in self))


class Evidence:
    """What a result says for and against its labels."""

    def __init__(self, state: MatchState, iou_threshold: float) -> None:
        self.state, self.joined = state, state.joined
        self.outcomes = outcomes = outcomes_of(state, iou_threshold)
        self.areas = state.rematch(iou_threshold).problem.truth_areas
        self.threshold = min(iou_threshold, HIGHEST_THRESHOLD)
        self.hits, ranking, near = np.flatnonzero(outcomes.tp), state.matches.ranking, outcomes.near
        # Searching is quickest for rising values.
        levels = shares_below(self.joined.found_table.scores[self.hits], ranking.scores[::-1])
        self.levels = ranking.by_row(levels[::-1])
        self.agreeing = self.levels[self.hits]
        self.trust = Precision.of(self.agreeing, self.levels.compress(outcomes.fp))
        self.is_taken = outcomes.tp.take(near.found_rows)
        """For each near pair: whether its detection matches this label or another."""
        self.is_match = self.is_taken & (outcomes.partners.take(near.found_rows) == near.truth_rows)

    def worth_a_look(self) -> float:
        confident = self.levels > UPPER_HALF
        right, wrong = (
            int((each & confident).sum()) for each in (self.outcomes.tp, self.outcomes.fp)
        )
        return round(max(WORTH_A_LOOK * right / (right + wrong + 1), LIKELY), 2)

    def suspects(self, least: float) -> Suspects:
        """The most suspect first."""
        witnesses = self._witnesses()
        parts = both(
            lambda: self._of_labels(witnesses),
            lambda: self._missing(witnesses, least),
            worthwhile=len(self.levels) >= THREADS_FROM,
        )
        suspects = Suspects(*map(np.concatenate, zip(*parts, strict=True)))
        suspects = suspects.take((suspects.scores >= min(least, LIKELY)) & (suspects.scores > 0))
        ties = np.append(self.joined.found_table.scores, 0).take(suspects.found_rows)
        suspects = self._without_repeats(suspects.take(np.lexsort([-ties, -suspects.scores])))
        return suspects.take(suspects.scores >= least)

    def _same_class(self, pairs: Pairs) -> Array:
        found, truth = self.joined.found.classes, self.joined.truth.classes
        same: Array = found.take(pairs.found_rows) == truth.take(pairs.truth_rows)
        return same

    def _weights(self, detections: Array, ious: Array) -> Array:
        weights: Array = self.trust.at(self.levels.take(detections)) * ious
        return weights

    def _witnesses(self) -> Pairs:
        """For each label, the detection that is most likely of the same object; none twice."""
        near = self.outcomes.near
        fits = self._same_class(near) | (near.values >= self.threshold)
        pairs = near.take(np.flatnonzero(self.is_match | (fits & ~self.is_taken)))
        pairs = pairs.take(
            _best_of_each(pairs.truth_rows, self._weights(pairs.found_rows, pairs.values))
        )
        return pairs.take(_best_of_each(pairs.found_rows, pairs.values))

    def _precision(self, rows: Array) -> Array:
        """Of each of these detections, as if their kind of disagreement were the only one."""
        return Precision.of(self.agreeing, self.levels[rows]).at(self.levels[rows])

    def _of_labels(self, witnesses: Pairs) -> Suspects:
        """Each label under the kind of fault that fits it best."""
        count, outcomes = len(self.areas), self.outcomes
        detections, labels, ious = witnesses
        matches = np.full(count, -1)
        matches[outcomes.partners[self.hits]] = self.hits
        # A label that another detection matches is at least as likely right as wrong.
        discount, rivals = np.ones(len(labels)), matches[labels]
        backed = (rivals >= 0) & (rivals != detections)
        discount[backed] = (1 - self._weights(rivals[backed], outcomes.ious[rivals[backed]])) / 2

        scores, same = np.zeros((len(KINDS), count)), self._same_class(witnesses)
        other = ~same & outcomes.fp[detections]
        scores[WRONG_CLASS, labels[other]] = self._precision(detections[other]) * discount[other]
        loose = same & (ious < (1 + self.threshold) / 2)
        tighter = 1 - shares_below(ious[same & (self.levels[detections] > UPPER_HALF)], ious[loose])
        scores[BADLY_DRAWN, labels[loose]] = (
            self._precision(detections[loose]) * tighter * discount[loose]
        )
        unseen = self.state.matches.truth_counted[0] & (matches < 0)
        unseen[labels[ious >= self.threshold]] = False
        scores[SPURIOUS] = self._spurious(matches >= 0, unseen, scores.max(axis=0))

        kinds, found_rows = scores.argmax(axis=0), np.full(count, -1)
        found_rows[labels] = detections
        found_rows[kinds == SPURIOUS] = -1
        return Suspects(kinds, scores.max(axis=0), np.arange(count), found_rows)

    def _spurious(self, found: Array, unseen: Array, explained: Array) -> Array:
        """Whatever the model sees nearby, or another kind of fault explains, speaks against it."""
        classes, near = self.joined.truth.classes, self.outcomes.near
        recall = recall_of_like(self.areas, classes, found, unseen & (explained < LIKELY))
        near, against = near.take(np.flatnonzero(unseen.take(near.truth_rows))), explained.copy()
        np.maximum.at(against, near.truth_rows, self._weights(near.found_rows, near.values))
        scores: Array = unseen * recall * (1 - against)
        return scores

    def _missing(self, witnesses: Pairs, least: float) -> Suspects:
        """A detection that overlaps a label is often a part of that object, or a duplicate."""
        classes, tp = (self.joined.found.classes, self.joined.truth.classes), self.outcomes.tp
        near, free = self.outcomes.near, self.outcomes.fp & (self.levels > 0)
        free[witnesses.found_rows] = False
        closest, overlaps = np.empty((2, len(tp)), np.int32), np.zeros((2, len(tp)))
        others = near._replace(values=np.where(self.is_match, 0, near.values))
        for pairs in (others, self._on_ignored(free | tp)):
            closest_objects((*pairs,), *classes, closest, overlaps)
        with_own, with_any = overlaps[0], np.maximum(*overlaps)
        free &= with_any < self.threshold
        # Clear of the labels of its class, touching one, or well into one: each has its own record.
        is_clear, is_deep = with_own == 0, with_own > self.threshold / 2
        scored = []
        for group in (is_clear, ~is_clear & ~is_deep, is_deep):
            rows = np.flatnonzero(free & group)
            levels = self.levels.take(rows)
            precision = Precision.of(self.agreeing[group[self.hits]], levels)
            rows = rows[levels >= precision.level_for(least)]
            scored.append((rows, precision.at(self.levels[rows])))
        rows, scores = map(np.concatenate, zip(*scored, strict=True))
        # The root, because the groups have counted a part of this overlap already.
        scores = scale_odds(scores, np.sqrt(shares_below(-with_any[self.hits], -with_any[rows])))
        return Suspects(np.full(len(rows), MISSING), scores, np.full(len(rows), -1), rows)

    def _on_ignored(self, detections: Array) -> Pairs:
        """An ignored object has a label too. A crowd's covers only its own class."""
        ignored = ~self.state.matches.truth_counted[0] & ~self.joined.truth_table.crowd
        loose = replace(self.state.protocol, iou_thresholds=[min(BACKGROUND_IOU, self.threshold)])
        if not ignored.any():
            return self.outcomes.near.take(slice(0))
        return similarities_of(self.joined.across_classes(ignored, detections), loose).pairs

    def _without_repeats(self, ranked: Suspects) -> Suspects:
        """An object that was detected twice, or as two classes, is missing only once."""
        places = np.flatnonzero(ranked.found_rows >= 0)
        rows, is_missing = ranked.found_rows[places], ranked.kinds == MISSING
        found, iou_type = self.joined.found_table, self.state.protocol.iou_type
        suppress: Callable[..., Array] = nms
        shapes: Any = found.boxes_only()[rows].xyxy
        if iou_type == "obb" and found.polygons is not None:
            suppress, shapes = rotated_nms, found.polygons[rows]
        # A detection that already makes a label's fault likely goes first.
        priorities = (ranked.scores + (~is_missing & (ranked.scores >= LIKELY)))[places]
        kept = suppress(shapes, priorities, self.threshold, classes=self.joined.found.images[rows])
        keep = ~is_missing
        keep[places[kept]] = True
        return ranked.take(keep)


def _best_of_each(owners: Array, values: Array) -> Array:
    """The place of each owner's greatest value, the first of equals."""
    best = np.zeros(owners.max(initial=-1) + 1)
    np.maximum.at(best, owners, values)
    places, first = np.flatnonzero(values == best.take(owners)), np.full(len(best), len(owners))
    np.minimum.at(first, owners[places], places)
    return first.compress(first < len(owners))
