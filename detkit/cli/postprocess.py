"""`detkit postprocess`."""

from pathlib import Path
from typing import Annotated

from detkit._core.arrays import as_fraction
from detkit._core.errors import InputError, blaming
from detkit.cli import values
from detkit.cli.console import Json, finish
from detkit.cli.detections import (
    ClassMapText,
    ClassOffset,
    DetectionsOutput,
    ModelNames,
    Normalized,
    by_model_class,
    check_detections_output,
    delivered,
)
from detkit.cli.model_options import AgnosticNms, HeadOptions, MaxDetections
from detkit.cli.options import NMS, Argument, Option
from detkit.cli.outputs import with_images
from detkit.cli.tensors import Arrays, TensorReader, files_by_image
from detkit.formats.sidecars.names import read_class_names
from detkit.formats.sidecars.sizes import read_image_sizes
from detkit.formats.sidecars.thresholds import read_thresholds
from detkit.heads import NAMED
from detkit.postprocessing.decoding.selection import ScoreThreshold
from detkit.postprocessing.pipeline import DEFAULT_IOU, postprocess
from detkit.postprocessing.suppression import METHODS
from detkit.tables.class_maps import check_fits, renumber


def run(
    outputs: Annotated[
        list[Path], Argument(help=".npy or .npz files, one for each image, or folders of them.")
    ],
    *,
    head: Annotated[str, Option(help=f"The kind of output: {', '.join(NAMED)}.")],
    output: DetectionsOutput = None,
    image_sizes: Annotated[
        Path | None, Option(help="A folder of the images, or a CSV of image, width and height.")
    ] = None,
    min_score: Annotated[
        float | None,
        Option(help="Lower scores are dropped: 0.25 by default. For mAP use 0.001.", heading=NMS),
    ] = None,
    thresholds: Annotated[
        Path | None,
        Option(help="A CSV with a score threshold for each class, from `thresholds`.", heading=NMS),
    ] = None,
    nms_iou: Annotated[
        float, Option(help="NMS drops a box whose IoU is greater.", heading=NMS)
    ] = DEFAULT_IOU,
    method: Annotated[
        str, Option(help=f"The kind of NMS: {', '.join(METHODS)}.", heading=NMS)
    ] = "greedy",
    soft_sigma: Annotated[float, Option(help="The sigma of soft-gaussian.", heading=NMS)] = 0.5,
    agnostic_nms: AgnosticNms = False,
    max_candidates: Annotated[
        str, Option(help="The cap before NMS: a number, or none.", heading=NMS)
    ] = "none",
    max_detections: MaxDetections = "300",
    class_offset: ClassOffset = None,
    class_map: ClassMapText = None,
    names: ModelNames = None,
    normalized: Normalized = False,
    arrays: Arrays = None,
    options: HeadOptions,
    as_json: Json = False,
) -> None:
    """
    \b
    Examples:
      detkit postprocess bus.npy --head yolov8
      detkit postprocess outputs/ --head yolov8 --input-shape 640x640 --image-sizes images/ \\
          --min-score 0.001 --nms-iou 0.7 --multi-label --class-map coco80 -o results.json
    """
    files, reading = files_by_image(outputs), TensorReader(options, arrays)
    if output:
        inputs = [*files.values(), *options.anchor_files, image_sizes, thresholds, names]
        check_detections_output(output, with_images(inputs))
    description = reading.describe(head, normalized)
    stems = [path.stem for path in files.values()]
    resizes = reading.resizes(
        head, description, read_image_sizes(image_sizes, stems) if image_sizes else None
    )
    if thresholds and min_score is not None:
        raise InputError("give --min-score or --thresholds, but not both")
    cuts: ScoreThreshold = as_fraction(0.25 if min_score is None else min_score, "--min-score")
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
        iou_threshold=as_fraction(nms_iou, "--nms-iou"),
        class_agnostic=agnostic_nms,
        max_candidates=values.cap(max_candidates, "--max-candidates"),
        max_detections=values.cap(max_detections, "--max-detections"),
        method=method,
        sigma=soft_sigma,
    )
    found = found.replace_unchecked(classes=renumber(found.classes, class_offset, mapping))

    if not image_sizes:
        warnings.append("Without --image-sizes, the boxes are in the network's pixels, unclipped.")
    stems_by_id = {key: path.stem for key, path in files.items()}
    data, text = delivered(found, len(files), output, stems_by_id, as_json)
    finish(data | {"warnings": warnings + data["warnings"]}, text, as_json)
