"""pandas, Polars and Arrow tables, and dicts of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detkit._core.arrays import as_array, as_boxes
from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations
from detkit.formats.in_memory.source import DataSetSource, Options
from detkit.formats.named_columns import ArrayColumns, read_columns
from detkit.tables.origin import Origin


def recognize(source: Any) -> bool:
    if isinstance(source, Mapping):
        return "boxes" not in source  # which is one image's dict
    return hasattr(source, "shape") and hasattr(source, "columns")


def read(source: Any, options: Options) -> tuple[Annotations, Origin]:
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
    if {"bbox", "category_id"} <= columns.keys():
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
    words = ["columns", options.box_format or record.box_format, options.split.description]
    return record, Origin(description=", ".join(filter(None, words + remarks)))


def _of_coco_records(columns: dict[str, Any]) -> dict[str, Any]:
    """As `DataFrame(annotations)` has them, with a list in each cell of `bbox`."""
    boxes = as_boxes(as_array(columns.pop("bbox"), "bbox").tolist(), "bbox")
    if "area" in columns:
        columns["object_area"] = columns.pop("area")
    return columns | dict(zip(("bbox_x", "bbox_y", "bbox_w", "bbox_h"), boxes.T, strict=True))


SOURCE = DataSetSource("a pandas, Polars or Arrow table, or a dict of columns", recognize, read)
