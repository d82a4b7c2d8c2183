"""Detections that are not in a file."""

from collections.abc import Mapping
from typing import Any

from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations
from detkit.formats.named_columns import ArrayColumns, read_columns
from detkit.formats.splits import Split
from detkit.geometry.ids import number_ids
from detkit.tables import Detections
from detkit.tables.origin import Origin


def read(source: Any, class_field: str | None) -> tuple[Annotations, Origin]:
    if isinstance(source, Detections):
        return _of_table(source), source.origin._replace(format="")
    if not isinstance(source, Mapping) and not hasattr(source, "columns"):
        raise InputError(
            f"detections must be a table, a path or named columns, not {type(source).__name__}"
        )
    headings = list(source.keys() if isinstance(source, Mapping) else source.columns)
    table = ArrayColumns({str(heading): source[heading] for heading in headings})
    record = read_columns(table, False, class_field, Split(), [])
    return record, Origin(description=f"columns, {record.box_format}")


def _of_table(found: Detections) -> Annotations:
    image_of, first_rows = number_ids(found.image_ids)
    return Annotations(
        image_of,
        found.classes,
        found.boxes,
        found.box_format,
        scores=found.scores,
        masks=found.masks,
        keypoints=found.keypoints,
        polygons=found.polygons,
        columns={"areas": found.areas},
        image_ids=found.image_ids[first_rows],
        class_names=found.class_names,
        is_ranked=found.origin.is_ranked,
    )
