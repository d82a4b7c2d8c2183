"""Results in memory as a table, with their dicts left to be completed if anyone asks for them."""

import struct
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detkit._core.arrays import Array, as_ids
from detkit._core.collector import paused_collector
from detkit._core.errors import InputError
from detkit.compat.results import Record
from detkit.formats.coco_records import Box
from detkit.formats.json_records import box_column, float_column, int_column
from detkit.geometry.boxes import box_areas
from detkit.tables import Detections

RECORDS_PER_PIECE = 1000  # they then stay in the processor's cache
FIELDS = itemgetter("bbox", "score", "category_id", "image_id")


class Snapshot(NamedTuple):
    table: Detections
    records: Callable[[], list[Record]]


@paused_collector()
def snapshot_of(results: Any) -> Snapshot | None:
    """Of an (N, 7) array, or of dicts with whole ids and a box of Python's numbers. Else None."""
    try:
        return _of_rows(results) if isinstance(results, np.ndarray) else _of_records(results)
    except (ValueError, TypeError, LookupError, struct.error, msgspec.ValidationError):
        return None  # the dicts are then made at once, which says what is wrong if anything is


def _of_rows(rows: Array) -> Snapshot | None:
    if rows.shape[1:] != (7,):
        return None
    classes, images = as_ids(rows[:, 6], "classes"), as_ids(rows[:, 0], "image_ids")
    table = Detections(rows[:, 1:5], rows[:, 5], classes, images, box_format="xywh")
    areas = box_areas(rows[:, 1:5]).astype(float)  # in their own precision, as pycocotools has them
    return Snapshot(table.replace_unchecked(areas=areas), partial(records_of_rows, rows.copy()))


def _of_records(records: Any) -> Snapshot | None:
    if not isinstance(records, list) or "caption" in records[0]:
        return None
    copies, pieces = [], []
    for start in range(0, len(records), RECORDS_PER_PIECE):
        piece = records[start : start + RECORDS_PER_PIECE]
        copies += list(map(dict.copy, piece))
        boxes, scores, *ids = zip(*map(FIELDS, piece), strict=True)
        # This refuses NumPy's narrower floats, which would give a box another area.
        corners = box_column(msgspec.convert(boxes, list[Box]))
        pieces.append((corners, float_column(scores), *map(int_column, ids)))
    columns: Any = map(np.concatenate, zip(*pieces, strict=True))
    table = Detections(*columns, box_format="xywh")
    return Snapshot(table, partial(_with_boxes, copies, table.boxes))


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
