"""How alike detections and objects are. This is all that the matcher knows of their shapes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT32, FLOAT64, Array
from detkit._core.errors import InputError
from detkit._kernels.matching import box_pairs
from detkit._kernels.shapes import Shapes
from detkit.evaluation import ultralytics_shapes
from detkit.evaluation.join import Join
from detkit.evaluation.protocols import Protocol
from detkit.geometry.boxes import box_areas, convert_boxes
from detkit.geometry.iou import boundary_ious_of_pairs, box_iou, ious_of_pairs
from detkit.geometry.keypoints import oks_of_pairs
from detkit.geometry.masks import Masks
from detkit.geometry.polygons import measure, rectangles
from detkit.tables.base import Table

HIGHEST_THRESHOLD = 1 - 1e-10  # rounding must not keep identical shapes from matching at 1
TOUCHING = 1e-300
REGION_SHARE = 0.5  # as in VisDrone's toolkit, and in KITTI's for all but cars


class Pairs(NamedTuple):
    """Pairs of a detection and an object of its image and class.

    A detection's pairs are adjacent, with the objects in their input order. Pairs that are too
    unlike to match may be left out.
    """

    found_rows: Array
    truth_rows: Array
    values: Array

    def take(self, which: Array | slice) -> "Pairs":
        return Pairs(*(np.ascontiguousarray(column[which]) for column in self))


class Similarities(NamedTuple):
    pairs: Pairs
    found_areas: Array
    truth_areas: Array


def similarities_of(joined: Join, protocol: Protocol) -> Similarities:
    truth, found = joined.truth_table, joined.found_table
    crowd = truth.crowd if protocol.rulebook.crowd_overlap_is_share else np.zeros_like(truth.crowd)
    floor = min(*protocol.iou_thresholds, HIGHEST_THRESHOLD)
    is_rounded = protocol.rulebook.float32_iou and protocol.iou_type != "bbox"
    floor *= 1 - 1e-6 if is_rounded else 1  # rounding can lift a value to a threshold
    pairs, found_areas, truth_areas = MEASURES[protocol.iou_type](joined, protocol, crowd, floor)
    if is_rounded:
        pairs = pairs._replace(values=pairs.values.astype(FLOAT32).astype(FLOAT64))
    return Similarities(
        pairs,
        found_areas if found.areas is None else found.areas,
        truth_areas if truth.areas is None else truth.areas,
    )


def in_regions(joined: Join, regions: Array) -> Array:
    """Which detections' boxes lie half or more within one of these rows, whatever its class."""
    boxes = joined.found_table.xywh_view, joined.truth_table.xywh_view
    pairs = _box_pairs(joined.across_classes(regions), *boxes, regions, REGION_SHARE)
    inside = np.zeros(len(joined.found_table), bool)
    inside[pairs.found_rows] = True
    return inside


def _box_pairs(
    joined: Join, found_xywh: Array, truth_xywh: Array, crowd: Array, floor: float
) -> Pairs:
    count = 4 * len(found_xywh)  # untouched memory is free; a second pass makes more room
    while True:
        out = np.empty(count + 1, np.int32), np.empty(count + 1, np.int32), np.empty(count + 1)
        sides = (found_xywh, *joined.found[1:]), (truth_xywh, *joined.truth[1:])
        count = box_pairs(*sides, crowd, len(joined.classes), floor, out)
        if count < len(out[0]):
            return Pairs(*out).take(slice(count))


def _boxes(joined: Join, protocol: Protocol, crowd: Array, floor: float) -> Similarities:
    found, truth = joined.found_table.xywh_view, joined.truth_table.xywh_view
    if protocol.rulebook.inclusive_pixels:
        grow = np.array([0, 0, 1, 1])
        pairs = _box_pairs(joined, found + grow, truth + grow, crowd, floor)
    elif protocol.rulebook.float32_iou:
        pairs = _in_float32(joined, _box_pairs(joined, found, truth, crowd, floor * 0.9))
    elif protocol.rulebook.group_boxes:
        pairs = _from_corners(joined, _box_pairs(joined, found, truth, crowd, floor * 0.9), crowd)
    else:
        pairs = _box_pairs(joined, found, truth, crowd, floor)
    return Similarities(pairs, box_areas(found), box_areas(truth))


def _in_float32(joined: Join, pairs: Pairs) -> Pairs:
    """The same IoUs with Ultralytics' rounding, and the 1e-7 that it adds to each union."""
    a = joined.found_table.xyxy[pairs.found_rows].astype(FLOAT32).T
    b = joined.truth_table.xyxy[pairs.truth_rows].astype(FLOAT32).T
    common = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod(axis=0)
    union = (b[2:] - b[:2]).prod(axis=0) + (a[2:] - a[:2]).prod(axis=0) - common
    return pairs._replace(values=(common / (union + np.float32(1e-7))).astype(float))


def _from_corners(joined: Join, pairs: Pairs, crowd: Array) -> Pairs:
    """The same overlaps with the last bits that Open Images gets, which decide at exactly 0.5."""
    found = joined.found_table.xyxy[pairs.found_rows].astype(FLOAT64)
    truth = joined.truth_table.xyxy[pairs.truth_rows].astype(FLOAT64)
    shares = box_iou(truth, found, kind="ioa", paired=True)
    return pairs._replace(
        values=np.where(crowd[pairs.truth_rows], shares, box_iou(found, truth, paired=True))
    )


