"""How Ultralytics measures poses and oriented boxes."""

from collections.abc import Sequence

import numpy as np

from detkit._core.arrays import Array
from detkit.geometry.keypoints import COCO_SIGMAS
from detkit.geometry.polygons import to_rotated_boxes

EPSILON = 1e-7
POSE_SHARE = 0.53  # of its box, taken for an object's area
DISJOINT_PROBIOU = 0.28  # bounds it for boxes that lie apart: their distance is at least 3 / 4


def pose_sigmas(sigmas: Sequence[float], point_count: int) -> Sequence[float]:
    """Where COCO's defaults do not fit the skeleton, each point gets an equal share of 1."""
    is_unset = tuple(sigmas) == COCO_SIGMAS and point_count not in (0, len(COCO_SIGMAS))
    return [1 / point_count] * point_count if is_unset else sigmas


def smallest_boxes(polygons: Array) -> Array:
    """(N, 5): the rotated box of least area around each convex polygon. It lies along an edge."""
    best = to_rotated_boxes(polygons)
    for edge in range(1, polygons.shape[1]):
        boxes = to_rotated_boxes(np.roll(polygons, -edge, axis=1))
        is_smaller = boxes[:, 2] * boxes[:, 3] < best[:, 2] * best[:, 3]
        best[is_smaller] = boxes[is_smaller]
    return best


def probiou_of_pairs(found: Array, truth: Array, rows: tuple[Array, Array]) -> Array:
    """ProbIoU (Llerena et al.) of (N, 5) rotated boxes: 1 - the Hellinger distance between the
    Gaussians that have the boxes' means and covariances."""
    first, second = _gaussians(found)[:, rows[0]], _gaussians(truth)[:, rows[1]]
    across, down = first[:2] - second[:2]
    xx, yy, xy = first[2:5] + second[2:5]
    determinant = (xx * yy - xy**2).clip(0)
    apart = (yy * across**2 - 2 * xy * across * down + xx * down**2) / (determinant + EPSILON)
    unlike = np.log(determinant / (4 * first[5] * second[5] + EPSILON) + EPSILON)
    bhattacharyya = (apart / 4 + unlike / 2).clip(EPSILON)
    similarities: Array = 1 - np.sqrt(1 - np.exp(-bhattacharyya) + EPSILON)
    return similarities


def _gaussians(boxes: Array) -> Array:
    """(6, N): the mean, the covariance's xx, yy and xy, and the root of its determinant."""
    x, y, width, height, angle = boxes.T
    along, beside = width**2 / 12, height**2 / 12  # the variances of uniform distributions
    cos, sin = np.cos(angle), np.sin(angle)
    xx, yy = along * cos**2 + beside * sin**2, along * sin**2 + beside * cos**2
    return np.array([x, y, xx, yy, (along - beside) * cos * sin, width * height / 12])
