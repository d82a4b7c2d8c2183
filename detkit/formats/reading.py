"""Files to tables."""

from pathlib import Path

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, a_few, blaming, check_choice
from detkit._core.files import PathLike, check_input
from detkit.formats.class_maps import ClassMap, renumber
from detkit.formats.coco import ResultColumns, read_coco_results, read_coco_truth
from detkit.geometry.boxes import BOX_FORMATS
from detkit.geometry.ids import number_ids
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import find_ids, is_text
from detkit.tables.image_names import as_truth_ids, places_by_name


def read_truth(path: PathLike) -> GroundTruth:
    """Read a COCO ground-truth file."""
    with blaming(path):
        check_input(Path(path))
        return read_coco_truth(Path(path))


def read_detections(
    path: PathLike,
    truth: GroundTruth | None = None,
    *,
    box_format: str | None = None,
    normalized: bool | None = None,
    class_offset: int | None = None,
    class_map: ClassMap | None = None,
) -> Detections:
    """Read a COCO results file. Given `truth`, its images take that table's ids.

    The options describe a file that departs from COCO's conventions: `box_format` other than
    "xywh"; boxes `normalized` to fractions of the image; a `class_offset` to add to the classes;
    and a `class_map` to look them up in after that ("coco80", a list or a mapping).
    """
    box_format = box_format or "xywh"
    check_choice("box_format", box_format, BOX_FORMATS)
    with blaming(path):
        check_input(Path(path))
        columns = read_coco_results(Path(path))
        image_ids = columns.image_ids if truth is None else _images_in(truth, columns)
        boxes = columns.boxes * _sizes(image_ids, truth) if normalized else columns.boxes
        return Detections._unchecked(
            boxes=boxes,
            scores=columns.scores,
            classes=renumber(columns.classes, class_offset, class_map),
            image_ids=image_ids,
            box_format=box_format,
            class_names=None if class_offset or class_map is not None else columns.class_names,
        )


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


def _sizes(image_ids: Array, truth: GroundTruth | None) -> Array:
    """(width, height, width, height) of each row's image."""
    shapes = None if truth is None else truth.shapes_of(image_ids)
    if shapes is None or not shapes.all():
        raise InputError("normalised boxes need ground truth with the size of each image")
    return np.tile(shapes[:, ::-1], 2)