def _shapes(joined: Join, found: Shapes, truth: Shapes, crowd: Array, floor: float) -> Similarities:
    enclosing = (convert_boxes(shapes.boxes, "xyxy", "xywh") for shapes in (found, truth))
    near = _box_pairs(joined, next(enclosing), next(enclosing), crowd, min(floor, TOUCHING))
    ious = ious_of_pairs(found, truth, near.found_rows, near.truth_rows, crowd, floor)
    return Similarities(near._replace(values=ious).take(ious >= floor), found.areas, truth.areas)


def _masks(joined: Join, protocol: Protocol, crowd: Array, floor: float) -> Similarities:
    found, truth = _columns(joined, "masks", Masks.from_edges([], []))
    sizes = np.zeros(len(joined.images), np.int64)
    codes = [masks.shapes[:, 0] << 32 | masks.shapes[:, 1] for masks in (found, truth)]
    sizes[joined.found.images], sizes[joined.truth.images] = codes
    for side, masks, code in zip((joined.found, joined.truth), (found, truth), codes, strict=True):
        if (odd := sizes[side.images] != code).any():
            image = side.images[odd][0]
            raise InputError(
                f"image {joined.images.tolist()[image]!r} has masks of shape "
                f"{tuple(masks.shapes[odd][0].tolist())} and of "
                f"{divmod(int(sizes[image]), 2**32)}: all must be of the original image's size"
            )
    similarities = _shapes(joined, found.measured, truth.measured, crowd, floor)
    if protocol.rulebook.mask_areas_from_boxes and joined.found_table.origin.has_boxes:
        return similarities._replace(found_areas=box_areas(joined.found_table.xywh_view))
    return similarities


def _boundaries(joined: Join, protocol: Protocol, crowd: Array, floor: float) -> Similarities:
    """The lesser of the masks' and the bands' IoU. A crowd keeps its masks' overlap."""
    similarities = _masks(joined, protocol, crowd, floor)
    pairs, masks = similarities.pairs, _columns(joined, "masks", Masks.from_edges([], []))
    own = np.flatnonzero(~crowd[pairs.truth_rows])
    rows = pairs.found_rows[own], pairs.truth_rows[own]
    bands = boundary_ious_of_pairs(*masks, *rows, protocol.dilation_ratio)
    pairs.values[own] = np.minimum(pairs.values[own], bands)
    return similarities._replace(pairs=pairs.take(pairs.values >= floor))


def _polygons(joined: Join, protocol: Protocol, crowd: Array, floor: float) -> Similarities:
    found, truth = _columns(joined, "polygons", np.empty((0, 4, 2)))
    shapes = measure(found, "detected polygon"), measure(truth, "ground-truth polygon")
    if not protocol.rulebook.fitted_rectangles:
        return _shapes(joined, *shapes, crowd, floor)
    found, truth = map(ultralytics_shapes.smallest_boxes, (found, truth))
    shapes = measure(rectangles(found)), measure(rectangles(truth))
    if not protocol.rulebook.probiou:
        return _shapes(joined, *shapes, crowd, floor)
    enclosing = (convert_boxes(each.boxes, "xyxy", "xywh") for each in shapes)
    least = TOUCHING if floor > ultralytics_shapes.DISJOINT_PROBIOU else 0.0
    near = _box_pairs(joined, next(enclosing), next(enclosing), crowd, least)
    values = ultralytics_shapes.probiou_of_pairs(found, truth, near[:2])
    pairs = near._replace(values=values).take(values >= floor)
    return Similarities(pairs, shapes[0].areas, shapes[1].areas)


def _keypoints(joined: Join, protocol: Protocol, crowd: Array, floor: float) -> Similarities:
    found, truth = _columns(joined, "keypoints", np.empty((0, 0, 3)))
    found_boxes = joined.found_table.xywh_view
    boxes = joined.truth_table.xywh_view
    areas = joined.truth_table.areas
    areas = box_areas(boxes) if areas is None else areas
    every = _box_pairs(joined, found_boxes, boxes, crowd, 0.0)
    scales, sigmas = areas, protocol.sigmas
    if protocol.rulebook.pose_areas_from_boxes:
        scales = box_areas(boxes) * ultralytics_shapes.POSE_SHARE + ultralytics_shapes.EPSILON
        sigmas = ultralytics_shapes.pose_sigmas(sigmas, max(found.shape[1], truth.shape[1]))
    values = oks_of_pairs(found, truth, boxes, scales, sigmas, every[:2])
    if protocol.rulebook.unlabeled_poses_count:
        values *= (truth[..., 2] > 0).any(axis=1)[every.truth_rows]
    return Similarities(
        every._replace(values=values).take(values >= floor), box_areas(found_boxes), areas
    )


def _columns(joined: Join, name: str, empty: Any) -> tuple[Any, Any]:
    def column(table: Table, side: str) -> Any:
        values = getattr(table, name) if len(table) else empty
        if values is None:
            raise InputError(f"this iou_type compares {name}, but the {side} none")
        return values

    return column(joined.found_table, "detections have"), column(
        joined.truth_table, "ground truth has"
    )


MEASURES: dict[str, Callable[[Join, Protocol, Array, float], Similarities]] = {
    "bbox": _boxes,
    "segm": _masks,
    "boundary": _boundaries,
    "obb": _polygons,
    "keypoints": _keypoints,
}
