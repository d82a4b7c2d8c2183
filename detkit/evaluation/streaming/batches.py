"""Tables from the lists of dicts that torchvision and torchmetrics use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_array, as_boxes, as_ids
from detkit._core.errors import InputError
from detkit.geometry.masks import Masks, as_masks
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import common_spelling, plain_id
from detkit.tables.shapes import COLUMN_OF

Dicts = Sequence[Mapping[str, Any]]


def ids_of_targets(targets: Dicts, image_ids: ArrayLike | None) -> Array | None:
    """None if the images have no ids."""
    if image_ids is None:
        stated = [target["image_id"] for target in targets if "image_id" in target]
        if not stated:
            return None
        image_ids = np.concatenate(
            common_spelling((as_ids(each, "image_id").ravel() for each in stated), "image_id")
        )
    ids = as_ids(image_ids, "image_ids").ravel()
    if len(ids) != len(targets):
        raise InputError(f"there are {len(targets)} images, but {len(ids)} image ids")
    return ids


def check_dicts(targets: object, outputs: object) -> None:
    for side in (targets, outputs):
        if not isinstance(side, list | tuple) or not all(
            isinstance(each, Mapping) for each in side
        ):
            raise InputError(
                "give a GroundTruth and Detections, or two lists with a dict for each image"
            )
    if len(targets) != len(outputs):  # type: ignore[arg-type]
        raise InputError("the two lists must have a dict for each image, and so the same length")


def check_same_images(targets: Dicts, outputs: Dicts) -> None:
    """Dicts are paired by position, so ids on both sides must agree."""
    for index, pair in enumerate(zip(targets, outputs, strict=True)):
        if all("image_id" in each for each in pair):
            first, second = (plain_id(as_ids(each["image_id"], "image_id").item()) for each in pair)
            if first != second:
                raise InputError(
                    f"image {index} of the batch is {first!r} in the ground truth, but "
                    f"{second!r} in the detections"
                )


def tables_of(
    targets: Dicts, outputs: Dicts, ids: Array, iou_type: str, box_format: str
) -> tuple[GroundTruth, Detections]:
    if any("scores" in each for each in targets) and not all("scores" in each for each in outputs):
        raise InputError("the ground truth comes first, and the detections second")
    objects, predictions = _Side(targets, "ground truth"), _Side(outputs, "detections")
    truth = GroundTruth(
        **objects.common(ids, iou_type, box_format),
        crowd=objects.optional("iscrowd", "crowd", default=0),
        ignore=objects.optional("ignore", "difficult", default=0),
        areas=objects.optional("area", "areas"),
        all_image_ids=ids,
    )
    return truth, Detections(
        **predictions.common(ids, iou_type, box_format), scores=predictions.stacked("scores")
    )


class _Side:
    def __init__(self, dicts: Dicts, name: str) -> None:
        self.dicts, self.name = dicts, name
        labels = [as_ids(each, "labels").ravel() for each in self._values("labels")]
        self.counts = [len(each) for each in labels]
        self.labels = np.concatenate(common_spelling(labels, "labels"))

    def _values(self, key: str) -> list[Any]:
        if lacking := [index for index, each in enumerate(self.dicts) if key not in each]:
            raise InputError(f"image {lacking[0]} of the batch has no {key!r} in its {self.name}")
        return [each[key] for each in self.dicts]

    def _filled(self, key: str, parts: list[Any]) -> list[Any]:
        """Those of images with objects: an empty list has no dtype or shape to agree on."""
        for index, (part, count) in enumerate(zip(parts, self.counts, strict=True)):
            if len(part) != count:
                raise InputError(
                    f"image {index} of the batch has {count} labels in its {self.name}, "
                    f"but {len(part)} {key}"
                )
        return [part for part in parts if len(part)]

    def stacked(self, key: str) -> ArrayLike:
        convert = as_boxes if key == "boxes" else as_array
        parts = self._filled(key, [np.atleast_1d(convert(each, key)) for each in self._values(key)])
        if len({part.shape[1:] for part in parts}) > 1:
            raise InputError(f"the images' {key} differ in shape")
        return np.concatenate(parts) if parts else []

    def optional(self, *keys: str, default: float | None = None) -> ArrayLike | None:
        """The first of these keys that each image has. Without a default, all or none must."""
        values = [next((each[key] for key in keys if key in each), None) for each in self.dicts]
        if all(
            value is None or not count for value, count in zip(values, self.counts, strict=True)
        ):
            return None
        parts = [
            np.full(count * (default is not None), default, float)
            if value is None
            else np.atleast_1d(as_array(value, keys[0]))
            for value, count in zip(values, self.counts, strict=True)
        ]
        return np.concatenate(self._filled(keys[0], parts))

    def common(self, ids: Array, iou_type: str, box_format: str) -> dict[str, Any]:
        key = COLUMN_OF.get(iou_type)
        has_boxes = key is None or all("boxes" in each for each in self.dicts)
        columns = {
            "boxes": self.stacked("boxes") if has_boxes else None,
            "classes": self.labels,
            "image_ids": ids.repeat(self.counts),
            "box_format": box_format,
        }
        if key == "masks":
            parts = self._filled(key, [_masks(each) for each in self._values(key)])
            columns[key] = Masks.concatenate(parts) if parts else []
        elif key:
            columns[key] = self.stacked(key)
        return columns


def _masks(values: Any) -> Masks:
    """torchvision's masks are probabilities, which its own evaluation cuts at one half."""
    if isinstance(values, Masks | list):
        return as_masks(values)
    pixels = as_array(values, "masks")
    is_soft = pixels.dtype.kind == "f" and pixels.min(initial=0) >= 0 and pixels.max(initial=0) <= 1
    return as_masks(pixels > 0.5 if is_soft else pixels)
