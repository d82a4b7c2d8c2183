"""The one record that every reader gives."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from detkit._core.arrays import Array, ArrayLike, Shape, as_texts
from detkit._core.errors import InputError
from detkit.formats.faults import Place
from detkit.formats.sources import Entry
from detkit.geometry.boxes import convert_boxes
from detkit.geometry.outlines import Outlines
from detkit.geometry.polygons import rectangles
from detkit.tables.class_names import clean_name
from detkit.tables.ids import Id
from detkit.tables.shapes import Deferred

Key = TypeVar("Key", bound=Hashable)


@dataclass
class Annotations:
    """Rows as their files have them, perhaps still in fractions of their images."""

    image_of: ArrayLike
    """For each row, its image's place in the lists of images below."""
    classes: ArrayLike
    boxes: ArrayLike | None
    """None where they are to enclose the other shapes."""
    box_format: str = "xyxy"
    normalized: bool = False
    swap_axes: bool = False
    undo: str | None = None
    """As the readers take these two. An `undo` stands in for `normalized`."""
    scores: ArrayLike | None = None
    outlines: Outlines | Deferred | None = None
    keypoints: Array | Deferred | None = None
    polygons: Array | Deferred | None = None
    masks: Any = None
    """`Masks`; or `Deferred`, to which each row's (height, width) is added as a last input. By
    default they are drawn from the outlines."""
    columns: dict[str, Any] = field(default_factory=dict)
    """Further fields of the table, by their names there: `crowd`, `ignore`, `areas` and so on."""

    file_names: list[str] | None = None
    image_ids: Array | None = None
    """At least one of these two lists every image."""
    image_shapes: ArrayLike | None = None
    """(height, width); 0 where unknown."""
    photos: Sequence[Entry] = ()
    """Where to look for the sizes that are unknown."""
    lists_all_images: bool = True
    """False where an image without objects need not appear, so that other photos count too."""
    are_frames: bool = False
    """Whether the names are `frame_name`'s."""

    class_names: dict[Id, str] | None = None
    has_own_names: bool = False
    """Whether the reader has already taken the user's names into account."""
    numbers_may_be_names: bool = False
    """Whether the classes were text, which happened to be digits."""
    may_count_from_one: bool = False
    """Whether the first of a list of classes could be 0 or 1, depending on what wrote the file."""
    is_ranked: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    """For `Origin`."""
    warnings: list[str] = field(default_factory=list)
    where: Callable[[int], Place | str] = "row {}".format
    """A row's place in its file, for a message."""
    image_place: Callable[[int], Place] | None = None
    """An image's record or file, where it has one."""

    def set_corners(self, corners: Array) -> None:
        """Oriented boxes, and the upright ones around them."""
        self.polygons = polygons = corners.reshape(-1, 4, 2)
        self.boxes, self.box_format = (
            np.hstack([polygons.min(axis=1), polygons.max(axis=1)]),
            "xyxy",
        )

    def rotate(self, degrees: Array) -> None:
        """Turn each box clockwise about its center, as CVAT does."""
        if not degrees.any():
            return
        boxes, box_format = np.array(self.boxes, float).reshape(-1, 4), self.box_format
        centered = convert_boxes(boxes, box_format, "cxcywh")
        self.set_corners(rectangles(np.column_stack([centered, np.radians(degrees)])))
        turned = convert_boxes(self.boxes, "xyxy", box_format)
        self.boxes, self.box_format = np.where(degrees[:, None] != 0, turned, boxes), box_format


def factorize(values: Iterable[Key]) -> tuple[list[Key], Array]:
    """The distinct values as they first occur, and each value's place among them."""
    listed = values if isinstance(values, list) else list(values)
    places = {value: place for place, value in enumerate(dict.fromkeys(listed))}
    return list(places), np.fromiter(map(places.__getitem__, listed), np.int64, len(listed))


def as_names(labels: Iterable[str]) -> Array:
    distinct, codes = factorize(labels)
    if not all(map(str.strip, distinct)):
        raise InputError("an object has no label")
    return as_texts([clean_name(each) for each in distinct])[codes]


def as_classes(labels: Iterable[str]) -> Array:
    """Numbers if every label is one, as `3` or `3.0`; otherwise names."""
    distinct, codes = factorize(labels)
    digits = [label.removesuffix(".0").removesuffix(",0") for label in distinct]
    are_numbers = all(each.isdecimal() and len(each) < 18 for each in digits)
    if are_numbers and len(set(map(int, digits))) == len(set(digits)):  # 007 is not 7
        return np.array([int(each) for each in digits], np.int64)[codes]
    return as_names(distinct)[codes]


def as_size(height: float, width: float) -> Shape:
    if not (0 <= height < 2**31 and 0 <= width < 2**31):
        raise InputError(f"size: {width:g} x {height:g} is no size of an image")
    return round(height), round(width)
