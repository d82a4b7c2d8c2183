"""torchmetrics' lists of dicts as a few flat tensors for each batch, and those as tables."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch

from detkit._core.arrays import Array, as_ids
from detkit._core.errors import InputError
from detkit.geometry.masks import Masks, as_masks
from detkit.tables import Detections, GroundTruth

Dicts = Sequence[Mapping[str, Any]]
SIDES = ("preds", "target")


def empty_columns(iou_types: Sequence[str]) -> dict[str, Any]:
    """Each column without rows. Types are fixed, since all processes must gather the same."""
    whole, real = torch.empty(0, dtype=torch.int64), torch.empty(0, dtype=torch.float64)
    shared = {"counts": whole, "labels": whole}
    if "bbox" in iou_types:
        shared["xywh"] = real.reshape(0, 4)
    if "segm" in iou_types:
        shared |= {"spans": whole.int().reshape(0, 2), "mask_sizes": whole.reshape(0, 3)}
    columns = {f"{side}_{name}": empty for side in SIDES for name, empty in shared.items()}
    columns |= {"preds_scores": real, "target_iscrowd": real, "target_area": real}
    return {name: empty.cpu() for name, empty in columns.items()}


def columns_of(
    preds: Dicts, target: Dicts, iou_types: Sequence[str], box_format: str
) -> dict[str, Any]:
    """One batch as new tensors on the CPU. Only `*_counts` has a row for each image."""
    found, truth = _Side(preds, "preds"), _Side(target, "target")
    if len(preds) != len(target):
        raise InputError(
            f"preds and target must have the same length; got {len(preds)} and {len(target)}"
        )
    columns = {
        "preds_scores": found.numbers("scores"),
        "target_iscrowd": truth.optional("iscrowd"),
        "target_area": truth.optional("area"),
    }
    for side in (found, truth):
        own = {"counts": torch.from_numpy(np.array(side.counts, np.int64)), "labels": side.labels()}
        if "bbox" in iou_types:
            own["xywh"] = side.xywh(box_format)
        if "segm" in iou_types:
            own |= side.masks()
        columns |= {f"{side.name}_{name}": column for name, column in own.items()}
    return columns


class _Side:
    def __init__(self, dicts: Dicts, name: str) -> None:
        if not isinstance(dicts, Sequence):
            raise InputError(f"{name} must be a list with a dict for each image")
        self.dicts, self.name = dicts, name
        self.counts = self._lengths("labels", self._values("labels"))

    def _values(self, key: str) -> list[Any]:
        try:
            return [each[key] for each in self.dicts]
        except (KeyError, TypeError, IndexError):
            raise InputError(f"each of {self.name} must be a dict with the key {key!r}") from None

    def _lengths(self, key: str, parts: list[Any]) -> list[int]:
        try:
            return [part.shape[0] for part in parts]
        except (AttributeError, IndexError):
            raise InputError(
                f"{key!r} in {self.name} must be a tensor with a row for each object"
            ) from None

    def _filled(self, key: str, parts: list[Any]) -> list[Any]:
        """Those of images with objects: an empty tensor's type and shape mean nothing."""
        lengths = self._lengths(key, parts)
        if lengths != self.counts:
            image = int(np.not_equal(lengths, self.counts).argmax())
            raise InputError(
                f"image {image} of {self.name} has {self.counts[image]} labels, but {key!r} has "
                f"the length {lengths[image]}"
            )
        return list(compress(parts, lengths))

    def _joined(self, key: str, parts: list[Any], row_shape: tuple[int, ...] = ()) -> Any:
        parts = self._filled(key, parts)
        try:
            joined = torch.cat(parts or [torch.empty(0, *row_shape)]).detach().cpu()
        except (RuntimeError, TypeError) as error:
            raise InputError(
                f"each {key!r} in {self.name} must be a tensor, with rows of one shape: {error}"
            ) from None
        if joined.shape[1:] != row_shape:
            raise InputError(
                f"{key!r} in {self.name} must have rows of shape {row_shape}, not "
                f"{tuple(joined.shape[1:])}"
            )
        return joined

    def labels(self) -> Any:
        return torch.from_numpy(as_ids(self._joined("labels", self._values("labels")), "labels"))

    def numbers(self, key: str) -> Any:
        return self._joined(key, self._values(key)).double()

    def optional(self, key: str) -> Any:
        """Zeros for the images that lack it."""
        has_key = [key in each for each in self.dicts]
        if not any(has_key):
            return torch.from_numpy(np.zeros(sum(self.counts)))
        parts = [
            each[key] if key in each else torch.zeros_like(each["labels"]) for each in self.dicts
        ]
        return self._joined(key, parts).double()

    def xywh(self, box_format: str) -> Any:
        """Rounded in the boxes' own type, as torchmetrics does: a last bit can decide a match."""
        boxes = self._joined("boxes", self._values("boxes"), (4,))
        if box_format == "cxcywh":
            centers, halves = boxes[:, :2], boxes[:, 2:] / 2
            boxes = torch.cat([centers - halves, centers + halves], dim=1)
        if box_format != "xywh":
            left, top, right, bottom = boxes.unbind(dim=1)
            right.sub_(left)
            bottom.sub_(top)
        return boxes.double()

    def masks(self) -> dict[str, Any]:
        """`mask_sizes` has each mask's height, width and number of spans."""
        parts = [as_masks(each) for each in self._filled("masks", self._values("masks"))]
        masks = Masks.concatenate([Masks.from_edges([], []), *parts])
        sizes = np.column_stack([masks.shapes, np.diff(masks.bounds)]).astype(np.int64)
        return {"spans": torch.from_numpy(masks.spans), "mask_sizes": torch.from_numpy(sizes)}


def tables_of_columns(
    columns: Mapping[str, Array], images: Array, iou_types: Sequence[str]
) -> tuple[GroundTruth, Detections]:
    """From the columns of all batches, and each image's id."""
    found, truth = (_shapes(columns, side, iou_types) for side in SIDES)
    own_areas = truth["masks"].areas if "segm" in iou_types else truth["boxes"][:, 2:].prod(axis=1)
    areas = np.where(columns["target_area"] > 0, columns["target_area"], own_areas)
    if "bbox" in iou_types:  # as in pycocotools, a box of negative size is never found
        truth["boxes"] = truth["boxes"].clip([-np.inf, -np.inf, 0, 0])
    return GroundTruth(
        **truth,
        image_ids=images.repeat(columns["target_counts"]),
        crowd=columns["target_iscrowd"] != 0,
        ignore=areas < 0,
        areas=np.abs(areas),
        all_image_ids=np.sort(images),
    ), Detections(
        **found, image_ids=images.repeat(columns["preds_counts"]), scores=columns["preds_scores"]
    )


def _shapes(columns: Mapping[str, Array], side: str, iou_types: Sequence[str]) -> dict[str, Any]:
    shapes: dict[str, Any] = {"boxes": None, "classes": columns[f"{side}_labels"]}
    if "bbox" in iou_types:
        shapes |= {"boxes": columns[f"{side}_xywh"], "box_format": "xywh"}
    if "segm" in iou_types:
        sizes = columns[f"{side}_mask_sizes"]
        ends = sizes[:, 2].cumsum()
        bounds = np.column_stack([ends - sizes[:, 2], ends])
        shapes["masks"] = Masks(columns[f"{side}_spans"], bounds, sizes[:, :2].copy())
    return shapes
