"""`detkit eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from detkit._core.arrays import as_number
from detkit.cli import values
from detkit.cli.console import Json, finish, step
from detkit.evaluation import evaluate
from detkit.evaluation.protocols import PROTOCOLS, Protocol, as_match_threshold
from detkit.formats import read_detections, read_truth
from detkit.report.evaluation import as_data, as_text


def run(
    truth: Annotated[Path, Argument(help="A COCO ground-truth file.")],
    detections: Annotated[Path, Argument(help="A COCO results file.")],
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
    box_format: Annotated[
        str | None, Option(help="Of the detections, if not xywh: xyxy or cxcywh.")
    ] = None,
    normalized: Annotated[
        bool, Option("--normalized", help="The detections' boxes are fractions of the image.")
    ] = False,
    class_offset: Annotated[int | None, Option(help="Added to the detections' classes.")] = None,
    class_map: Annotated[
        str | None, Option(help="coco80: then map classes 0..79 to COCO's ids.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score detections against ground truth.

    \b
    Examples:
      detkit eval instances_val2017.json results.json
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
        objects = read_truth(truth, iou_type=rules.iou_type)
    with step(f"Reading {detections}"):
        found = read_detections(
            detections,
            objects,
            box_format=box_format,
            normalized=normalized or None,
            class_offset=class_offset,
            class_map=class_map,
            iou_type=rules.iou_type,
        )
    with step("Scoring"):
        data = as_data(evaluate(objects, found, rules), iou, score)
    finish(data, as_text(data), as_json)
