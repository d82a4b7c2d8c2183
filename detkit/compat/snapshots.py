"""Results in memory as a table, with their dicts left to be completed if anyone asks for them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detkit._core.arrays import Array
from detkit._core.collector import paused_collector
from detkit._core.errors import InputError
from detkit.compat.results import Record
from detkit.formats import npy
from detkit.formats.coco.reading import result_annotations, truth_annotations
from detkit.formats.parsing.json_documents import parse_json
from detkit.formats.parsing.json_scanner import Text
from detkit.formats.parsing.padded import padded
from detkit.formats.tabulation import to_detections, to_truth
from detkit.geometry.boxes import box_areas
from detkit.tables import Detections, GroundTruth
from detkit.tables.origin import FROM_ARRAYS

PLAIN_FIELDS = 4  # image_id, category_id, bbox and score


class Snapshot(NamedTuple):
    table: Detections
    records: Callable[[], list[Record]]


def truth_of(text: Text, name: object) -> GroundTruth:
    return to_truth(truth_annotations(text, name, with_rotation=False), FROM_ARRAYS)


def detections_of(text: Text, name: object) -> Detections:
    return to_detections(result_annotations(text, name), FROM_ARRAYS)


@paused_collector()
def snapshot_of(results: Any) -> Snapshot | None:
    """Of an (N, 7) array, or of dicts of Python's own numbers, with a box. Else None."""
    try:
        return _of_rows(results) if isinstance(results, np.ndarray) else _of_records(results)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return None  # the dicts are then made at once, which says what is wrong if anything is


def _of_rows(rows: Array) -> Snapshot:
    table = to_detections(npy.annotations_of(rows), FROM_ARRAYS)
    areas = box_areas(rows[:, 1:5]).astype(float)  # in their own precision, as pycocotools has them
    return Snapshot(table.replace_unchecked(areas=areas), partial(records_of_rows, rows.copy()))


def _of_records(records: Any) -> Snapshot | None:
    if not isinstance(records, list) or "caption" in records[0] or "bbox" not in records[0]:
        return None
    content = msgspec.json.encode(records, enc_hook=_plain)
    record = result_annotations(Text(padded(content)), "results")
    if record.boxes is None:
        return None
    table = to_detections(record, FROM_ARRAYS).boxes_only()
    if set(map(len, records)) == {PLAIN_FIELDS}:  # then the JSON is as good as a copy
        return Snapshot(table, partial(parse_json, content))
    return Snapshot(table, partial(_with_boxes, list(map(dict.copy, records)), table.boxes))


def _plain(value: object) -> object:
    """NumPy's narrower floats would give a box another area, so they make it no box at all."""
    return value.item() if isinstance(value, np.integer | np.float64) else None


def _with_boxes(records: list[Record], boxes: Array) -> list[Record]:
    """The copies share their lists with the caller, who may have changed those since."""
    return [record | {"bbox": box} for record, box in zip(records, boxes.tolist(), strict=True)]


def records_of_rows(rows: Array) -> list[Record]:
    if np.ndim(rows) != 2 or rows.shape[1] != 7:
        raise InputError("expected rows of image_id, x, y, width, height, score, category_id")
    return [
        {"image_id": int(image), "bbox": box, "score": score, "category_id": int(category)}
        for image, *box, score, category in (rows.tolist() if rows.itemsize == 8 else rows)
    ]
