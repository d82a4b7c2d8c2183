"""Score detections against ground truth."""

from collections.abc import Sequence
from typing import Any

from detkit._core.errors import InputError, counted, option, warn
from detkit._core.files import PathLike
from detkit.evaluation.checks import conventions
from detkit.evaluation.checks.warnings import as_warnings, count_warnings
from detkit.evaluation.join import Join, join
from detkit.evaluation.match_state import MatchState
from detkit.evaluation.matching import match_tables
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.result import Result, state_of
from detkit.evaluation.rules import Rules
from detkit.formats.in_memory.pairing import refuse_made_up_ids
from detkit.formats.read import read_detections, read_truth
from detkit.geometry.boxes import LARGEST_FRACTION
from detkit.tables import Detections, GroundTruth


def evaluate(
    truth: GroundTruth | PathLike | Any,
    found: Detections | PathLike | Any,
    protocol: Protocol | str | None = None,
    *,
    iou_type: str | None = None,
    class_agnostic: bool | None = None,
    sigmas: Sequence[float] | None = None,
    check_conventions: bool = True,
) -> Result:
    """Match detections to ground truth, and compute mAP and the protocol's other metrics.

    Either side is a table, a path, or data in memory: a data frame, COCO's dicts, or the objects of
    torchvision, transformers, Ultralytics or supervision. `iou_type`, `class_agnostic` and `sigmas`
    change the protocol.

    Args:
        truth: The ground truth: a `GroundTruth`, or a path or data that `read_truth` takes.
        found: The detections: a `Detections`, or a path or data that `read_detections` takes.
        protocol: A `Protocol`, or its name: "coco", "voc07", "voc12", "dota", "lvis", "lvis-fixed",
            "openimages", "ultralytics" or "ultralytics-8.4.277". By default "coco", unless the
            ground truth has the fields of LVIS or Open Images.
        iou_type: What is compared: "bbox", "segm" (masks), "boundary", "keypoints" or "obb"
            (oriented boxes). By default the protocol's, or "obb" if both sides have oriented boxes.
        class_agnostic: Treat all classes as one. By default as the protocol says.
        sigmas: For each keypoint, how far its labels scatter, as a share of the object's size. By
            default COCO's.
        check_conventions: Refuse a systematic mistake in the boxes or classes, such as a wrong box
            format, with an error that says how to read them.

    Returns:
        The metrics, counts and curves. mAP is `metrics["AP"]`. Its `warnings` are also raised, as
        `DetkitWarning`.

    Raises:
        InputError: If a side cannot be read, the two cannot be joined, or `check_conventions` finds
            a mistake.
    """
    rules = Rules.of(protocol, iou_type=iou_type, class_agnostic=class_agnostic, sigmas=sigmas)
    result = evaluate_by(rules, truth, found, check_conventions)
    warn(result.warnings)
    return result


def evaluate_by(
    rules: Rules,
    truth: GroundTruth | PathLike,
    found: Detections | PathLike,
    check_conventions: bool,
) -> Result:
    truth, found = as_tables(truth, found, rules.stated)
    protocol = rules.for_tables(truth, found)
    if not protocol.rulebook.group_boxes:
        refuse_crowds_alone(truth)
    if not protocol.rulebook.verified_labels and found.origin.stray_images:
        raise InputError(
            f"the detections have {counted(found.origin.stray_images, 'image')} that the ground "
            "truth lacks, which only the protocol openimages leaves out"
        )
    if protocol.rulebook.verified_labels and not found.origin.description:
        found = read_detections(found, truth)  # arrays, too, lose the images without labels
    joined = join(truth, found, protocol.class_agnostic)
    result = score(joined, protocol, rules.is_iou_type_stated)
    if check_conventions:
        state = state_of(result)
        class_ap = state.grids.per_class(state.grids.metrics["AP"])
        state.notes += conventions.check_conventions(joined, class_ap)
    return result


def score(joined: Join, protocol: Protocol, is_iou_type_stated: bool = True) -> Result:
    protocol, tables = fitted(joined, protocol), (joined.truth_table, joined.found_table)
    matches, id_index = match_tables(joined, protocol), joined.id_index
    if tables[0].has_no_sizes:
        matches = matches.without_sizes()
    counts = count_warnings(joined, protocol, is_iou_type_stated)
    notes = [*tables[0].warnings, *tables[1].warnings]
    notes += as_warnings([counts], id_index.unlisted, len(tables[0]))
    inputs = [*tables[0].origin.inputs, *tables[1].origin.inputs]
    return Result(MatchState(matches, id_index, joined, notes, inputs))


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
    if isinstance(truth, GroundTruth):
        return truth
    return read_truth(truth, iou_type=protocol.iou_type)


def as_tables(
    truth: GroundTruth | PathLike, found: Detections | PathLike, protocol: Protocol
) -> tuple[GroundTruth, Detections]:
    truth = as_truth(truth, protocol)
    if not isinstance(found, Detections):
        found = read_detections(found, truth, iou_type=protocol.iou_type)
    refuse_made_up_ids(truth, found)
    return truth, found
