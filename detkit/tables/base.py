"""What the two tables share."""

import copy
import inspect
from collections.abc import Iterable
from dataclasses import dataclass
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
from detkit.geometry.outlines import Outlines
from detkit.tables.ids import (
    ClassNames,
    Id,
    as_class_names,
    common_spelling,
    find_ids,
    id_column,
)
from detkit.tables.origin import FROM_ARRAYS, Origin, merged
from detkit.tables.shapes import ShapeColumn, enclosing_boxes

SHAPES = ("masks", "outlines", "keypoints", "polygons")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Table:
    """Columns of equal length, checked once and copied from the caller's arrays."""

    boxes: Array
    """(N, 4) boxes in `box_format`, exactly as they were given."""
    classes: Array
    """(N,): each row's class, as a whole number or text."""
    image_ids: Array
    """(N,): each row's image, as a whole number or text."""
    box_format: str = "xyxy"
    """The format of `boxes`: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh"
    (center and size).
    """
    class_names: dict[Id, str] | None = None
    """The name of each class, by class id; None without names."""
    origin: Origin = FROM_ARRAYS
    areas: Array | None = None
    """(N,): the areas for the size ranges, in square pixels. None stands for the shapes' own."""
    masks = ShapeColumn[Masks]()
    """Each row's mask, as `Masks`; None without masks."""
    outlines = ShapeColumn[Outlines]()
    """The polygons that a file drew the masks with; none for a mask that it had as pixels."""
    keypoints = ShapeColumn[Array]()
    """(N, K, 3): x, y and visibility."""
    polygons = ShapeColumn[Array]()
    """(N, K, 2): the corners of oriented boxes. `boxes` then encloses them."""

    ROW_COLUMNS: ClassVar[tuple[str, ...]] = ("boxes", "classes", "image_ids", "areas", *SHAPES)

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
        if boxes is None:
            vars(self).update(origin=Origin(has_boxes=False))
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
    def unchecked(cls, **fields: Any) -> Self:
        """A table of fields that detkit itself has made or checked."""
        table = object.__new__(cls)
        vars(table).update(fields)
        return table

    def replace_unchecked(self, **fields: Any) -> Self:
        """`replace`, for fields that detkit itself has made or checked."""
        return self.unchecked(**(vars(self) | fields))

    def replace(self, **changes: Any) -> Self:
        """Make a checked copy with some columns changed.

        All else stays as it is: new `boxes` are in the table's `box_format`, and move no other
        shape or area.

        Args:
            **changes: New values for any of the constructor's arguments.

        Returns:
            The new table.

        Raises:
            InputError: If a name is unknown, the constructor refuses a value, or the number of rows
                changes.
        """
        arguments = inspect.signature(type(self)).parameters
        if unknown := [name for name in changes if name not in arguments]:
            raise InputError(f"replace takes {', '.join(arguments)}; got {unknown[0]!r}")
        if changes.get("boxes", ()) is None:  # the shapes make the boxes, so they are needed now
            changes = {name: getattr(self, name) for name in SHAPES if name in arguments} | changes
        own = {name: getattr(self, name) for name in arguments if name not in SHAPES}
        table = type(self)(**(own | changes))
        if len(table) != len(self):
            raise InputError(f"the table has {len(self)} rows, but there are {len(table)} boxes")
        fields = vars(table) | self._outdated_by(changes)
        origin = self.origin
        if changes.keys() & {"boxes", "classes"}:  # they are no longer what its reader made them
            origin = origin._replace(options={})
        if changes.keys() & {"image_ids", "all_image_ids"}:
            origin = origin._replace(image_list=None)
        has_boxes = (table if "boxes" in changes else self).origin.has_boxes
        fields["origin"] = origin._replace(has_boxes=has_boxes)
        return self.replace_unchecked(**(dict.fromkeys(changes) | fields))

    def _outdated_by(self, changes: dict[str, Any]) -> dict[str, Any]:
        """New values for the fields that only describe what has been replaced."""
        return {"outlines": None} if "masks" in changes else {}

    def boxes_only(self) -> Self:
        """Drop the masks, keypoints and polygons.

        Returns:
            A table of the same rows.
        """
        return self.replace_unchecked(**dict.fromkeys(SHAPES))

    def has(self, shape: str) -> bool:
        """Test for a column of shapes, without decoding it.

        Args:
            shape: "masks", "keypoints" or "polygons".

        Returns:
            Whether the table has it.
        """
        return vars(self).get(shape) is not None

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the reader noticed in the source, as sentences."""
        return self.origin.warnings

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: ArrayLike) -> Self:
        """The rows picked by a boolean mask, indices or a slice, as a table."""
        if not isinstance(rows, slice):
            rows = np.atleast_1d(as_array(rows, "rows"))
            rows = rows if rows.size else slice(0)
        columns = {name: vars(self).get(name) for name in self.ROW_COLUMNS}  # unread ones stay so
        picked = {
            name: _rows_of(column, rows) for name, column in columns.items() if column is not None
        }
        if picked["classes"].ndim != 1:
            raise InputError("rows must be a flat mask, indices or a slice")
        if isinstance(rows, slice):
            picked = {name: copy.copy(column) for name, column in picked.items()}
        return self.replace_unchecked(**picked)

    def __repr__(self) -> str:
        images, classes = len(np.unique(self.image_ids)), len(np.unique(self.classes))
        return f"<{type(self).__name__}: rows={len(self)} images={images} classes={classes}>"

    @property
    def xyxy(self) -> Array:
        """(N, 4): a new array of the corners."""
        return convert_boxes(self.boxes, self.box_format, "xyxy")

    @property
    def xywh(self) -> Array:
        """(N, 4): a new float64 array of top-left corners and sizes, as COCO files hold boxes."""
        return convert_boxes(self.boxes.astype(FLOAT64, copy=False), self.box_format, "xywh")

    @property
    def xywh_view(self) -> Array:
        """The same, for reading only: the table's own array if that will do."""
        return self.boxes if (self.box_format, self.boxes.dtype) == ("xywh", FLOAT64) else self.xywh

    def for_image(self, image_id: Id) -> Self:
        """Select the rows of one image.

        Args:
            image_id: The id of the image to keep.

        Returns:
            A table of those rows.
        """
        return self.for_images([image_id])

    def for_images(self, image_ids: Iterable[Id]) -> Self:
        """Select the rows of some images.

        Args:
            image_ids: The ids of the images to keep.

        Returns:
            A table of those rows, in their order.
        """
        return self[is_among(self.image_ids, image_ids)]

    def renamed(self, old_ids: Array, new_ids: Array) -> Self:
        """With each of its images' ids replaced."""
        return self.replace_unchecked(
            image_ids=new_ids[find_ids(self.image_ids, old_ids, "image_ids")]
        )

    @classmethod
    def _stack(cls, parts: list[Self]) -> Self:
        """The parts' rows in turn. Other fields come from the first part."""
        if len({part.box_format for part in parts if len(part)}) > 1:
            parts = [part.replace_unchecked(boxes=part.xywh, box_format="xywh") for part in parts]
        filled = [part for part in parts if len(part)] or parts[:1]  # an empty list has no dtype
        kind = type(filled[0]) if len(set(map(type, filled))) == 1 else cls
        fields = dict(vars(filled[0]))
        for name in kind.ROW_COLUMNS:
            pieces = [getattr(part, name) for part in filled]
            if any(piece is not None for piece in pieces):
                own = zip(filled, pieces, strict=True)
                pieces = [part._stand_in(name) if piece is None else piece for part, piece in own]
                fields[name] = _joined(name, pieces)

        names: dict[Id, str] = {}
        for part in parts:
            for key, name in (part.class_names or {}).items():
                if names.setdefault(key, name) != name:
                    raise InputError(f"the parts call class {key} both {names[key]!r} and {name!r}")
        origin = merged([part.origin for part in (filled[0], *parts)])
        return kind.unchecked(**fields | {"class_names": names or None, "origin": origin})

    def _stand_in(self, name: str) -> Any:
        """For an optional column that this table lacks, and that others to be joined to it have."""
        if name == "areas":
            return box_areas(self.xywh_view)
        if name == "outlines":
            return Outlines.from_lists([[]] * len(self))
        raise InputError(f"only some of the parts have {name}")


def _joined(name: str, pieces: list[Any]) -> Any:
    if name in ("classes", "image_ids"):
        pieces = common_spelling(pieces, name)
    if name in ("keypoints", "polygons") and len({piece.shape[1] for piece in pieces}) > 1:
        raise InputError(f"the parts' {name} differ in their number of points")
    is_array = isinstance(pieces[0], np.ndarray)
    return np.concatenate(pieces) if is_array else type(pieces[0]).concatenate(pieces)


def is_among(image_ids: Array, wanted: Iterable[Id]) -> Array:
    distinct = np.unique(as_ids(list(wanted), "image_ids"))
    present: Array = find_ids(image_ids, distinct, "image_ids") >= 0
    return present


def _rows_of(column: Any, rows: Array | slice) -> Any:
    is_plain = isinstance(column, np.ndarray) and column.flags.c_contiguous
    if is_plain and not isinstance(rows, slice) and rows.dtype.kind == "i":
        return column.take(rows, axis=0)  # several times as fast as indexing, for boxes
    return column[rows]
