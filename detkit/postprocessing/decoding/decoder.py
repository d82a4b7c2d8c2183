"""The one decode path, prepared once for each head and set of shapes."""

import dataclasses
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from detkit._core.arrays import FLOAT32, NO_CAP, Array, ArrayLike, Shape, as_count
from detkit._core.errors import InputError
from detkit.heads import Head
from detkit.postprocessing.decoding.branches import PoseDecoder
from detkit.postprocessing.decoding.levels import Candidates, LevelDecoder
from detkit.postprocessing.decoding.screening import Screener
from detkit.postprocessing.decoding.selection import Selection
from detkit.postprocessing.decoding.tensors import encodings_of, flat_bits, span_of

CACHE_BYTES = 2**26
VALUES_AT_ONCE = 80_000  # at least: on fewer, a call's time goes to Python


class Decoder:
    """Decodes any outputs that are laid out like those it was made from."""

    def __init__(
        self,
        head: Head,
        tensors: Sequence[Array],
        quantization: ArrayLike | None,
        input_shape: Shape | None,
        selection: Selection,
    ) -> None:
        if input_shape and head.input_shape and input_shape != head.input_shape:
            raise InputError(
                f"the head's input_shape is {head.input_shape}, but the resize's is {input_shape}"
            )
        self.input_shape = input_shape or head.input_shape
        self.encodings = encodings_of(tensors, quantization)
        self.spans = list(map(span_of, tensors))
        levels = head.levels(tensors, self.input_shape)
        self.batch_size = _the_same("batch size", [len(level.scores) for level in levels])
        count = _the_same("number of classes", [level.scores.shape[-1] for level in levels])
        first = as_count(_the_same("first_class", [lv.first_class for lv in levels]), "first_class")
        classes = range(first, first + count)
        if levels[0].labels is None:
            _check_classes(classes, head, selection)
        self.class_count = classes.stop
        self.classes = classes if levels[0].labels is None else None

        if head.keeps_every_class():
            selection = selection._replace(multi_label=True)
        options = [field.name for field in dataclasses.fields(head)]
        self.levels = [
            LevelDecoder(level, tensors, self.encodings, selection, self.input_shape, options)
            for level in levels
            if level.scores.size
        ]
        self.branch = self.levels[0].branch if self.levels else None
        values_per_image = sum(tensor.size for tensor in tensors) // max(self.batch_size, 1)
        self.takes_many = len(self.levels) == 1 and (
            not self.branch or isinstance(self.branch, PoseDecoder)
        )
        self.images_at_once = max(VALUES_AT_ONCE // max(values_per_image, 1), 1)
        self.uses_nms = head.needs_nms(levels)
        most = head.most_detections(levels)
        self.most_detections = NO_CAP if most is None else most
        self.reusable = all(level.reusable for level in levels)
        # A model's levels are alike, so the one with the most rows speaks for all.
        checks = max(levels, key=lambda level: level.scores.size).checks
        self.screeners = [Screener(check, tensors, self.encodings) for check in checks]
        self.size = sum(level.priors.nbytes + 2**18 for level in self.levels)

    def flatten(self, tensors: Sequence[Array]) -> list[Array]:
        return list(map(flat_bits, tensors, self.spans, self.encodings))

    def candidates(self, flats: Sequence[Array], image: int, image_count: int) -> Candidates:
        """By image, level, row and class. Of one image, unless it `takes_many`."""
        for screener in self.screeners:
            screener.run(flats, image, image + image_count)
        if len(self.levels) == 1:
            return self.levels[0].candidates(flats, image, image_count)
        parts = [level.candidates(flats, image, 1) for level in self.levels]
        if len(filled := [part for part in parts if len(part.scores)]) == 1:
            return filled[0]
        no_rows = np.empty(0, np.int32)
        nothing = Candidates(np.empty((0, 4), FLOAT32), np.empty(0, FLOAT32), no_rows, no_rows)
        boxes, scores, classes, _, values = zip(*parts or [nothing], strict=True)
        stacked = np.concatenate(boxes), np.concatenate(scores), np.concatenate(classes)
        starts = np.array([0, len(stacked[0])], np.int32)
        return Candidates(*stacked, starts, np.concatenate(values) if self.branch else None)


def _the_same(name: str, values: list[int]) -> int:
    if len(set(values)) != 1:
        raise InputError(f"the outputs must agree on the {name}; they give {values}")
    return values[0]


def _check_classes(classes: range, head: Head, selection: Selection) -> None:
    if not classes or head.num_classes not in (None, len(classes)):
        raise InputError(
            f"the outputs hold {len(classes)} classes, not {head.num_classes or '1 or more'}"
        )
    selection.check(classes)


_decoders: dict[object, Decoder] = {}


def decoder_for(
    head: Head,
    tensors: Sequence[Array],
    quantization: ArrayLike | None,
    input_shape: Shape | None,
    selection: Selection,
) -> Decoder:
    """Making a decoder takes longer than using it, so each is kept for the frames that follow."""
    layouts = [(tensor.shape, tensor.strides, tensor.dtype) for tensor in tensors]
    scales = None if quantization is None else tuple(map(id, encodings_of(tensors, quantization)))
    key: object = (head, input_shape, selection, scales, *layouts)
    try:
        return _decoders[key]
    except KeyError:
        pass
    except TypeError:  # a head that holds an array cannot be a key
        key = None
    decoder = Decoder(head, tensors, quantization, input_shape, selection)
    # Outputs that overlap in this call need not in the next, so `locate` could have been misled.
    distinct = not any(np.shares_memory(a, b) for a, b in combinations(tensors, 2))
    is_all_fields = vars(head).keys() <= {field.name for field in dataclasses.fields(head)}
    if key and decoder.reusable and distinct and is_all_fields:
        if sum(each.size for each in list(_decoders.values())) > CACHE_BYTES:
            _decoders.clear()
        _decoders[key] = decoder
    return decoder
