"""Ultralytics' `Results`, each of one image."""

import re
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from detkit._core.arrays import Array, Shape, as_array
from detkit._core.errors import InputError
from detkit.formats.in_memory.source import ImageDicts, ImageSource, add_names, all_have, as_list
from detkit.geometry.masks import Masks, as_masks
from detkit.tables.ids import Id

MADE_UP_NAME = re.compile(r"(image\d+\.jpg)?")  # for an image that it was given as an array


def recognize(source: Any) -> bool:
    return all_have(source, "orig_shape", "names", "boxes", "obb")


def without_pixels(entry: Any) -> Any:
    """`Results` hold their image, and a stream is used so as not to keep those."""
    if not hasattr(entry, "orig_img"):
        return entry
    return SimpleNamespace(**vars(entry) | {"orig_img": None})


def read(source: Any) -> ImageDicts:
    results = as_list(source)
    names: dict[Id, str] = {}
    for index, result in enumerate(results):
        if not index or result.names != results[0].names:
            own = result.names or {}
            add_names(names, own.items() if isinstance(own, dict) else enumerate(own), index)
    paths = [str(result.path or "") for result in results]
    # The frames of a video all have its path.
    are_files = len(set(paths)) == len(paths) and not all(map(MADE_UP_NAME.fullmatch, paths))
    return ImageDicts(
        list(map(_as_dict, results)),
        "xyxy",
        names or None,
        paths if are_files else None,
        np.array([result.orig_shape for result in results], np.int64),
    )


def _as_dict(result: Any) -> dict[str, Any]:
    found = result.boxes if result.obb is None else result.obb
    if found is None:
        raise InputError("these Results have no boxes: they are not a detector's")
    rows = as_array(found.data, "boxes")  # a tracker's id comes before the last two columns
    columns = {"boxes": rows[:, :4], "scores": rows[:, -2], "labels": rows[:, -1]}
    if result.obb is not None:
        return columns | {"boxes": found.xyxy, "polygons": found.xyxyxyxy}
    if result.keypoints is not None:
        columns["keypoints"] = result.keypoints.data
    if result.masks is None:
        return columns
    return columns | {"masks": partial(_on_image, result.masks, tuple(result.orig_shape))}


def _on_image(masks: Any, shape: Shape) -> Masks:
    """Without `retina_masks` they are of the letterboxed input, though the boxes are not."""
    pixels = as_array(masks.data, "masks")
    if pixels.shape[1:] == shape:
        return as_masks(pixels > 0.5)
    scale = min(pixels.shape[1] / shape[0], pixels.shape[2] / shape[1])
    (above, below, down), (left, right, across) = (
        _neighbors(padded, side, scale)
        for padded, side in zip(pixels.shape[1:], shape, strict=True)
    )
    parts = []
    for mask in pixels:
        rows = mask[above] * (1 - down[:, None]) + mask[below] * down[:, None]
        parts.append(as_masks([rows[:, left] * (1 - across) + rows[:, right] * across > 0.5]))
    return Masks.concatenate(parts)


def _neighbors(padded: int, side: int, scale: float) -> tuple[Array, Array, Array]:
    """For each pixel of one side of the image: the two of the mask that it lies between, and the
    weight of the second."""
    length = max(round(side * scale), 1)
    places = ((np.arange(side) + 0.5) * length / side - 0.5).clip(0, length - 1)
    places += (padded - length) // 2
    return places.astype(int), np.ceil(places).astype(int), (places % 1).astype(np.float32)


SOURCE = ImageSource("Ultralytics' Results", recognize, read)
