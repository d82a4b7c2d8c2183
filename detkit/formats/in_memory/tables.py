"""detkit's own tables, read again with the readers' options."""

from typing import Any

from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations
from detkit.formats.in_memory.source import DataSetSource, ReadOptions
from detkit.geometry.ids import number_ids
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import find_ids
from detkit.tables.origin import Origin

OF_TRUTH = (
    *("crowd", "ignore", "any_class", "absent_classes", "unfinished_classes", "class_frequencies"),
    *("verified_classes", "extras", "image_extras", "dataset_extras"),
)


def recognize(source: Any) -> bool:
    return isinstance(source, GroundTruth | Detections)


def read(table: Detections | GroundTruth, options: ReadOptions) -> tuple[Annotations, Origin]:
    if isinstance(table, GroundTruth) != options.is_truth:
        raise InputError(
            f"cannot read {options.side} from {type(table).__name__}: the ground truth comes "
            "first, and the detections second"
        )
    return record_of(table), table.origin._replace(format="")


def record_of(table: Detections | GroundTruth) -> Annotations:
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


SOURCE = DataSetSource("a GroundTruth or Detections", recognize, read)
