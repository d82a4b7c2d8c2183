"""The optional columns that give an object more shape than a box."""

from typing import Any

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array, ArrayLike, as_floats, check_finite
from detkit._core.errors import InputError
from detkit.geometry.masks import as_masks
from detkit.geometry.polygons import to_polygons


def shape_columns(
    masks: ArrayLike | None, keypoints: ArrayLike | None, polygons: ArrayLike | None
) -> dict[str, Any]:
    """Those that are given, checked."""
    columns: dict[str, Any] = {}
    if masks is not None:
        columns["masks"] = as_masks(masks)
    if polygons is not None:
        columns["polygons"] = to_polygons(polygons, "polygons").copy()
    if keypoints is not None:
        columns["keypoints"] = _as_keypoints(keypoints)
    return columns


def _as_keypoints(values: ArrayLike) -> Array:
    points = as_floats(values, "keypoints")
    if points.shape == (0,) or (points.ndim == 2 and points.shape[1] % 3 == 0):  # as COCO has them
        points = points.reshape(len(points), points.shape[-1] // 3, 3)
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        raise InputError(f"keypoints must have shape (N, K, 3) or (N, K, 2), not {points.shape}")
    check_finite(points, "keypoints", MAX_COORDINATE)
    visible = np.ones((*points.shape[:2], 3 - points.shape[2]), points.dtype)
    return np.concatenate([points, visible], axis=2)


def enclosing_boxes(columns: dict[str, Any]) -> Array:
    if not columns:
        raise InputError("boxes may be None only beside masks, keypoints or polygons")
    name, column = next(iter(columns.items()))
    if name == "masks":
        boxes: Array = column.boxes
        return boxes
    points = column[..., :2]
    return np.hstack([points.min(axis=1, initial=np.inf), points.max(axis=1, initial=-np.inf)])
