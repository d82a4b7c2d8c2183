"""Check one image's segments, and match them."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, a_few, blaming, counted
from detkit._kernels.segments import (
    ID,
    UNLISTED,
    intersect_runs,
    locate_runs,
    match_segments,
)
from detkit.formats.label_maps.panoptic import Segment
from detkit.formats.label_maps.runs import Runs
from detkit.panoptic.classes import Classes
from detkit.tables.ids import Id

STALE_AREA = (
    "a true segment's area is not its number of pixels. The pixels were counted; panopticapi "
    "trusts the area, so its numbers would be wrong"
)
NO_PIXELS = "a true segment is listed, but has no pixels. Unless it is a crowd, it counts as missed"
NOT_LISTED = (
    "the true map has an id that segments_info lacks. Its pixels are neither a segment nor void"
)
ZERO_LISTED = "a predicted segment has id 0, which is void, so it holds every unlabeled pixel too"


class Segmentation(NamedTuple):
    runs: Runs
    segments: list[Segment]


class ImageSums(NamedTuple):
    image_id: Id | None
    classes: Array
    """The rows of the classes that have an outcome here."""
    sums: Array
    """For each of those: TP, FP, FN and the sum of the IoUs."""
    faults: list[str]


class _Located(NamedTuple):
    segments: list[Segment]
    table: Array
    rows: Array
    """The segment of each run."""
    areas: Array
    unlisted: list[int]
    absent: list[int]


def match_image(
    image_id: Id | None, truth: Segmentation, predicted: Segmentation, classes: Classes
) -> ImageSums:
    if truth.runs.shape != predicted.runs.shape:
        raise InputError(
            f"the truth has size {truth.runs.shape}, but the prediction {predicted.runs.shape}: "
            "resize the prediction to it, by nearest neighbor"
        )
    with blaming("the truth"):
        true = _locate(truth, classes)
        if len(true.segments) < len(truth.segments):
            counts = Counter(each.id for each in truth.segments)
            raise InputError(
                f"segment {counts.most_common(1)[0][0]} is listed twice, and the map cannot tell "
                "the two apart: give each segment an id of its own"
            )
        faults = _faults_of_truth(true)
    with blaming("the prediction"):
        found = _locate(predicted, classes)
        if found.unlisted:
            raise InputError(f"id {a_few(found.unlisted)} is in the map, but not in segments_info")
        if found.absent:
            raise InputError(f"id {a_few(found.absent)} is in segments_info, but not in the map")
    pieces = intersect_runs(true.rows, truth.runs.ends, found.rows, predicted.runs.ends)
    sums = np.zeros((len(classes.rows), 4))
    match_segments(pieces, true.table, true.areas, found.table, found.areas, sums)
    present = np.flatnonzero(sums.any(axis=1))
    return ImageSums(image_id, present, sums[present], faults)


def fault_warnings(images: list[ImageSums], image_ids: list[Id]) -> list[str]:
    holders: dict[str, list[Id]] = {}
    for image, image_id in zip(images, image_ids, strict=True):
        for fault in image.faults:
            holders.setdefault(fault, []).append(image_id)
    return [
        f"In {counted(len(ids), 'image')} ({a_few(ids, 3)}), {fault}."
        for fault, ids in holders.items()
    ]


def _locate(side: Segmentation, classes: Classes) -> _Located:
    by_id: dict[int, Segment] = {}
    for each in side.segments:
        if each.category_id not in classes.rows:
            raise InputError(
                f"segment {each.id} has class {each.category_id}, which is neither a thing nor "
                f"stuff. The classes are {a_few(classes.rows)}"
            )
        # transformers lists a fused segment once for each of its parts.
        if by_id.get(each.id, each).category_id != each.category_id:
            raise InputError(f"segment {each.id} is listed twice, with different classes")
        by_id[each.id] = each
    segments = list(by_id.values())
    records = [(each.id, classes.rows[each.category_id], each.iscrowd == 1) for each in segments]
    table = np.array(records, np.int64).reshape(-1, 3)
    rows, areas = locate_runs(side.runs.values, side.runs.ends, table[:, ID].copy())
    unlisted = sorted(set(side.runs.values[rows == UNLISTED].tolist()))
    absent = [key for key, area in zip(by_id, areas.tolist(), strict=True) if not area]
    return _Located(segments, table, rows, areas, unlisted, absent)


def _faults_of_truth(true: _Located) -> list[str]:
    if true.unlisted and true.absent and not true.areas.any():
        raise InputError(
            f"the map has ids {a_few(true.unlisted)}, but segments_info {a_few(true.absent)}. In "
            "a PNG an id is R + 256 G + 65536 B: check the folder, and the order of the channels"
        )
    is_stale = any(
        area and each.area not in (None, area)
        for each, area in zip(true.segments, true.areas.tolist(), strict=True)
    )
    faults = {STALE_AREA: is_stale, NO_PIXELS: true.absent, NOT_LISTED: true.unlisted}
    return [fault for fault, is_found in faults.items() if is_found]
