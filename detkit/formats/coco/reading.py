"""COCO's and LVIS's ground truth, COCO results, and Ultralytics' predictions.json."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from detkit._core.arrays import Array, as_ids, check_finite
from detkit._core.errors import InputError, a_few, blaming, counted
from detkit._core.ragged import Ragged
from detkit.formats.annotations import Annotations, factorize
from detkit.formats.coco import shapes, writing
from detkit.formats.coco.screening import screened
from detkit.formats.faults import Faults, Place
from detkit.formats.format import DETECTIONS, TRUTH, Format, Request
from detkit.formats.parsing.json_columns import (
    BOX,
    ID,
    NUMBER,
    SPAN,
    VALUE,
    Records,
    Schema,
    floats,
)
from detkit.formats.parsing.json_documents import encode_json
from detkit.formats.parsing.json_scanner import (
    FileText,
    Text,
    first_byte,
    scan_at,
    scan_list,
    scan_object,
    text_of,
)
from detkit.formats.parsing.json_values import first_bytes
from detkit.formats.sources import as_valid_text
from detkit.formats.stores import DISK
from detkit.geometry.boxes import box_areas, convert_boxes
from detkit.geometry.ids import number_ids
from detkit.tables.ids import Id, common_spelling, find_ids
from detkit.tables.shapes import Deferred, as_keypoints

SHAPE_KEYS = ("segmentation", "keypoints", "poly", "rbox")
"""The last two are how Ultralytics writes an oriented box."""
_ROW = {"image_id": ID, "category_id": ID, "bbox": BOX, **dict.fromkeys(SHAPE_KEYS, SPAN)}
RESULT = Schema(**_ROW, score=NUMBER, file_name=VALUE)
ANNOTATION = Schema(**_ROW, area=NUMBER, iscrowd=NUMBER, ignore=NUMBER, attributes=SPAN)
NUMBERED_ANNOTATION = Schema(**ANNOTATION.wanted, id=ID)
IMAGE = Schema(
    id=ID,
    file_name=VALUE,
    height=NUMBER,
    width=NUMBER,
    neg_category_ids=VALUE,
    not_exhaustive_category_ids=VALUE,
)
CATEGORY = Schema(id=ID, name=VALUE, frequency=VALUE)
ATTRIBUTES = Schema(rotation=NUMBER)
LONGEST_POSE = 3 * 133  # COCO-WholeBody's. The scanner reserves this room for each possible record


def recognize(request: Request) -> bool:
    start, is_list = request.start, request.start.startswith("[")
    if is_list:
        is_results = request.has_keys("image_id") or bool(re.fullmatch(r"\[\s*\]\s*", start))
        return is_results and not request.is_truth and not request.has_keys("objects")
    if not start.startswith("{") or request.has_keys("objects", "file_name"):
        return False
    lists = set(re.findall(r'"(images|annotations|categories|licenses)"\s*:\s*\[', start))
    is_empty = re.search(r'"annotations"\s*:\s*\[\s*\]', start) and lists > {"annotations"}
    if request.has_keys("image_id") and "annotations" in lists:
        return True
    # The annotations may come after a long list of images or of classes.
    return bool(
        is_empty
        or (lists - {"annotations"} and request.has_keys("id") and not request.has_keys("items"))
    )


def read(request: Request) -> Annotations:
    (file,) = request.files
    if request.is_truth:
        box_format = request.box_format or "xywh"
        return truth_annotations(text_of(file), file.name, box_format, faults=request.faults)
    # Without shapes to be decoded later, nothing of the text has to be kept.
    schema = _with_poses(request.start) if request.iou_type == "keypoints" else RESULT
    deferred = [key for key in SHAPE_KEYS if schema.wanted[key] == SPAN]
    if (
        file.store is DISK
        and file.start(1) == b"["
        and b"\0" not in file.start(4)
        and not any(map(request.has_keys, deferred))
    ):
        records = scan_list(FileText(Path(file.path)), schema)
        if all(
            key not in records if key in deferred else records.is_plain(key) for key in SHAPE_KEYS
        ):
            return _results(records, file.name)
    return result_annotations(text_of(file), file.name)


def _with_poses(start: str) -> Schema:
    """Poses that are as long as the first can be read like boxes, which saves a pass over them."""
    first = re.search(r'"keypoints"\s*:\s*\[([^][]*)\]', start)
    length = first[1].count(",") + 1 if first else 0
    if not 1 < length <= LONGEST_POSE:
        return RESULT
    return Schema(**RESULT.wanted | {"keypoints": floats(length)})


def result_annotations(text: Text, name: object) -> Annotations:
    if first_byte(text) == b"[":
        return _results(scan_list(text, RESULT), name)
    lists = _data_set(text, RESULT)[0]
    record = _results(lists["annotations"], name)
    record.class_names = _class_names(lists.get("categories")) or None
    if (
        record.file_names is None
        and (images := lists.get("images"))
        and record.image_ids is not None
    ):
        names = [*_file_names(images), ""]
        places = find_ids(record.image_ids, images.ids("id"), "image_id")
        record.file_names = [names[place] for place in places.tolist()]
    return record


def _data_set(text: Text, schema: Schema) -> tuple[dict[str, Records], dict[str, Array]]:
    if first_byte(text) == b"[":
        raise InputError("this is a list, like a results file. The ground truth comes first")
    lists, others = scan_object(
        text, {"annotations": schema, "images": IMAGE, "categories": CATEGORY}
    )
    if "annotations" not in lists:
        raise InputError("it has no list of annotations")
    for key in others.keys() & {"images", "categories"}:
        if others[key].tobytes() != b"null":
            raise InputError(f"{key}: expected a list")
    return lists, others


def _results(records: Records, name: object) -> Annotations:
    ids, image_of = records.coded_ids("image_id")
    record = Annotations(
        image_of,
        records.ids("category_id"),
        None,
        "xywh",
        scores=records.numbers("score"),
        image_ids=ids,
        may_count_from_one=True,
        where=lambda row: f"record {row}",
    )
    _add_shapes(record, records, name)
    has_shapes = any(each is not None for each in (record.masks, record.keypoints, record.polygons))
    if not has_shapes or records.present("bbox").all():
        record.boxes = records.numbers("bbox")
    if "file_name" in records:  # an image is then a pair of an id and a name
        values, value_of = records.coded_values("file_name")
        names, name_of = factorize(each if isinstance(each, str) else "" for each in values)
        record.image_of, first_rows = number_ids(name_of[value_of] * len(ids) + image_of)
        record.image_ids = ids[image_of[first_rows]]
        record.file_names = [names[each] for each in name_of[value_of[first_rows]].tolist()]
    return record


def _add_shapes(
    record: Annotations, records: Records, name: object, rows: Any = slice(None)
) -> None:
    def deferred(decode: Any, *keys: str) -> Deferred | None:
        for key in filter(records.__contains__, keys):
            values = records.spans(key)
            if shapes.is_filled(values := Ragged(values.values, values.bounds[rows])).any():
                return Deferred(partial(_decoded, name, decode), values, records.places[rows])
        return None

    record.masks = deferred(shapes.masks, "segmentation")
    record.outlines = deferred(shapes.outlines, "segmentation")
    if records.schema.wanted["keypoints"] == SPAN:
        record.keypoints = deferred(shapes.keypoints, "keypoints")
    else:
        record.keypoints = _decoded(name, as_keypoints, records.numbers("keypoints")[rows])
    record.polygons = deferred(shapes.polygons, "poly", "rbox")


def _decoded(name: object, decode: Any, *inputs: Any) -> Any:
    with blaming(name):
        return decode(*inputs)


def truth_annotations(
    text: Text,
    name: object,
    box_format: str = "xywh",
    with_rotation: bool = True,
    faults: Faults | None = None,
) -> Annotations:
    if faults and faults.reads_on:
        lists, others = _data_set(text, NUMBERED_ANNOTATION)
        lists = screened(lists, faults)
    else:
        lists, others = _data_set(text, ANNOTATION)
    records, images, categories = lists["annotations"], lists.get("images"), lists.get("categories")
    seen, codes = records.coded_ids("image_id")
    if records and "category_id" not in records:
        raise InputError("its annotations have no category_id, like captions or panoptic segments")
    record = _images(images) if images else Annotations([], [], [], image_ids=np.unique(seen))
    assert record.image_ids is not None
    seen, record.image_ids = common_spelling([seen, record.image_ids], "image_id")
    image_of = find_ids(seen, record.image_ids, "image_id")[codes]
    rows = _without_strays(record, seen[codes], image_of >= 0)
    numbers = records.places[rows]
    record.where = lambda row: Place(None, records.noun, int(numbers[row]))
    record.image_of, record.classes = image_of[rows], records.ids("category_id")[rows]
    _add_shapes(record, records, name, rows)
    record.boxes, record.box_format = records.numbers("bbox")[rows], box_format
    record.class_names = _class_names(categories)

    columns = record.columns
    for column, key in (("crowd", "iscrowd"), ("ignore", "ignore")):
        columns[column] = records.numbers(key, is_needed=False)[rows] if key in records else None
    if "area" in records:
        stated = records.numbers("area", is_needed=False)
        check_finite(stated, "area", unit=records.noun)
        columns["areas"] = stated[rows]
        if not (is_stated := records.present("area")[rows]).all():
            with np.errstate(all="ignore"):  # a box that is not finite is refused later
                own = box_areas(convert_boxes(record.boxes, box_format, "xywh"))
            columns["areas"] = np.where(is_stated, stated[rows], own)
    if with_rotation and "attributes" in records and record.polygons is None:
        record.rotate(_rotations(records)[rows])
    if categories and "frequency" in categories:
        frequencies = zip(
            categories.ids("id").tolist(), categories.values("frequency"), strict=True
        )
        columns["class_frequencies"] = {key: str(each) for key, each in frequencies if each}
    columns["extras"] = Ragged(text.text, records.spans().bounds[rows])
    members = {
        key: value.tobytes() for key, value in others.items() if key not in ("images", "categories")
    }
    members["categories"] = b"[%b]" % b",".join(
        categories.spans().byte_rows() if categories else ()
    )
    columns["dataset_extras"] = b"{%b}" % b",".join(
        encode_json(key) + b":" + value for key, value in members.items()
    )
    return record


def _images(images: Records) -> Annotations:
    """A record of no objects. An image that is listed twice is kept once."""
    ids, names = images.ids("id"), _file_names(images)
    codes, rows = number_ids(ids)
    if len(rows) < len(ids):
        for row, first in enumerate(rows[codes].tolist()):
            if names[row] != names[first]:
                raise InputError(f"the images {names[first]!r} and {names[row]!r} have the same id")
        names = [names[row] for row in rows.tolist()]
    sizes = np.column_stack([images.numbers(side, is_needed=False) for side in ("height", "width")])
    if (is_odd := ~((sizes >= 0) & (sizes < 2**31)).all(axis=1)).any():
        raise InputError(f"{images.noun} {is_odd.argmax()}: its height and width must be in pixels")
    spans = images.spans()
    record = Annotations(
        [], [], [], file_names=names, image_ids=ids[rows], image_shapes=sizes[rows].round()
    )
    record.image_place = lambda image: Place(None, images.noun, int(images.places[rows[image]]))
    record.columns["image_extras"] = Ragged(spans.values, spans.bounds[rows])
    if "neg_category_ids" in images:
        for column, key in (
            ("absent_classes", "neg_category_ids"),
            ("unfinished_classes", "not_exhaustive_category_ids"),
        ):
            lists = [each or [] for each in images.values(key)]
            if not all(isinstance(each, list) for each in lists):
                raise InputError(f"{key}: expected a list for each image")
            as_ids([each for own in lists for each in own], key)
            record.columns[column] = dict(zip(ids.tolist(), lists, strict=True))
    return record


def _file_names(images: Records) -> list[str]:
    names = images.values("file_name")
    if set(map(type, names)) == {str} and "".join(names).isascii():
        return names
    return ["" if each is None else as_valid_text(str(each)) for each in names]


def _class_names(categories: Records | None) -> dict[Id, str]:
    names: dict[Id, str] = {}
    if categories:
        for key, name in zip(categories.ids("id").tolist(), categories.values("name"), strict=True):
            own = as_valid_text(str(key if name is None else name))
            if names.setdefault(key, own) != own:
                raise InputError(f"the categories {names[key]!r} and {own!r} have the same id")
    return names


def _without_strays(record: Annotations, image_ids: Array, is_listed: Array) -> Any:
    """The rows to keep. Subsets are often made by cutting the list of images alone."""
    if is_listed.all():
        return slice(None)
    strays = a_few(np.unique(image_ids[~is_listed]).tolist())
    if not is_listed.any():
        raise InputError(f"no annotation's image_id is that of a listed image: {strays}")
    record.warnings.append(
        f"Left out: {counted((~is_listed).sum(), 'annotation')} on images that the ground truth "
        f"does not list ({strays})."
    )
    return is_listed


def _rotations(records: Records) -> Array:
    """CVAT writes a turned box upright, with its angle among the attributes."""
    attributes, degrees = records.spans("attributes"), np.zeros(len(records))
    is_box = (first_bytes(attributes) == ord("{")) & ~shapes.is_filled(
        records.spans("segmentation")
    )
    own = scan_at(attributes.values, attributes.bounds[is_box, 0], ATTRIBUTES)
    degrees[is_box] = own.numbers("rotation", is_needed=False)
    check_finite(degrees, "rotation", unit=records.noun)
    return degrees


FORMAT = Format(
    "coco",
    "COCO",
    (TRUTH, DETECTIONS),
    (".json",),
    recognize,
    read,
    is_one_file=True,
    write_truth=writing.write_truth,
    write_detections=writing.write_detections,
    holds=writing.HOLDS,
)
