"""What the report's script counts and draws: each object and detection, with its outcome."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, take_or
from detkit._core.errors import InputError
from detkit._core.text import printable
from detkit._kernels.sorting import score_order
from detkit.analysis.label_issues import LabelIssues, label_issues
from detkit.evaluation.match_state import MatchState
from detkit.evaluation.operating_points import ScoreThresholds, passing
from detkit.evaluation.outcomes import KINDS, Outcomes, other_class_pairs, outcomes_of, shared_boxes
from detkit.evaluation.result import Result, state_of
from detkit.evaluation.rows import sizes_of
from detkit.evaluation.similarities import Pairs
from detkit.formats.coco.ids import annotation_ids
from detkit.report.page_shapes import drawn_columns
from detkit.tables.ids import common_spelling

MOST_DETECTIONS = 500_000  # in a page, at about 20 bytes each
TRUE, IGNORED = len(KINDS), len(KINDS) + 1
"""Beside `KINDS`, the codes of a detection's outcome."""
IOU_STEPS = 1000


class Numbering(NamedTuple):
    """The images and classes of all the results, and where each result's own are among them."""

    images: Array
    classes: Array
    image_places: list[Array]
    class_places: list[Array]
    class_names: list[str]

    @classmethod
    def of(cls, results: Sequence[Result]) -> "Numbering":
        indexes = [state_of(each).id_index for each in results]
        images, image_places = _union([each.images for each in indexes], "image_ids")
        classes, class_places = _union([each.classes for each in indexes], "classes")
        names = {
            place: printable(name)
            for index, places in zip(indexes[::-1], class_places[::-1], strict=True)
            for place, name in zip(places.tolist(), index.class_names.values(), strict=True)
        }
        if not all(np.array_equal(each.truth.xyxy, results[0].truth.xyxy) for each in results[1:]):
            raise InputError("the results must be of one ground truth, with its rows in one order")
        return cls(images, classes, image_places, class_places, [names[k] for k in sorted(names)])


def _union(parts: list[Array], name: str) -> tuple[Array, list[Array]]:
    parts = common_spelling(parts, name)
    ids = np.unique(np.concatenate(parts))
    return ids, [np.searchsorted(ids, each).astype(np.int32) for each in parts]


class PlacedResult(NamedTuple):
    """One result, on the page's numbers for images and classes."""

    result: Result
    images: Array
    classes: Array
    iou: float

    @property
    def state(self) -> MatchState:
        return state_of(self.result)

    def object_columns(self, scales: Array) -> dict[str, Array]:
        joined = self.state.joined
        images, rows = self.images[joined.truth.images], np.arange(self.result.object_count)
        return {
            "image": images,
            "label": self.classes[joined.truth.classes],
            "size": sizes_of(self.state, self.iou)[1],
            "counted": self.state.matches.truth_counted[0],
            **drawn_columns(joined.truth_table, rows, scales[images], self.state.protocol.iou_type),
        }

    def annotation_ids(self) -> list[str] | None:
        ids = annotation_ids(self.result.truth).tolist()
        texts = ["" if each == -1 else printable(str(each)) for each in ids]
        return texts if any(texts) else None


