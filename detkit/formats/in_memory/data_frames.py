"""pandas, Polars and Arrow tables, and dicts of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detkit._core.arrays import as_array, as_boxes
from detkit._core.errors import InputError, a_few
from detkit.formats.annotations import Annotations
from detkit.formats.array_columns import ArrayColumns
from detkit.formats.coco.reading import SHAPE_KEYS
from detkit.formats.format import DETECTIONS
from detkit.formats.in_memory.coco import read_json
from detkit.formats.in_memory.source import DataSetSource, ReadOptions
from detkit.formats.named_columns import read_columns
from detkit.tables.origin import Origin


def recognize(source: Any) -> bool:
    if isinstance(source, Mapping):
        return "boxes" not in source  # which is one image's dict
    return hasattr(source, "shape") and hasattr(source, "columns")


def read(source: Any, options: ReadOptions) -> tuple[Annotations, Origin]:
    if isinstance(source, Mapping):
        headings = list(source)
    else:  # Arrow's `columns` are the arrays
        headings = list(source.column_names if hasattr(source, "column_names") else source.columns)
    if len(set(headings)) < len(headings):
        raise InputError(f"two columns have the same name: {headings}")
    columns = {str(heading): source[heading] for heading in headings}
    for heading, column in columns.items():
        if isinstance(column, str) or not np.iterable(column):
            raise InputError(f"the column {heading!r} must have a value for each row")
    shapes = {}
    if {"bbox", "category_id"} <= columns.keys():
        shapes = {key: _cells(columns.pop(key)) for key in SHAPE_KEYS if key in columns}
        columns = _of_coco_records(columns)
    remarks: list[str] = []
    record = read_columns(
        ArrayColumns(columns),
        options.is_truth,
        options.class_field,
        options.split,
        remarks,
        keeps_ids=True,
    )
    if shapes:
        _add_shapes(record, shapes, options)
    words = ["columns", options.box_format or record.box_format, options.split.description]
    return record, Origin(description=", ".join(filter(None, words + remarks)), has_source_ids=True)


def _of_coco_records(columns: dict[str, Any]) -> dict[str, Any]:
    """As `DataFrame(annotations)` has them, with a list in each cell of `bbox`."""
    boxes = as_boxes(as_array(columns.pop("bbox"), "bbox").tolist(), "bbox")
    if "area" in columns:
        columns["object_area"] = columns.pop("area")
    return columns | dict(zip(("bbox_x", "bbox_y", "bbox_w", "bbox_h"), boxes.T, strict=True))


def _cells(column: Any) -> list[Any]:
    """Arrow and Polars wrap each cell in a type of their own."""
    if hasattr(column, "to_pylist"):
        return list(column.to_pylist())
    return list(column.to_list() if hasattr(column, "to_list") else column)


def _add_shapes(record: Annotations, shapes: dict[str, list[Any]], options: ReadOptions) -> None:
    """COCO's reader takes them, as results that have nothing else."""
    if any(len(cells) != len(record.image_of) for cells in shapes.values()):
        raise InputError(
            f"the column {a_few(shapes)} must have a cell for each box that is read: give only the "
            "rows of one split"
        )
    blank = {"image_id": 0, "category_id": 0, "bbox": [0, 0, 0, 0], "score": 0}
    rows = zip(*shapes.values(), strict=True)
    results = [blank | dict(zip(shapes, row, strict=True)) for row in rows]
    shaped, _ = read_json(results, options._replace(side=DETECTIONS))
    record.masks, record.outlines = shaped.masks, shaped.outlines
    record.keypoints, record.polygons = shaped.keypoints, shaped.polygons


SOURCE = DataSetSource("a pandas, Polars or Arrow table, or a dict of columns", recognize, read)
