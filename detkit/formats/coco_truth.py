"""COCO's and LVIS's ground-truth files."""

from functools import partial
from typing import Any

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array, check_finite
from detkit._core.collector import paused_collector
from detkit._core.errors import InputError, a_few, blaming, counted
from detkit.formats.coco_records import (
    SHAPE_KEYS,
    Annotation,
    Image,
    class_names,
    data_set_of,
    fields_of,
    shape_column,
    with_shapes,
)
from detkit.formats.json_records import (
    box_column,
    float_column,
    ids_of,
    read_json,
)
from detkit.geometry.boxes import box_areas, convert_boxes
from detkit.tables import GroundTruth
from detkit.tables.ids import find_ids
from detkit.tables.origin import Origin
from detkit.tables.shapes import Deferred


def read_coco_truth(
    content: bytes, name: object, columns: tuple[str, ...] | None, box_format: str = "xywh"
) -> GroundTruth:
    """`columns` are the shapes to read now. With None, any are read when they are first used."""
    truth = _read(content, columns or (), box_format)
    if columns is not None:
        return truth
    present = [column for column, key in SHAPE_KEYS.items() if f'"{key}"'.encode() in content]
    rows = np.arange(len(truth))
    return truth.replace_unchecked(
        **{
            each: Deferred(partial(_read_later, content, name, each, box_format), rows)
            for each in present
        }
    )


def _read_later(content: bytes, name: object, column: str, box_format: str, rows: Array) -> Any:
    with blaming(name):
        whole = getattr(_read(content, (column,), box_format), column)
    return None if whole is None else whole[rows]


@paused_collector()
def _read(content: bytes, columns: tuple[str, ...], box_format: str) -> GroundTruth:
    data = read_json(content, data_set_of(with_shapes(Annotation, *columns)) | list)
    if isinstance(data, list):
        raise InputError("this is a list, like a results file. The ground truth comes first")
    records, names = data.annotations, class_names(data.categories)
    image_ids = ids_of([record.image_id for record in records], "image_id")
    listing = _listing(data.images or [Image(each) for each in np.unique(image_ids).tolist()])
    listed = find_ids(image_ids, vars(listing)["all_image_ids"], "image_id") >= 0
    sizes = np.where(listed[:, None], listing.shapes_of(image_ids), 1) if columns else listed
    shapes = {each: shape_column(each, fields_of(records, each), sizes) for each in columns}

    boxes = (
        _boxes(records)
        if box_format == "xywh"
        else convert_boxes(_boxes(records), box_format, "xywh")
    )
    stated = [record.area for record in records]
    unstated = (
        np.array([area is None for area in stated])
        if None in stated
        else np.zeros(len(stated), bool)
    )
    areas = float_column([area or 0 for area in stated] if unstated.any() else stated)
    check_finite(areas, "area", unit="annotations record")
    truth = GroundTruth(
        boxes,
        ids_of([record.category_id for record in records], "category_id"),
        image_ids,
        box_format="xywh",
        crowd=float_column([record.iscrowd or 0 for record in records]),
        ignore=float_column([record.ignore or 0 for record in records]),
        areas=None if unstated.all() else np.where(unstated, box_areas(boxes), areas),
        class_names=names,
        class_frequencies={
            key: str(each.frequency)
            for key, each in zip(names, data.categories or (), strict=False)
            if each.frequency
        },
    ).replace_unchecked(**shapes)
    per_image = (
        "all_image_ids",
        "image_shapes",
        "image_names",
        "absent_classes",
        "unfinished_classes",
    )
    return _without_strays(truth, listed).replace_unchecked(
        **{name: vars(listing)[name] for name in per_image}
    )


def _boxes(records: list[Annotation]) -> Array:
    given = [record.bbox for record in records]
    if not all(given):
        raise InputError(f"annotations record {given.index(None)} has no bbox")
    boxes = box_column(given)
    check_finite(boxes, "bbox", MAX_COORDINATE, "annotations record")
    return boxes


def _listing(images: list[Image]) -> GroundTruth:
    """A table of no objects, with all that is known of the images."""
    listing = GroundTruth(
        [],
        all_image_ids=ids_of([image.id for image in images], "image id"),
        image_shapes=[(image.height or 0, image.width or 0) for image in images],
        image_names=[image.file_name or "" for image in images],
    )
    if all(image.neg_category_ids is None for image in images):
        return listing
    return listing.replace_unchecked(
        absent_classes={image.id: image.neg_category_ids or [] for image in images},
        unfinished_classes={image.id: image.not_exhaustive_category_ids or [] for image in images},
    )


def _without_strays(truth: GroundTruth, listed: Array) -> GroundTruth:
    """Subsets are often made by cutting the list of images alone."""
    if listed.all():
        return truth
    strays = a_few(np.unique(truth.image_ids[~listed]).tolist())
    if not listed.any():
        raise InputError(f"no annotation's image_id is that of a listed image: {strays}")
    warning = (
        f"Left out: {counted((~listed).sum(), 'annotation')} on images that the ground truth "
        f"does not list ({strays})."
    )
    return truth[listed].replace_unchecked(origin=Origin(warnings=(warning,)))
