"""Hugging Face data sets: a row for each image, with its `objects`. An image folder has them in
metadata.jsonl, and the Hub in Parquet."""

from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, blaming, option
from detkit.formats.annotations import Annotations, as_names, as_size
from detkit.formats.format import TRUTH, Format, Request
from detkit.formats.parsing.json_documents import as_kind, parse_json
from detkit.geometry.boxes import LARGEST_FRACTION, is_inverted
from detkit.tables.ids import Id

CLASS_KEYS = ("category", "categories", "label", "labels", "category_id", "class", "classes")
TELLING_COUNT = 20  # so many corners and sizes would hardly all pass for pairs of corners


def recognize(request: Request) -> bool:
    first = request.start.partition("\n")[0]
    is_line = first.startswith("{") and (first.rstrip().endswith("}") or first == request.start)
    return (
        is_line
        and request.has_keys("file_name", "objects")
        and not request.has_keys("image_id", "annotations")
    )


def read(request: Request) -> Annotations:
    rows = []
    for file in request.files:
        folder = file.below(request.folder).removesuffix(file.name)
        for number, line in enumerate(file.text().split("\n"), 1):
            with blaming(f"line {number}"):
                if line.strip():
                    row = parse_json(line.encode(), dict[str, Any])
                    rows.append(row | {"file_name": folder + as_kind(row.get("file_name"), str)})
    record = annotations_of(rows, request)
    record.photos = () if np.all(record.image_shapes) else request.photos_beside()
    return record


def annotations_of(
    rows: list[dict[str, Any]], request: Request, names: dict[Id, str] | None = None
) -> Annotations:
    image_of: list[int] = []
    columns: dict[str, list[Any]] = {"bbox": [], "class": [], "area": [], "iscrowd": []}
    shapes = []
    for image, row in enumerate(rows):
        with blaming(f"image {row.get('file_name', row.get('image_id'))!r}"):
            own = _objects(row.get("objects"), request.class_field)
            shapes.append(
                as_size(*(as_kind(row.get(side) or 0, float) for side in ("height", "width")))
            )
        image_of += [image] * len(own["bbox"])
        for key, values in columns.items():
            values += own.get(key, ())
    labels, boxes = columns["class"], np.array(columns["bbox"], float).reshape(-1, 4)
    complete = {
        key: np.array(columns[key], float)
        for key in ("area", "iscrowd")
        if len(columns[key]) == len(boxes)
    }
    record = Annotations(
        image_of,
        as_names(map(str, labels)) if any(isinstance(each, str) for each in labels) else labels,
        boxes,
        columns={"areas": complete.get("area"), "crowd": complete.get("iscrowd")},
        file_names=[
            row.get("file_name") or str(row.get("image_id", index))
            for index, row in enumerate(rows)
        ],
        image_shapes=shapes,
        class_names=names,
        where=lambda row: f"image {image_of[row]}",
    )
    ids = [row.get("image_id") for row in rows]
    if all(type(each) is int and abs(each) < 2**63 for each in ids) and len(set(ids)) == len(ids):
        record.image_ids = np.array(ids, np.int64)
    record.normalized = bool(boxes.size and boxes.max() <= LARGEST_FRACTION)
    sizes = np.array(shapes).reshape(-1, 2)[image_of]
    with np.errstate(all="ignore"):  # a box that is not finite is refused later
        record.box_format = request.box_format or _box_format(
            record, boxes, sizes, complete.get("area")
        )
    request.remarks.append(record.box_format)
    return record


def _objects(objects: Any, class_field: str | None) -> dict[str, list[Any]]:
    """From a dict of lists, or a list of dicts."""
    objects = as_kind(objects, dict[str, Any] | list[dict[str, Any]])
    if isinstance(objects, list):
        objects = {
            key: [each.get(key) for each in objects] for key in (objects[0] if objects else ())
        }
    if not objects or objects.get("bbox") == []:
        return {"bbox": []}
    keys = [class_field] if class_field else CLASS_KEYS
    if (
        "bbox" not in objects
        or (key := next((each for each in keys if each in objects), None)) is None
    ):
        raise InputError(f"objects: expected bbox and {keys[0]}; there are {list(objects)}")
    kinds: dict[str, Any] = {
        "bbox": list[tuple[float, float, float, float]],
        key: list[int | str],
        "area": list[float],
        "iscrowd": list[bool],
    }
    own = {name: as_kind(objects[name], kind) for name, kind in kinds.items() if name in objects}
    if len(set(map(len, own.values()))) > 1:
        raise InputError(f"objects: {' and '.join(own)} differ in length")
    return own | {"class": own[key]}


def _box_format(record: Annotations, boxes: Array, sizes: Array, areas: Array | None) -> str:
    """The files do not say. Hugging Face's own guides have COCO's, and many data sets corners."""
    could_be_corners = len(boxes) and not is_inverted(boxes, "xyxy").any()
    if not record.normalized:
        if not could_be_corners:
            return "xywh"
        if sizes.all() and (boxes[:, :2] + boxes[:, 2:] > sizes[:, ::-1] * 1.05).any():
            return "xyxy"
        for box_format, sides in (("xywh", boxes[:, 2:]), ("xyxy", boxes[:, 2:] - boxes[:, :2])):
            if areas is not None and np.allclose(areas, sides.prod(axis=1), rtol=0.01):
                return box_format
        if len(boxes) < TELLING_COUNT:
            return "xywh"
    readings = "xyxy, xywh or cxcywh" if record.normalized else "xyxy or xywh"
    flag = option("box_format", flag="truth-box-format")
    raise InputError(
        f"its boxes could be {readings}, and it does not say which: choose with {flag}"
    )


FORMAT = Format("huggingface", "Hugging Face", (TRUTH,), (".jsonl",), recognize, read)
