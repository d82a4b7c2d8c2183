"""The one decode path: a head's description, turned into arguments for the kernels."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT32, Array, Shape
from detkit._core.errors import InputError, check_choice
from detkit._kernels import decoding as kernels
from detkit.heads import Head, Level, head_class
from detkit.postprocessing import misfits
from detkit.postprocessing.tensors import encoding_of, flat_bits, locate

ACTIVATIONS = {
    "identity": kernels.IDENTITY,
    "sigmoid": kernels.SIGMOID,
    "exp": kernels.EXP,
    "square": kernels.SQUARE,
    "squared_sigmoid": kernels.SQUARED_SIGMOID,
}
BOX_FORMS = {"cxcywh": kernels.CENTRE_AND_SIZE, "xyxy": kernels.CORNERS, "ltrb": kernels.DISTANCES}
MAX_DECODERS = 64


class Selection(NamedTuple):
    """Which (row, class) pairs become candidates."""

    score_threshold: float
    multi_label: bool
    classes: tuple[int, ...] | None

    def thresholds(self, class_count: int) -> Array:
        if self.classes is None:
            return np.full(class_count, self.score_threshold, FLOAT32)
        if unknown := [index for index in self.classes if not 0 <= index < class_count]:
            raise InputError(f"classes has {unknown}, but the model's are 0 to {class_count - 1}")
        thresholds = np.full(class_count, np.inf, FLOAT32)
        thresholds[list(self.classes)] = self.score_threshold
        return thresholds


class LevelDecoder:
    """Decodes one level of any outputs that are laid out like those it was made from."""

    def __init__(self, level: Level, tensors: Sequence[Array], selection: Selection) -> None:
        self.score_tensor, self.score_field = locate(level.scores, tensors, "scores")
        self.box_tensor, self.box_field = locate(level.boxes, tensors, "boxes")
        self.score_table = encoding_of(level.scores.dtype).table
        self.box_table = encoding_of(level.boxes.dtype).table
        if level.boxes.shape[:-1] != level.scores.shape[:-1] or level.boxes.shape[-1] % 4:
            raise InputError(
                f"boxes {level.boxes.shape} and scores {level.scores.shape} must have the same "
                "rows, and the boxes four numbers each"
            )

        self.gate = self.score_field
        if level.objectness is not None:
            tensor, self.gate = locate(level.objectness, tensors, "objectness")
            if (tensor, self.gate[1:8]) != (self.score_tensor, self.score_field[1:8]):
                raise InputError("a Level's objectness must lie in the same rows as its scores")

        check_choice("score_activation", level.score_activation, ("identity", "sigmoid"))
        check_choice("box_form", level.box_form, BOX_FORMS)
        check_choice("centre_activation", level.centre_activation, ACTIVATIONS)
        check_choice("size_activation", level.size_activation, ACTIVATIONS)
        self.thresholds = selection.thresholds(self.score_field.channels)
        self.scoring = kernels.Scoring(
            ACTIVATIONS[level.score_activation],
            encoding_of(level.scores.dtype).least_key(_raw_bound(level, selection.score_threshold)),
            selection.multi_label,
            self.gate.offset - self.score_field.offset,
        )
        self.coding = (
            BOX_FORMS[level.box_form],
            ACTIVATIONS[level.centre_activation],
            ACTIVATIONS[level.size_activation],
        )
        self.priors = _priors(level)
        self.row_count = math.prod(level.scores.shape[1:-1])
        self.score_activation, self.expects = level.score_activation, level.expects

    def candidates(self, flats: Sequence[Array], image: int) -> tuple[Array, Array, Array]:
        """Boxes, scores and classes, by row and then class."""
        rows, classes, scores, least, greatest = kernels.find_candidates(
            flats[self.score_tensor],
            self.score_table,
            image,
            self.score_field,
            self.gate,
            self.scoring,
            self.thresholds,
        )
        misfits.check_scores(self.score_activation, least, greatest, image)
        boxes, largest = self._boxes(flats, image, rows)
        if self.expects == "pixels" and largest <= misfits.LARGEST_FRACTION and len(rows):
            # It may be a speck in the corner: look at every row before refusing.
            largest = self._boxes(flats, image, np.arange(self.row_count, dtype=np.int32))[1]
        misfits.check_boxes(self.expects, largest, image)
        return boxes, scores, classes

    def _boxes(self, flats: Sequence[Array], image: int, rows: Array) -> tuple[Array, float]:
        tensor, field = flats[self.box_tensor], self.box_field
        return kernels.decode_boxes(
            tensor, self.box_table, image, field, self.coding, self.priors, rows
        )


def _raw_bound(level: Level, threshold: float) -> float:
    """A raw value below which no score passes, with room for rounding. The exact test follows."""
    if level.score_activation == "sigmoid":
        safe = threshold * 0.9999
        return math.log(safe / (1 - safe)) if safe else -math.inf
    return threshold if level.objectness is None else threshold / misfits.PROBABILITY_RANGE[1]


def _priors(level: Level) -> Array:
    """(origin, unit, anchor) for each row, or one such row if it holds for all."""
    parts = (level.origin, level.unit, level.anchor)
    rows = level.scores.shape[1:-1] if any(np.ndim(part) > 1 for part in parts) else ()
    try:
        pairs = [np.broadcast_to(np.asarray(part, float), (*rows, 2)) for part in parts]
    except ValueError:
        raise InputError(f"origin, unit and anchor must broadcast to {(*rows, 2)}") from None
    return np.ascontiguousarray(np.concatenate(pairs, axis=-1).reshape(-1, 6))


class Decoder:
    """Decodes any outputs that are laid out like those it was made from."""

    def __init__(
        self, head: Head, tensors: Sequence[Array], input_shape: Shape | None, selection: Selection
    ) -> None:
        if input_shape and head.input_shape and input_shape != head.input_shape:
            raise InputError(
                f"the head's input_shape is {head.input_shape}, but the resize's is {input_shape}"
            )
        levels = head.levels(tensors, input_shape or head.input_shape)
        self.batch_size = _the_same("batch size", [len(level.scores) for level in levels])
        self.class_count = _the_same("number of classes", [lv.scores.shape[-1] for lv in levels])
        if head.num_classes not in (None, self.class_count):
            raise InputError(
                f"the head has num_classes={head.num_classes}, but the outputs hold "
                f"{self.class_count}"
            )
        self.levels = [LevelDecoder(lv, tensors, selection) for lv in levels if lv.scores.size]
        self.encodings = [encoding_of(tensor.dtype) for tensor in tensors]
        self.reusable = all(level.reusable for level in levels)

    def flatten(self, tensors: Sequence[Array]) -> list[Array]:
        return list(map(flat_bits, tensors, self.encodings))

    def candidates(self, flats: Sequence[Array], image: int) -> tuple[Array, ...]:
        """Boxes, scores and classes, by level, row and class."""
        if len(self.levels) == 1:
            return self.levels[0].candidates(flats, image)
        nothing = np.empty((0, 4), FLOAT32), np.empty(0, FLOAT32), np.empty(0, np.int32)
        parts = [level.candidates(flats, image) for level in self.levels] or [nothing]
        return tuple(np.concatenate(column) for column in zip(*parts, strict=True))


def _the_same(name: str, values: list[int]) -> int:
    if len(set(values)) != 1:
        raise InputError(f"the outputs must agree on the {name}; they give {values}")
    return values[0]


_decoders: dict[object, Decoder] = {}


def decoder_for(
    head: Head | str, tensors: Sequence[Array], input_shape: Shape | None, selection: Selection
) -> Decoder:
    """Making a decoder takes longer than using it, so each is kept for the frames that follow."""
    layouts = [(tensor.shape, tensor.strides, tensor.dtype) for tensor in tensors]
    key: object = (head, input_shape, selection, *layouts)
    try:
        return _decoders[key]
    except KeyError:
        pass
    except TypeError:  # a head that holds an array cannot be a key
        key = None
    head = head if isinstance(head, Head) else head_class(head)()
    decoder = Decoder(head, tensors, input_shape, selection)
    # Outputs that overlap in this call need not in the next, so `locate` could have been misled.
    distinct = not any(np.may_share_memory(a, b) for a, b in combinations(tensors, 2))
    if key and decoder.reusable and distinct:
        if len(_decoders) >= MAX_DECODERS:
            _decoders.clear()
        _decoders[key] = decoder
    return decoder
