"""Decode, suppress, and map back to the image."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from detkit._core.arrays import Array, ArrayLike, Shape, as_cap, as_fraction, as_ids
from detkit._core.errors import InputError, check_choice
from detkit._core.threads import thread_map
from detkit._kernels.decoding import collect
from detkit.heads import Head, named
from detkit.postprocessing.branches import AngleDecoder, Frame
from detkit.postprocessing.decoder import decoder_for
from detkit.postprocessing.resize import Resize
from detkit.postprocessing.selection import ScoreThreshold, Selection
from detkit.postprocessing.suppression import METHODS, Suppression
from detkit.postprocessing.tensors import as_tensors
from detkit.tables import Detections

AS_THEY_ARE = Resize(1, 1, scale=1).inverses[0]
DEFAULT_IOU = 0.45
THREADS_FROM = 4  # parts of a batch; below that, waking a thread costs what it saves
LARGE_IMAGE = 150_000  # values
_default_head = cache(named)


class BatchSizeError(InputError):
    """There is not one id for each image."""


def postprocess(
    outputs: ArrayLike,
    head: Head | str,
    *,
    score_threshold: ScoreThreshold = 0.25,
    iou_threshold: float = DEFAULT_IOU,
    multi_label: bool = False,
    class_agnostic: bool = False,
    classes: ArrayLike | None = None,
    max_candidates: int | None = None,
    max_detections: int | None = 300,
    resize: Resize | Sequence[Resize] | None = None,
    clip: bool = True,
    image_ids: ArrayLike | None = None,
    quantization: ArrayLike | None = None,
    method: str = "greedy",
    sigma: float = 0.5,
) -> Detections:
    """Detections from a detector's raw outputs: by image, best score first.

    - `outputs`: one array or several, batch first. `head`: a `detkit.heads` object, or its name.
    - A box is a candidate under its best class, or with `multi_label` under every class, whose
      score is greater than `score_threshold`. `classes` then keeps only those listed.
    - `score_threshold` may be a list or a mapping with one for each class; None leaves a class out.
    - The best `max_candidates` of an image enter NMS, which runs within each class unless
      `class_agnostic`; the best `max_detections` leave it. None is no cap.
    - `resize`, one or one for each image, maps boxes back to the image, and clips them unless
      `clip` is False. Without it they are in input pixels, unclipped.
    - `image_ids` names the images; by default each has its index in the batch.
    - `quantization` is the (scale, zero point) of an integer output, or one for each output.
    - `method` is the kind of NMS: "greedy", "diou", "darknet", "soft-linear", or "soft-gaussian"
      with its `sigma`. Heads without NMS ignore it, and `iou_threshold`.
    """
    selection = Selection.of(score_threshold, multi_label, classes)
    if method != "greedy":
        check_choice("method", method, METHODS)
    suppression = Suppression(
        method,
        as_fraction(iou_threshold, "iou_threshold"),
        sigma,
        selection.score_threshold,
        class_agnostic,
        as_cap(max_candidates, "max_candidates"),
        as_cap(max_detections, "max_detections"),
    )
    return _run(outputs, head, selection, suppression, resize, clip, image_ids, quantization)


def decode(
    outputs: ArrayLike,
    head: Head | str,
    *,
    score_threshold: ScoreThreshold = 0.25,
    multi_label: bool = False,
    classes: ArrayLike | None = None,
    resize: Resize | Sequence[Resize] | None = None,
    clip: bool = True,
    image_ids: ArrayLike | None = None,
    quantization: ArrayLike | None = None,
) -> Detections:
    """`postprocess` without NMS or caps: every candidate, by image, row and class."""
    selection = Selection.of(score_threshold, multi_label, classes)
    return _run(outputs, head, selection, None, resize, clip, image_ids, quantization)


def classes_of(
    outputs: ArrayLike, head: Head, quantization: ArrayLike | None, resize: Resize | None
) -> range | None:
    """The model's class numbers; None where its rows name their own."""
    input_shape, selection = resize.input_shape if resize else None, Selection.of(1.0, False, None)
    return decoder_for(
        head, as_tensors(outputs, head), quantization, input_shape, selection
    ).classes


