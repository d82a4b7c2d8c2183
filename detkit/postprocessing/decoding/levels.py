"""Turn a head's description of one level into arguments for the kernels, and call them."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT32, Array, Shape, sigmoid
from detkit._core.errors import InputError, check_choice
from detkit._kernels import decoding as kernels
from detkit._kernels.scanning import Scoring, find_candidates
from detkit.heads import Level
from detkit.postprocessing.decoding import value_checks
from detkit.postprocessing.decoding.branches import decoder_of_branch, pairs_by_row
from detkit.postprocessing.decoding.selection import Selection
from detkit.postprocessing.decoding.tensors import Encoding, Source, locate

ACTIVATIONS = {
    "identity": kernels.IDENTITY,
    "sigmoid": kernels.SIGMOID,
    "exp": kernels.EXP,
    "square": kernels.SQUARE,
    "squared_sigmoid": kernels.SQUARED_SIGMOID,
}
SCORE_ACTIVATIONS = {
    "identity": kernels.IDENTITY,
    "unbounded": kernels.IDENTITY,
    "sigmoid": kernels.SIGMOID,
    "softmax": kernels.EXP,
}
BOX_FORMS = {"cxcywh": kernels.CENTER_AND_SIZE, "xyxy": kernels.CORNERS, "ltrb": kernels.DISTANCES}
SLACK = 0.9999  # bounds on raw values leave room for rounding; the exact test follows


class Candidates(NamedTuple):
    boxes: Array
    scores: Array
    classes: Array
    """As int32."""
    starts: Array
    """Of each image's rows, and the end of the last."""
    branch: Array | None = None
    """Each row's mask coefficients, keypoints or polygon."""


class LevelDecoder:
    """Decodes one level of any outputs that are laid out like those it was made from."""

    def __init__(
        self,
        level: Level,
        tensors: Sequence[Array],
        encodings: Sequence[Encoding],
        selection: Selection,
        input_shape: Shape | None,
        options: Collection[str],
    ) -> None:
        """`options` are those of the head: an error suggests no others."""
        self.options = options
        row_shape = level.scores.shape[:-1]

        def find(view: Array, name: str) -> Source:
            if view.shape[:-1] != row_shape:
                raise InputError(
                    f"{name} {view.shape} and scores {level.scores.shape} differ in rows"
                )
            return locate(view, tensors, encodings, name)

        self.scores = find(level.scores, "scores")
        gate = self.scores if level.objectness is None else find(level.objectness, "objectness")
        rest = self.scores if level.background is None else find(level.background, "background")
        if not gate.tensor == rest.tensor == self.scores.tensor or rest.field._replace(
            offset=0, channels=0, channel_step=0
        ) != self.scores.field._replace(offset=0, channels=0, channel_step=0):
            raise InputError("a Level's objectness and background must lie beside its scores")
        self.gate = gate.field
        self.centerness = None if level.centerness is None else find(level.centerness, "centerness")
        # A geometric mean with a probability can pass only if the score passes the square.
        lowest = (selection.score_threshold * SLACK) ** 2
        self.scoring = _scoring(
            level,
            encodings[gate.tensor],
            selection._replace(score_threshold=lowest) if self.centerness else selection,
            rest.field.offset - self.scores.field.offset,
        )
        self.labels = None if level.labels is None else find(level.labels, "labels")
        self.selection, self.first_class = selection, level.first_class
        columns = np.arange(level.scores.shape[-1])
        if self.labels:  # the classes are known only afterwards
            self.thresholds = np.full(len(columns), selection.score_threshold, FLOAT32)
        else:
            self.thresholds = selection.thresholds(columns + level.first_class)
        self.scan_thresholds = self.thresholds
        if self.centerness:
            self.scan_thresholds = np.square(self.thresholds * np.float32(SLACK))

        if level.boxes is None:
            self.boxes = self.scores._replace(field=self.scores.field._replace(channels=0))
        else:
            self.boxes = find(level.boxes, "boxes")
        self.coding = _coding(level)
        self.priors = pairs_by_row(row_shape[1:], level.origin, level.unit, level.anchor)
        self.clip_to = level.clip_to and np.array(level.clip_to[::-1] * 2, FLOAT32)
        self.branch_values = level.branch and find(level.branch.values, "branch")
        self.branch = decoder_of_branch(level, tensors, encodings)
        self.row_count = math.prod(row_shape[1:])
        self.score_activation, self.expects = level.score_activation, level.expects
        self.input_shape = input_shape
        self.reach = value_checks.reach_of(level.expects, input_shape)

    def candidates(self, flats: Sequence[Array], image: int, image_count: int) -> Candidates:
        """Of the images from `image` on: by image, row and class."""
        tensor, table, field = self.scores
        rows, classes, scores, starts, least, greatest, any_fractions = find_candidates(
            flats[tensor],
            table,
            image,
            image_count,
            field,
            self.gate,
            self.scoring,
            self.scan_thresholds,
        )
        value_checks.check_scores(self.score_activation, least, greatest, image, self.options)
        if image_count > 1 and any_fractions and self.score_activation in ("sigmoid", "softmax"):
            for alone in range(image, image + image_count):  # one of them may hold no logits
                self.candidates(flats, alone, 1)
        if self.centerness and len(rows):
            scores = np.sqrt(scores * self._centerness(self.centerness, flats, image, starts, rows))
            rows, classes, scores, starts = _above(
                self.thresholds[classes], rows, classes, scores, starts
            )
        if self.labels:
            labels = self.labels.gather(flats, image, starts, rows)
            classes = value_checks.checked_labels(labels, self.labels.table)
            if not self.selection.is_uniform:
                rows, classes, scores, starts = _above(
                    self.selection.thresholds(classes), rows, classes, scores, starts
                )
        elif self.first_class:
            classes += self.first_class

        boxes, small, large, is_finite, negative_sides = self._decode(flats, image, starts, rows)
        if (
            not is_finite
            or negative_sides
            or value_checks.is_unexpected(self.expects, small, large)
        ):
            # It may be one odd box: judge the head by every row.
            every_row = np.arange(self.row_count, dtype=np.int32)
            ends = np.array([0, self.row_count], np.int32)
            for index in np.flatnonzero(np.diff(starts)).tolist():
                _, _, largest, _, negative_sides = self._decode(
                    flats, image + index, ends, every_row
                )
                value_checks.check_boxes(
                    self.expects, largest, negative_sides, self.row_count, self.options
                )
            if not is_finite:
                raise InputError(
                    f"a box of image {image} in the batch is not finite (NaN or infinity)"
                )
        if large > self.reach and self.input_shape:
            for of_image in np.split(boxes, starts[1:-1]):
                value_checks.check_within(of_image, self.input_shape)
        if self.clip_to is not None:
            boxes.clip(0, self.clip_to, out=boxes)
        if not self.branch or not self.branch_values:
            return Candidates(boxes, scores, classes, starts)
        values = self.branch_values.gather(flats, image, starts, rows)
        if np.count_nonzero(np.isfinite(values)) < values.size:  # faster than `all` on so few
            raise InputError(
                f"a mask, keypoint or angle of image {image} in the batch is not finite"
            )
        return Candidates(
            boxes, scores, classes, starts, self.branch.for_candidates(values, rows, boxes)
        )

    def _centerness(
        self, source: Source, flats: Sequence[Array], image: int, starts: Array, rows: Array
    ) -> Array:
        values = source.gather(flats, image, starts, rows)[:, 0]
        if self.score_activation in ("sigmoid", "softmax"):
            values = sigmoid(values.astype(float)).astype(FLOAT32)
        # On so few values, argmin beats min. Both find any NaN.
        least, greatest = min(values[values.argmin()], 0), max(values[values.argmax()], 0)
        value_checks.check_scores("identity", least, greatest, image, self.options)
        return values if least == 0 and greatest <= 1 else values.clip(0, 1)

    def _decode(
        self, flats: Sequence[Array], image: int, starts: Array, rows: Array
    ) -> tuple[Array, float, float, bool, int]:
        tensor, table, field = self.boxes
        return kernels.decode_boxes(
            flats[tensor], table, image, starts, field, self.coding, self.priors, rows
        )


