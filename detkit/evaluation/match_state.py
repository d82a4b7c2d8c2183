"""What a `Result` wraps: the matches, and the arrays that analyses and reports derive from them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, a_few, option
from detkit.evaluation.grids import Grids
from detkit.evaluation.join import IdIndex, Join
from detkit.evaluation.match_problem import MatchProblem, match_problem
from detkit.evaluation.matches import Matches
from detkit.evaluation.matching import match
from detkit.evaluation.protocols import Protocol, as_match_threshold, at_zero_iou
from detkit.tables.ids import Id


class Pairing(NamedTuple):
    """The matches at one IoU threshold, with who matched whom."""

    matches: Matches
    partners: Array
    """For each ranked detection, the row of its object or crowd; -1 for none."""
    problem: MatchProblem

    def ious_by_row(self) -> Array:
        """For each row of the detections, its similarity to its partner; 0 for none."""
        pairs, partners = self.problem.pairs, self.matches.ranking.by_row(self.partners)
        matched = pairs.take(partners.take(pairs.found_rows) == pairs.truth_rows)
        ious = np.zeros(len(partners))
        ious[matched.found_rows] = matched.values
        return ious


class MatchState:
    """Internal. It counts images and classes by their places in `id_index`, not by their ids."""

    def __init__(
        self,
        matches: Matches,
        id_index: IdIndex,
        kept_join: Join | None,
        notes: list[str],
        inputs: Sequence[Path],
    ) -> None:
        self.matches, self.id_index, self.kept_join = matches, id_index, kept_join
        self.protocol, self.notes, self.inputs = matches.protocol, notes, tuple(inputs)
        frequencies = [id_index.class_frequencies.get(key, "") for key in id_index.classes.tolist()]
        self.grids = Grids(matches, np.array(frequencies, str))
        self._rematched: Pairing | None = None

    def only(self, wanted: Array) -> "MatchState":
        """Of the images that a mask picks."""
        id_index = self.id_index._replace(images=self.id_index.images[wanted])
        joined = self.kept_join and self.kept_join.only(wanted)
        return MatchState(self.matches.only(wanted), id_index, joined, self.notes, self.inputs)

    @cached_property
    def detection_counts(self) -> Array:
        """For each image."""
        if self.kept_join is not None:
            return np.diff(self.kept_join.found.image_starts)
        return np.bincount(self.matches.ranking.images, minlength=len(self.id_index.images))

    @property
    def has_detections(self) -> Array:
        return self.detection_counts > 0

    @property
    def joined(self) -> Join:
        if self.kept_join is None:
            raise InputError(
                "this needs the boxes, and the Evaluator kept only its matches at the protocol's "
                f"own IoU thresholds: make it with {option('keep_tables', True)}"
            )
        return self.kept_join

    def outcomes(self, iou_threshold: float) -> tuple[Array, Array]:
        index = self.protocol.threshold_index(as_match_threshold(iou_threshold))
        if index is None:
            return self.rematch(iou_threshold).matches.outcomes(0)
        return self.matches.outcomes(index)

    def at_threshold(self, iou_threshold: float) -> Protocol:
        index = self.protocol.threshold_index(as_match_threshold(iou_threshold))
        threshold = iou_threshold if index is None else self.protocol.iou_thresholds[index]
        return replace(self.protocol, iou_thresholds=[threshold], area_ranges={})

    def rematch(self, iou_threshold: float) -> Pairing:
        return self._paired_by(self.at_threshold(iou_threshold))

    def rematch_at_zero(self) -> Pairing:
        """Each detection takes the best free object of its class, even one that it misses."""
        return self._paired_by(at_zero_iou(self.protocol))

    def _paired_by(self, protocol: Protocol) -> Pairing:
        latest = self._rematched
        if latest is None or latest.matches.protocol != protocol:
            problem = match_problem(self.joined, protocol)
            matched = match(problem, self.matches.ranking, protocol, with_partners=True)
            self._rematched = latest = Pairing(*matched, problem)
        return latest

    def class_index(self, class_id: Id) -> int:
        classes: list[Id] = self.id_index.classes.tolist()
        names: list[Id] = list(self.id_index.class_names.values())
        for keys in (classes, names):
            if keys.count(class_id) == 1:
                return keys.index(class_id)
        raise InputError(f"no single class is {class_id!r}; there are {a_few(classes)}")
