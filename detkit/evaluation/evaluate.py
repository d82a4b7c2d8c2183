"""Score detections against ground truth."""

import os
from collections.abc import Sequence

from detkit._core.errors import InputError
from detkit._core.files import PathLike
from detkit.evaluation.join import Join, join
from detkit.evaluation.matching import match_tables
from detkit.evaluation.oddities import as_warnings, count_oddities
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.result import Result
from detkit.formats import read_detections, read_truth
from detkit.tables import Detections, GroundTruth


def evaluate(
    truth: GroundTruth | PathLike,
    found: Detections | PathLike,
    protocol: Protocol | str = "coco",
    *,
    iou_type: str | None = None,
    class_agnostic: bool | None = None,
    sigmas: Sequence[float] | None = None,
) -> Result:
    """Match detections to ground truth, and give the protocol's figures, counts and curves.

    Either side is a table or the path of a file. `protocol` is "coco", "voc07", "voc12", "dota",
    "lvis", "lvis-fixed", "ultralytics" or a `Protocol`, whose settings the other options change.
    `iou_type` is "bbox", "segm", "keypoints" or "obb". Read the result's `warnings`.
    """
    protocol = Protocol.named(
        protocol, iou_type=iou_type, class_agnostic=class_agnostic, sigmas=sigmas
    )
    truth, found = as_tables(truth, found, protocol)
    return score(join(truth, found, protocol.class_agnostic), protocol)


def score(joined: Join, protocol: Protocol) -> Result:
    warnings = as_warnings(count_oddities(joined, protocol), joined.roster.unlisted)
    notes = [*joined.truth_table.warnings, *joined.found_table.warnings]
    return Result(match_tables(joined, protocol)[0], joined.roster, joined, notes + warnings)


def as_tables(
    truth: GroundTruth | PathLike, found: Detections | PathLike, protocol: Protocol
) -> tuple[GroundTruth, Detections]:
    if isinstance(truth, str | os.PathLike):
        truth = read_truth(truth, iou_type=protocol.iou_type)
    if not isinstance(truth, GroundTruth):
        raise InputError(f"truth must be a GroundTruth or a path, not {type(truth).__name__}")
    if isinstance(found, str | os.PathLike):
        found = read_detections(found, truth, iou_type=protocol.iou_type)
    if not isinstance(found, Detections):
        raise InputError(f"found must be Detections or a path, not {type(found).__name__}")
    return truth, found
