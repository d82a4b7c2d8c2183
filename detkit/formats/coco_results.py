"""COCO's results files."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array, as_floats, as_ids, check_finite
from detkit._core.collector import paused_collector
from detkit._core.errors import InputError
from detkit._core.files import PathLike, atomic_write
from detkit.formats.arrays import read_arrays
from detkit.formats.coco_records import (
    SHAPE_KEYS,
    Detection,
    PlainDetection,
    class_names,
    data_set_of,
    fields_of,
    with_shapes,
)
from detkit.formats.json_records import (
    MARK,
    PIECE_BYTES,
    box_column,
    float_column,
    float_rows,
    ids_of,
    opened,
    read_json,
    read_json_list,
)
from detkit.geometry.masks import Masks
from detkit.tables import Detections
from detkit.tables.base import Table
from detkit.tables.ids import Id, common_spelling

ROWS_PER_WRITE = 10_000
MARKED = PlainDetection(MARK, MARK, MARK, (MARK,) * 4)


class ResultColumns(NamedTuple):
    boxes: Array | None
    scores: Array
    classes: Array
    image_ids: Array
    file_names: list[str | None]
    """Empty unless the records name their images' files."""
    shapes: dict[str, list[Any]]
    """Each record's field, for the columns asked for."""
    class_names: dict[Id, str] | None = None


def shapes_in(source: Path | bytes) -> tuple[str, ...]:
    """The columns that the first records seem to have."""
    with opened(source) as file:
        start = file.read(PIECE_BYTES)
        start += b"" if start.lstrip().startswith(b"[") else file.read()  # images may come first
    return tuple(column for column, key in SHAPE_KEYS.items() if f'"{key}"'.encode() in start)


@paused_collector()
def read_coco_results(source: Path | bytes, columns: tuple[str, ...] = ()) -> ResultColumns:
    results = (None if columns else _read_plain(source)) or _read_any(source, columns)
    if results.boxes is not None:
        check_finite(results.boxes, "bbox", MAX_COORDINATE, "record")
    check_finite(results.scores, "score", unit="record")
    return results


def _read_any(source: Path | bytes, columns: tuple[str, ...]) -> ResultColumns:
    record, to_columns = with_shapes(Detection, *columns), partial(_as_columns, columns=columns)
    decoder = msgspec.json.Decoder(list[record], strict=False)  # type: ignore[valid-type]
    pieces = read_json_list(source, lambda piece: to_columns(decoder.decode(piece)))
    categories = None
    if pieces is None:
        whole = read_json(source, data_set_of(record) | list[record])  # type: ignore[valid-type]
        pieces = [to_columns(whole if isinstance(whole, list) else whole.annotations)]
        if not isinstance(whole, list):
            categories = whole.categories
            names = {each.id: each.file_name for each in whole.images or ()}
            listed = [each.file_name or names.get(each.image_id) for each in whole.annotations]
            pieces[0] = pieces[0]._replace(file_names=listed)
    boxes = [piece.boxes for piece in pieces if piece.boxes is not None]
    return ResultColumns(
        np.concatenate(boxes) if len(boxes) == len(pieces) else None,
        np.concatenate([piece.scores for piece in pieces]),
        np.concatenate(common_spelling((piece.classes for piece in pieces), "category_id")),
        np.concatenate(common_spelling((piece.image_ids for piece in pieces), "image_id")),
        [name for piece in pieces for name in piece.file_names],
        {each: [value for piece in pieces for value in piece.shapes[each]] for each in columns},
        class_names(categories) or None,
    )


def read_array_results(path: Path) -> ResultColumns:
    """pycocotools' rows of image id, x, y, width, height, score and class."""
    (rows,) = (as_floats(each, "the array").astype(float) for each in read_arrays(path).values())
    if rows.ndim != 2 or rows.shape[1] != 7:
        raise InputError(
            f"expected (N, 7): image, x, y, width, height, score, class; got {rows.shape}"
        )
    check_finite(rows, "a number", MAX_COORDINATE)
    return ResultColumns(
        rows[:, 1:5].copy(),
        rows[:, 5].copy(),
        as_ids(rows[:, 6], "classes"),
        as_ids(rows[:, 0], "image ids"),
        [],
        {},
    )


def first_without_box(source: Path | bytes) -> int:
    whole = read_json(source, data_set_of(Detection) | list[Detection])
    return [
        record.bbox for record in (whole if isinstance(whole, list) else whole.annotations)
    ].index(None)


def _read_plain(source: Path | bytes) -> ResultColumns | None:
    """The usual file, a tenth faster than in general; None for any other."""
    decoder = msgspec.json.Decoder(list[PlainDetection])
    pieces = read_json_list(source, lambda piece: float_rows(decoder.decode(piece), MARKED))
    if pieces is None:
        return None
    *ids, scores, boxes = (
        np.concatenate([rows[:, part] for rows in pieces]) for part in (0, 1, 2, slice(3, 7))
    )
    pieces.clear()
    if not all(
        max(each.max(initial=0), -each.min(initial=0)) < 2**53 and (each == each.round()).all()
        for each in ids
    ):
        return None  # floats have not held these exactly
    return ResultColumns(boxes, scores, ids[1].astype(np.int64), ids[0].astype(np.int64), [], {})


def _as_columns(records: list[Any], columns: tuple[str, ...]) -> ResultColumns:
    boxes = [record.bbox for record in records]
    return ResultColumns(
        box_column(boxes) if all(boxes) else None,
        float_column([record.score for record in records]),
        ids_of([record.category_id for record in records], "category_id"),
        ids_of([record.image_id for record in records], "image_id"),
        [record.file_name for record in records] if records and records[0].file_name else [],
        {each: fields_of(records, each) for each in columns},
    )


@paused_collector()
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
    lists = [
        column.tolist() for column in (found.image_ids, found.classes, found.scores, found.xywh)
    ]
    lists.append(list(map((file_names or {}).get, lists[0])))
    shapes = shape_fields(found)
    return list(map(with_shapes(Detection, *shapes), *lists, *shapes.values()))


def shape_fields(table: Table) -> dict[str, list[Any]]:
    """For each column of shapes that the table has, every record's field."""
    columns = {name: column for name in SHAPE_KEYS if (column := getattr(table, name)) is not None}
    return {
        name: Masks.to_rle(column)
        if name == "masks"
        else [each.ravel().tolist() for each in column]
        for name, column in columns.items()
    }
