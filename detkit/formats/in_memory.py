"""Ground truth and detections that are not in a file."""

from collections.abc import Mapping
from typing import Any

from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations
from detkit.formats.format import TRUTH
from detkit.formats.named_columns import ArrayColumns, read_columns
from detkit.formats.splits import Split
from detkit.geometry.ids import number_ids
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import find_ids
from detkit.tables.origin import Origin

OF_TRUTH = (
    *("crowd", "ignore", "any_class", "absent_classes", "unfinished_classes", "class_frequencies"),
    *("verified_classes", "extras", "image_extras", "dataset_extras"),
)


def read(source: Any, side: str, class_field: str | None) -> tuple[Annotations, Origin]:
    if isinstance(source, GroundTruth if side == TRUTH else Detections):
        return _of_table(source), source.origin._replace(format="")
    if side == TRUTH:
        raise InputError(f"ground truth must be a table or a path, not {type(source).__name__}")
    if not isinstance(source, Mapping) and not hasattr(source, "columns"):
        raise InputError(
            f"detections must be a table, a path or named columns, not {type(source).__name__}"
        )
    headings = list(source.keys() if isinstance(source, Mapping) else source.columns)
    table = ArrayColumns({str(heading): source[heading] for heading in headings})
    record = read_columns(table, False, class_field, Split(), [])
    return record, Origin(description=f"columns, {record.box_format}")


def _of_table(table: Detections | GroundTruth) -> Annotations:
    if isinstance(table, GroundTruth):
        ids = table.listed_images
        image_of = find_ids(table.image_ids, ids, "image_ids")
    else:
        image_of, first_rows = number_ids(table.image_ids)
        ids = table.image_ids[first_rows]
    record = Annotations(
        image_of,
        table.classes,
        table.boxes,
        table.box_format,
        masks=table.masks,
        outlines=table.outlines,
        keypoints=table.keypoints,
        polygons=table.polygons,
        columns={"areas": table.areas},
        image_ids=ids,
        class_names=table.class_names,
        is_ranked=table.origin.is_ranked,
    )
    if isinstance(table, Detections):
        record.scores = table.scores
        return record
    record.image_shapes = table.shapes_of(ids)
    record.file_names = None if table.image_names is None else table.image_names.tolist()
    record.columns |= {name: getattr(table, name) for name in OF_TRUTH}
    return record
