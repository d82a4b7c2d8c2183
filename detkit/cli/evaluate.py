"""`detkit eval`."""

from pathlib import Path
from typing import Annotated

from detkit._core.errors import InputError
from detkit._core.files import check_output
from detkit.analysis.bootstrap import confidence_interval
from detkit.cli import gates
from detkit.cli.console import step
from detkit.cli.inputs import DetectionsPath, Scoring, TruthPath
from detkit.cli.model_options import is_model
from detkit.cli.options import Option
from detkit.cli.outputs import Output, Report, with_images
from detkit.formats.sidecars.slices import read_slices
from detkit.report.evaluation import of_result


def run(
    truth: TruthPath,
    detections: DetectionsPath,
    *,
    score: Annotated[
        float | None, Option(help="For the counts: scores must be greater. By default 0.25.")
    ] = None,
    thresholds: gates.ThresholdsPath = None,
    interval: Annotated[bool, Option("--interval", help="Add the 95% interval of AP.")] = False,
    slices: Annotated[
        Path | None, Option(help="A CSV of image and slice: add each slice's metrics.")
    ] = None,
    report: Report = None,
    fail_under: gates.FailUnder = None,
    output: Output,
    scoring: Scoring,
) -> None:
    """
    \b
    Examples:
      detkit eval instances_val2017.json results.json
      detkit eval data.yaml runs/detect/val/predictions.json --protocol ultralytics
      detkit eval Annotations/ results/ --protocol voc07 --images test.txt
      detkit eval truth.json model.onnx --photos images/
      detkit eval truth.json found.json --iou 0.75 --score 0.4 --json
      detkit eval truth.json found.json --thresholds cuts.csv
      detkit eval truth.json found.json --report report.html --photos images/
      detkit eval truth.json found.json --fail-under AP=0.4 --fail-under person:recall=0.8
    """
    cuts, demands = gates.score_thresholds(score, thresholds), gates.parse(fail_under)
    inputs = [truth, detections, *scoring.files, *filter(None, [slices, thresholds])]
    output.check(inputs)
    if report:
        from detkit.report.html import check_report_name
        from detkit.report.page import write_page

        check_report_name(report)
        check_output(report, inputs)
    elif scoring.photos and not is_model(detections):
        raise InputError("--photos is for a model, or for --report")
    objects = scoring.truth(truth)
    parts = read_slices(slices, scoring.wanted(objects)) if slices else None
    if is_model(detections) and (demands or thresholds):
        blank = of_result(scoring.blank_result(objects), scoring.iou, cuts or 0)
        gates.failures(demands, blank.data)
    result = scoring.result(objects, detections)
    if parts and result.found.origin.unread_photos:
        scored = set(result.image_ids.tolist())
        parts = {name: [key for key in keys if key in scored] for name, keys in parts.items()}
    output.check(with_images([*inputs, *result.inputs]))
    if report:
        check_output(report, with_images([*inputs, *result.inputs]))
    with step("Summing up"):
        spread = confidence_interval(result) if interval or report else None
        document = of_result(result, scoring.iou, 0.25 if cuts is None else cuts, parts, spread)
    failures = gates.failures(demands, document.data)
    if report:
        with step(f"Writing {report}"):
            title = f"{detections.name} on {truth.name}"
            write_page(result, document.data, report, scoring.photos, title)
    with gates.judging([result], bool(demands)) as is_judged:
        output.finish(document, failures if is_judged else None)
