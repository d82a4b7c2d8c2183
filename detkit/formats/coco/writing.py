"""Write COCO's ground truth and results."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from detkit._core.arrays import Array, is_text
from detkit._core.ragged import Ragged
from detkit.formats.dataset import FEATURES, Dataset
from detkit.formats.parsing.json_documents import encode_json, parse_json
from detkit.geometry.boxes import box_areas, convert_boxes
from detkit.geometry.polygons import to_rotated_boxes
from detkit.tables import Detections
from detkit.tables.ids import Id

HOLDS = frozenset(FEATURES) - {"regions for every class"}
ROWS_AT_ONCE = 2_000  # their Python objects then stay in the processor's cache
Record = dict[str, Any]


class Result(msgspec.Struct, gc=False, omit_defaults=True):
    image_id: Id
    category_id: Id
    score: float
    bbox: list[float]
    file_name: str | None = None
    segmentation: Record | None = None
    keypoints: list[float] | None = None
    poly: list[float] | None = None


class Annotation(msgspec.Struct, gc=False):
    id: int
    image_id: Id
    category_id: Id
    bbox: list[float]
    area: float
    iscrowd: int


def as_results(found: Detections, file_names: Mapping[Id, str] | None = None) -> list[Result]:
    columns = [each.tolist() for each in (found.image_ids, found.classes, found.scores, found.xywh)]
    columns.append(list(map((file_names or {}).get, columns[0])))
    if any(map(found.has, ("masks", "keypoints", "polygons"))):
        columns.append([None] * len(found) if found.masks is None else found.masks.to_rle())
        columns += [_flat(each, len(found)) for each in (found.keypoints, found.polygons)]
    return list(map(Result, *columns))


def _flat(points: Array | None, count: int) -> list[Any]:
    return [None] * count if points is None or not count else points.reshape(count, -1).tolist()


def _json_list(records_at: Callable[[slice], list[Any]], count: int) -> Iterator[bytes]:
    yield b"["
    for start in range(0, count, ROWS_AT_ONCE):
        records = records_at(slice(start, start + ROWS_AT_ONCE))
        yield (b"," if start else b"") + encode_json(records)[1:-1]
    yield b"]"


def write_detections(found: Detections, file_names: Mapping[Id, str]) -> Iterator[bytes]:
    yield from _json_list(lambda rows: as_results(found[rows], file_names), len(found))
    yield b"\n"


def write_truth(data: Dataset) -> Iterator[tuple[str, bytes]]:
    """What a COCO file had beyond the table's columns is written again as it was."""
    truth = data.truth
    image_ids, class_ids = (
        np.arange(1, len(ids) + 1) if is_text(ids) and truth.extras is None else ids
        for ids in (data.images, data.classes)
    )
    document = {"info": {}} | parse_json(truth.dataset_extras or b"{}")
    own = {each.get("id"): each for each in document.get("categories", ())}
    categories = [
        (own.get(key) or own.get(str(key)) or {}) | {"id": key, "name": name}
        for key, name in zip(class_ids.tolist(), data.names, strict=True)
    ]
    for category, key in zip(categories, data.classes.tolist(), strict=True):
        if key in (truth.class_frequencies or {}):
            category["frequency"] = (truth.class_frequencies or {})[key]
    document |= {
        "images": _images(
            data, image_ids, dict(zip(data.classes.tolist(), class_ids.tolist(), strict=True))
        ),
        "categories": categories,
    }
    annotations = _json_list(_annotations(data, image_ids, class_ids), len(truth))
    yield "", b"".join([encode_json(document)[:-1], b',"annotations":', *annotations, b"}"])


def _extras(column: Ragged | None, count: int) -> list[Record]:
    if column is None:
        return [{} for _ in range(count)]
    return parse_json(b"[%b]" % b",".join(column.byte_rows()))  # type: ignore[no-any-return]


