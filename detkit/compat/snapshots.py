"""Results in memory as a table, with their dicts left to be made if anyone asks for them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array
from detkit._core.errors import InputError
from detkit.compat.results import Record
from detkit.formats.coco_records import PlainDetection
from detkit.formats.coco_results import MARKED, plain_columns
from detkit.formats.json_records import float_rows
from detkit.geometry.boxes import box_areas
from detkit.tables import Detections

RECORDS_PER_PIECE = 1000  # they then stay in the processor's cache


class Snapshot(NamedTuple):
    table: Detections
    records: Callable[[], list[Record]]


class _Exact(PlainDetection, forbid_unknown_fields=True):
    """Any other field might not come back as it went in."""


def snapshot_of(results: Any) -> Snapshot | None:
    """Of an (N, 7) array, or of dicts with just two whole ids, a score and a box. Else None."""
    if isinstance(results, np.ndarray):
        if results.ndim != 2 or results.shape[1] != 7 or results.dtype.kind not in "fiu":
            return None
        rows = results[:, [0, 6, 5, 1, 2, 3, 4]].astype(float, order="C")
        areas = box_areas(results[:, 1:5]).astype(
            float
        )  # in their own precision, as pycocotools has them
        return _snapshot([rows], partial(records_of_rows, results.copy()), areas)
    if not isinstance(results, list) or not results:
        return None
    packed, pieces, decoder = [], [], msgspec.msgpack.Decoder(list[_Exact])
    try:
        for start in range(0, len(results), RECORDS_PER_PIECE):
            packed.append(
                msgspec.msgpack.encode(results[start : start + RECORDS_PER_PIECE], enc_hook=_plain)
            )
            pieces.append(float_rows(decoder.decode(packed[-1]), MARKED))
    except (TypeError, ValueError, OverflowError, RecursionError, msgspec.ValidationError):
        return None
    return _snapshot(pieces, partial(_unpacked, packed))


def records_of_rows(rows: Array) -> list[Record]:
    if np.ndim(rows) != 2 or rows.shape[1] != 7:
        raise InputError("expected rows of image_id, x, y, width, height, score, category_id")
    return [
        {"image_id": int(image), "bbox": box, "score": score, "category_id": int(category)}
        for image, *box, score, category in (rows.tolist() if rows.itemsize == 8 else rows)
    ]


def _snapshot(
    pieces: list[Array], records: Callable[[], list[Record]], areas: Array | None = None
) -> Snapshot | None:
    if not all((np.abs(rows) < MAX_COORDINATE).all() for rows in pieces) or not (
        columns := plain_columns(pieces)
    ):
        return None
    boxes, scores, classes, images, *_ = columns
    return Snapshot(
        Detections._unchecked(
            boxes=boxes,
            scores=scores,
            classes=classes,
            image_ids=images,
            box_format="xywh",
            areas=areas,
        ),
        records,
    )


def _plain(value: object) -> Any:
    if not isinstance(value, np.integer | np.float64):
        raise TypeError  # a narrower float would give its box another area
    return value.item()


def _unpacked(packed: list[bytes]) -> list[Record]:
    return [record for piece in packed for record in msgspec.msgpack.decode(piece)]