class Selection(NamedTuple):
    """The detections of one result that the page holds, best score first."""

    placed: PlacedResult
    outcomes: Outcomes
    issues: LabelIssues
    rows: Array
    floor: float | None
    """The highest score of those left out."""

    @classmethod
    def of(cls, placed: PlacedResult, score: ScoreThresholds, most: int) -> "Selection":
        """Past the limit, it still holds all that pass the threshold or explain an object."""
        state, scores = placed.state, placed.result.found.scores
        outcomes, issues = outcomes_of(state, placed.iou), label_issues(placed.result, placed.iou)
        rows = score_order(scores.astype(float, copy=False))
        is_kept = outcomes.tp | state.matches.ranking.by_row(passing(state, score))
        is_kept[rows[:most]] = is_kept[issues.found_rows[issues.found_rows >= 0]] = True
        floor = None if is_kept.all() else float(scores[~is_kept].max())
        return cls(placed, outcomes, issues, rows[is_kept[rows]], floor)

    def columns(self, scales: Array) -> dict[str, dict[str, Array]]:
        placed, outcomes, rows = self.placed, self.outcomes, self.rows
        state, found = placed.state, placed.result.found
        places = np.full(len(found) + 1, -1, np.int32)  # the last is for "none"
        places[rows] = np.arange(len(rows))
        images = placed.images[state.joined.found.images[rows]]
        codes = np.where(outcomes.fp, outcomes.kinds, np.where(outcomes.tp, TRUE, IGNORED))
        pairs = outcomes.near.take(
            outcomes.fp[outcomes.near.found_rows] & (places[outcomes.near.found_rows] >= 0)
        )
        pairs = other_class_pairs(state.joined, state.at_threshold(placed.iou), pairs)
        # In the matcher's order of preference, so that the page takes the first that is free.
        pairs = pairs.take(np.lexsort([pairs.values, -places[pairs.found_rows]])[::-1])
        shared = shared_boxes(state, state.at_threshold(placed.iou), outcomes)

        def of_pairs(pairs: Pairs) -> dict[str, Array]:
            detections, ious = places[pairs.found_rows], _iou_steps(pairs.values)
            return {"detection": detections, "object": pairs.truth_rows, "iou": ious}

        return {
            "detections": {
                "score": found.scores[rows],
                "image": images,
                "label": placed.classes[state.joined.found.classes[rows]],
                "size": sizes_of(state, placed.iou)[0][rows],
                "outcome": codes[rows],
                "partner": outcomes.partners[rows],
                "iou": _iou_steps(outcomes.ious[rows]),
                **drawn_columns(found, rows, scales[images], state.protocol.iou_type),
            },
            "otherClass": of_pairs(pairs),
            "shared": of_pairs(shared),
            "issues": {
                "kind": np.unique(self.issues.kinds, return_inverse=True)[1],
                "score": self.issues.scores.astype(np.float32),
                "detection": places[self.issues.found_rows],
                "object": self.issues.truth_rows,
            },
        }

    def photo_turns(self, score: ScoreThresholds) -> Array:
        """For each of its images, how soon it gets a photo. The worst images, the label issues, and
        each class's most confident false positives, its misses and its hits take turns."""
        state, outcomes, joined = self.placed.state, self.outcomes, self.placed.state.joined
        passes = state.matches.ranking.by_row(passing(state, score))
        false, true = (self.rows[(each & passes)[self.rows]] for each in (outcomes.fp, outcomes.tp))
        missed = state.matches.truth_counted[0].copy()
        missed[outcomes.partners[true]] = False
        lists = [
            (joined.found.images[false], joined.found.classes[false], 1),
            (joined.truth.images[missed], joined.truth.classes[missed], 1),
            (joined.found.images[true], joined.found.classes[true], 4),
        ]
        errors = np.bincount(np.append(lists[0][0], lists[1][0]), minlength=len(joined.images))
        issue_images = np.maximum(
            take_or(joined.found.images, self.issues.found_rows),
            take_or(joined.truth.images, self.issues.truth_rows),
        )
        turns = np.full(len(joined.images), math.inf)
        for images, groups, slowness in lists:
            np.minimum.at(turns, images, (1 + _places_in_groups(groups)) * slowness)
        # The whole set's lists get more turns than one class's.
        for images in (np.argsort(-errors, kind="stable"), lists[0][0], issue_images):
            np.minimum.at(turns, images, np.arange(len(images)) / 16)
        return turns


def _iou_steps(ious: Array) -> Array:
    """Rounded down, so that a near miss never shows the threshold itself."""
    steps: Array = np.floor(ious * IOU_STEPS + 1e-9)
    return steps.astype(np.int16)


def _places_in_groups(groups: Array) -> Array:
    order, places = np.argsort(groups, kind="stable"), np.empty(len(groups), int)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places
