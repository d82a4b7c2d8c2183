"""What the numbers in YOLO's rows are. After the class come a box, a pose or a polygon; then,
from a model, a score; then, from a tracker, an id. Ultralytics writes nothing to say which."""

from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, option
from detkit.formats.format import Request
from detkit.formats.parsing.rows import Rows

FEWEST_TRACKED = 5  # rows that end in 1, for that to be an id and no corner on the image's edge
FEWEST_POINTS = 5  # for a pose to be told from a polygon by its numbers alone
SAMPLE_ROWS = 1000
COCO_POSE = 17, 3


class Form(NamedTuple):
    widths: Array
    """For each row, how many numbers its shape has."""
    keypoint_shape: tuple[int, int] | None = None


def form_of(rows: Rows, request: Request) -> Form:
    """A score follows the shape, if these are detections."""
    counts, last = rows.widths - 1, rows.last()
    rows.refuse(counts < 4, "a class and four or more numbers")
    has_score, could_be_id = (
        not request.is_truth,
        (last % 1 == 0) & (last >= (not request.is_truth)),
    )
    if counts.max(initial=0) > 5 + has_score and (
        shape := _keypoint_shape(rows, request, could_be_id)
    ):
        width = 4 + shape[0] * shape[1]
        _check_endings(
            rows, counts - width, could_be_id, has_score, f"a box and {shape[0]} keypoints"
        )
        return Form(np.full(len(rows), width), shape)
    # A shape has an even count of numbers, so what follows it shows in the count's parity.
    further = (counts - has_score) % 2 + has_score
    if has_score:
        is_even = further == 2
        ends_in_ids = could_be_id[is_even].all() and (
            (last[is_even] > 1).any() or len(rows) >= FEWEST_TRACKED or (counts[is_even] == 6).all()
        )
        further[is_even & ((counts == 4) | (not ends_in_ids))] = 0
    _check_endings(rows, further, could_be_id, has_score, "a box, or the corners of a polygon")
    return Form(counts - further)


def _check_endings(
    rows: Rows, further: Array, could_be_id: Array, has_score: bool, shape: str
) -> None:
    last = rows.last()
    if has_score and len(rows):
        if not further.any():
            raise InputError("these rows have no scores: save the predictions with save_conf=True")
        if (last[further == 1] > 1).any() and could_be_id[further == 1].all():
            raise InputError(
                "these rows end in a track id, and have no scores: save them with save_conf=True"
            )
    if not has_score and len(rows) and (further >= 1).all() and not could_be_id.all():
        raise InputError("these rows end in a score, like detections. The ground truth comes first")
    is_tracked = (further == has_score + 1) & could_be_id
    rows.refuse(
        (further != has_score) & ~is_tracked, shape + (", and a score" if has_score else "")
    )


def _keypoint_shape(rows: Rows, request: Request, could_be_id: Array) -> tuple[int, int] | None:
    names, truth, counts = request.class_names(), request.truth, rows.widths - 1
    if names and names.keypoint_shape:
        return names.keypoint_shape
    if counts.max() - counts.min() > 1 or request.iou_type in ("segm", "boundary", "obb"):
        return None  # polygons differ in length
    count, has_score = int(counts.min()), not request.is_truth
    # The usual ending first: then one with an id, and last one without the score that it needs.
    endings = [
        int(has_score),
        *([has_score + 1] if could_be_id.all() else []),
        *([0] if has_score else []),
    ]
    shapes = [
        ((count - 4 - ending) // depth, depth)
        for ending in endings
        for depth in (3, 2)
        if count - 4 - ending > 0 and (count - 4 - ending) % depth == 0
    ]
    if truth is not None and truth.keypoints is not None:
        declared, points = truth.origin.options.get("kpt_shape"), truth.keypoints.shape[1]
        if fitting := [each for each in shapes if each == declared] or [
            each for each in shapes if each[0] == points
        ]:
            return fitting[0]
    values = rows.values[rows.starts[:: len(rows) // SAMPLE_ROWS + 1, None] + 1 + np.arange(count)]
    is_declared_polygon = request.is_truth and names is not None and names.entries is not None
    possible = []
    for points, depth in shapes:
        own = values[:, 4 : 4 + points * depth].reshape(len(values), points, depth)
        is_labeled = depth == 3 and np.isin(own[..., 2], (0, 1, 2)).all() and request.is_truth
        if is_labeled and ((own[..., 2] == 2).any() or points % 2 or _lie_in_boxes(own, values)):
            return points, depth
        is_usual = (points, depth) == COCO_POSE and len(rows) > 1  # such even polygons are not
        if points > 1 and not is_declared_polygon and (is_usual or _lie_in_boxes(own, values)):
            possible.append((points, depth))
    if not possible:
        return None
    points, depth = possible[0]
    is_only_pose = request.iou_type == "keypoints" and len(possible) == 1
    if is_only_pose or (depth == 3 and points >= FEWEST_POINTS):
        return points, depth
    raise InputError(
        "these rows could be polygons, or boxes with keypoints. For keypoints, give a data.yaml "
        f"with kpt_shape: {' or '.join(str(list(each)) for each in possible)} as "
        f"{request.option('names')}; for polygons, pass {option('iou_type', 'segm')}"
    )


def _lie_in_boxes(points: Array, values: Array) -> bool:
    """Whether the first four numbers are a box around the points, and no two more corners."""
    centers, sizes, xy = values[:, None, :2], values[:, None, 2:4], points[..., :2]
    is_placed: Any = (xy > 0).any(axis=2)
    is_inside: Any = (np.abs(xy - centers) <= 0.65 * sizes + 0.01).all(axis=2)
    is_in_image = (np.abs(centers - 0.5) + sizes / 2 <= 0.52).all(axis=(1, 2))
    if not is_placed.any() or is_inside[is_placed].mean() < 0.8 or is_in_image.mean() < 0.8:
        return False
    # A polygon's second corner is near its others, but a box's size is nowhere in particular.
    corners = np.concatenate([centers, np.where(is_placed[..., None], xy, centers)], axis=1)
    low, high = corners.min(axis=1), corners.max(axis=1)
    is_near = (np.abs(sizes[:, 0] - (low + high) / 2) <= (high - low).max(axis=1)[:, None]).all(
        axis=1
    )
    # And its first corner is seldom in the midst of the others, as a box's center is.
    others = np.where(is_placed[..., None], xy, centers)
    is_amid = ((others.min(axis=1) < centers[:, 0]) & (centers[:, 0] < others.max(axis=1))).all(
        axis=1
    )
    has_many = points.shape[2] == 3 and points.shape[1] >= FEWEST_POINTS
    return bool(is_near.mean() < 0.5 or is_amid.mean() >= 0.5 or has_many)
