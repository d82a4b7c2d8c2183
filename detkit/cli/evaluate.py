"""`detkit eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from detkit._core.arrays import as_number
from detkit.cli.console import Json, finish, step
from detkit.evaluation import evaluate
from detkit.evaluation.protocols import as_match_threshold, as_protocol
from detkit.formats import read_detections, read_truth
from detkit.report.evaluation import as_data, as_text


def run(
    truth: Annotated[Path, Argument(help="A COCO ground-truth file.")],
    detections: Annotated[Path, Argument(help="A COCO results file.")],
    protocol: Annotated[str, Option(help="The rules to score by.")] = "coco",
    iou: Annotated[float, Option(help="For the counts: the least IoU of a match.")] = 0.5,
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
    rules, iou, score = as_protocol(protocol), as_match_threshold(iou), as_number(score, "--score")
    with step(f"Reading {truth}"):
        objects = read_truth(truth)
    with step(f"Reading {detections}"):
        found = read_detections(
            detections,
            objects,
            box_format=box_format,
            normalized=normalized or None,
            class_offset=class_offset,
            class_map=class_map,
        )
    with step("Scoring"):
        data = as_data(evaluate(objects, found, rules), iou, score)
    finish(data, as_text(data), as_json)
