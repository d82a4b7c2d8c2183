"""What is counted at one IoU threshold, and at one score threshold or one for each class."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from detkit._core.arrays import Array, as_number
from detkit._core.errors import InputError, a_few, counted
from detkit.evaluation.match_state import MatchState
from detkit.formats.sidecars.thresholds import ANY_CLASS
from detkit.tables.class_names import clean_name, folded_name
from detkit.tables.ids import Id, plain_id
from detkit.tables.thresholds import ClassThresholds

USUAL_SCORE = 0.25  # the default of `Result.counts`
ScoreThresholds: TypeAlias = float | Mapping[Any, float | None]
"""One for all classes, or one for each by id or name. A class with None or no entry is left out."""


class ThresholdOfEachClass(dict[Id, float | None]):
    """In the order of a result's classes. In a text it stands where one number would."""

    def __format__(self, spec: str) -> str:
        return "its class's threshold"


class OperatingPoint(NamedTuple):
    """A result's true and false positives among the detections that pass."""

    state: MatchState
    tp: Array
    fp: Array
    """Masks over the ranked detections."""

    @classmethod
    def of(cls, state: MatchState, iou: float, score: ScoreThresholds) -> "OperatingPoint":
        passes, (tp, fp) = passing(state, score), state.outcomes(iou)
        return cls(state, tp & passes, fp & passes)

    def by_class(self) -> Array:
        """(class, 3): TP, FP and FN."""
        matches = self.state.matches
        tp, fp = (
            np.diff(np.searchsorted(np.flatnonzero(outcome), matches.ranking.class_starts))
            for outcome in (self.tp, self.fp)
        )
        return np.column_stack([tp, fp, matches.object_counts[0] - tp])

    def by_image(self) -> Array:
        """(image, 3): TP, FP and FN."""
        matches, count = self.state.matches, len(self.state.id_index.images)
        tp, fp = (
            np.bincount(matches.ranking.images[outcome], minlength=count)
            for outcome in (self.tp, self.fp)
        )
        return np.column_stack([tp, fp, matches.objects_by_image(count) - tp])


def passing(state: MatchState, score: ScoreThresholds) -> Array:
    """Which ranked detections have a greater score, in the scores' own precision."""
    ranking, cuts = state.matches.ranking, resolved(state, score)
    if not isinstance(cuts, dict):
        return ranking.scores > cuts
    by_class = [np.inf if cut is None else cut for cut in cuts.values()]
    limits = np.array(by_class, ranking.scores.dtype).repeat(np.diff(ranking.class_starts))
    return ranking.scores > limits


def resolved(state: MatchState, score: ScoreThresholds) -> float | ThresholdOfEachClass:
    """The number, or an entry for each of the result's classes, in their order."""
    if not isinstance(score, Mapping):
        return as_number(score, "score_threshold")
    given, names = dict(score), state.id_index.class_names
    overall, own_names = given.pop(ANY_CLASS, None), {}
    if isinstance(score, ClassThresholds):
        overall, own_names = score.overall, score.class_names
    cuts: dict[Id, float | None] = {}
    strays, finder = [], _ClassFinder(names)
    for key, cut in given.items():
        if (own := finder.find(key, own_names.get(key))) is None:
            strays += [] if cut in (None, overall) else [own_names.get(key, key)]
        elif cuts.setdefault(own, cut) != cut:
            raise InputError(f"class {names[own]!r} has two score thresholds")
    # A class that these images lack does no harm, unless it may be one that has no entry.
    if strays and (lacking := [name for key, name in names.items() if key not in cuts]):
        raise InputError(
            f"there is a score threshold for class {a_few(strays)}, which the result lacks, and "
            f"none for its {a_few(lacking)}. Give thresholds by the ground truth's ids or names"
        )
    filled = ((key, cuts.get(key, overall)) for key in names)
    return ThresholdOfEachClass(
        (key, None if cut is None else as_number(cut, "score_threshold")) for key, cut in filled
    )


def left_out_warnings(state: MatchState, score: ScoreThresholds) -> list[str]:
    cuts, objects = resolved(state, score), state.matches.object_counts[0]
    if not isinstance(cuts, dict):
        return []
    names = [
        state.id_index.class_names[key]
        for (key, cut), count in zip(cuts.items(), objects, strict=True)
        if cut is None and count
    ]
    if not names:
        return []
    classes = f"{counted(len(names), 'class')}: {a_few(names)}"
    return [f"No score threshold, so every object counts as missed, for {classes}."]


class _ClassFinder:
    def __init__(self, names: dict[Id, str]) -> None:
        self.names, self.by_id = names, {plain_id(key): key for key in names}
        self.by_name: dict[str, list[Id]] = {}
        self.by_folded_name: dict[str, list[Id]] = {}
        for key, name in names.items():
            self.by_name.setdefault(clean_name(name), []).append(key)
            self.by_folded_name.setdefault(folded_name(name), []).append(key)

    def find(self, key: Id, name: str | None) -> Id | None:
        """Where both sides have a name, that decides."""
        by_id = self.by_id.get(plain_id(key))
        if name is None or name == str(key):
            if key in self.names or not isinstance(key, str):
                return by_id
            fits = self._called(key)
            return fits[0] if len(fits) == 1 else by_id
        fits = self._called(name)
        if len(fits) == 1:
            return fits[0]
        is_unnamed = by_id is not None and self.names[by_id] == str(by_id)
        return by_id if by_id in fits or is_unnamed else None

    def _called(self, name: str) -> list[Id]:
        return self.by_name.get(clean_name(name)) or self.by_folded_name.get(folded_name(name), [])