def _images(data: Dataset, ids: Array, class_ids: dict[Id, Id]) -> list[Record]:
    truth = data.truth
    images = _extras(truth.image_extras, len(ids))
    for image, key, name, (height, width) in zip(
        images, ids.tolist(), data.file_names, data.shapes, strict=True
    ):
        is_nameless = bool(image) and "file_name" not in image and name == str(key)
        image["id"] = key
        if not is_nameless:
            image["file_name"] = name
        if height:
            image["height"], image["width"] = height, width
    for field, by_image in (
        ("neg_category_ids", truth.absent_classes),
        ("not_exhaustive_category_ids", truth.unfinished_classes),
    ):
        for image, key in (
            zip(images, data.images.tolist(), strict=True) if by_image is not None else ()
        ):
            image[field] = [class_ids.get(each, each) for each in (by_image or {}).get(key, ())]
    return images


def _annotations(data: Dataset, image_ids: Array, class_ids: Array) -> Callable[[slice], list[Any]]:
    """Gives the records of any rows."""
    truth, boxes = data.truth, data.truth.xywh
    areas = truth.areas
    if areas is None:
        areas = truth.masks.areas if data.has_regions and truth.masks else box_areas(boxes)
    columns = (
        np.arange(1, len(truth) + 1),
        image_ids[data.image_of],
        class_ids[data.class_of],
        boxes,
        areas,
        truth.crowd.astype(int),
    )

    def plain(rows: slice) -> list[Annotation]:
        return list(map(Annotation, *(each[rows].tolist() for each in columns)))

    fields = _shape_fields(data)
    if truth.extras is None and not fields and not truth.ignore.any():
        return plain
    records = _extras(truth.extras, len(truth))
    own_ids = {each["id"] for each in records if isinstance(each.get("id"), int | str)}
    keeps_ids = len(own_ids) == len(records)
    if own_ids and not keeps_ids:
        data.losses.append(
            "The annotations' ids were missing or repeated, and are numbered afresh."
        )
    for row, (record, annotation) in enumerate(zip(records, plain(slice(None)), strict=True)):
        annotation.id = record["id"] if keeps_ids else annotation.id
        is_own = "segmentation" in record and (truth.has("outlines") or not record["segmentation"])
        kept = {"segmentation": record["segmentation"]} if is_own else {}
        for key in ("segmentation", "keypoints", "poly", "rbox"):
            record.pop(key, None)
        record |= msgspec.structs.asdict(annotation)
        record |= {key: values[row] for key, values in fields.items()}
        record |= kept if kept.get("segmentation") or "segmentation" not in fields else {}
        if truth.ignore[row] or "ignore" in record:
            record["ignore"] = int(truth.ignore[row])
    if "poly" in fields and truth.polygons is not None:
        _as_cvat_has_them(records, truth.polygons)
    return records.__getitem__


def _shape_fields(data: Dataset) -> dict[str, list[Any]]:
    truth, fields = data.truth, dict[str, list[Any]]()
    if data.has_regions:
        drawn: list[Any] = truth.outlines.tolist() if truth.outlines else [[]] * len(truth)
        if not all(drawn) and truth.masks is not None:
            rows = [
                row for row, outline in enumerate(drawn) if not outline and truth.masks.areas[row]
            ]
            for row, coded in zip(rows, truth.masks[rows].to_rle(), strict=True):
                drawn[row] = coded
        fields["segmentation"] = drawn
    if truth.keypoints is not None:
        fields["keypoints"] = _flat(truth.keypoints, len(truth))
        fields["num_keypoints"] = (truth.keypoints[..., 2] > 0).sum(axis=1).tolist()
    if data.has_turned_boxes:
        fields["poly"] = _flat(truth.polygons, len(truth))
    return fields


def _as_cvat_has_them(records: list[Record], polygons: Array) -> None:
    """A file with CVAT's attribute for the angle has each box upright, and no corners."""
    if not all(
        isinstance(own := each.get("attributes"), dict) and "rotation" in own for each in records
    ):
        return
    rotated = to_rotated_boxes(polygons)
    boxes = convert_boxes(rotated[:, :4], "cxcywh", "xywh").round(9).tolist()
    degrees = (np.degrees(rotated[:, 4]).round(9) % 360).tolist()
    for record, box, angle in zip(records, boxes, degrees, strict=True):
        del record["poly"]
        record["bbox"], record["attributes"]["rotation"] = box, angle
