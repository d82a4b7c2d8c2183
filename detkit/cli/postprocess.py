"""`detkit postprocess`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from detkit._core.arrays import as_fraction
from detkit._core.errors import InputError, blaming, check_choice, counted
from detkit._core.files import check_output
from detkit._core.text import printable, table
from detkit.cli import values
from detkit.cli.console import Json, finish
from detkit.cli.model_options import HeadOptions
from detkit.cli.options import Argument, Option
from detkit.cli.outputs import with_images
from detkit.cli.tensors import Arrays, TensorReader, files_by_image
from detkit.formats.coco.writing import as_results
from detkit.formats.sidecars.names import read_class_names
from detkit.formats.sidecars.sizes import read_image_sizes
from detkit.formats.sidecars.thresholds import read_thresholds
from detkit.formats.write import DETECTION_WRITERS, write_detections
from detkit.heads import NAMED
from detkit.postprocessing.decoding.selection import ScoreThreshold
from detkit.postprocessing.pipeline import DEFAULT_IOU, postprocess
from detkit.postprocessing.suppression import METHODS
from detkit.tables import Detections
from detkit.tables.class_maps import ClassMap, as_table, check_fits, renumber
from detkit.tables.class_names import names_of
from detkit.tables.ids import Id
from detkit.tables.thresholds import ClassThresholds

PREVIEW_ROWS = 20


def run(
    outputs: Annotated[
        list[Path], Argument(help=".npy or .npz files, one for each image, or folders of them.")
    ],
    *,
    head: Annotated[str, Option(help=f"The kind of output: {', '.join(NAMED)}.")],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", help="Write them to this .json (COCO results), .csv or .parquet file."
        ),
    ] = None,
    image_sizes: Annotated[
        Path | None, Option(help="A folder of the images, or a CSV of image, width and height.")
    ] = None,
    score: Annotated[
        float | None, Option(help="Scores must be greater: 0.25 by default, 0.001 for AP.")
    ] = None,
    thresholds: Annotated[
        Path | None, Option(help="In place of --score: a CSV of class and threshold.")
    ] = None,
    iou: Annotated[float, Option(help="NMS drops a box whose IoU is greater.")] = DEFAULT_IOU,
    method: Annotated[str, Option(help=f"The kind of NMS: {', '.join(METHODS)}.")] = "greedy",
    sigma: Annotated[float, Option(help="For soft-gaussian.")] = 0.5,
    class_agnostic: Annotated[
        bool, Option("--class-agnostic", help="Boxes of different classes suppress each other.")
    ] = False,
    max_candidates: Annotated[str, Option(help="The cap before NMS: a number, or none.")] = "none",
    max_detections: Annotated[str, Option(help="The cap after NMS: a number, or none.")] = "300",
    class_map: Annotated[
        str | None, Option(help="coco80 maps 0..79 to COCO's ids; or pairs, such as 0:3,1:4.")
    ] = None,
    class_offset: Annotated[
        int | None, Option(help="Added to the classes, before --class-map.")
    ] = None,
    names: Annotated[
        Path | None, Option(help="The model's class names, to match --thresholds by name.")
    ] = None,
    normalized: Annotated[
        bool, Option("--normalized", help="Head: boxes are fractions of the input.")
    ] = False,
    arrays: Arrays = None,
    options: HeadOptions,
    as_json: Json = False,
) -> None:
    """
    \b
    Examples:
      detkit postprocess bus.npy --head yolov8
      detkit postprocess outputs/ --head yolov8 --input-shape 640x640 --image-sizes images/ \\
          --score 0.001 --iou 0.7 --multi-label --class-map coco80 -o results.json
    """
    files, reading = files_by_image(outputs), TensorReader(options, arrays)
    if output:
        inputs = [*files.values(), *options.anchor_files, image_sizes, thresholds, names]
        check_output(output, with_images(inputs))
        check_choice(f"the suffix of {output}", output.suffix.lower(), DETECTION_WRITERS)
    description = reading.describe(head, normalized)
    stems = [path.stem for path in files.values()]
    resizes = reading.resizes(
        head, description, read_image_sizes(image_sizes, stems) if image_sizes else None
    )
    if thresholds and score is not None:
        raise InputError("give --score or --thresholds, but not both")
    cuts: ScoreThreshold = as_fraction(0.25 if score is None else score, "--score")
    warnings = []
    mapping = values.class_map(class_map) if class_map else None
    if class_map or thresholds:
        own = reading.class_range(
            description, next(iter(files.values())), resizes[0] if resizes else None
        )
        check_fits(mapping, own, class_offset or 0)
        if thresholds:
            given = read_thresholds(thresholds)
            with blaming(thresholds):
                labels = read_class_names(names) if names else None
                cuts = by_model_class(given, own, class_offset, mapping, labels)
            if given.overall is None and set(given.values()) <= {None}:
                warnings.append(f"{thresholds} has no threshold for any class, so nothing passes.")
    found = reading.run(
        postprocess,
        description,
        files,
        resizes,
        score_threshold=cuts,
        iou_threshold=as_fraction(iou, "--iou"),
        class_agnostic=class_agnostic,
        max_candidates=values.cap(max_candidates, "--max-candidates"),
        max_detections=values.cap(max_detections, "--max-detections"),
        method=method,
        sigma=sigma,
    )
    found = found.replace_unchecked(classes=renumber(found.classes, class_offset, mapping))

    if not image_sizes:
        warnings.append("Without --image-sizes, the boxes are in the network's pixels, unclipped.")
    stems_by_id = {key: path.stem for key, path in files.items()}
    data, text = delivered(found, len(files), output, stems_by_id, as_json)
    finish(data | {"warnings": warnings + data["warnings"]}, text, as_json)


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
