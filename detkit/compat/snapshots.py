"""Results in memory as a table, with their dicts left to be made if anyone asks for them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array
from detkit._core.errors import InputError
from detkit.compat.results import Record
from detkit.formats.coco_results import plain_columns, plain_rows
from detkit.tables import Detections

RECORDS_PER_PIECE = 1000  # they then stay in the processor's cache


class Snapshot(NamedTuple):
    table: Detections
    records: Callable[[], list[Record]]


def snapshot_of(results: Any) -> Snapshot | None:
    """Of an (N, 7) array, or of dicts with whole ids, a score and a box. Otherwise None."""
    if isinstance(results, np.ndarray):
        if results.ndim != 2 or results.shape[1] != 7 or results.dtype.kind not in "fiu":
            return None
        copied = results.astype(float)
        return _snapshot([copied[:, [0, 6, 5, 1, 2, 3, 4]]], partial(records_of_rows, copied))
    # Masks and keypoints are scored from the dicts anyway.
    if (
        not isinstance(results, list)
        or not results
        or not isinstance(results[0], dict)
        or results[0].keys() & {"segmentation", "keypoints", "caption"}
    ):
        return None
    try:
        packed = [
            msgspec.msgpack.encode(results[start : start + RECORDS_PER_PIECE], enc_hook=_plain)
            for start in range(0, len(results), RECORDS_PER_PIECE)
        ]
    except (TypeError, OverflowError):
        return None
    pieces = [rows for piece in packed if (rows := plain_rows(piece)) is not None]
    return _snapshot(pieces, partial(_unpacked, packed)) if len(pieces) == len(packed) else None


def records_of_rows(rows: Array) -> list[Record]:
    if np.ndim(rows) != 2 or rows.shape[1] != 7:
        raise InputError("expected rows of image_id, x, y, width, height, score, category_id")
    return [
        {"image_id": int(image), "bbox": box, "score": score, "category_id": int(category)}
        for image, *box, score, category in rows.tolist()
    ]


def _snapshot(pieces: list[Array], records: Callable[[], list[Record]]) -> Snapshot | None:
    if not all((np.abs(rows) < MAX_COORDINATE).all() for rows in pieces) or not (
        columns := plain_columns(pieces)
    ):
        return None
    boxes, scores, classes, images, *_ = columns
    return Snapshot(
        Detections._unchecked(
            boxes=boxes, scores=scores, classes=classes, image_ids=images, box_format="xywh"
        ),
        records,
    )


def _plain(value: object) -> Any:
    if not isinstance(value, np.generic):
        raise TypeError  # anything else would not come back as it went in
    return value.item()


def _unpacked(packed: list[bytes]) -> list[Record]:
    return [record for piece in packed for record in msgspec.msgpack.decode(piece)]
