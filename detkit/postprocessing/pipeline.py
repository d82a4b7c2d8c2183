"""Decode, suppress, and map back to the image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import INT64, Array, ArrayLike, as_cap, as_fraction, as_ids
from detkit._core.errors import InputError
from detkit._core.threads import thread_map
from detkit._kernels.decoding import collect
from detkit._kernels.nms import nms_of_best
from detkit.geometry.nms import ONE_CLASS
from detkit.heads import Head
from detkit.postprocessing.decoder import Selection, decoder_for
from detkit.postprocessing.resize import Resize
from detkit.postprocessing.tensors import as_tensors
from detkit.tables import Detections

AS_THEY_ARE = Resize(1, 1, scale=1).inverses[0]
THREADS_FROM = 2_000_000  # values in the batch; below that, waking a thread costs what it saves


class Suppression(NamedTuple):
    iou_threshold: float
    class_agnostic: bool
    max_candidates: int
    max_detections: int

    def keep(self, boxes: Array, scores: Array, classes: Array, class_count: int) -> Array:
        if self.class_agnostic:
            classes, class_count = ONE_CLASS, 1
        caps = self.max_candidates, self.max_detections
        return nms_of_best(boxes, scores, classes, class_count, self.iou_threshold, *caps)


def postprocess(
    outputs: ArrayLike,
    head: Head | str,
    *,
    score_threshold: float = 0.25,
    iou_threshold: float = 0.45,
    multi_label: bool = False,
    class_agnostic: bool = False,
    classes: ArrayLike | None = None,
    max_candidates: int | None = None,
    max_detections: int | None = 300,
    resize: Resize | Sequence[Resize] | None = None,
    clip: bool = True,
    image_ids: ArrayLike | None = None,
) -> Detections:
    """Detections from a detector's raw outputs: by image, best score first.

    - `outputs`: one array or several, batch first. `head`: a `detkit.heads` object, or its name.
    - A box is a candidate under its best class, or with `multi_label` under every class, whose
      score is greater than `score_threshold`. `classes` then keeps only those listed.
    - The best `max_candidates` of an image enter NMS, which runs within each class unless
      `class_agnostic`; the best `max_detections` leave it. None is no cap.
    - `resize`, one or one for each image, maps boxes back to the image, and clips them unless
      `clip` is False. Without it they are in input pixels, unclipped.
    - `image_ids` names the images; by default each has its index in the batch.
    """
    suppression = Suppression(
        as_fraction(iou_threshold, "iou_threshold"),
        class_agnostic,
        as_cap(max_candidates, "max_candidates"),
        as_cap(max_detections, "max_detections"),
    )
    selection = _selection(score_threshold, multi_label, classes)
    return _run(outputs, head, selection, suppression, resize, clip, image_ids)


def decode(
    outputs: ArrayLike,
    head: Head | str,
    *,
    score_threshold: float = 0.25,
    multi_label: bool = False,
    classes: ArrayLike | None = None,
    resize: Resize | Sequence[Resize] | None = None,
    clip: bool = True,
    image_ids: ArrayLike | None = None,
) -> Detections:
    """`postprocess` without NMS or caps: every candidate, by image, row and class."""
    selection = _selection(score_threshold, multi_label, classes)
    return _run(outputs, head, selection, None, resize, clip, image_ids)


def _selection(score_threshold: float, multi_label: bool, classes: ArrayLike | None) -> Selection:
    if classes is not None:
        wanted = as_ids(list(classes) if isinstance(classes, set) else classes, "classes")
        if wanted.dtype != INT64:
            raise InputError("classes must be the model's class numbers, not names")
        classes = tuple(wanted.ravel().tolist())
    return Selection(as_fraction(score_threshold, "score_threshold"), bool(multi_label), classes)


def _run(
    outputs: ArrayLike,
    head: Head | str,
    selection: Selection,
    suppression: Suppression | None,
    resize: Resize | Sequence[Resize] | None,
    clip: bool,
    image_ids: ArrayLike | None,
) -> Detections:
    tensors = as_tensors(outputs)
    resizes = [resize] if resize is None or isinstance(resize, Resize) else _checked(resize)
    decoders = [
        decoder_for(head, tensors, each.input_shape if each else None, selection)
        for each in resizes or [None]
    ]
    batch_size, flats = decoders[0].batch_size, decoders[0].flatten(tensors)
    if len(resizes) not in (1, batch_size):
        raise InputError(f"the batch has {batch_size} images, but resize has {len(resizes)}")

    def detect(image: int) -> tuple[Array, Array, Array]:
        own = image if len(resizes) > 1 else 0
        decoder, undo = decoders[own], resizes[own]
        boxes, scores, classes = decoder.candidates(flats, image)
        if suppression is None:
            keep = np.arange(len(scores))
        else:
            keep = suppression.keep(boxes, scores, classes, decoder.class_count)
        inverse = AS_THEY_ARE if undo is None else undo.inverses[1 if clip else 0]
        return collect(boxes, scores, classes, keep, inverse)

    if batch_size == 1:
        boxes, scores, classes = detect(0)
        counts: ArrayLike = len(scores)
    else:
        is_large = sum(map(len, flats)) >= THREADS_FROM
        parts = thread_map(detect, range(batch_size), worthwhile=is_large)
        nothing = np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, INT64)
        boxes, scores, classes = map(np.concatenate, zip(nothing, *parts, strict=True))
        counts = [len(part[1]) for part in parts]
    ids = _image_ids(image_ids, batch_size).repeat(counts)
    return Detections._unchecked(boxes=boxes, scores=scores, classes=classes, image_ids=ids)


def _checked(resizes: Sequence[Resize]) -> Sequence[Resize | None]:
    if not isinstance(resizes, Sequence) or not all(isinstance(each, Resize) for each in resizes):
        raise InputError(
            f"resize must be a Resize, or a list of one for each image; got {resizes!r}"
        )
    return resizes


def _image_ids(image_ids: ArrayLike | None, batch_size: int) -> Array:
    ids = np.arange(batch_size) if image_ids is None else as_ids(image_ids, "image_ids")
    if ids.size != batch_size:
        raise InputError(f"the batch has {batch_size} images, but image_ids has {ids.size}")
    return ids
