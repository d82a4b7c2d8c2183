"""The records of COCO's files, and the shapes in them."""

from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit.formats.json_records import MARK, ids_of, unpacked_rows
from detkit.geometry.masks import Masks
from detkit.tables.ids import Id
from detkit.tables.shapes import shape_columns

Box = tuple[float, float, float, float]
SHAPE_KEYS = {"masks": "segmentation", "keypoints": "keypoints", "polygons": "poly"}
"""The key of each of a table's columns. "poly" is how Ultralytics writes an oriented box."""


class Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | None = None
    height: float | None = None
    width: float | None = None
    neg_category_ids: list[int | str] | None = None
    not_exhaustive_category_ids: list[int | str] | None = None


class Category(msgspec.Struct, gc=False):
    id: int | str
    name: str | int | None = None
    frequency: Any = None


class Annotation(msgspec.Struct, gc=False):
    """Its own `id` is not read: it means nothing to a score, and files repeat it or start at 0."""

    image_id: int | str
    category_id: int | str
    bbox: Box | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None


class Detection(msgspec.Struct, gc=False, omit_defaults=True):
    image_id: int | str
    category_id: int | str
    score: float
    bbox: Box | None = None
    file_name: str | None = None


class PlainDetection(msgspec.Struct, gc=False, omit_defaults=True):
    """The usual record, as floats alone, which become columns fastest."""

    image_id: float
    category_id: float
    score: float
    bbox: Box
    file_name: None = None


@cache
def with_shapes(record: type, *columns: str) -> Any:
    """The record type, with the fields of these columns too."""
    fields: Any = [
        (SHAPE_KEYS[column], Any if column == "masks" else list[float] | None, None)
        for column in columns
    ]
    return msgspec.defstruct(record.__name__, fields, bases=(record,), gc=False, omit_defaults=True)


@cache
def data_set_of(record: type) -> Any:
    fields: Any = [
        ("annotations", list[record]),  # type: ignore[valid-type]
        ("images", list[Image] | None, None),
        ("categories", list[Category] | None, None),
    ]
    return msgspec.defstruct("DataSet", fields, gc=False)


def class_names(categories: list[Category] | None) -> dict[Id, str]:
    ids = ids_of([category.id for category in categories or ()], "category id").tolist()
    names = [each.id if each.name is None else each.name for each in categories or ()]
    return dict(zip(ids, map(str, names), strict=True))


def fields_of(records: Sequence[Any], column: str) -> list[Any]:
    """Each record's field. Lists of points are packed at once, while they are in the cache."""
    values = list(map(attrgetter(SHAPE_KEYS[column]), records))
    return (
        values if column == "masks" else [each and msgspec.msgpack.encode(each) for each in values]
    )


def shape_column(column: str, values: Sequence[Any], image_shapes: Array) -> Any:
    """A table's column from `fields_of`; None if no record has one."""
    if column == "masks":
        return Masks.from_coco(values, image_shapes) if any(values) else None
    sizes = np.array([len(each or "") for each in values], int)
    if not sizes.any():
        return None
    length = len(msgspec.msgpack.decode(values[int(sizes.argmax())]))
    # Objects of a class without keypoints have none labelled.
    if (odd := (sizes != sizes.max()) & ((sizes != 0) | (column != "keypoints"))).any():
        raise InputError(
            f"record {odd.argmax()}, {SHAPE_KEYS[column]}: expected a list of {length} numbers"
        )
    blank = msgspec.msgpack.encode([0.0] * length)
    numbers = unpacked_rows(
        b"".join([each or blank for each in values]), len(values), [MARK] * length
    )
    return shape_columns(**dict.fromkeys(SHAPE_KEYS) | {column: numbers})[column]
