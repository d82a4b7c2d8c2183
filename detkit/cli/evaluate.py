"""`detkit eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from detkit._core.arrays import as_number
from detkit.cli import inputs, values
from detkit.cli.console import Json, finish, step
from detkit.evaluation import evaluate
from detkit.evaluation.protocols import PROTOCOLS, Protocol, as_match_threshold
from detkit.formats import read_detections, read_truth
from detkit.formats.reading_truth import read_image_list
from detkit.formats.recognition import DETECTION_FORMATS
from detkit.report.evaluation import as_data, as_text
from detkit.tables.ids import is_text


def run(
    truth: Annotated[Path, Argument(help="Ground truth: a file, a folder or a data.yaml.")],
    detections: Annotated[Path, Argument(help="Detections: a file or a folder.")],
    protocol: Annotated[str, Option(help=f"The rules: {', '.join(PROTOCOLS)}.")] = "coco",
    iou_type: Annotated[
        str | None, Option(help="What to compare: bbox, segm, keypoints, obb.")
    ] = None,
    class_agnostic: Annotated[
        bool, Option("--class-agnostic", help="Treat all classes as one.")
    ] = False,
    sigmas: Annotated[str | None, Option(help="One for each keypoint, if not COCO's 17.")] = None,
    iou: Annotated[
        float, Option(help="The least IoU of a match: for the counts, and under VOC for AP.")
    ] = 0.5,
    score: Annotated[float, Option(help="For the counts: scores must be greater.")] = 0.25,
    images: Annotated[
        Path | None, Option(help="Score only the images listed in this file.")
    ] = None,
    truth_format: inputs.TruthFormat = None,
    truth_box_format: inputs.TruthBoxFormat = None,
    names: inputs.Names = None,
    image_sizes: inputs.ImageSizes = None,
    split: inputs.Split = "val",
    detection_format: Annotated[
        str | None, Option(help=f"If it is not recognised: {', '.join(DETECTION_FORMATS)}.")
    ] = None,
    detection_names: Annotated[
        Path | None, Option(help="Names for the detections' classes.")
    ] = None,
    box_format: Annotated[
        str | None, Option(help="Of the detections, if unusual: xyxy, xywh or cxcywh.")
    ] = None,
    normalized: Annotated[
        bool, Option("--normalized", help="The detections' boxes are fractions of the image.")
    ] = False,
    class_offset: Annotated[int | None, Option(help="Added to the detections' classes.")] = None,
    class_map: Annotated[
        str | None, Option(help="Then coco80: from 0..79 to COCO's ids; coco91: back.")
    ] = None,
    check_conventions: Annotated[bool, Option(help="Stop if the detections seem misread.")] = True,
    as_json: Json = False,
) -> None:
    """Score detections against ground truth.

    \b
    Examples:
      detkit eval instances_val2017.json results.json
      detkit eval data.yaml runs/detect/val/predictions.json --protocol ultralytics
      detkit eval Annotations/ results/ --protocol voc07 --images test.txt
      detkit eval truth.json found.json --iou 0.75 --score 0.4 --json
    """
    iou, score = as_match_threshold(iou), as_number(score, "--score")
    rules = Protocol.named(
        protocol,
        iou_type=iou_type,
        class_agnostic=class_agnostic,
        sigmas=sigmas and values.numbers(sigmas, "--sigmas"),
    )
    if rules.rules == "voc":
        rules = Protocol.named(rules, iou_thresholds=[iou])
    with step(f"Reading {truth}"):
        objects = read_truth(
            truth,
            format=truth_format,
            names=names,
            image_sizes=image_sizes,
            box_format=truth_box_format,
            split=split,
            iou_type=rules.iou_type,
        )
    with step(f"Reading {detections}"):
        found = read_detections(
            detections,
            objects,
            format=detection_format,
            names=detection_names or (names if is_text(objects.classes) else None),
            box_format=box_format,
            normalized=normalized or None,
            class_offset=class_offset,
            class_map=class_map,
            iou_type=rules.iou_type,
        )
    with step("Scoring"):
        if images:
            subset = read_image_list(images, objects)
            objects, found = objects.for_images(subset), found.for_images(subset)
        data = as_data(
            evaluate(objects, found, rules, check_conventions=check_conventions), iou, score
        )
    finish(data, as_text(data), as_json)
