"""`detkit eval`."""

from pathlib import Path
from typing import Annotated

from detkit.analysis.bootstrap import confidence_interval
from detkit.cli import gates
from detkit.cli.console import step
from detkit.cli.inputs import DetectionsPath, TruthPath
from detkit.cli.model_options import is_model
from detkit.cli.options import Option
from detkit.cli.outputs import Output, with_images
from detkit.cli.reports import Reporting
from detkit.cli.scoring import Scoring
from detkit.evaluation.operating_points import USUAL_SCORE
from detkit.formats.sidecars.slices import read_slices
from detkit.report.evaluation import of_result


def run(
    truth: TruthPath,
    detections: DetectionsPath,
    *,
    score: gates.Score = None,
    thresholds: gates.ThresholdsPath = None,
    interval: Annotated[bool, Option("--interval", help="Add the 95% interval of AP.")] = False,
    lrp: Annotated[bool, Option("--lrp", help="Add optimal LRP, at --iou.")] = False,
    slices: Annotated[
        Path | None, Option(help="A CSV of image and slice: add each slice's metrics.")
    ] = None,
    fail_under: gates.FailUnder = None,
    output: Output,
    reporting: Reporting,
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
    reporting.check(inputs, scoring.photos, is_model(detections))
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
    reporting.check(with_images([*inputs, *result.inputs]), scoring.photos, is_model(detections))
    with step("Summing up"):
        spread = confidence_interval(result) if interval or reporting.report else None
        document = of_result(
            result, scoring.iou, USUAL_SCORE if cuts is None else cuts, parts, spread
        )
        if lrp:
            from detkit.analysis.lrp import lrp as optimal_lrp
            from detkit.report.lrp import of_lrp

            own = of_lrp(optimal_lrp(result, scoring.iou))
            # Apart from the metrics, which a gate wants high.
            document = document.extended(own.blocks, lrp=own.data)
    failures = gates.failures(demands, document.data)
    if reporting.report:
        from detkit.report.page import Model

        title = f"{detections.name} on {truth.name}"
        reporting.write([Model("", result, document.data)], title, scoring.photos, [scoring], parts)
    with gates.judging([result], bool(demands)) as is_judged:
        output.finish(document, failures if is_judged else None)
