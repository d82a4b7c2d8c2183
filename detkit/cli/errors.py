"""`detkit errors`."""

from typing import Annotated

from detkit.cli.console import step
from detkit.cli.inputs import DetectionsPath, Score, Scoring, TruthPath
from detkit.cli.options import Option
from detkit.cli.outputs import Output, with_images
from detkit.report.decisions import MOST_LISTED
from detkit.report.diagnosis import CONFIDENT, Diagnosis


def run(
    truth: TruthPath,
    detections: DetectionsPath,
    *,
    score: Score = 0.25,
    top: Annotated[int, Option(min=1, help="How many images and suspects to list.")] = MOST_LISTED,
    confident: Annotated[
        float, Option(help="Above this score, a false positive may be a missing label.")
    ] = CONFIDENT,
    output: Output,
    scoring: Scoring,
) -> None:
    """
    \b
    Examples:
      detkit errors truth.json found.json --score 0.4
    """
    output.check([truth, detections, *scoring.files])
    result = scoring.result(scoring.truth(truth), detections)
    output.check(with_images([*scoring.files, *result.inputs]))
    with step("Sorting the errors"):
        document = Diagnosis.of(result, scoring.iou, score, top, confident).document(top)
    output.finish(document)