def _above(
    thresholds: Array, rows: Array, classes: Array, scores: Array, starts: Array
) -> tuple[Array, Array, Array, Array]:
    (wanted,) = (scores > thresholds).nonzero()
    starts = wanted.searchsorted(starts).astype(np.int32)
    return rows[wanted], classes[wanted], scores[wanted], starts


def _scoring(
    level: Level, encoding: Encoding, selection: Selection, background_shift: int
) -> Scoring:
    activation, has_objectness = level.score_activation, level.objectness is not None
    check_choice("score_activation", activation, SCORE_ACTIVATIONS)
    safe = selection.score_threshold * SLACK
    logit = math.log(safe / (1 - safe)) if safe else -math.inf
    # The least raw objectness, and the least raw class score, that can pass.
    if activation == "identity":
        bounds = (safe / value_checks.PROBABILITY_RANGE[1] if has_objectness else safe,) * 2
    elif activation == "unbounded":
        bounds = -math.inf, -math.inf
    else:
        bounds = logit, (logit if activation == "sigmoid" else -math.inf)
    return Scoring(
        SCORE_ACTIVATIONS[activation],
        selection.multi_label,
        encoding.least_key(bounds[1]),
        has_objectness,
        encoding.least_key(bounds[0 if has_objectness else 1]),
        background_shift,
        math.log(safe) if activation == "softmax" and safe else -math.inf,
    )


def _coding(level: Level) -> kernels.Coding:
    if level.boxes is not None and level.boxes.shape[-1] % 4:
        raise InputError(f"a box has four numbers, or four distributions; got {level.boxes.shape}")
    check_choice("box_form", level.box_form, BOX_FORMS)
    check_choice("center_activation", level.center_activation, ACTIVATIONS)
    check_choice("size_activation", level.size_activation, ACTIVATIONS)
    return kernels.Coding(
        BOX_FORMS[level.box_form],
        ACTIVATIONS[level.center_activation],
        ACTIVATIONS[level.size_activation],
        float(level.size_gain),
        float(level.size_limit),
    )
