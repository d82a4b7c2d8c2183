"""From a dict for each image to columns with a row for each box."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_array, as_boxes, as_ids
from detkit._core.errors import InputError
from detkit.formats.format import DETECTIONS, TRUTH
from detkit.formats.in_memory.source import ImageDicts, optional_field
from detkit.geometry.masks import Masks, as_masks
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import common_spelling
from detkit.tables.origin import ImageList
from detkit.tables.shapes import Deferred

SHAPE_KEYS = ("masks", "keypoints", "polygons")


class Stack:
    """One side's images. `box_format` is the user's, for those that do not know their own."""

    def __init__(self, images: ImageDicts, side: str, box_format: str) -> None:
        self.images, self.dicts, self.side = images, images.dicts, side
        self.box_format = images.box_format or box_format
        labels = [as_ids(each, "labels").ravel() for each in self._values("labels")]
        self.counts = [len(each) for each in labels]
        self.labels = np.concatenate(common_spelling(labels, "labels"))

    def has(self, key: str) -> bool:
        """Whether every image with objects has it."""
        pairs = zip(self.dicts, self.counts, strict=True)
        return all(each.get(key) is not None or not count for each, count in pairs)

    def mentions(self, key: str) -> bool:
        return any(each.get(key) is not None for each in self.dicts)

    def as_truth(self, ids: Array, has_ids: bool, shapes: Sequence[str]) -> GroundTruth:
        assert self.side == TRUTH
        images = self.images
        truth = GroundTruth(
            **self._common(ids, shapes),
            crowd=self._optional("iscrowd", default=0),
            ignore=self._optional("ignore", default=0),
            areas=self._optional("area"),
            all_image_ids=ids,
            image_shapes=images.shapes,
            image_names=images.file_names,
        )
        image_list = ImageList(len(images), has_ids, images.is_padded)
        origin = truth.origin._replace(warnings=images.warnings, image_list=image_list)
        return truth.replace_unchecked(origin=origin)

    def as_detections(self, ids: Array, shapes: Sequence[str]) -> Detections:
        assert self.side == DETECTIONS
        if not self.mentions("scores") and len(self.labels):
            raise InputError(
                "the detections have no 'scores': the ground truth comes first, and the detections "
                "second"
            )
        return Detections(**self._common(ids, shapes), scores=self._stacked("scores"))

    def deferred_masks(self) -> Deferred:
        """Scoring boxes should not pay for masks."""
        return Deferred(partial(_rows_of_masks, self), np.arange(len(self.labels)))

    def masks(self) -> Masks:
        parts = self._filled("masks", [_masks(each) for each in self._shapes("masks")])
        return Masks.concatenate(parts) if parts else as_masks([])

    def _values(self, key: str, may_lack: bool = False) -> list[Any]:
        values = [each.get(key) for each in self.dicts]
        lacking = [index for index, each in enumerate(values) if each is None]
        if lacking and not may_lack:
            raise InputError(f"image {lacking[0]} of the batch has no {key!r} in its {self.side}")
        return values

    def _shapes(self, key: str) -> list[Any]:
        """Libraries leave them out of an image without objects."""
        return [[] if each is None else each for each in self._values(key, may_lack=self.has(key))]

    def _filled(self, key: str, parts: list[Any]) -> list[Any]:
        """Those of images with objects: an empty list has no dtype or shape to agree on."""
        for index, (part, count) in enumerate(zip(parts, self.counts, strict=True)):
            if len(part) != count:
                raise InputError(
                    f"image {index} of the batch has {count} labels in its {self.side}, "
                    f"but {len(part)} {key}"
                )
        return [part for part in parts if len(part)]

    def _stacked(self, key: str) -> ArrayLike:
        convert = as_boxes if key == "boxes" else as_array
        values = self._shapes(key) if key in SHAPE_KEYS else self._values(key)
        parts = self._filled(key, [np.atleast_1d(convert(each, key)) for each in values])
        if len({part.shape[1:] for part in parts}) > 1:
            raise InputError(f"the images' {key} differ in shape")
        return np.concatenate(parts) if parts else []

    def _optional(self, field: str, default: float | None = None) -> ArrayLike | None:
        """Under any of its spellings. Without a default, all images or none must have it."""
        spellings = [key for key in set().union(*self.dicts) if optional_field(key) == field]
        keys = sorted(spellings, key=lambda key: (key != field, key))
        values = [next((each[key] for key in keys if key in each), None) for each in self.dicts]
        if all(
            value is None or not count for value, count in zip(values, self.counts, strict=True)
        ):
            return None
        parts = [
            np.full(0 if default is None else count, default, float)
            if value is None
            else np.atleast_1d(as_array(value, field))
            for value, count in zip(values, self.counts, strict=True)
        ]
        return np.concatenate(self._filled(field, parts))

    def _common(self, ids: Array, shapes: Sequence[str]) -> dict[str, Any]:
        has_boxes = not shapes or all("boxes" in each for each in self.dicts)
        return {
            "boxes": self._stacked("boxes") if has_boxes else None,
            "classes": self.labels,
            "image_ids": ids.repeat(self.counts),
            "box_format": self.box_format,
            "class_names": self.images.class_names,
            **{key: self.masks() if key == "masks" else self._stacked(key) for key in shapes},
        }


def _rows_of_masks(stack: Stack, rows: Array, _image_shapes: Array) -> Any:
    return stack.masks()[rows]


def _masks(values: Any) -> Masks:
    values = values() if isinstance(values, partial) else values
    if isinstance(values, Masks):
        return values
    if isinstance(values, list | tuple):
        return as_masks([each if isinstance(each, Mapping) else _binary(each) for each in values])
    return as_masks(_binary(values))


def _binary(values: Any) -> Any:
    """torchvision's masks are probabilities, which its own evaluation cuts at one half."""
    pixels = as_array(values, "masks")
    is_soft = pixels.dtype.kind == "f" and pixels.min(initial=0) >= 0 and pixels.max(initial=0) <= 1
    return pixels > 0.5 if is_soft else pixels
