"""Weighted boxes fusion: one set of detections from several models' (Solovyev et al., 2021)."""

from collections.abc import Sequence

import numpy as np

from detkit._core.arrays import FLOAT64, ArrayLike, as_floats, as_fraction
from detkit._core.errors import InputError, check_choice
from detkit._kernels.blending import fuse_clusters
from detkit._kernels.grouping import group_rows
from detkit._kernels.sorting import score_order
from detkit.geometry.boxes import LARGEST_FRACTION, refuse_inverted
from detkit.geometry.ids import number_ids
from detkit.tables import Detections


def fuse_boxes(
    models: Sequence[Detections],
    *,
    weights: ArrayLike | None = None,
    iou_threshold: float = 0.55,
    score: str = "mean",
) -> Detections:
    """Weighted boxes fusion (WBF) of several models' detections, on any number of images.

    Within an image and class, each box joins the fused box that it overlaps most. Corners are
    averaged by score times the model's weight. Masks, keypoints and polygons are dropped, and so
    are boxes with no area or no score.

    Args:
        models: A `Detections` for each model.
        weights: A positive weight for each model. By default they are equal.
        iou_threshold: A box joins a fused box only if their IoU is greater.
        score: "mean", which is lowered where fewer boxes agree than there are models; or "max", the
            best.

    Returns:
        The fused detections, as "xyxy" boxes, best score first.

    Raises:
        InputError: If the weights do not fit, a score is negative, or one model's boxes are in
            fractions and another's in pixels.
    """
    check_choice("score", score, ("mean", "max"))
    if (
        not isinstance(models, Sequence)
        or not all(isinstance(m, Detections) for m in models)
        or not models
    ):
        raise InputError("models must be a list of Detections, one for each model")
    trust = np.ones(len(models)) if weights is None else as_floats(weights, "weights")
    if trust.shape != (len(models),) or not ((trust > 0) & (trust < np.inf)).all():
        raise InputError(f"weights must be {len(models)} positive numbers; got {weights!r}")

    found = Detections.concatenate(m.boxes_only() for m in models)
    extents = [model.boxes.max() for model in models if len(model)]
    if extents and min(extents) <= LARGEST_FRACTION and max(extents) > 4:
        raise InputError("one model's boxes are normalized, and another's are in pixels")
    refuse_inverted(found.boxes, found.box_format, "box")
    if found.scores.min(initial=0) < 0:
        raise InputError(
            f"scores weigh the boxes, so none may be negative; got {found.scores.min()}"
        )
    boxes = found.xyxy.astype(FLOAT64, copy=False)
    pulls = found.scores * trust.astype(FLOAT64).repeat([len(model) for model in models])

    (images, _), (classes, distinct) = number_ids(found.image_ids), number_ids(found.classes)
    groups, leaders = number_ids(images.astype(np.int64) * len(distinct) + classes)
    rows, starts = group_rows(score_order(pulls), groups, len(leaders))
    threshold = as_fraction(iou_threshold, "iou_threshold")
    clusters, fused, done = np.empty(len(rows), np.int32), boxes.copy(), 0
    out = clusters, fused, np.zeros(len(rows))
    while done < len(rows):
        done = fuse_clusters(boxes, pulls, rows, starts, threshold, out, done)

    sizes = np.bincount(clusters, minlength=len(found))
    if score == "max":
        scores = pulls / trust.max()  # a cluster's first member is its heaviest
    else:
        totals = np.bincount(clusters, pulls, len(found))
        scores = totals / np.maximum(sizes, 1) * np.minimum(sizes, len(models)) / trust.sum()
    kept = np.flatnonzero((sizes > 0) & (scores > 0) & (fused[:, 2:] > fused[:, :2]).all(axis=1))
    return found.replace_unchecked(boxes=fused, scores=scores, box_format="xyxy")[
        kept[score_order(scores[kept])]
    ]
