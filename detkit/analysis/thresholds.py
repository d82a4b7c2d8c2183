"""Choose the score thresholds to ship."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_confidence, as_fraction, as_number
from detkit._core.counts import Counts
from detkit._core.curves import Curve
from detkit._core.errors import InputError, a_few, check_choice, counted, option
from detkit._core.shown import Shown
from detkit._kernels.sorting import score_order
from detkit.analysis import risk_bounds
from detkit.evaluation.result import Result, state_of
from detkit.tables.class_maps import NAMED_MAPS
from detkit.tables.ids import Id
from detkit.tables.thresholds import ClassThresholds

FEW_OBJECTS = 30  # below this, a rate read off the curve can be off by a tenth or more
RISK_SPENT = 2 / 3  # the rest allows for taking the luckiest of many thresholds
DEFAULT_CONFIDENCE = 0.9
MOST_NAMED = 5
# The goals to suggest, the strictest first, with two digits.
RATES = [percent / 100 for percent in range(99, 0, -1)]
FALSE_POSITIVES = [
    float(f"{digits}e{power}") for power in range(-4, 3) for digits in range(10, 100)
]
NO_OBJECTS, OUT_OF_REACH, TOO_LITTLE_DATA = "no objects", "out of reach", "too little data"


class Goal(NamedTuple):
    subject: str
    limit: float
    is_met: Callable[[Curve, float], Array]
    risk: Callable[[risk_bounds.Tally, float], Array]
    wants_recall: bool = True
    """Whether to take the lowest threshold that meets it, or else the highest."""
    is_ceiling: bool = False

    def __str__(self) -> str:
        return f"{self.subject} {'<=' if self.is_ceiling else '>='} {self.limit:g}"

    def looser_limits(self) -> list[float]:
        if self.is_ceiling:
            return [each for each in FALSE_POSITIVES if each > self.limit]
        return [each for each in RATES if each < self.limit]


class Choice(NamedTuple):
    threshold: float | None
    counts: Counts
    note: str = ""
    """Why there is no threshold, or why it is unreliable."""
    reachable: Goal | None = None
    """With too little data for the goal, the strictest one that the data does support."""


class Thresholds(Shown, ClassThresholds):
    """A dict from class id to score threshold; None where no threshold is safe.

    `choose_thresholds` makes it. `postprocess` and `Result.counts` take it as it is.

    Attributes:
        goal: The goal, in words.
        per_class: Whether each class has a threshold of its own.
        overall: The one threshold of all classes, unless `per_class`.
        class_names: The name of each class, by class id.
        counts: By class id, the `Counts` at its threshold on the tuning images.
        notes: By class id, a remark on its threshold, such as why it has none.
        reachable: For classes with too little data, the strictest goal that would give a threshold.
        warnings: What you should know before using the thresholds.
    """

    def __init__(
        self, choices: dict[Id, Choice], overall: Choice | None, goal: str, result: Result
    ) -> None:
        values = {key: choice.threshold for key, choice in choices.items()}
        super().__init__(values, overall.threshold if overall else None, result.class_names)
        self.goal, self.per_class, self.inputs = goal, overall is None, result.inputs
        self.counts = {key: choice.counts for key, choice in choices.items()}
        self.notes = {key: choice.note for key, choice in choices.items() if choice.note}
        goals = {key: choice.reachable for key, choice in choices.items() if choice.reachable}
        self.reachable = {key: each.limit for key, each in goals.items()}
        self.warnings = [*result.warnings, *self._threshold_warnings(), *self._advice(goals)]

    def for_model(self, classes: Sequence[Id] | Mapping[int, Id] | str) -> list[float | None]:
        """List the thresholds by the model's own class numbers.

        Args:
            classes: The id or name of each of the model's classes: a list from class 0, a mapping
                from number, or "coco80".

        Returns:
            A threshold for each class from 0, for `postprocess`. None leaves a class out.

        Raises:
            InputError: If a class has a threshold, but is not among the model's.
        """
        if isinstance(classes, str):
            check_choice("classes", classes, ["coco80"])
            classes = NAMED_MAPS[classes]
        if isinstance(classes, Mapping):
            classes = [classes.get(index, "") for index in range(max(classes, default=-1) + 1)]
        return self.in_order_of(classes)

    def _advice(self, goals: dict[Id, Goal]) -> list[str]:
        if not any(
            self[key] is None for key, note in self.notes.items() if note == TOO_LITTLE_DATA
        ):
            return []
        reached = [
            f"{goal} for {self.class_names[key]!r}" if self.per_class else str(goal)
            for key, goal in goals.items()
        ][: MOST_NAMED if self.per_class else 1]
        if self.per_class and len(goals) > MOST_NAMED:
            reached.append(f"a looser goal for {len(goals) - MOST_NAMED:,} more")
        return [
            f"At this confidence these images can reach {', '.join(reached) or 'no such goal'}. "
            f"{option('confidence', None)} reads thresholds off the curve."
        ]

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
    confidence: float | None = DEFAULT_CONFIDENCE,
    per_class: bool = True,
    iou_threshold: float = 0.5,
) -> Thresholds:
    """Choose score thresholds that meet a goal, or that give the best F1.

    Give at most one goal. For `min_precision` or `max_fp_per_image`, the threshold has the most
    recall that the goal allows. For `min_recall`, it is the highest that meets the goal.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        min_precision: The least precision, from 0 to 1.
        min_recall: The least recall, from 0 to 1.
        max_fp_per_image: The most false positives for an image, on average.
        confidence: How often the goal should hold on a new set of as many images. With None the
            threshold is read off the curve, and misses the goal on new images about half of the
            time.
        per_class: Choose a threshold for each class. False chooses one for all classes pooled.
        iou_threshold: The least IoU of a match.

    Returns:
        The threshold of each class; None where none is safe.

    Raises:
        InputError: If there are several goals, a goal is out of range, or `confidence` is changed
            without a goal.
    """
    goal = _goal(min_precision, min_recall, max_fp_per_image, len(result.image_ids))
    wording = f"{goal or 'the best F1'} at IoU >= {iou_threshold:g}"
    if confidence is not None:
        confidence = as_confidence(confidence)
        if goal:
            wording += f", with confidence {confidence:g}"
        elif confidence != DEFAULT_CONFIDENCE:
            raise InputError(
                "confidence needs a goal: a minimum precision or recall, or a maximum "
                "of false positives per image"
            )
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
        images, is_true = matches.ranking.images[order], outcomes[0][order]
        tally = risk_bounds.Tally(images, is_true, by_image, curve.tp + curve.fp - 1)
        return _with_confidence(curve, goal, tally, confidence)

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
        return Goal("precision", limit, lambda curve, least: curve.precision >= least, risk)
    if recall is not None:
        limit = as_fraction(recall, "min_recall")
        risk = risk_bounds.risk_to_recall
        return Goal(
            "recall", limit, lambda curve, least: curve.recall >= least, risk, wants_recall=False
        )
    if false_positives is None:
        return None
    if (limit := as_number(false_positives, "max_fp_per_image")) < 0:
        raise InputError(f"max_fp_per_image must be 0 or more; got {limit:g}")
    return Goal(
        "false positives per image",
        limit,
        lambda curve, most: curve.fp / images <= most,
        risk_bounds.risk_to_false_positives,
        is_ceiling=True,
    )


def _points_meeting(curve: Curve, goal: Goal) -> Array:
    """Only those that add a true positive: any other is worse than the one before it."""
    return np.flatnonzero(goal.is_met(curve, goal.limit) & (np.diff(curve.tp, prepend=0) > 0))


def _with_confidence(
    curve: Curve, goal: Goal, tally: risk_bounds.Tally, confidence: float
) -> Choice:
    def safe_points(limit: float) -> Array:
        points = _points_meeting(curve, goal._replace(limit=limit))
        risks = goal.risk(tally._replace(ends=tally.ends[points]), limit)
        safe: Array = points[risks <= (1 - confidence) * RISK_SPENT]
        return safe

    choice = _pick(curve, goal, safe_points(goal.limit))
    if choice.threshold is not None or not len(_points_meeting(curve, goal)):
        return choice
    limits = goal.looser_limits()
    first = bisect_left(limits, True, key=lambda limit: len(safe_points(limit)) > 0)
    reachable = goal._replace(limit=limits[first]) if first < len(limits) else None
    return choice._replace(note=TOO_LITTLE_DATA, reachable=reachable)


def _pick(curve: Curve, goal: Goal, points: Array) -> Choice:
    if not len(points):
        return Choice(None, Counts(0, 0, curve.object_count), OUT_OF_REACH)
    return Choice(*curve.cut_at(int(points[-1 if goal.wants_recall else 0])))


def _read_off(curve: Curve, goal: Goal | None) -> Choice:
    if not curve.tp.any():
        note = OUT_OF_REACH if curve.object_count else NO_OBJECTS
        return Choice(None, Counts(0, 0, curve.object_count), note)
    choice = _pick(curve, goal, _points_meeting(curve, goal)) if goal else Choice(*curve.best_f1())
    is_shaky = curve.object_count < FEW_OBJECTS
    return choice._replace(note=choice.note or (TOO_LITTLE_DATA if is_shaky else ""))
