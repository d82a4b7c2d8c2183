"""Files to tables."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, a_few, blaming, check_choice
from detkit._core.files import PathLike, check_input
from detkit.formats.class_maps import ClassMap, renumber
from detkit.formats.coco_records import shape_column
from detkit.formats.coco_results import (
    ResultColumns,
    first_without_box,
    read_coco_results,
    shapes_in,
)
from detkit.formats.coco_truth import read_coco_truth
from detkit.geometry.boxes import BOX_FORMATS
from detkit.geometry.ids import number_ids
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import find_ids, is_text
from detkit.tables.image_names import as_truth_ids, places_by_name
from detkit.tables.shapes import COLUMN_OF, Unread, enclosing_boxes


def read_truth(path: PathLike, *, iou_type: str | None = None) -> GroundTruth:
    """Read a COCO or LVIS ground-truth file.

    Masks and keypoints are decoded when they are first used. With `iou_type`, just those that it
    compares are read, at once, which is faster.
    """
    with blaming(path):
        check_input(Path(path))
        return read_coco_truth(Path(path).read_bytes(), path, _columns_for(iou_type))


def _columns_for(iou_type: str | None) -> tuple[str, ...] | None:
    if iou_type is None:
        return None
    check_choice("iou_type", iou_type, ["bbox", *COLUMN_OF])
    return (COLUMN_OF[iou_type],) if iou_type in COLUMN_OF else ()


def read_detections(
    path: PathLike,
    truth: GroundTruth | None = None,
    *,
    box_format: str | None = None,
    normalized: bool | None = None,
    class_offset: int | None = None,
    class_map: ClassMap | None = None,
    iou_type: str | None = None,
) -> Detections:
    """Read a COCO results file. Given `truth`, its images take that table's ids.

    The options describe a file that departs from COCO's conventions: `box_format` other than
    "xywh"; boxes `normalized` to fractions of the image; a `class_offset` to add to the classes;
    and a `class_map` to look them up in after that ("coco80", a list or a mapping).
    `iou_type` is as in `read_truth`.
    """
    with blaming(path):
        check_input(Path(path))
        conventions = box_format or "xywh", normalized, class_offset, class_map
        return detections_from(Path(path), path, truth, iou_type, *conventions)


def detections_from(
    source: Path | bytes,
    name: object,
    truth: GroundTruth | None = None,
    iou_type: str | None = None,
    box_format: str = "xywh",
    normalized: bool | None = None,
    class_offset: int | None = None,
    class_map: ClassMap | None = None,
) -> Detections:
    check_choice("box_format", box_format, BOX_FORMATS)
    wanted = _columns_for(iou_type)
    later = shapes_in(source) if wanted is None else ()
    source = source.read_bytes() if later and isinstance(source, Path) else source
    columns = read_coco_results(source, wanted or ())
    if columns.boxes is None and not wanted:  # the boxes must then come from the shapes
        columns, later = read_coco_results(source, shapes_in(source)), ()
    image_ids = columns.image_ids if truth is None else _images_in(truth, columns)
    needs_sizes = normalized or columns.shapes or later
    sizes = _sizes(image_ids if needs_sizes else image_ids[:0], truth, normalized)
    shapes = _shapes(columns, sizes, normalized)
    for column in later:
        shapes[column] = Unread(
            partial(_read_later, source, name, column, sizes, normalized), np.arange(len(image_ids))
        )
    if columns.boxes is not None:
        boxes = columns.boxes * np.tile(sizes[:, ::-1], 2) if normalized else columns.boxes
    elif shapes:
        boxes, box_format = enclosing_boxes(shapes), "xyxy"
    else:
        raise InputError(f"record {first_without_box(source)} has no bbox")
    return Detections._unchecked(
        boxes=boxes,
        scores=columns.scores,
        classes=renumber(columns.classes, class_offset, class_map),
        image_ids=image_ids,
        box_format=box_format,
        class_names=None if class_offset or class_map is not None else columns.class_names,
        has_own_boxes=columns.boxes is not None,
        **shapes,
    )


def _shapes(columns: ResultColumns, sizes: Array, normalized: bool | None) -> dict[str, Any]:
    shapes = {name: shape_column(name, values, sizes) for name, values in columns.shapes.items()}
    for name in ("keypoints", "polygons") if normalized else ():
        if shapes.get(name) is not None:
            shapes[name][..., :2] *= sizes[:, None, ::-1]
    return {name: column for name, column in shapes.items() if column is not None}


def _read_later(
    source: Path | bytes, name: object, column: str, sizes: Array, normalized: bool | None
) -> Any:
    with blaming(name):
        return _shapes(read_coco_results(source, (column,)), sizes, normalized).get(column)


def _images_in(truth: GroundTruth, columns: ResultColumns) -> Array:
    """The truth's id for each record. File names come first: ids differ between exports."""
    ids, names = columns.image_ids, columns.file_names
    if truth.all_image_ids is None:
        return ids
    if len(names) == len(ids) > 0 and all(names):
        named = _images_by_name(truth, np.array(names), ids)
        if named is not None:
            return named
    codes, first_rows = number_ids(ids)
    places = find_ids(as_truth_ids(ids[first_rows], truth), truth.all_image_ids, "image_id")
    if (places >= 0).all():
        as_they_are = not is_text(ids) and not is_text(truth.all_image_ids)
        return ids if as_they_are else truth.all_image_ids[places][codes]
    strays = first_rows[places < 0]
    raise InputError(
        f"record {strays[0]}, image_id: the ground truth has no image "
        f"{a_few(ids[strays].tolist())}. Its images are {a_few(truth.all_image_ids.tolist(), 3)}. "
        "Are both files of one data set?"
    )


def _images_by_name(truth: GroundTruth, names: Array, ids: Array) -> Array | None:
    """None if the names settle nothing: the truth has none of them, or they agree with the ids."""
    assert truth.all_image_ids is not None
    codes, first_rows = number_ids(names)
    places = places_by_name(names[first_rows], truth)
    if (known := places >= 0).all():
        named: Array = truth.all_image_ids[places][codes]
        return named
    if (find_ids(ids[first_rows], truth.all_image_ids, "image_id") == places)[known].all():
        return None
    strays = first_rows[~known]
    raise InputError(
        f"record {strays[0]}, file_name: no single image of the ground truth is called "
        f"{a_few(names[strays].tolist())}, and for other records the names and the ids disagree"
    )


def _sizes(image_ids: Array, truth: GroundTruth | None, needed: bool | None) -> Array:
    """The (height, width) of each row's image; 0 where it is unknown."""
    codes, first_rows = number_ids(image_ids)
    sizes = (GroundTruth([]) if truth is None else truth).shapes_of(image_ids[first_rows])
    if needed and not sizes.all():
        raise InputError("normalised boxes need ground truth with the size of each image")
    return sizes.take(codes, axis=0)
