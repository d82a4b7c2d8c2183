"""What the two tables share."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from detkit._core.arrays import (
    FLOAT64,
    MAX_COORDINATE,
    Array,
    ArrayLike,
    as_array,
    as_boxes,
    as_ids,
    check_finite,
)
from detkit._core.errors import InputError, check_choice
from detkit.geometry.boxes import BOX_FORMATS, box_areas, convert_boxes
from detkit.geometry.masks import Masks
from detkit.tables.ids import (
    ClassNames,
    Id,
    as_class_names,
    common_spelling,
    find_ids,
    id_column,
)
from detkit.tables.shapes import ShapeColumn, enclosing_boxes


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Table:
    """Columns of equal length, checked once and copied from the caller's arrays."""

    boxes: Array
    """(N, 4) in `box_format`, as given: a size recomputed from corners has other last bits."""
    classes: Array
    image_ids: Array
    box_format: str = "xyxy"
    class_names: dict[Id, str] | None = None
    warnings: tuple[str, ...] = ()
    """What a reader noticed about the file. `evaluate` passes them on."""
    source: str = ""
    """How a reader took the file."""
    read_from: tuple[Path, ...] = ()
    """The files and folders that it came from, which a writer must spare."""
    areas: Array | None = None
    """For the size ranges, where they are not to be the shapes' own."""
    has_own_boxes: bool = True
    """False where the boxes were made to enclose the other shapes."""
    masks = ShapeColumn[Masks]()
    keypoints = ShapeColumn[Array]()
    """(N, K, 3): x, y and visibility."""
    polygons = ShapeColumn[Array]()
    """(N, K, 2): the corners of oriented boxes. `boxes` then encloses them."""

    ROW_COLUMNS: ClassVar[tuple[str, ...]] = (
        "boxes",
        "classes",
        "image_ids",
        "areas",
        "masks",
        "keypoints",
        "polygons",
    )

    def _set_common(
        self,
        boxes: ArrayLike | None,
        classes: ArrayLike | None,
        image_ids: ArrayLike | None,
        box_format: str,
        class_names: ClassNames | None,
        shapes: dict[str, Any],
    ) -> None:
        check_choice("box_format", box_format, BOX_FORMATS)
        vars(self).update(has_own_boxes=boxes is not None)
        if boxes is None:
            boxes, box_format = enclosing_boxes(shapes), "xyxy"
        boxes = as_boxes(boxes).copy()
        for name, column in shapes.items():
            if len(column) != len(boxes):
                raise InputError(f"there are {len(boxes)} boxes, but {len(column)} {name}")
        check_finite(boxes, "box", MAX_COORDINATE)
        classes = id_column(0 if classes is None else classes, "classes", len(boxes))
        vars(self).update(
            boxes=boxes,
            classes=classes,
            image_ids=id_column(0 if image_ids is None else image_ids, "image_ids", len(boxes)),
            box_format=box_format,
            class_names=as_class_names(class_names, classes),
            **shapes,
        )

    @classmethod
    def _unchecked(cls, **fields: Any) -> Self:
        """A table of fields that detkit itself has made or checked."""
        table = object.__new__(cls)
        vars(table).update(fields)
        return table

    def _replace(self, **fields: Any) -> Self:
        return self._unchecked(**(vars(self) | fields))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: ArrayLike) -> Self:
        """The rows picked by a boolean mask, indices or a slice, as a table."""
        if not isinstance(rows, slice):
            rows = np.atleast_1d(as_array(rows, "rows"))
            rows = rows if rows.size else slice(0)
        columns = {name: vars(self).get(name) for name in self.ROW_COLUMNS}  # unread ones stay so
        picked = {name: column[rows] for name, column in columns.items() if column is not None}
        if picked["classes"].ndim != 1:
            raise InputError("rows must be a flat mask, indices or a slice")
        if isinstance(rows, slice):
            picked = {name: copy.copy(column) for name, column in picked.items()}
        return self._replace(**picked)

    def __repr__(self) -> str:
        images, classes = len(np.unique(self.image_ids)), len(np.unique(self.classes))
        return f"<{type(self).__name__}: rows={len(self)} images={images} classes={classes}>"

    @property
    def xyxy(self) -> Array:
        """A new array of the corners."""
        return convert_boxes(self.boxes, self.box_format, "xyxy")

    @property
    def xywh(self) -> Array:
        """A new float64 array, as COCO files hold boxes and as they are scored."""
        return convert_boxes(self.boxes.astype(FLOAT64, copy=False), self.box_format, "xywh")

    @property
    def _xywh(self) -> Array:
        """The same, for reading only: the table's own array if that will do."""
        return self.boxes if (self.box_format, self.boxes.dtype) == ("xywh", FLOAT64) else self.xywh

    def for_image(self, image_id: Id) -> Self:
        return self.for_images([image_id])

    def for_images(self, image_ids: Iterable[Id]) -> Self:
        return self[is_among(self.image_ids, image_ids)]

    def renamed(self, old_ids: Array, new_ids: Array) -> Self:
        """With each of its images' ids replaced."""
        return self._replace(image_ids=new_ids[find_ids(self.image_ids, old_ids, "image_ids")])

    @classmethod
    def _stack(cls, parts: list[Self]) -> Self:
        """The parts' rows in turn. Other fields come from the first part."""
        if len({part.box_format for part in parts if len(part)}) > 1:
            parts = [part._replace(boxes=part.xywh, box_format="xywh") for part in parts]
        filled = [part for part in parts if len(part)] or parts[:1]  # an empty list has no dtype
        columns: dict[str, Any] = {}
        for name in cls.ROW_COLUMNS:
            pieces = [getattr(part, name) for part in filled]
            if all(piece is None for piece in pieces):
                continue
            if name == "areas":
                pieces = [
                    box_areas(part._xywh) if part.areas is None else part.areas for part in filled
                ]
            if name == "unclipped":
                pieces = [
                    part.xyxy if own is None else own
                    for part, own in zip(filled, pieces, strict=True)
                ]
            if any(piece is None for piece in pieces):
                raise InputError(f"only some of the parts have {name}")
            if name in ("classes", "image_ids"):
                pieces = common_spelling(pieces, name)
            if name in ("keypoints", "polygons") and len({piece.shape[1] for piece in pieces}) > 1:
                raise InputError(f"the parts' {name} differ in their number of points")
            columns[name] = Masks.concatenate(pieces) if name == "masks" else np.concatenate(pieces)

        names: dict[Id, str] = {}
        for part in parts:
            for key, name in (part.class_names or {}).items():
                if names.setdefault(key, name) != name:
                    raise InputError(f"the parts call class {key} both {names[key]!r} and {name!r}")
        warnings = tuple(dict.fromkeys(warning for part in parts for warning in part.warnings))
        files = tuple(dict.fromkeys(path for part in parts for path in part.read_from))
        return filled[0]._replace(
            **columns, class_names=names or None, warnings=warnings, read_from=files
        )


def is_among(image_ids: Array, wanted: Iterable[Id]) -> Array:
    distinct = np.unique(as_ids(list(wanted), "image_ids"))
    present: Array = find_ids(image_ids, distinct, "image_ids") >= 0
    return present
