"""What every reader but COCO's gives, and the step from that to a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array, ArrayLike, Shape
from detkit._core.errors import InputError, counted
from detkit.geometry.boxes import is_inverted
from detkit.geometry.masks import Masks
from detkit.tables.ids import Id
from detkit.tables.shapes import Deferred

Outline = list[list[float]]
"""An object's polygons, each as x, y, x, y, ..."""


@dataclass
class Labels:
    """Rows as a file has them, perhaps still in fractions of their image."""

    kind: str
    images: list[str] = field(default_factory=list)
    """The id of every image, with or without rows."""
    file_names: list[str] | None = None
    shapes: list[Shape] | None = None
    """0 where unknown."""
    image_of: ArrayLike = field(default_factory=list)
    classes: ArrayLike = field(default_factory=list)
    boxes: ArrayLike = field(default_factory=list)
    box_format: str = "xyxy"
    is_format_fixed: bool = True
    """False where files of this kind are often written with another box format."""
    normalized: bool = False
    scores: ArrayLike | None = None
    ignore: ArrayLike | None = None
    crowd: ArrayLike | None = None
    outlines: list[Outline] | None = None
    polygons: Array | None = None
    keypoints: Array | None = None
    class_names: dict[Id, str] | None = None
    warnings: list[str] = field(default_factory=list)
    where: Callable[[int], str] = "row {}".format

    def checked_boxes(self) -> Array:
        boxes = self.boxes = np.asarray(self.boxes, float).reshape(-1, 4)  # lists convert once
        if (odd := ~(np.abs(boxes) < MAX_COORDINATE)).any():
            row = int(odd.argmax()) // 4
            raise InputError(f"{self.where(row)}, box: {boxes[row].tolist()} is not finite")
        return boxes

    def refuse_inverted(self, box_format: str) -> None:
        boxes = self.checked_boxes()
        if (inverted := is_inverted(boxes, box_format)).any():
            advice = (
                "" if self.is_format_fixed else ". Is it --truth-box-format xywh (box_format=)?"
            )
            row = int(inverted.argmax())
            raise InputError(
                f"{self.where(row)}, box: {boxes[row].tolist()} has a negative width or height, "
                f"read as {box_format}{advice}"
            )

    def doubts(self) -> list[str]:
        """Warnings about ground truth that reads well, but is hardly what was meant."""
        boxes, classes = self.checked_boxes(), np.asarray(self.classes)
        images, doubts = np.asarray(self.image_of, int), []
        order = np.argsort(boxes @ np.sqrt([2, 3, 5, 7]) + images * 1e4, kind="stable")
        earlier, later = order[:-1], order[1:]
        repeats = later[
            (images[earlier] == images[later])
            & (classes[earlier] == classes[later])
            & (boxes[earlier] == boxes[later]).all(axis=1)
        ]
        if len(repeats):
            doubts.append(
                f"Kept: {counted(len(repeats), 'repeated label row')}, the first at "
                f"{self.where(int(repeats.min()))}. Ultralytics would drop them."
            )
        for what, names in (("classes", map(str, set(classes.tolist()))), ("images", self.images)):
            seen: dict[str, str] = {}
            for name in sorted(names):
                if (other := seen.setdefault(name.casefold(), name)) != name:
                    doubts.append(f"{other!r} and {name!r} count as different {what}.")
                    break
        return doubts

    def shape_columns(self, sizes: Array, normalized: bool) -> dict[str, Any]:
        """In pixels, given each row's (height, width)."""
        scale = sizes[:, ::-1] if normalized else np.ones_like(sizes)
        columns: dict[str, Any] = {"boxes": self.checked_boxes() * np.tile(scale, 2)}
        if self.polygons is not None:
            columns["polygons"] = self.polygons * scale[:, None]
        if self.keypoints is not None:
            columns["keypoints"] = (
                self.keypoints * np.pad(scale, [(0, 0), (0, 1)], constant_values=1)[:, None]
            )
        if self.outlines is not None:
            columns["masks"] = Deferred(
                partial(_masks, self.outlines, scale, sizes), np.arange(len(sizes))
            )
        return columns


def _masks(outlines: list[Outline], scale: Array, sizes: Array, rows: Array) -> Any:
    if (sizes <= 1).all(axis=1).any():
        return None  # without the image's size there are no pixels
    scaled = [
        [(np.reshape(polygon, (-1, 2)) * own).ravel().tolist() for polygon in outline]
        for outline, own in zip(outlines, scale, strict=True)
    ]
    return Masks.from_coco(scaled, sizes)[rows]


def enclosing(polygon: Sequence[float]) -> list[float]:
    return [min(polygon[0::2]), min(polygon[1::2]), max(polygon[0::2]), max(polygon[1::2])]


def rectangle(x1: float, y1: float, x2: float, y2: float) -> list[float]:
    return [x1, y1, x2, y1, x2, y2, x1, y2]


def ellipse(x: float, y: float, across: float, down: float, angle: float = 0) -> list[float]:
    turns = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    points = x + 1j * y + (across * np.cos(turns) + 1j * down * np.sin(turns)) * np.exp(1j * angle)
    corners: list[float] = points.view(float).tolist()
    return corners


def as_classes(labels: Sequence[str]) -> Array:
    """Numbers if every label is one, as `3` or `3.0`; otherwise names."""
    distinct = dict.fromkeys(labels)
    if all(label.removesuffix(".0").isdecimal() and len(label) < 18 for label in distinct):
        numbers = {label: int(label.removesuffix(".0")) for label in distinct}
        return np.array([numbers[label] for label in labels], np.int64)
    return np.array(labels, str)


def as_size(height: float, width: float) -> Shape:
    if not (0 <= height < 2**31 and 0 <= width < 2**31):
        raise InputError(f"size: {width:g} x {height:g} is no size of an image")
    return round(height), round(width)
