"""`detkit label-issues`."""

from typing import Annotated

from detkit._core.arrays import as_fraction
from detkit._core.errors import option
from detkit.analysis.label_issues import label_issues
from detkit.cli.console import step
from detkit.cli.inputs import DetectionsPath, TruthPath
from detkit.cli.options import Option
from detkit.cli.outputs import Output
from detkit.cli.scoring import Scoring
from detkit.report.documents import MOST_LISTED
from detkit.report.label_issues import of_label_issues


def run(
    truth: TruthPath,
    detections: DetectionsPath,
    *,
    min_suspicion: Annotated[
        float | None,
        Option(help="From 0, which lists every suspect, to 1. By default, those worth a look."),
    ] = None,
    top: Annotated[
        int, Option(min=1, help="How many to print. --json and a .csv file have them all.")
    ] = MOST_LISTED,
    output: Output,
    scoring: Scoring,
) -> None:
    """
    \b
    Examples:
      detkit label-issues truth.json found.json -o suspects.csv
    """
    if min_suspicion is not None:
        as_fraction(min_suspicion, option("min_suspicion"))
    result = scoring.result_for(output, truth, detections)
    with step("Checking the labels"):
        issues = label_issues(result, scoring.iou, min_suspicion=min_suspicion)
    output.finish(of_label_issues(issues, top))
