"""COCO JSON that has been loaded, and pycocotools' `COCO`. They are read as their files are."""

from array import array
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from detkit._core.arrays import Array, as_floats
from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations
from detkit.formats.coco.reading import result_annotations, truth_annotations
from detkit.formats.in_memory.source import DataSetSource, ReadOptions
from detkit.formats.parsing.json_scanner import Text
from detkit.formats.parsing.padded import padded
from detkit.geometry.ids import number_ids
from detkit.tables.origin import Origin
from detkit.tables.shapes import column_for

NAME = "the COCO data"
ORIGIN = Origin(description="COCO, in memory", has_source_ids=True)
PLAIN_KEYS = ("image_id", "category_id", "bbox", "score")
PACKED_BOX = np.dtype([("tag", "u1"), ("numbers", [("tag", "u1"), ("value", ">f8")], 4)])
LIST_OF_FOUR, DOUBLE = 0x94, 0xCB  # MessagePack's tags


def recognize_json(source: Any) -> bool:
    if isinstance(source, list):
        return all(isinstance(each, dict) and "category_id" in each for each in source[:1])
    return isinstance(source, Mapping) and "annotations" in source


def read_json(source: Any, options: ReadOptions) -> tuple[Annotations, Origin]:
    if isinstance(source, list) and not options.is_truth and (plain := _plain_results(source)):
        return plain, ORIGIN
    if isinstance(source, Mapping):
        source = {**source, "annotations": _with_text_counts(source["annotations"])}
    try:
        text = Text(padded(msgspec.json.encode(_with_text_counts(source), enc_hook=_plain)))
    except (TypeError, ValueError) as error:
        raise InputError(f"{NAME} is not JSON: {error}") from None
    if options.is_truth:
        record = truth_annotations(text, NAME, options.box_format or "xywh")
    else:
        record = result_annotations(text, NAME)
    return record, ORIGIN


def _plain_results(records: list[Any]) -> Annotations | None:
    """The usual four fields, without the time of writing their numbers out. None for anything
    else, which the files' reader then reads or refuses."""
    try:
        if set(map(len, records)) != {len(PLAIN_KEYS)}:
            return None
        images, classes, boxes, scores = (list(map(itemgetter(key), records)) for key in PLAIN_KEYS)
        # Unlike NumPy, `array` takes no text or None for a number, and no fraction for an id.
        ids, labels = (np.array(array("q", each), np.int64) for each in (images, classes))
        numbers, confidences = _float_boxes(boxes), array("d", scores)
    except (TypeError, KeyError, ValueError, OverflowError):
        return None
    image_of, first_rows = number_ids(ids)
    return Annotations(
        image_of,
        labels,
        numbers,
        "xywh",
        scores=np.array(confidences),
        image_ids=ids[first_rows],
        may_count_from_one=True,
        where="record {}".format,
    )


def _float_boxes(boxes: list[Any]) -> Array:
    """MessagePack gives four floats a fixed width, and copies them faster than NumPy does."""
    content = msgspec.msgpack.encode(boxes)
    header = len(content) - len(boxes) * PACKED_BOX.itemsize
    if header != len(msgspec.msgpack.encode([None] * len(boxes))) - len(boxes):
        raise ValueError("a box is not four floats")
    packed = np.frombuffer(content, PACKED_BOX, offset=header)
    if (packed["tag"] != LIST_OF_FOUR).any() or (packed["numbers"]["tag"] != DOUBLE).any():
        raise ValueError("a box is not four floats")
    return packed["numbers"]["value"].astype(float)


def _plain(value: Any) -> Any:
    """NumPy's and torch's numbers and arrays. A path, or the like, becomes text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _with_text_counts(records: Any) -> Any:
    """pycocotools' RLE has bytes, which would be written as Base64."""
    if not isinstance(records, list):
        return records
    return [
        each | {"segmentation": mask | {"counts": mask["counts"].decode("latin-1")}}
        if isinstance(each, dict)
        and "segmentation" in each
        and isinstance(mask := each["segmentation"], dict)
        and isinstance(mask.get("counts"), bytes)
        else each
        for each in records
    ]


def recognize_object(source: Any) -> bool:
    return hasattr(source, "loadRes") and hasattr(source, "dataset")


def read_object(source: Any, options: ReadOptions) -> tuple[Annotations, Origin]:
    dataset = source.dataset
    record, origin = read_json(dataset, options)
    if options.is_truth or not (results := dataset["annotations"]):
        return record, origin
    # loadRes gives a mask a box, and a box a polygon. Its areas are of the shape that came first.
    if all("area" in each for each in results):
        record.columns["areas"] = as_floats([each["area"] for each in results], "area")
    is_drawn_box = isinstance(results[0].get("segmentation"), list)
    if is_drawn_box and column_for(options.iou_type or "bbox") != "masks":
        record.masks = record.outlines = None
    return record, origin


JSON = DataSetSource("loaded COCO JSON", recognize_json, read_json)
OBJECT = DataSetSource("a pycocotools COCO", recognize_object, read_object)
