"""Score detections against ground truth."""

import os

from detkit._core.errors import InputError, counted
from detkit._core.files import PathLike
from detkit._core.threads import both
from detkit.evaluation.join import THREADS_FROM, join
from detkit.evaluation.matching import lowest_threshold, match, rank
from detkit.evaluation.protocols import Protocol, as_protocol
from detkit.evaluation.result import Result
from detkit.evaluation.similarities import box_similarities
from detkit.formats import read_detections, read_truth
from detkit.geometry.boxes import is_inverted
from detkit.tables import Detections, GroundTruth


def evaluate(
    truth: GroundTruth | PathLike, found: Detections | PathLike, protocol: Protocol | str = "coco"
) -> Result:
    """Match detections to ground truth, and give the protocol's figures, counts and curves.

    Either side is a table or the path of a file. `protocol` is a name, or a `Protocol` with other
    thresholds, area ranges or caps. Read the result's `warnings`.
    """
    protocol = as_protocol(protocol)
    if isinstance(truth, str | os.PathLike):
        truth = read_truth(truth)
    if not isinstance(truth, GroundTruth):
        raise InputError(f"truth must be a GroundTruth or a path, not {type(truth).__name__}")
    if isinstance(found, str | os.PathLike):
        found = read_detections(found, truth)
    if not isinstance(found, Detections):
        raise InputError(f"found must be Detections or a path, not {type(found).__name__}")

    joined = join(truth, found)
    similarities, ranking = both(
        lambda: box_similarities(joined, lowest_threshold(protocol)),
        lambda: rank(joined),
        worthwhile=len(found) >= THREADS_FROM,
    )
    matches, _ = match(joined, ranking, similarities, protocol)
    warnings = [*truth.warnings, *found.warnings, *joined.warnings, *_oddities(truth, found)]
    return Result(matches, joined, warnings)


def _oddities(truth: GroundTruth, found: Detections) -> list[str]:
    """Where the figures differ from pycocotools' on purpose."""
    warnings = []
    if (inverted := is_inverted(found.boxes, found.box_format)).any():
        warnings.append(
            f"A negative width or height makes a false positive of "
            f"{counted(inverted.sum(), 'detection')}, the first in row {inverted.argmax()}."
        )
    if ignored := (truth.ignore & ~truth.crowd).sum():
        warnings.append(
            f"The ground truth marks {counted(ignored, 'object')} to ignore. That is honoured; "
            "pycocotools would count them."
        )
    return warnings
