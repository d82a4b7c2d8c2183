"""What the commands that make detections share: the model's classes, and the output."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from detkit._core.errors import counted
from detkit._core.files import check_output, check_suffix
from detkit._core.text import printable, table
from detkit.cli import values
from detkit.cli.options import CLASSES, HEAD, Option
from detkit.formats.coco.writing import as_results
from detkit.formats.write import DETECTION_WRITERS, check_writer, write_detections
from detkit.tables import Detections
from detkit.tables.class_maps import ClassMap, as_table
from detkit.tables.class_names import names_of
from detkit.tables.ids import Id
from detkit.tables.thresholds import ClassThresholds

PREVIEW_ROWS = 20
DetectionsOutput = Annotated[
    Path | None,
    Option("--output", "-o", help="Write to this .json (COCO results), .csv or .parquet file."),
]
ClassOffset = Annotated[int | None, Option(help="Added to the model's classes.", heading=CLASSES)]
ClassMapText = Annotated[str | None, Option(help=values.CLASS_MAP_HELP, heading=CLASSES)]
ModelNames = Annotated[
    Path | None,
    Option(
        help="The model's class names: a data.yaml, or a file with one a line.", heading=CLASSES
    ),
]
Normalized = Annotated[
    bool, Option("--normalized", help="The model's boxes are fractions of its input.", heading=HEAD)
]


def check_detections_output(path: Path, inputs: Iterable[Path]) -> None:
    check_output(path, inputs)
    check_suffix(path, DETECTION_WRITERS)
    check_writer(path)


def delivered(
    found: Detections, images: int, output: Path | None, file_names: dict[Id, str], as_json: bool
) -> tuple[dict[str, Any], str]:
    """Write the detections, if there is an output. Gives what to print, as JSON and as text."""
    data: dict[str, Any] = {"images": images, "count": len(found), "warnings": []}
    text = f"{counted(len(found), 'detection')} in {counted(images, 'image')}"
    if output:
        data["warnings"] = write_detections(found, output, file_names=file_names)
        return data | {"output": str(output)}, f"{text}, written to {printable(str(output))}"
    data["detections"] = as_results(found) if as_json else None
    return data, f"{_preview(found)}\n{text}. Write them all to a file with -o."


def by_model_class(
    given: ClassThresholds,
    own: range | None,
    offset: int | None,
    class_map: ClassMap | None,
    names: Mapping[Any, str] | None,
) -> ClassThresholds:
    """The file's classes are those of the output: renumbered, or named."""
    if names:
        labels: Mapping[Id, Id] = names
    elif class_map:
        pairs = as_table(class_map).items()
        labels = {key - (offset or 0): label for key, label in pairs if isinstance(key, int)}
    elif offset is not None:
        labels = {key - offset: key for key in given if isinstance(key, int)}
    else:
        return given
    numbers = own or range(max([0, *map(int, labels)]) + 1)
    values = given.in_order_of([labels.get(each, "") for each in numbers])
    return ClassThresholds(dict(zip(numbers, values, strict=True)), given.overall)


def _preview(found: Detections) -> str:
    first = found[:PREVIEW_ROWS]
    names = names_of(first.classes, first.class_names or {})
    classes = np.array([names[key] for key in first.classes.tolist()], str)
    columns = first.image_ids.astype(str), classes, first.scores, *first.xyxy.T
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return table(["image", "class", "score", "x1", "y1", "x2", "y2"], rows)
