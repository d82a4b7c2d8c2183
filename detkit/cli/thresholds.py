"""`detkit thresholds`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from detkit._core.errors import InputError
from detkit.analysis.thresholds import DEFAULT_CONFIDENCE, choose_thresholds
from detkit.cli.inputs import DetectionsPath, TruthPath
from detkit.cli.options import Option
from detkit.cli.outputs import Output
from detkit.cli.scoring import Scoring
from detkit.report.thresholds import of_thresholds

if TYPE_CHECKING:
    from detkit.models.pipeline import Pipeline


class AsShipped(Scoring):
    """Thresholds hold only under the NMS that they were chosen with, which is to be `predict`'s."""

    def load_model(self, path: Path, for_scoring: bool = False) -> "Pipeline":
        from detkit.models.detector import VALIDATION_SCORE

        floor = VALIDATION_SCORE if self.min_score is None else self.min_score
        return Scoring.load_model(replace(self, min_score=floor), path, for_scoring)


def run(
    truth: TruthPath,
    detections: DetectionsPath,
    *,
    min_precision: Annotated[
        float | None, Option(help="Choose for the most recall at this precision.")
    ] = None,
    min_recall: Annotated[
        float | None, Option(help="Choose the highest threshold with this recall.")
    ] = None,
    max_fp_per_image: Annotated[
        float | None, Option(help="Choose for the most recall at this rate of false positives.")
    ] = None,
    confidence: Annotated[
        str, Option(help="How often the goal must hold on new images; none reads it off the curve.")
    ] = str(DEFAULT_CONFIDENCE),
    per_class: Annotated[
        bool, Option("--per-class/--overall", help="A threshold for each class, or one for all.")
    ] = True,
    output: Output,
    scoring: AsShipped,
) -> None:
    """
    \b
    Examples:
      detkit thresholds truth.json found.json --overall
      detkit thresholds truth.json found.json --min-precision 0.9 -o cuts.csv
      detkit postprocess outputs/ --head yolov8 --thresholds cuts.csv
    """
    level = _confidence(confidence)
    result = scoring.result_for(output, truth, detections)
    thresholds = choose_thresholds(
        result,
        min_precision=min_precision,
        min_recall=min_recall,
        max_fp_per_image=max_fp_per_image,
        confidence=level,
        per_class=per_class,
        iou_threshold=scoring.iou,
    )
    output.finish(of_thresholds(thresholds))


def _confidence(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise InputError(
            f"--confidence must be a number such as 0.9, or none; got {text!r}"
        ) from None
