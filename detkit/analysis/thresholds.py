"""Choose the score thresholds to ship."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_confidence, as_fraction, as_number
from detkit._core.counts import Counts
from detkit._core.curves import Curve
from detkit._core.errors import InputError, a_few, check_choice, counted
from detkit._core.shown import Shown
from detkit._kernels.sorting import score_order
from detkit.analysis import risk_bounds
from detkit.evaluation.result import Result, state_of
from detkit.formats.sidecars.class_maps import NAMED_MAPS
from detkit.tables.ids import Id
from detkit.tables.thresholds import ClassThresholds

FEW_OBJECTS = 30  # below this, a rate read off the curve can be off by a tenth or more
RISK_SPENT = 2 / 3  # the rest allows for taking the luckiest of many thresholds
NO_OBJECTS, OUT_OF_REACH, TOO_LITTLE_DATA = "no objects", "out of reach", "too little data"


class Goal(NamedTuple):
    wording: str
    limit: float
    is_met: Callable[[Curve], Array]
    risk: Callable[[risk_bounds.Tally, float], Array]
    wants_recall: bool = True
    """Whether to take the lowest threshold that meets it, or else the highest."""


class Choice(NamedTuple):
    threshold: float | None
    counts: Counts
    note: str = ""
    """Why there is no threshold, or why it is unreliable."""


class Thresholds(Shown, ClassThresholds):
    """Each class's score threshold; None where none is safe. `postprocess` takes it as it is."""

    def __init__(
        self, choices: dict[Id, Choice], overall: Choice | None, goal: str, result: Result
    ) -> None:
        values = {key: choice.threshold for key, choice in choices.items()}
        super().__init__(values, overall.threshold if overall else None, result.class_names)
        self.goal, self.per_class, self.inputs = goal, overall is None, result.inputs
        self.counts = {key: choice.counts for key, choice in choices.items()}
        """On the images that chose them."""
        self.notes = {key: choice.note for key, choice in choices.items() if choice.note}
        self.warnings = [*result.warnings, *self._threshold_warnings()]

    def for_model(self, classes: Sequence[Id] | Mapping[int, Id] | str) -> list[float | None]:
        """By the model's own class numbers, given the id or name of each, or "coco80"."""
        if isinstance(classes, str):
            check_choice("classes", classes, ["coco80"])
            classes = NAMED_MAPS[classes]
        if isinstance(classes, Mapping):
            classes = [classes.get(index, "") for index in range(max(classes, default=-1) + 1)]
        return self.in_order_of(classes)

    def _threshold_warnings(self) -> list[str]:
        warnings = []
        for note, has_one, wording in (
            (TOO_LITTLE_DATA, False, "Too little data to guarantee that, so no threshold, for"),
            (OUT_OF_REACH, False, "No threshold meets the goal for"),
            (TOO_LITTLE_DATA, True, f"Too little data (under {FEW_OBJECTS} objects) to rely on"),
        ):
            names = [
                self.class_names[key]
                for key, own in self.notes.items()
                if own == note and (self[key] is not None) == has_one
            ]
            if names:
                which = f"{counted(len(names), 'class')}: {a_few(names)}"
                warnings.append(f"{wording} {which if self.per_class else 'the classes together'}.")
        return warnings


