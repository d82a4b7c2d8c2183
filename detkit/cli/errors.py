"""`detkit errors`."""

from typing import Annotated

from detkit.cli import gates
from detkit.cli.console import step
from detkit.cli.inputs import DetectionsPath, TruthPath
from detkit.cli.options import Option
from detkit.cli.outputs import Output
from detkit.cli.scoring import Scoring
from detkit.evaluation.operating_points import USUAL_SCORE
from detkit.report.diagnosis import CONFIDENT, of_diagnosis
from detkit.report.documents import MOST_LISTED, records_of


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
    result = scoring.result_for(output, truth, detections, thresholds)
    with step("Sorting the errors"):
        document = of_diagnosis(result, scoring.iou, cuts, top, confident)
        if output.output:
            document = document._replace(records=records_of(result.rows(scoring.iou, cuts)))
    output.finish(document)
