"""One call's outputs, on their way to detections: decode, suppress, and map back to the image."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_ids
from detkit._core.errors import InputError
from detkit._core.threads import get_num_threads, thread_map
from detkit._kernels.decoding import collect
from detkit.heads import Head, named
from detkit.postprocessing.decoding.branches import AngleDecoder, Frame
from detkit.postprocessing.decoding.decoder import Decoder, decoder_for
from detkit.postprocessing.decoding.levels import Candidates
from detkit.postprocessing.decoding.selection import Selection
from detkit.postprocessing.decoding.tensors import NotAViewError, as_tensors
from detkit.postprocessing.resize import AS_THEY_ARE, Resize
from detkit.postprocessing.suppression import Suppression
from detkit.tables.class_maps import ClassMap, relabel
from detkit.tables.detections import DecodedDetections, Detections
from detkit.tables.ids import ClassNames
from detkit.tables.origin import Origin

THREADS_FROM = 4  # parts of a batch; below that, waking a thread costs what it saves
LARGE_PART = 8  # images; more would save no time, and hold more candidates at once
LARGE_IMAGE = 150_000  # values
DECODED = Origin(options={"box_format": "xyxy", "normalized": False})
_default_head = cache(named)


class BatchSizeError(InputError):
    """There is not one id for each image."""


class Batch:
    """`resizes` and `decoders` have one entry for each image, or one for all."""

    def __init__(
        self,
        outputs: ArrayLike,
        head: Head | str,
        selection: Selection,
        resize: Resize | Sequence[Resize] | None,
        quantization: ArrayLike | None,
        image_ids: ArrayLike | None = None,
    ) -> None:
        if not isinstance(head, Head):
            head = _default_head(head) if type(head) is str else named(head)
        tensors, quantization = as_tensors(outputs, head, quantization)
        self.selection = selection
        self.resizes = (
            [resize] if resize is None or isinstance(resize, Resize) else _checked(resize)
        )
        try:
            self.decoders = self._decoders(head, tensors, quantization)
        except NotAViewError:  # a head's `reshape` may have to copy an output that has gaps
            tensors = [tensor.copy() for tensor in tensors]
            self.decoders = self._decoders(head, tensors, quantization)
        self.size = self.decoders[0].batch_size if self.decoders else len(tensors[0])
        if len(self.resizes) not in (1, self.size):
            raise InputError(
                f"the batch has {self.size} images, but resize has {len(self.resizes)}"
            )
        self.flats = self.decoders[0].flatten(tensors) if self.decoders else []
        self.ids = None if image_ids is None else as_ids(image_ids, "image_ids").ravel()
        if self.ids is not None and len(self.ids) != self.size:
            raise BatchSizeError(
                f"the batch has {self.size} images, but image_ids has {len(self.ids)}"
            )

    def detections(self, suppression: Suppression | None, clip: bool) -> Detections:
        if self.size == 1:
            return self._detect(0, 1, suppression, clip)
        step = self._images_in_a_part()

        def detect_from(first: int) -> Detections:
            count = min(step, self.size - first)
            try:
                return self._detect(first, count, suppression, clip)
            except InputError:  # alone, the one at fault is named, and no other is suspected
                images = range(first, first + count)
                return Detections.concatenate(
                    self._detect(image, 1, suppression, clip) for image in images
                )

        firsts = range(0, self.size, step)
        # A small image by itself spends its time in Python, where threads get in each other's way.
        is_large = step > 1 or sum(map(len, self.flats)) >= LARGE_IMAGE * self.size
        parts = thread_map(detect_from, firsts, worthwhile=is_large and len(firsts) >= THREADS_FROM)
        return parts[0] if len(parts) == 1 else Detections.concatenate(parts)

    def relabeled(
        self, found: Detections, class_map: ClassMap | None, class_names: ClassNames | None
    ) -> Detections:
        if class_map is None and class_names is None:
            return found
        own = self.decoders[0].classes if self.decoders else None
        classes, names = relabel(found.classes, own, class_map, class_names)
        return found.replace_unchecked(classes=classes, class_names=names)

    def _decoders(
        self, head: Head, tensors: Sequence[Array], quantization: ArrayLike | None
    ) -> list[Decoder]:
        shapes = [each.input_shape if each else None for each in self.resizes]
        return [decoder_for(head, tensors, quantization, each, self.selection) for each in shapes]

    def _images_in_a_part(self) -> int:
        """They share their calls, as long as every thread still gets its parts."""
        if len(set(self.decoders)) != 1 or not self.decoders[0].takes_many:
            return 1
        share = self.size // max(2 * get_num_threads(), THREADS_FROM)
        return max(min(share, LARGE_PART), self.decoders[0].images_at_once)

    def _detect(
        self, first: int, count: int, suppression: Suppression | None, clip: bool
    ) -> Detections:
        own = first if len(self.resizes) > 1 else 0
        decoder, resizes = self.decoders[own], self.resizes[own : own + count]
        candidates = decoder.candidates(self.flats, first, count)
        inverses = _inverses(resizes, clip)
        if suppression is None:
            keep, scores = np.arange(len(candidates.scores)), candidates.scores
        else:
            keep, scores = self._survivors(candidates, decoder, suppression, inverses)

        columns = candidates.boxes, scores, candidates.classes, keep, candidates.starts
        boxes, scores, classes, images = collect(*columns, first, inverses)
        ids = images if self.ids is None else self.ids.take(images)
        are_candidates = suppression is None and decoder.uses_nms
        kind = DecodedDetections if are_candidates else Detections
        found = kind.unchecked(
            boxes=boxes, scores=scores, classes=classes, image_ids=ids, origin=DECODED
        )
        if are_candidates and resizes[0] and clip:
            found = found.replace_unchecked(
                unclipped=collect(*columns, first, _inverses(resizes, False))[0]
            )
        if decoder.branch and candidates.branch is not None:
            inverse = inverses[0]
            if len(inverses) > 1:  # each row gets its image's
                inverse = inverses[images - first, :, None].swapaxes(0, 1)
            frame = Frame(self.flats, first, decoder.input_shape, resizes[0], inverse)
            return found.replace_unchecked(
                **decoder.branch.columns(candidates.branch[keep], boxes, frame)
            )
        return found

    def _survivors(
        self, candidates: Candidates, decoder: Decoder, suppression: Suppression, inverses: Array
    ) -> tuple[Array, Array]:
        if not decoder.uses_nms:
            return suppression.as_caps_alone(decoder.most_detections).apply(candidates, 1, inverses)
        polygons = candidates.branch if isinstance(decoder.branch, AngleDecoder) else None
        class_count = decoder.class_count
        if decoder.classes is None:  # the rows name their own
            class_count = int(candidates.classes.max(initial=0)) + 1
        if decoder.most_detections < suppression.max_detections:
            suppression = suppression._replace(max_detections=decoder.most_detections)
        keep, scores = suppression.apply(candidates, class_count, inverses, polygons)
        if self.selection.by_class and suppression.is_soft:  # a score may have fallen below its own
            keep = keep[scores[keep] > self.selection.thresholds(candidates.classes[keep])]
        return keep, scores


def first_decoder(
    outputs: ArrayLike, head: Head, resize: Resize | None, quantization: ArrayLike | None
) -> Decoder:
    """It knows what only the outputs can tell: the model's classes, and whether it needs NMS."""
    return Batch(outputs, head, Selection.of(1.0, False, None), resize, quantization).decoders[0]


def _inverses(resizes: Sequence[Resize | None], clip: bool) -> Array:
    if len(resizes) == 1:
        return resizes[0].inverses[1 if clip else 0] if resizes[0] else AS_THEY_ARE
    return np.concatenate([_inverses([each], clip) for each in resizes])


def _checked(resizes: Sequence[Resize]) -> Sequence[Resize | None]:
    if not isinstance(resizes, Sequence) or not all(isinstance(each, Resize) for each in resizes):
        raise InputError(
            f"resize must be a Resize, or a list of one for each image; got {resizes!r}"
        )
    return resizes
