"""Any result as text, Markdown, HTML or CSV."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from detkit._core.errors import InputError, check_choice
from detkit._core.files import PathLike, atomic_write, check_output
from detkit._core.shown import Shown
from detkit.analysis import Comparison, DetectionConfusion, ErrorBreakdown, Thresholds, Tuning
from detkit.evaluation import Result
from detkit.report import decisions, diagnosis
from detkit.report.documents import Document, as_csv, as_html, as_markdown, as_text
from detkit.report.evaluation import of_result

DESCRIBERS: dict[type, Callable[[Any], Document]] = {
    Comparison: decisions.of_comparison,
    DetectionConfusion: diagnosis.of_confusion,
    ErrorBreakdown: diagnosis.of_errors,
    Thresholds: decisions.of_thresholds,
    Tuning: decisions.of_tuning,
}
WRITERS = {"text": as_text, "markdown": as_markdown, "html": as_html}
FORMATS_BY_SUFFIX = {".csv": "csv", ".md": "markdown"}


def summary(
    result: Shown,
    iou_threshold: float = 0.5,
    score_threshold: float = 0.25,
    *,
    format: str = "text",
) -> str:
    """What the command prints for a result of `evaluate`, `compare`, `choose_thresholds` and so on.

    `format` is "text", "markdown", "html" (a fragment) or "csv" (the main table, with every digit).
    The two thresholds are for the counts of an evaluation.
    """
    check_choice("format", format, [*WRITERS, "csv"])
    return _written(_describe(result, iou_threshold, score_threshold), format)


def export(
    result: Shown, path: PathLike, iou_threshold: float = 0.5, score_threshold: float = 0.25
) -> None:
    """Write its `summary` to a .csv or .md file."""
    document = _describe(result, iou_threshold, score_threshold)
    check_output(Path(path), result._inputs)
    save(document, Path(path))


def check_export_name(path: Path) -> None:
    check_choice(f"the suffix of {path}", path.suffix.lower(), FORMATS_BY_SUFFIX)


def save(document: Document, path: Path) -> None:
    check_export_name(path)
    with atomic_write(path) as file:
        file.write(
            _written(document, FORMATS_BY_SUFFIX[path.suffix.lower()]).encode(
                errors="backslashreplace"
            )
        )


def _describe(result: Shown, iou_threshold: float, score_threshold: float) -> Document:
    if isinstance(result, Result):
        return of_result(result, iou_threshold, score_threshold)
    if type(result) not in DESCRIBERS:
        kinds = ", ".join(kind.__name__ for kind in (Result, *DESCRIBERS))
        raise InputError(f"expected one of {kinds}; got {type(result).__name__}")
    return DESCRIBERS[type(result)](result)


def _written(document: Document, format: str) -> str:
    return as_csv(document.records) if format == "csv" else WRITERS[format](document.with_warnings)
