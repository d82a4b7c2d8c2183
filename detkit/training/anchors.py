"""Fit anchors to a data set."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import (
    FLOAT64,
    Array,
    ArrayLike,
    as_count,
    as_floats,
    as_fraction,
    check_finite,
)
from detkit._core.errors import InputError
from detkit.geometry.iou import box_iou
from detkit.tables import GroundTruth

RESTARTS = 3
MAX_STEPS = 50


class AnchorFit(NamedTuple):
    """The outcome of `fit_anchors`."""

    anchors: Array
    """(count, 2): width and height, smallest first."""
    mean_iou: float
    """The mean IoU of each box with its best anchor, when they share a center."""
    recall: float
    """The share of boxes for which that IoU reaches the threshold."""


def fit_anchors(
    boxes: GroundTruth | ArrayLike, count: int, *, iou_threshold: float = 0.5, seed: int = 0
) -> AnchorFit:
    """Fit anchors by k-means, with 1 - IoU as the distance.

    They come in the boxes' own pixels, so scale the boxes to the network's input first.

    Args:
        boxes: A `GroundTruth`, or (N, 2) widths and heights. Crowds, ignored objects and boxes
            without area are left out.
        count: The number of anchors.
        iou_threshold: The least IoU with an anchor at which a box counts for `recall`.
        seed: The seed of the random choices. The same seed gives the same result.

    Returns:
        The anchors, and how well they fit.

    Raises:
        InputError: If the shape is wrong, a size is not finite, or there are too few different
            sizes.
    """
    if isinstance(boxes, GroundTruth):
        boxes = boxes.xywh[~(boxes.crowd | boxes.ignore), 2:]
    sizes = as_floats(boxes, "boxes").astype(FLOAT64)
    if sizes.ndim != 2 or sizes.shape[1] != 2:
        raise InputError(
            f"boxes must be a GroundTruth, or (N, 2) widths and heights, not {sizes.shape}"
        )
    check_finite(sizes, "size")
    sizes, count = sizes[(sizes > 0).all(axis=1)], as_count(count, "count", least=1)
    rng = np.random.default_rng(seed)
    fits = [_k_means(sizes, _spread_out(sizes, count, rng)) for _ in range(RESTARTS)]
    anchors, ious = max(fits, key=lambda fit: fit[1].mean())
    recall = (ious >= as_fraction(iou_threshold, "iou_threshold")).mean()
    return AnchorFit(anchors[np.argsort(anchors.prod(axis=1))], float(ious.mean()), float(recall))


def shape_ious(anchors: Array, sizes: Array) -> Array:
    return box_iou(*(np.hstack([np.zeros_like(each), each]) for each in (anchors, sizes)))


def _spread_out(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """k-means++: each new anchor is more likely where those so far fit badly."""
    anchors, distances = np.empty((count, 2)), np.ones(len(sizes))
    for index in range(count):
        if not distances.any():
            raise InputError(f"{count} anchors need as many distinct box sizes; there are {index}")
        anchors[index] = rng.choice(sizes, p=distances**2 / (distances**2).sum())
        distances = np.minimum(distances, 1 - shape_ious(anchors[index : index + 1], sizes)[0])
    return anchors


def _k_means(sizes: Array, anchors: Array) -> tuple[Array, Array]:
    """The best anchors met on the way, and each box's IoU: a mean is not sure to raise the IoU."""
    best, logs, owners = (anchors, np.zeros(len(sizes))), np.log(sizes), np.full(len(sizes), -1)
    for _ in range(MAX_STEPS):
        ious = shape_ious(anchors, sizes)
        best = max(best, (anchors, ious.max(axis=0)), key=lambda fit: fit[1].mean())
        owners, previous = ious.argmax(axis=0), owners
        if (owners != previous).mean() < 1e-3:
            break
        members = np.bincount(owners, minlength=len(anchors))[:, None]
        totals = np.column_stack([np.bincount(owners, side, len(anchors)) for side in logs.T])
        # IoU depends on ratios, so the geometric mean is the center that suits it.
        anchors = np.where(members, np.exp(totals / np.maximum(members, 1)), anchors)
    return best
