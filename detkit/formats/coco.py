"""COCO's ground-truth and results files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array, check_finite
from detkit._core.errors import InputError, a_few, counted
from detkit._core.files import PathLike, atomic_write
from detkit.formats.json_records import (
    box_column,
    float_column,
    ids_of,
    read_json,
    read_json_list,
)
from detkit.geometry.rle import to_rle
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import Id, common_spelling, find_ids

Box = tuple[float, float, float, float]
ROWS_PER_WRITE = 10_000


class Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | None = None
    height: float | None = None
    width: float | None = None


class Category(msgspec.Struct, gc=False):
    id: int | str
    name: str | int | None = None


class Annotation(msgspec.Struct, gc=False):
    """Its own `id` is not read: it means nothing to a score, and files repeat it or start at 0."""

    image_id: int | str
    category_id: int | str
    bbox: Box
    area: float | None = None
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None


class Dataset(msgspec.Struct, gc=False):
    annotations: list[Annotation]
    images: list[Image] | None = None
    categories: list[Category] | None = None


class Detection(msgspec.Struct, gc=False, omit_defaults=True):
    image_id: int | str
    category_id: int | str
    bbox: Box
    score: float
    file_name: str | None = None


class ShapedDetection(Detection, gc=False, omit_defaults=True):
    segmentation: Any = None
    keypoints: list[float] | None = None
    poly: list[float] | None = None
    """The corners of an oriented box, as Ultralytics writes them."""


class WrappedResults(msgspec.Struct, gc=False):
    annotations: list[Detection]
    categories: list[Category] | None = None


class ResultColumns(NamedTuple):
    boxes: Array
    scores: Array
    classes: Array
    image_ids: Array
    file_names: list[str | None]
    """Empty unless the records name their images' files."""
    class_names: dict[Id, str] | None = None


def read_coco_truth(path: Path) -> GroundTruth:
    dataset: Dataset | list[object] = read_json(path, Dataset | list)  # type: ignore[arg-type]
    if isinstance(dataset, list):
        raise InputError("this is a list, like a results file. The ground truth comes first")
    records, images, categories = dataset.annotations, dataset.images, dataset.categories
    boxes = box_column([record.bbox for record in records])
    check_finite(boxes, "bbox", MAX_COORDINATE, "annotations record")
    areas = float_column([record.area or 0 for record in records])
    check_finite(areas, "area", unit="annotations record")
    unstated = np.array([record.area is None for record in records], bool)
    truth = GroundTruth(
        boxes,
        ids_of([record.category_id for record in records], "category_id"),
        ids_of([record.image_id for record in records], "image_id"),
        box_format="xywh",
        crowd=float_column([record.iscrowd or 0 for record in records]),
        ignore=float_column([record.ignore or 0 for record in records]),
        areas=np.where(unstated, boxes[:, 2] * boxes[:, 3], areas),
        class_names=_class_names(categories),
    )
    return _on_images(truth, images or [Image(id) for id in np.unique(truth.image_ids).tolist()])


def _class_names(categories: list[Category] | None) -> dict[Id, str]:
    ids = ids_of([category.id for category in categories or ()], "category id").tolist()
    names = [each.id if each.name is None else each.name for each in categories or ()]
    return dict(zip(ids, map(str, names), strict=True))


def _on_images(truth: GroundTruth, images: list[Image]) -> GroundTruth:
    listing = GroundTruth(
        [],
        all_image_ids=ids_of([image.id for image in images], "image id"),
        image_shapes=[(image.height or 0, image.width or 0) for image in images],
        image_names=[image.file_name or "" for image in images],
    )
    assert listing.all_image_ids is not None
    listed = find_ids(truth.image_ids, listing.all_image_ids, "image_id") >= 0
    if not listed.all():
        # Subsets are often made by cutting the list of images alone.
        strays = a_few(np.unique(truth.image_ids[~listed]).tolist())
        if not listed.any():
            raise InputError(f"no annotation's image_id is that of a listed image: {strays}")
        warning = (
            f"Left out: {counted((~listed).sum(), 'annotation')} on images that the ground truth "
            f"does not list ({strays})."
        )
        truth = truth[listed]._replace(warnings=(warning,))
    return truth._replace(
        all_image_ids=listing.all_image_ids,
        image_shapes=listing.image_shapes,
        image_names=listing.image_names,
    )


def read_coco_results(path: Path) -> ResultColumns:
    pieces = read_json_list(path, Detection, _result_columns)
    categories = None
    if pieces is None:
        whole: WrappedResults | list[Detection] = read_json(path, WrappedResults | list[Detection])  # type: ignore[arg-type]
        pieces = [_result_columns(whole if isinstance(whole, list) else whole.annotations)]
        categories = None if isinstance(whole, list) else whole.categories
    columns = ResultColumns(
        np.concatenate([piece.boxes for piece in pieces]),
        np.concatenate([piece.scores for piece in pieces]),
        np.concatenate(common_spelling((piece.classes for piece in pieces), "category_id")),
        np.concatenate(common_spelling((piece.image_ids for piece in pieces), "image_id")),
        [name for piece in pieces for name in piece.file_names],
        _class_names(categories) or None,
    )
    check_finite(columns.boxes, "bbox", MAX_COORDINATE, "record")
    check_finite(columns.scores, "score", unit="record")
    return columns


def _result_columns(records: list[Detection]) -> ResultColumns:
    return ResultColumns(
        box_column([record.bbox for record in records]),
        float_column([record.score for record in records]),
        ids_of([record.category_id for record in records], "category_id"),
        ids_of([record.image_id for record in records], "image_id"),
        [record.file_name for record in records] if records and records[0].file_name else [],
    )


def write_detections(
    found: Detections, path: PathLike, *, file_names: Mapping[Id, str] | None = None
) -> None:
    """Write a COCO results file, with every digit, so that its AP is the table's.

    With `file_names`, by image id, each record also names its image's file.
    """
    with atomic_write(path) as file:
        file.write(b"[")
        for start in range(0, len(found), ROWS_PER_WRITE):
            records = as_records(found[start : start + ROWS_PER_WRITE], file_names)
            file.write((b"," if start else b"") + msgspec.json.encode(records)[1:-1])
        file.write(b"]\n")


def as_records(found: Detections, file_names: Mapping[Id, str] | None = None) -> list[Detection]:
    columns = found.image_ids, found.classes, found.xywh, found.scores
    lists = [column.tolist() for column in columns]
    lists.append(list(map((file_names or {}).get, lists[0])))
    if found.masks is None and found.keypoints is None and found.polygons is None:
        return list(map(Detection, *lists))
    absent = [None] * len(found)
    lists.append(absent if found.masks is None else to_rle(found.masks))
    for points in (found.keypoints, found.polygons):
        lists.append(absent if points is None else [each.ravel().tolist() for each in points])
    return list(map(ShapedDetection, *lists))
