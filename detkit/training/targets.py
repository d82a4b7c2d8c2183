"""Training targets for a grid-and-anchor volume, and the loss against them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import (
    FLOAT32,
    FLOAT64,
    Array,
    ArrayLike,
    as_floats,
    as_shape,
    is_text,
)
from detkit._core.errors import InputError
from detkit.geometry.boxes import LARGEST_FRACTION, convert_boxes
from detkit.heads import Volume
from detkit.heads.base import known
from detkit.postprocessing.resize import Resize
from detkit.tables import GroundTruth
from detkit.tables.ids import find_ids
from detkit.training.anchors import shape_ious


class TrainingTargets(NamedTuple):
    """The outcome of `encode_targets`."""

    volume: Array
    """(image, y, x, anchor, 5 + classes), in float32: objectness, box and one-hot class."""
    image_ids: Array
    """(image,): the id of each image of `volume`."""
    collisions: Array
    """(N, 2): the row of an object that is not stored, and of the earlier one in its place."""


def encode_targets(
    truth: GroundTruth,
    head: Volume,
    grid_shape: ArrayLike,
    *,
    resize: Resize | list[Resize] | None = None,
) -> TrainingTargets:
    """Encode ground truth as the training targets of a YOLO-style grid.

    Each object goes to the cell that holds its center, and to the anchor most like it in shape.
    Crowds and ignored objects are left out. `postprocess(targets.volume, head, ...)` gives the
    boxes back.

    Args:
        truth: The objects, with classes that are numbers from 0.
        head: A `heads.Volume` with its `num_classes`.
        grid_shape: The number of cells, as (rows, columns) or one number for both.
        resize: How the image becomes the input: one `Resize`, or one for each image. Without it the
            boxes must be in input pixels.

    Returns:
        The targets. Images are in the order of `all_image_ids`, or else sorted.

    Raises:
        InputError: If a class is out of range, the input shape is unknown, or a box has no area or
            its center is outside the input.
    """
    if not isinstance(head, Volume) or not head.num_classes:
        raise InputError("head must be a heads.Volume with its num_classes")
    if head.anchor_count > 1 and isinstance(head.anchors, int):
        raise InputError("to choose between anchors, the head needs their (width, height)")
    if is_text(truth.classes) or ((truth.classes < 0) | (truth.classes >= head.num_classes)).any():
        raise InputError(f"classes must be numbers from 0 to {head.num_classes - 1}")
    image_ids = truth.listed_images
    image_ids = image_ids if len(image_ids) or truth.all_image_ids is not None else np.zeros(1, int)
    resizes = [resize] if isinstance(resize, Resize) else resize or []
    shapes = {each.input_shape for each in resizes} | ({head.input_shape} - {None})
    if len(shapes) > 1 or len(resizes) not in (0, 1, len(image_ids)):
        raise InputError(
            f"the {len(image_ids)} images need one resize or one each, all to one input shape"
        )
    input_shape = known(next(iter(shapes), None), "cells divide the input")
    grid = as_shape(grid_shape, "grid_shape")

    rows = np.flatnonzero(~(truth.crowd | truth.ignore))
    images = find_ids(truth.image_ids[rows], image_ids, "image_ids")
    boxes = convert_boxes(truth.xywh[rows], "xywh", "cxcywh")
    centers, sizes = boxes[:, :2], boxes[:, 2:]
    if resizes:
        own = np.array([(each.scale, each.pad) for each in resizes]).take(
            images, axis=0, mode="clip"
        )[..., ::-1]
        centers, sizes = centers * own[:, 0] + own[:, 1], sizes * own[:, 0]
    if len(rows) and np.max(centers + sizes / 2) <= LARGEST_FRACTION < min(input_shape) / 8:
        raise InputError("the boxes must be in pixels, but they are normalized")
    unfit = ((centers < 0) | (centers > input_shape[::-1]) | (sizes <= 0)).any(axis=1)
    if unfit.any():
        raise InputError(
            f"the box of row {rows[unfit][0]} has no area, or its center is outside the input of "
            f"{input_shape}. If boxes are in the images' pixels, give resize"
        )

    places = centers * grid[::-1] / input_shape[::-1]
    cells = np.minimum(places.astype(int), np.subtract(grid[::-1], 1))
    anchors = np.zeros(len(rows), int)
    if head.anchor_count > 1:
        anchors = shape_ious(np.array(head.anchors), sizes).argmax(axis=0)
    sizes = sizes / head.size_units(grid, input_shape).take(anchors, axis=0, mode="clip")
    values = np.zeros((len(rows), 5 + head.num_classes))
    values[:, 0], values[:, 1:3] = 1, places - cells
    values[:, 3:5] = np.log(sizes) if head.size_unit == "log" else sizes
    values[np.arange(len(rows)), 5 + truth.classes[rows]] = 1

    volume = np.zeros((len(image_ids), *grid, head.anchor_count, values.shape[1]), FLOAT32)
    slots = np.ravel_multi_index((images, cells[:, 1], cells[:, 0], anchors), volume.shape[:4])
    _, first, inverse = np.unique(slots, return_index=True, return_inverse=True)
    volume.reshape(-1, values.shape[1])[slots[first]] = values[first]
    lost = first[inverse] != np.arange(len(rows))
    return TrainingTargets(
        volume, image_ids, np.column_stack([rows[lost], rows[first[inverse][lost]]])
    )


@dataclass(frozen=True)
class LocalizationLoss:
    """The outcome of `localization_loss`: sums of squared errors."""

    objectness: float
    """The error of the objectness, over all cells and anchors."""
    box: float
    """The error of the four box numbers, where there is an object."""
    classes: float
    """The error of the class scores, where there is an object."""

    @property
    def total(self) -> float:
        """The sum of the three."""
        return self.objectness + self.box + self.classes


def localization_loss(
    predicted: ArrayLike, target: ArrayLike, head: Volume | None = None
) -> LocalizationLoss:
    """Squared error on everything where there is an object, and on the objectness alone elsewhere.

    Args:
        predicted: (..., 5 + classes): pc (the objectness), bx, by, bw, bh and the classes.
        target: The same shape, with a pc of 0 or 1. Where it is 0, the other values are never read,
            and may be NaN.
        head: The head, if the last axis holds several anchors.

    Returns:
        The loss and its three parts.

    Raises:
        InputError: If the shapes differ, the target's pc is not 0 or 1, or a value that enters the
            loss is not finite.
    """
    prediction, truth = as_floats(predicted, "predicted"), as_floats(target, "target")
    if head is not None:
        prediction, truth = head.as_volume(prediction), head.as_volume(truth)
    if prediction.shape != truth.shape or not prediction.ndim or prediction.shape[-1] < 5:
        raise InputError(
            f"both volumes need one shape, (..., 5 + classes); "
            f"got {prediction.shape} and {truth.shape}"
        )
    prediction, truth = (volume.reshape(-1, volume.shape[-1]) for volume in (prediction, truth))
    occupied = truth[:, 0] == 1
    if not (occupied | (truth[:, 0] == 0)).all():
        raise InputError(
            "the target's first channel, pc, must be 0 or 1. Pass the target as the second argument"
        )
    errors = np.square(np.subtract(prediction[occupied], truth[occupied], dtype=FLOAT64))
    objectness = np.square(np.subtract(prediction[:, 0], occupied, dtype=FLOAT64)).sum()
    loss = LocalizationLoss(
        float(objectness), float(errors[:, 1:5].sum()), float(errors[:, 5:].sum())
    )
    if not np.isfinite(loss.total):
        raise InputError("a value that enters the loss is not finite")
    return loss
