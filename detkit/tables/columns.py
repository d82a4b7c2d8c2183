"""Tables as named columns, which data frames' constructors take and the readers read back."""

from typing import Any

import numpy as np

from detkit._core.arrays import Array, is_text
from detkit.tables.class_names import names_of
from detkit.tables.ids import Id

BOX_HEADINGS = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "xywh": ("x", "y", "w", "h"),
    "cxcywh": ("cx", "cy", "w", "h"),
}


def class_columns(classes: Array, names: dict[Id, str] | None) -> dict[str, Array]:
    columns = {"class" if is_text(classes) else "class_id": classes}
    if names and (not is_text(classes) or any(key != name for key, name in names.items())):
        distinct, codes = np.unique(classes, return_inverse=True)
        columns["name"] = np.array(list(names_of(distinct, names).values()), object)[codes]
    return columns


def box_columns(boxes: Array, box_format: str) -> dict[str, Array]:
    """In their own format: another would have other last bits."""
    return dict(zip(BOX_HEADINGS[box_format], boxes.T, strict=True))


def exported(columns: dict[str, Array], null_count: int = 0) -> dict[str, Any]:
    """Copies. Text and columns with nulls are lists, from which every library infers the type."""
    return {
        heading: column.tolist() + [None] * null_count
        if null_count or is_text(column)
        else column.copy()
        for heading, column in columns.items()
    }
