"""`detkit errors`."""

from typing import Annotated

from detkit.cli import gates
from detkit.cli.console import step
from detkit.cli.inputs import DetectionsPath, Scoring, TruthPath
from detkit.cli.options import Option
from detkit.cli.outputs import Output, with_images
from detkit.evaluation.operating_points import USUAL_SCORE
from detkit.report.decisions import MOST_LISTED
from detkit.report.diagnosis import CONFIDENT, Diagnosis
from detkit.report.documents import records_of


def run(
    truth: TruthPath,
    detections: DetectionsPath,
    *,
    score: gates.Score = None,
    thresholds: gates.ThresholdsPath = None,
    top: Annotated[int, Option(min=1, help="How many images and suspects to list.")] = MOST_LISTED,
    confident: Annotated[
        float, Option(help="Above this score, a false positive may be a missing label.")
    ] = CONFIDENT,
    output: Output,
    scoring: Scoring,
) -> None:
    """
    With -o FILE.csv, it writes a row for each detection and object, with its outcome.

    \b
    Examples:
      detkit errors truth.json found.json --score 0.4
      detkit errors truth.json found.json -o rows.csv
    """
    cuts = gates.score_thresholds(score, thresholds)
    cuts = USUAL_SCORE if cuts is None else cuts
    inputs = [truth, detections, *scoring.files, *filter(None, [thresholds])]
    output.check(inputs)
    result = scoring.result(scoring.truth(truth), detections)
    output.check(with_images([*inputs, *result.inputs]))
    with step("Sorting the errors"):
        document = Diagnosis.of(result, scoring.iou, cuts, top, confident).document(top)
        if output.output:
            document = document._replace(records=records_of(result.rows(scoring.iou, cuts)))
    output.finish(document)
