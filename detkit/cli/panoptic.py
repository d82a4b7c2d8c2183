"""`detkit eval-panoptic`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from detkit._core.errors import InputError
from detkit.cli import gates
from detkit.cli.console import track
from detkit.cli.options import Argument, Option
from detkit.cli.outputs import Output
from detkit.panoptic.evaluate import evaluate_panoptic
from detkit.panoptic.result import PanopticResult
from detkit.report.documents import Document
from detkit.report.panoptic import of_panoptic


def run(
    truth: Annotated[Path, Argument(help="COCO's panoptic JSON. X.json has its PNGs in X/.")],
    predicted: Annotated[Path, Argument(help="The predictions, in the same format.")],
    output: Output,
    truth_folder: Annotated[Path | None, Option(help="The truth's PNGs, if elsewhere.")] = None,
    predicted_folder: Annotated[
        Path | None, Option(help="The predictions' PNGs, if elsewhere.")
    ] = None,
    interval: Annotated[bool, Option("--interval", help="Add a 95% interval of PQ.")] = False,
    baseline: Annotated[
        Path | None, Option(help="Another model's JSON: test whether PQ is better than its PQ.")
    ] = None,
    baseline_folder: Annotated[
        Path | None, Option(help="The baseline's PNGs, if elsewhere.")
    ] = None,
    fail_under: gates.FailUnder = None,
) -> None:
    """
    \b
    Examples:
      detkit eval-panoptic panoptic_val2017.json predicted.json --interval -o classes.csv
      detkit eval-panoptic panoptic_val2017.json new.json --baseline old.json --fail-under PQ=0.4
    """
    demands = gates.parse(fail_under)
    if baseline_folder and not baseline:
        raise InputError("--baseline-folder needs --baseline")
    output.check(filter(None, [truth, predicted, baseline]))
    evaluate = partial(
        evaluate_panoptic,
        truth,
        truth_folder=truth_folder,
        progress=partial(track, description="Scoring batches of images"),
    )
    result = evaluate(predicted, predicted_folder=predicted_folder)
    document = of_panoptic(result)
    if interval:
        document = _with_interval(document, result)
    if baseline:
        try:
            old = evaluate(baseline, predicted_folder=baseline_folder)
        except InputError as error:
            message = str(error).replace("--predicted-folder", "--baseline-folder")
            raise InputError(f"the baseline: {message}") from None
        document = _with_comparison(document, old, result)
    numbers = [
        {key: value for key, value in each.items() if key != "kind"} for each in document.records
    ]
    output.finish(document, gates.failures(demands, document.data | {"classes": numbers}))


def _with_interval(document: Document, result: PanopticResult) -> Document:
    from detkit.analysis.panoptic_intervals import panoptic_interval  # slow to import

    low, high = panoptic_interval(result)
    line = f"95% interval of PQ: {low:.3f} to {high:.3f}"
    return document.extended([line], interval=[low, high])


def _with_comparison(document: Document, old: PanopticResult, new: PanopticResult) -> Document:
    from detkit.analysis.panoptic_intervals import compare_panoptic  # slow to import

    change = compare_panoptic(old, new)
    low, high = change.interval
    line = (
        f"Against the baseline's PQ of {change.a:.3f}: {change.difference:+.3f} "
        f"(95% interval {low:+.3f} to {high:+.3f}), {change.verdict}"
    )
    comparison = {
        name: getattr(change, name) for name in ("a", "b", "difference", "interval", "verdict")
    }
    notes = [f"The baseline: {each}" for each in old.warnings if each not in new.warnings]
    return document.extended([line], comparison=comparison, warnings=new.warnings + notes)
