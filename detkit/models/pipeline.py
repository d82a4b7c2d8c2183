"""The steps from images to detections: prepare, infer and post-process."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array, Shape, as_ids
from detkit.heads import Head
from detkit.models.recipes import Recipe
from detkit.models.runtimes import Runtime
from detkit.postprocessing.batch import first_decoder
from detkit.postprocessing.decoding.decoder import Decoder
from detkit.postprocessing.pipeline import DEFAULT_IOU, decode, postprocess
from detkit.postprocessing.resize import Resize
from detkit.postprocessing.tiling.tiles import detect_tiled
from detkit.tables import Detections
from detkit.tables.ids import Id

DECODE_OPTIONS = inspect.signature(decode).parameters.keys()
DEFAULTS = inspect.signature(postprocess).parameters
STEPS = ("decoding", "inference", "post-processing")


def takes_nms(head: Head) -> bool:
    return head.USES_NMS or getattr(head, "nms", False)


class Stopwatch(dict[str, float]):
    """Seconds by step, for one thread's work."""

    @contextmanager
    def timing(self, step: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self[step] = self.get(step, 0) + perf_counter() - start


class Prepared(NamedTuple):
    tensor: Array
    resizes: list[Resize]
    """Of the images, which need not fill the batch."""


class Pipeline(NamedTuple):
    run: Callable[[Array], Any]
    head_name: str
    head: Head
    recipe: Recipe
    options: Mapping[str, Any]
    """For `postprocess`."""
    batch_size: int
    tile: Shape | None
    overlap: float
    file: Path | None = None
    metadata: str = ""
    """Whose metadata the file holds."""
    suppresses: bool = True
    """False gives the candidates before NMS."""

    @property
    def nms_iou(self) -> float:
        return float(self.options.get("iou_threshold", DEFAULT_IOU))

    @property
    def description(self) -> str:
        model = f"head {self.head_name}"
        model += f", with {self.metadata} metadata" if self.metadata else ""
        if isinstance(self.run, Runtime):
            model = f"{self.file.name if self.file else ''} on {self.run.title}, {model}"
        before = str(self.recipe)
        if self.tile:
            before = f"tiles of {self.tile[0]}x{self.tile[1]}, {before}"
        score = self.options.get("score_threshold", DEFAULTS["score_threshold"].default)
        after = [
            f"scores above {score:g}"
            if isinstance(score, int | float)
            else "a threshold for each class"
        ]
        if takes_nms(self.head):
            after += ["multi-label"] if self.options.get("multi_label") else []
            if self.suppresses:
                after.append(f"NMS at IoU {self.nms_iou}")
        cap = self.options.get("max_detections", DEFAULTS["max_detections"].default)
        if self.suppresses and cap:
            after.append(f"at most {cap}" + (" a tile" if self.tile else ""))
        after += [] if self.options.get("clip", True) else ["unclipped"]
        return f"{model}; {before}; {', '.join(after)}"

    def prepare(self, images: Sequence[Array], threads: bool = True) -> Prepared:
        """One input tensor, for at most `batch_size` images."""
        resizes = [self.recipe.fit(image.shape[:2]) for image in images]
        tensor = self.recipe.new_tensor(self.batch_size, resizes[0].input_shape)
        for image, place in zip(images, tensor, strict=False):
            self.recipe.write(image, place, threads)
        tensor[len(images) :] = tensor[0]  # models often take full batches only
        return Prepared(tensor, resizes)

    def finish(
        self, prepared: Prepared, ids: Sequence[Id], watch: Stopwatch, threads: int | None = None
    ) -> Detections:
        with watch.timing("inference"):
            outputs = self._infer(prepared.tensor, threads)
        with watch.timing("post-processing"):
            resizes = prepared.resizes + prepared.resizes[:1] * (self.batch_size - len(ids))
            if self.suppresses:
                found = postprocess(outputs, self.head, resize=resizes, **self.options)
            else:
                options = {key: self.options[key] for key in self.options.keys() & DECODE_OPTIONS}
                found = decode(outputs, self.head, resize=resizes, **options)
            found = found if len(ids) == self.batch_size else found[found.image_ids < len(ids)]
            return found.replace_unchecked(image_ids=as_ids(ids, "image_ids")[found.image_ids])

    def _infer(self, tensor: Array, threads: int | None) -> Any:
        return self.run(tensor, threads) if isinstance(self.run, Runtime) else self.run(tensor)

    def detect(
        self, images: Sequence[Array], ids: Sequence[Id], watch: Stopwatch | None = None
    ) -> Detections:
        """Any number of images, on the calling thread."""
        watch = Stopwatch() if watch is None else watch
        if self.tile:
            parts = [self._tiled(*each, watch) for each in zip(images, ids, strict=True)]
        else:
            parts = []
            for first in range(0, len(images), self.batch_size):
                batch = slice(first, first + self.batch_size)
                with watch.timing("decoding"):
                    prepared = self.prepare(images[batch])
                parts.append(self.finish(prepared, list(ids[batch]), watch))
        return parts[0] if len(parts) == 1 else Detections.concatenate(parts)

    def _tiled(self, image: Array, image_id: Id, watch: Stopwatch) -> Detections:
        whole = self._replace(tile=None)
        return detect_tiled(
            image,
            lambda tiles: whole.detect(tiles, range(len(tiles)), watch),
            self.tile,
            overlap=self.overlap,
            image_id=image_id,
            batch_size=self.batch_size,
        )

    def decoder(self) -> Decoder:
        """From a run on a blank image."""
        tensor, resizes = self.prepare([np.zeros((*(self.recipe.input_shape or (64, 64)), 3), "B")])
        outputs, scales = self._infer(tensor, 1), self.options.get("quantization")
        return first_decoder(outputs, self.head, resizes[0], scales)
