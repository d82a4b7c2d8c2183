"""The optional columns that give an object more shape than a box."""

import copy
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array, ArrayLike, as_floats, check_finite
from detkit._core.errors import InputError, check_choice
from detkit._kernels.keypoints import enclose_points
from detkit.geometry.masks import as_masks
from detkit.geometry.polygons import to_polygons

Column = TypeVar("Column")
COLUMN_OF = {"segm": "masks", "boundary": "masks", "keypoints": "keypoints", "obb": "polygons"}
"""The column that each iou_type compares."""


def column_for(iou_type: str) -> str | None:
    check_choice("iou_type", iou_type, ["bbox", *COLUMN_OF])
    return COLUMN_OF.get(iou_type)


class Deferred:
    """A column that is still coded, row by row: scoring boxes should not pay for masks."""

    __slots__ = ("decode", "inputs")

    def __init__(self, decode: Callable[..., Any], *inputs: Any) -> None:
        self.decode, self.inputs = decode, inputs

    def __getitem__(self, rows: Any) -> "Deferred":
        picked = (each[rows] for each in self.inputs)
        return Deferred(self.decode, *map(copy.copy, picked))  # a view would hold on to all rows


def decoded(column: Any) -> Any:
    return column.decode(*column.inputs) if isinstance(column, Deferred) else column


class ShapeColumn(Generic[Column]):
    """A table's optional column, decoded on first use if it is `Deferred`."""

    def __set_name__(self, table: type, name: str) -> None:
        self.name = name

    def __set__(self, table: object, value: object) -> None:
        raise AttributeError("tables are frozen")

    def __get__(self, table: object, kind: type | None = None) -> Column | None:
        value = None if table is None else vars(table).get(self.name)
        if isinstance(value, Deferred):
            value = vars(table)[self.name] = decoded(value)
        return value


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
        columns["keypoints"] = as_keypoints(keypoints).copy()
    return columns


def as_keypoints(values: ArrayLike) -> Array:
    points = as_floats(values, "keypoints")
    if points.shape == (0,) or (points.ndim == 2 and points.shape[1] % 3 == 0):  # as COCO has them
        points = points.reshape(len(points), points.shape[-1] // 3, 3)
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        raise InputError(f"keypoints must have shape (N, K, 3) or (N, K, 2), not {points.shape}")
    check_finite(points, "keypoints", MAX_COORDINATE)
    if points.shape[2] == 3:
        return points
    return np.dstack([points, (points != 0).any(axis=2)])  # labels put a missing point at (0, 0)


def enclosing_boxes(columns: dict[str, Any]) -> Array:
    if not columns:
        raise InputError("boxes may be None only beside masks, keypoints or polygons")
    name, column = next(iter(columns.items()))
    if name == "masks":
        boxes: Array = column.boxes
        return boxes
    corners = np.empty((len(column), 4))
    enclose_points(column.astype(float, copy=False), corners)
    return corners.astype(column.dtype, copy=False)
