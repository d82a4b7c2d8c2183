"""Any detections to a table, on the ground truth's images."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from detkit._core.arrays import Array, is_text
from detkit._core.collector import paused_collector
from detkit._core.errors import InputError, a_few, blaming, check_choice
from detkit._core.files import PathLike
from detkit.formats.class_maps import ClassMap, renumber
from detkit.formats.coco_records import shape_column
from detkit.formats.coco_results import (
    ResultColumns,
    first_without_box,
    read_array_results,
    read_coco_results,
    shapes_in,
)
from detkit.formats.columns import labels_of_columns
from detkit.formats.labels import Labels
from detkit.formats.reading_truth import _columns_for, read_names
from detkit.formats.recognition import DETECTION_FORMATS, Source
from detkit.formats.text_rows import PER_CLASS
from detkit.geometry.boxes import BOX_FORMATS
from detkit.geometry.ids import number_ids
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import ClassNames, as_class_names, find_ids
from detkit.tables.image_names import as_truth_ids, places_by_name, stem_of
from detkit.tables.origin import Origin
from detkit.tables.shapes import Deferred, enclosing_boxes


def read_detections(
    path: PathLike | Any,
    truth: GroundTruth | None = None,
    *,
    format: str | None = None,
    box_format: str | None = None,
    normalized: bool | None = None,
    class_offset: int | None = None,
    class_map: ClassMap | None = None,
    names: PathLike | ClassNames | None = None,
    iou_type: str | None = None,
) -> Detections:
    """Read detections: a file, a folder, an archive, a data frame or a dict of columns.

    Given `truth`, their images take its ids. `format` is recognised unless it is given: coco, npy,
    yolo, text, per-class or csv. `iou_type` is as in `read_truth`. The other options describe data
    that departs from its format, and `evaluate` believes them: another `box_format`; boxes
    `normalized` to fractions of the image; a `class_offset` to add to the classes; a `class_map` to
    look them up in after that ("coco80", "coco91", a list or a mapping); and the classes' `names`.
    """
    if box_format is not None:
        check_choice("box_format", box_format, BOX_FORMATS)
    is_renumbered = class_offset is not None or class_map is not None
    if isinstance(path, str | os.PathLike):
        with blaming(path), paused_collector():
            found = _read(
                Source(Path(path), format, DETECTION_FORMATS),
                truth,
                iou_type,
                box_format,
                normalized,
            )
            found = found.replace_unchecked(
                origin=found.origin._replace(inputs=(Path(path).resolve(),))
            )
            if (
                found.origin.description == "COCO results"
                and truth
                and not (is_renumbered or names or found.class_names)
            ):
                class_offset = _ultralytics_offset(found.classes, truth)
    elif hasattr(path, "keys") or hasattr(path, "columns"):
        found = _from_labels(labels_of_columns(path), truth, box_format, normalized)
    else:
        raise InputError(
            f"detections must be a table, a path or named columns, not {type(path).__name__}"
        )

    classes = renumber(found.classes, class_offset, class_map)
    options = {
        "box_format": box_format,
        "normalized": normalized,
        "class_map": class_map or class_offset,
    }
    given = {name: value for name, value in options.items() if value is not None}
    return found.replace_unchecked(
        classes=classes,
        class_names=as_class_names(read_names(names), classes)
        or (None if is_renumbered else found.class_names),
        origin=found.origin._replace(
            options={**found.origin.options, **given},
            description=found.origin.description
            + (f", classes {class_offset:+}" if class_offset else ""),
        ),
    )


def _read(
    source: Source,
    truth: GroundTruth | None,
    iou_type: str | None,
    box_format: str | None,
    normalized: bool | None,
) -> Detections:
    if source.kind in ("coco", "npy"):
        return detections_from(
            source.path,
            source.path,
            truth,
            iou_type,
            box_format or "xywh",
            normalized,
            source.kind == "npy",
        )
    known = (
        None
        if truth is None or truth.image_names is None
        else set(map(stem_of, truth.image_names.tolist()))
    )
    poses = truth.keypoints if truth and iou_type == "keypoints" else None
    labels = source.detection_labels(
        known, box_format, None if poses is None else (poses.shape[1], 3)
    )
    return _from_labels(labels, truth, box_format, normalized)


def _from_labels(
    labels: Labels, truth: GroundTruth | None, box_format: str | None, normalized: bool | None
) -> Detections:
    images, image_of = np.array(labels.images, str), np.asarray(labels.image_of, int)
    if truth is not None and truth.all_image_ids is not None:
        used, image_of = np.unique(image_of, return_inverse=True)  # an empty file may be a stray
        places = find_ids(as_truth_ids(images[used], truth), truth.all_image_ids, "images")
        if (places < 0).any():
            raise InputError(
                f"{labels.where(int((places[image_of] < 0).argmax()))}: "
                f"{_no_such_images(images[used][places < 0], truth)}"
            )
        images = truth.all_image_ids[places]
    normalized = labels.normalized if normalized is None else normalized
    image_ids = images[image_of]
    columns = labels.shape_columns(_sizes(image_ids, truth, normalized), normalized)
    found = Detections(
        columns.pop("boxes"),
        labels.scores,
        labels.classes,
        image_ids,
        box_format=box_format or labels.box_format,
    )
    stated = (
        {"box_format", "normalized"}
        if labels.is_format_fixed and labels.kind != "YOLO text"
        else set()
    )
    return found.replace_unchecked(
        **columns,
        origin=Origin(
            "",
            f"{labels.kind}, {found.box_format}",
            options=dict.fromkeys(stated),
            is_ranked=labels.kind == PER_CLASS,
        ),
    )


def _ultralytics_offset(classes: Array, truth: GroundTruth) -> int | None:
    """Its predictions.json numbers classes from 0 or from 1, by release."""
    if (
        not truth.origin.description.startswith("YOLO")
        or is_text(classes)
        or not len(classes)
        or classes.min() <= 0
    ):
        return None
    count = len(truth.class_names) if truth.class_names else truth.classes.max() + 1
    if classes.max() == count:
        return -1
    if classes.max() < count or (count == 80 and classes.max() <= 90):
        other = ", or --class-map coco91 if they are COCO's ids" if count == 80 else ""
        raise InputError(
            f"the classes run from {classes.min()} to {classes.max()}, which does not show whether "
            f"the first of the {count} is 0 or 1. Pass --class-offset 0 if it is 0, or "
            f"--class-offset -1 if it is 1 (class_offset=){other}"
        )
    return None


def _no_such_images(strays: Array, truth: GroundTruth) -> str:
    return (
        f"the ground truth has no image {a_few(strays.tolist())}. Its images are "
        f"{a_few(vars(truth)['all_image_ids'].tolist(), 3)}. Are both of one data set? Images "
        "without a label file can be listed with --image-sizes"
    )


def detections_from(
    source: Path | bytes,
    name: object,
    truth: GroundTruth | None = None,
    iou_type: str | None = None,
    box_format: str = "xywh",
    normalized: bool | None = None,
    is_array: bool = False,
) -> Detections:
    """From COCO results."""
    wanted = _columns_for(iou_type)
    later = shapes_in(source) if wanted is None and not is_array else ()
    source = source.read_bytes() if later and isinstance(source, Path) else source
    columns = (
        read_array_results(Path(str(source)))
        if is_array
        else read_coco_results(source, wanted or ())
    )
    if columns.boxes is None and not wanted:  # the boxes must then come from the shapes
        columns, later = read_coco_results(source, shapes_in(source)), ()
    image_ids = columns.image_ids if truth is None else _images_in(truth, columns)
    needs_sizes = normalized or columns.shapes or later
    sizes = _sizes(image_ids if needs_sizes else image_ids[:0], truth, normalized)
    shapes = _shapes(columns, sizes, normalized)
    for column in later:
        shapes[column] = Deferred(
            partial(_read_later, source, name, column, sizes, normalized), np.arange(len(image_ids))
        )
    if columns.boxes is not None:
        boxes = columns.boxes * np.tile(sizes[:, ::-1], 2) if normalized else columns.boxes
    elif shapes:
        boxes, box_format = enclosing_boxes(shapes), "xyxy"
    else:
        raise InputError(f"record {first_without_box(source)} has no bbox")
    return Detections.unchecked(
        boxes=boxes,
        scores=columns.scores,
        classes=columns.classes,
        image_ids=image_ids,
        box_format=box_format,
        class_names=columns.class_names,
        origin=Origin("coco", "COCO results", has_boxes=columns.boxes is not None),
        **shapes,
    )


def _shapes(columns: ResultColumns, sizes: Array, normalized: bool | None) -> dict[str, Any]:
    shapes = {name: shape_column(name, values, sizes) for name, values in columns.shapes.items()}
    for name in ("keypoints", "polygons") if normalized else ():
        if shapes.get(name) is not None:
            shapes[name][..., :2] *= sizes[:, None, ::-1]
    return {name: column for name, column in shapes.items() if column is not None}


def _read_later(
    source: Path | bytes,
    name: object,
    column: str,
    sizes: Array,
    normalized: bool | None,
    rows: Array,
) -> Any:
    with blaming(name):
        whole = _shapes(read_coco_results(source, (column,)), sizes, normalized).get(column)
    return None if whole is None else whole[rows]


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
    raise InputError(f"record {strays[0]}, image_id: {_no_such_images(ids[strays], truth)}")


def _images_by_name(truth: GroundTruth, names: Array, ids: Array) -> Array | None:
    """None if the names settle nothing: the truth has none of them, or they agree with the ids."""
    assert truth.all_image_ids is not None
    codes, first_rows = number_ids(names)
    places = places_by_name(names[first_rows].tolist(), truth)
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
    if needed and truth is not None and truth.is_normalized:
        sizes = np.ones_like(sizes)  # fractions are compared with fractions
    if needed and not sizes.all():
        raise InputError(
            "normalised boxes need ground truth with the size of each image (--image-sizes)"
        )
    return sizes.take(codes, axis=0)
