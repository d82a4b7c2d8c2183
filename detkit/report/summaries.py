"""Any result as text, Markdown, HTML or CSV."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from detkit._core.errors import InputError, check_choice
from detkit._core.files import PathLike, check_output
from detkit._core.shown import Shown
from detkit.analysis.agreement import Agreement
from detkit.analysis.calibration import Calibration
from detkit.analysis.calibrator_fit import CalibratorFit
from detkit.analysis.comparison import Comparison
from detkit.analysis.confusion import DetectionConfusion
from detkit.analysis.errors import ErrorBreakdown
from detkit.analysis.label_issues import LabelIssues
from detkit.analysis.lrp import Lrp
from detkit.analysis.thresholds import Thresholds
from detkit.analysis.tuning import Tuning
from detkit.checking.findings import LabelCheck
from detkit.evaluation.operating_points import ScoreThresholds
from detkit.evaluation.result import Result
from detkit.panoptic.result import PanopticResult
from detkit.report import diagnosis
from detkit.report.agreement import of_agreement
from detkit.report.calibration import of_calibration, of_fit
from detkit.report.check import of_check
from detkit.report.comparison import of_comparison
from detkit.report.documents import WRITERS, Document, save, written
from detkit.report.evaluation import of_result
from detkit.report.label_issues import of_label_issues
from detkit.report.lrp import of_lrp
from detkit.report.panoptic import of_panoptic
from detkit.report.thresholds import of_thresholds
from detkit.report.tuning import of_tuning

DESCRIBERS: dict[type, Callable[[Any], Document]] = {
    Agreement: of_agreement,
    Calibration: of_calibration,
    CalibratorFit: of_fit,
    Comparison: of_comparison,
    DetectionConfusion: diagnosis.of_confusion,
    ErrorBreakdown: diagnosis.of_errors,
    LabelIssues: of_label_issues,
    Lrp: of_lrp,
    LabelCheck: lambda check: of_check(check, None),
    PanopticResult: of_panoptic,
    Thresholds: of_thresholds,
    Tuning: of_tuning,
}


def summary(
    result: Shown,
    iou_threshold: float = 0.5,
    score_threshold: ScoreThresholds = 0.25,
    *,
    format: str = "text",
) -> str:
    """Describe a result, as the command line prints it.

    Args:
        result: The result of `evaluate`, `compare`, `choose_thresholds`, `check` or a like
            function.
        iou_threshold: The least IoU of a match. It is for the counts of an evaluation.
        score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping from
            class id or name to threshold. A class with None or no entry is left out, unless "*" has
            one for it. It is for the counts of an evaluation.
        format: "text", "markdown", "html" (a fragment) or "csv" (the main table, with every digit).

    Returns:
        The summary.

    Raises:
        InputError: If the format is unknown, or the result is of a type that has no summary.
    """
    check_choice("format", format, [*WRITERS, "csv"])
    return written(_describe(result, iou_threshold, score_threshold), format)


def export(
    result: Shown,
    path: PathLike,
    iou_threshold: float = 0.5,
    score_threshold: ScoreThresholds = 0.25,
) -> None:
    """Write a result's `summary` to a file.

    Args:
        result: The result of `evaluate`, `compare`, `choose_thresholds`, `check` or a like
            function.
        path: A .csv or .md file.
        iou_threshold: The least IoU of a match. It is for the counts of an evaluation.
        score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping from
            class id or name to threshold. A class with None or no entry is left out, unless "*" has
            one for it. It is for the counts of an evaluation.

    Raises:
        InputError: If the path has another suffix, cannot be written, or is one of the result's
            `inputs`.
    """
    document = _describe(result, iou_threshold, score_threshold)
    check_output(Path(path), result.inputs)
    save(document, Path(path))


def _describe(result: Shown, iou_threshold: float, score_threshold: ScoreThresholds) -> Document:
    if isinstance(result, Result):
        return of_result(result, iou_threshold, score_threshold)
    if type(result) not in DESCRIBERS:
        kinds = ", ".join(kind.__name__ for kind in (Result, *DESCRIBERS))
        raise InputError(f"expected one of {kinds}; got {type(result).__name__}")
    return DESCRIBERS[type(result)](result)