def _run(
    outputs: ArrayLike,
    head: Head | str,
    selection: Selection,
    suppression: Suppression | None,
    resize: Resize | Sequence[Resize] | None,
    clip: bool,
    image_ids: ArrayLike | None,
    quantization: ArrayLike | None,
) -> Detections:
    if type(head) is str:
        head = _default_head(head)
    elif not isinstance(head, Head):
        head = named(head)
    tensors = as_tensors(outputs, head)
    if resize is None or isinstance(resize, Resize):
        resizes: Sequence[Resize | None] = (resize,)
        decoders = [
            decoder_for(
                head, tensors, quantization, resize.input_shape if resize else None, selection
            )
        ]
    else:
        resizes = _checked(resize)
        if not resizes and not any(tensor.size for tensor in tensors):
            return Detections(np.empty((0, 4), np.float32), np.empty(0, np.float32))
        shapes: list[Shape | None] = [each.input_shape for each in resize] or [None]
        by_shape = {
            each: decoder_for(head, tensors, quantization, each, selection) for each in set(shapes)
        }
        decoders = [by_shape[each] for each in shapes]
    batch_size, flats = decoders[0].batch_size, decoders[0].flatten(tensors)
    if len(resizes) not in (1, batch_size):
        raise InputError(f"the batch has {batch_size} images, but resize has {len(resizes)}")
    ids = None if image_ids is None else _image_ids(image_ids, batch_size)
    if suppression and not decoders[0].uses_nms:
        suppression = suppression.as_caps_alone(decoders[0].most_detections)

    def detect(first: int, count: int) -> Detections:
        own = first if len(resizes) > 1 else 0
        decoder, undo = decoders[own], resizes[own : own + count]
        inverses = _inverses(undo, clip)
        boxes, scores, classes, starts, values = candidates = decoder.candidates(
            flats, first, count
        )
        if suppression is None:
            keep = np.arange(len(scores))
        else:
            polygons = (
                values if decoder.uses_nms and isinstance(decoder.branch, AngleDecoder) else None
            )
            keep, scores = suppression.apply(candidates, decoder.class_count, inverses, polygons)
            if selection.by_class and suppression.is_soft:  # a score may have fallen below its own
                keep = keep[scores[keep] > selection.thresholds(classes[keep])]
        kept = collect(boxes, scores, classes, keep, starts, inverses)
        images = kept[3] + first if first else kept[3]
        found = Detections._unchecked(
            boxes=kept[0],
            scores=kept[1],
            classes=kept[2],
            image_ids=images if ids is None else ids.take(images),
        )
        if suppression is None and undo[0] and clip:
            unclipped = collect(boxes, scores, classes, keep, starts, _inverses(undo, False))[0]
            found = found._replace(unclipped=unclipped)
        if decoder.branch and values is not None:
            frame = Frame(flats, first, decoder.input_shape, undo[0], inverses[0])
            return found._replace(**decoder.branch.columns(values[keep], found.boxes, frame))
        return found

    if batch_size == 1:
        return detect(0, 1)

    def detect_from(first: int) -> Detections:
        images = range(first, min(first + step, batch_size))
        try:
            return detect(first, len(images))
        except InputError:
            for image in images:  # alone, the one at fault is named
                detect(image, 1)
            raise

    step = decoders[0].images_at_once if len(set(decoders)) == 1 else 1
    firsts = range(0, batch_size, step)
    # Other heads spend an image's time in Python, where threads only get in each other's way.
    is_large = step > 1 or sum(map(len, flats)) >= LARGE_IMAGE * batch_size
    parts = thread_map(detect_from, firsts, worthwhile=is_large and len(firsts) >= THREADS_FROM)
    return parts[0] if len(parts) == 1 else Detections.concatenate(parts)


def _inverses(resizes: Sequence[Resize | None], clip: bool) -> Array:
    if len(resizes) > 1:
        return np.concatenate([_inverses([each], clip) for each in resizes])
    return resizes[0].inverses[1 if clip else 0] if resizes[0] else AS_THEY_ARE


def _checked(resizes: Sequence[Resize]) -> Sequence[Resize]:
    if not isinstance(resizes, Sequence) or not all(isinstance(each, Resize) for each in resizes):
        raise InputError(
            f"resize must be a Resize, or a list of one for each image; got {resizes!r}"
        )
    return resizes


def _image_ids(image_ids: ArrayLike, batch_size: int) -> Array:
    ids = as_ids(image_ids, "image_ids").ravel()
    if ids.size != batch_size:
        raise BatchSizeError(f"the batch has {batch_size} images, but image_ids has {ids.size}")
    return ids
