"""Score detections against ground truth."""

import os
from collections.abc import Sequence

from detkit._core.errors import InputError, option
from detkit._core.files import PathLike
from detkit.evaluation.checks import conventions
from detkit.evaluation.checks.warnings import as_warnings, count_warnings
from detkit.evaluation.join import Join, join
from detkit.evaluation.match_state import MatchState
from detkit.evaluation.matching import match_tables
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.result import Result
from detkit.formats.read import read_detections, read_truth
from detkit.geometry.boxes import LARGEST_FRACTION
from detkit.tables import Detections, GroundTruth


def evaluate(
    truth: GroundTruth | PathLike,
    found: Detections | PathLike,
    protocol: Protocol | str = "coco",
    *,
    iou_type: str | None = None,
    class_agnostic: bool | None = None,
    sigmas: Sequence[float] | None = None,
    check_conventions: bool = True,
) -> Result:
    """Match detections to ground truth, and give the protocol's metrics, counts and curves.

    Either side is a table or the path of a file. `protocol` is "coco", "voc07", "voc12", "dota",
    "lvis", "lvis-fixed", "ultralytics" or a `Protocol`, whose settings the other options change.
    `iou_type` is "bbox", "segm", "keypoints" or "obb". Read the result's `warnings`.

    Detections that would match far more objects in another box format, scale or numbering of
    classes raise an error that says so, unless `check_conventions` is False.
    """
    protocol = Protocol.named(
        protocol, iou_type=iou_type, class_agnostic=class_agnostic, sigmas=sigmas
    )
    truth, found = as_tables(truth, found, protocol)
    refuse_crowds_alone(truth)
    return score(join(truth, found, protocol.class_agnostic), protocol, check_conventions)


def score(joined: Join, protocol: Protocol, check_conventions: bool = False) -> Result:
    protocol = fitted(joined, protocol)
    matches = match_tables(joined, protocol)
    if check_conventions:
        conventions.check_conventions(joined, matches)
    warnings = as_warnings([count_warnings(joined, protocol)], joined.id_index.unlisted)
    notes = [*joined.truth_table.warnings, *joined.found_table.warnings]
    inputs = [*joined.truth_table.origin.inputs, *joined.found_table.origin.inputs]
    return Result(MatchState(matches, joined.id_index, joined, notes + warnings, inputs))


def refuse_crowds_alone(truth: GroundTruth) -> None:
    """Of a whole data set. A slice or a batch may well hold nothing else."""
    if len(truth) and truth.crowd.all():
        raise InputError(
            "every object of the ground truth is a crowd (iscrowd=1). Crowds are never counted, so "
            "there is nothing to score. CVAT's COCO export marks painted masks that way: set "
            "iscrowd to 0 for single objects"
        )


def fitted(joined: Join, protocol: Protocol) -> Protocol:
    """IoU is the same in fractions as in pixels, but nothing else is."""
    if not joined.truth_table.is_normalized:
        return protocol
    in_pixels = joined.found_table.boxes.max(initial=0) > LARGEST_FRACTION
    if (
        in_pixels
        or protocol.iou_type not in ("bbox", "obb")
        or (protocol.rulebook.inclusive_pixels and protocol.iou_type == "bbox")
    ):
        raise InputError(
            "the ground truth is in fractions of its images, and their sizes were not found: give "
            f"{option('image_sizes')}, a folder of the images or a CSV file"
        )
    return Protocol.named(protocol, area_ranges={})


def as_truth(truth: GroundTruth | PathLike, protocol: Protocol) -> GroundTruth:
    if isinstance(truth, str | os.PathLike):
        return read_truth(truth, iou_type=protocol.iou_type)
    if not isinstance(truth, GroundTruth):
        raise InputError(f"truth must be a GroundTruth or a path, not {type(truth).__name__}")
    return truth


def as_tables(
    truth: GroundTruth | PathLike, found: Detections | PathLike, protocol: Protocol
) -> tuple[GroundTruth, Detections]:
    truth = as_truth(truth, protocol)
    if not isinstance(found, Detections):
        found = read_detections(found, truth, iou_type=protocol.iou_type)
    return truth, found