def choose_thresholds(
    result: Result,
    *,
    min_precision: float | None = None,
    min_recall: float | None = None,
    max_fp_per_image: float | None = None,
    confidence: float | None = None,
    per_class: bool = True,
    iou_threshold: float = 0.5,
) -> Thresholds:
    """A score threshold for each class or, unless `per_class`, one for all classes pooled.

    With no goal it has the best F1. For `min_precision` or `max_fp_per_image` it has the most
    recall that they allow, and for `min_recall` it is the highest that will do.

    Without `confidence` it is read off the curve, and misses its goal on new images about half of
    the time. With it, the goal is met that often on a new set of images as large as this one.
    """
    goal = _goal(min_precision, min_recall, max_fp_per_image, len(result.image_ids))
    wording = f"{goal.wording if goal else 'the best F1'} at IoU >= {iou_threshold:g}"
    if confidence is not None:
        confidence = as_confidence(confidence)
        if goal is None:
            raise InputError(
                "confidence needs a goal: a minimum precision or recall, or a maximum "
                "of false positives per image"
            )
        wording += f", with confidence {confidence:g}"
    matches, outcomes = state_of(result).matches, state_of(result).outcomes(iou_threshold)
    if matches.ranking.scores.min(initial=1) == 0:  # no threshold that can be shipped passes a 0
        outcomes = (
            outcomes[0] & (matches.ranking.scores > 0),
            outcomes[1] & (matches.ranking.scores > 0),
        )

    def choose(class_index: int | None) -> Choice:
        curve = matches.curve(outcomes, class_index)
        if goal is None or confidence is None or not curve.object_count:
            return _read_off(curve, goal)
        by_image = matches.objects_by_image(len(result.image_ids), class_index)
        part = matches.class_slice(class_index)
        order = np.flatnonzero(outcomes[0][part] | outcomes[1][part]) + (part.start or 0)
        order = order[score_order(matches.ranking.scores[order])]
        points, images = _points_meeting(curve, goal), matches.ranking.images[order]
        ends = (curve.tp + curve.fp - 1)[points]
        risks = goal.risk(risk_bounds.Tally(images, outcomes[0][order], by_image, ends), goal.limit)
        return _pick(
            curve,
            goal,
            points[risks <= (1 - confidence) * RISK_SPENT],
            TOO_LITTLE_DATA if len(points) else "",
        )

    if per_class and not result.protocol.class_agnostic:
        choices = {key: choose(index) for index, key in enumerate(result.classes)}
        return Thresholds(choices, None, wording, result)
    overall = choose(None)
    cut = np.inf if overall.threshold is None else overall.threshold
    counts = result.counts_per_class(iou_threshold, cut)
    choices = {key: overall._replace(counts=each) for key, each in counts.items()}
    return Thresholds(choices, overall, wording, result)


def _goal(
    precision: float | None, recall: float | None, false_positives: float | None, images: int
) -> Goal | None:
    if sum(each is not None for each in (precision, recall, false_positives)) > 1:
        raise InputError("give one goal: a precision, a recall or false positives per image")
    if precision is not None:
        limit = as_fraction(precision, "min_precision")
        risk = risk_bounds.risk_to_precision
        return Goal(f"precision >= {limit:g}", limit, lambda curve: curve.precision >= limit, risk)
    if recall is not None:
        limit = as_fraction(recall, "min_recall")
        wording, risk = f"recall >= {limit:g}", risk_bounds.risk_to_recall
        return Goal(wording, limit, lambda curve: curve.recall >= limit, risk, wants_recall=False)
    if false_positives is None:
        return None
    if (limit := as_number(false_positives, "max_fp_per_image")) < 0:
        raise InputError(f"max_fp_per_image must be 0 or more; got {limit:g}")
    wording, risk = f"false positives per image <= {limit:g}", risk_bounds.risk_to_false_positives
    return Goal(wording, limit, lambda curve: curve.fp / images <= limit, risk)


def _points_meeting(curve: Curve, goal: Goal) -> Array:
    """Only those that add a true positive: any other is worse than the one before it."""
    return np.flatnonzero(goal.is_met(curve) & (np.diff(curve.tp, prepend=0) > 0))


def _pick(curve: Curve, goal: Goal, points: Array, reason: str = "") -> Choice:
    if not len(points):
        return Choice(None, Counts(0, 0, curve.object_count), reason or OUT_OF_REACH)
    return Choice(*curve.cut_at(int(points[-1 if goal.wants_recall else 0])))


def _read_off(curve: Curve, goal: Goal | None) -> Choice:
    if not curve.tp.any():
        note = OUT_OF_REACH if curve.object_count else NO_OBJECTS
        return Choice(None, Counts(0, 0, curve.object_count), note)
    choice = _pick(curve, goal, _points_meeting(curve, goal)) if goal else Choice(*curve.best_f1())
    is_shaky = curve.object_count < FEW_OBJECTS
    return choice._replace(note=choice.note or (TOO_LITTLE_DATA if is_shaky else ""))
