"""Heads whose rows adjust given boxes, or are given boxes."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from detkit._core.advice import by_interface, head_option, normalized_option
from detkit._core.arrays import Array, ArrayLike, Shape, as_boxes, as_shape, check_finite
from detkit._core.errors import InputError, option
from detkit.geometry.boxes import convert_boxes
from detkit.heads import layout_checks
from detkit.heads.base import Head, Level, known, shapes_of, with_batch
from detkit.heads.grids import cells, positive

LARGEST_EXPONENT = math.log(1000 / 16)  # as in torchvision


@dataclass(frozen=True, eq=False)
class Ssd(Head):
    """[offsets, scores] for each of the given anchors. Class 0 is the background.

    Classes keep the model's numbers, so the first is 1. Make this head once, not for each frame.
    """

    anchors: ArrayLike = None
    """(anchors, 4): the model's own anchors, in `anchor_format`. They must be given."""
    _: KW_ONLY
    anchor_format: str = "cxcywh"
    """The anchors' format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh" (center
    and size).
    """
    normalized: bool = False
    """The anchors are fractions of the input."""
    variances: Sequence[float] = (0.1, 0.2)
    """The variances of the center and the size. torchvision's weights (10, 10, 5, 5) are their
    inverses.
    """
    logits: bool = True
    """False where the model has already turned its scores into probabilities."""
    clip_before_nms: bool = False
    """Clip the boxes to the input before NMS, as torchvision does."""

    FIRST_CLASS: ClassVar[int] = 1
    OUTPUT_NAMES = ("bbox_regression", "boxes", "cls_logits", "scores")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.anchors is None:
            raise InputError(
                "this head needs the model's anchors: give "
                + by_interface(option("anchors"), "--anchors FILE.npy")
            )
        anchors = convert_boxes(as_boxes(self.anchors, "anchors"), self.anchor_format, "cxcywh")
        check_finite(anchors, "anchor")
        if not len(anchors) or anchors[:, 2:].min() <= 0:
            raise InputError(
                "every anchor needs a positive size: state their real format, such as "
                + head_option("anchor_format", "xyxy")
            )
        is_like_corners = (anchors[:, 2:] > anchors[:, :2]).all(axis=1).mean() > 0.97
        if self.anchor_format == "cxcywh" and len(anchors) > 100 and is_like_corners:
            raise InputError(
                "the anchors look like corners, as torchvision's are: set "
                + head_option("anchor_format", "xyxy")
            )
        if self.normalized != (anchors.max() < 4):
            raise InputError(
                f"the anchors reach {anchors.max():.3g}: "
                f"set {normalized_option(not self.normalized)}"
            )
        variances = positive(self.variances, "variances")
        if variances.shape != (2,) or variances.max() > 1:
            raise InputError(f"variances must be two numbers, such as (0.1, 0.2); got {variances}")
        self._set(anchors=anchors.astype(float), anchor_format="cxcywh")

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        count = len(self.anchors)
        layout = f"[offsets (batch, {count}, 4), scores (batch, {count}, classes)]"
        parts = [with_batch(output, 3, layout) for output in outputs]
        parts = [part if part.shape[1] == count else part.swapaxes(1, 2) for part in parts]
        parts.sort(key=lambda part: part.shape[2] != 4)
        if (
            [part.shape[1] for part in parts] != [count, count]
            or parts[0].shape[2] != 4
            or parts[1].shape[2] <= self.FIRST_CLASS
        ):
            raise InputError(
                f"with these anchors, this head takes {layout}; got {shapes_of(outputs)}"
            )
        offsets, scores = parts
        anchors = self.anchors
        if self.normalized:
            anchors = anchors * (known(input_shape, "the anchors are normalized")[::-1] * 2)
        is_softmax = self.logits and self.FIRST_CLASS
        level = Level(
            boxes=offsets,
            checks=layout_checks.swapped_outputs(offsets, scores, are_distances=False),
            scores=scores[..., self.FIRST_CLASS :],
            first_class=self.FIRST_CLASS,
            background=scores[..., :1] if is_softmax else None,
            score_activation="softmax" if is_softmax else "sigmoid" if self.logits else "identity",
            size_activation="exp",
            size_gain=self.variances[1],
            size_limit=LARGEST_EXPONENT,
            clip_to=known(input_shape, "boxes are clipped") if self.clip_before_nms else None,
            origin=anchors[:, :2],
            unit=anchors[:, 2:] * self.variances[0],
            anchor=anchors[:, 2:],
        )
        return [level]


@dataclass(frozen=True, eq=False)
class RetinaNet(Ssd):
    """Like `Ssd`, with a sigmoid for each class and no background."""

    _: KW_ONLY
    variances: Sequence[float] = (1.0, 1.0)
    """The variances of the center and the size."""

    FIRST_CLASS = 0


@dataclass(frozen=True)
class ScoreMap(Head):
    """A classifier run convolutionally: (batch, classes, y, x), a cell for each window.

    With several `scales` there is one output for each, from the input resized by that factor.
    """

    window: Shape | int = 0
    """The (height, width) that one cell sees, in pixels, or one number. It must be given."""
    stride: Shape | int = 0
    """The step between windows, in pixels, as (y, x) or one number. It must be given."""
    _: KW_ONLY
    scales: Sequence[float] = (1.0,)
    """For each output, the factor by which the input was resized."""
    activation: str = "identity"
    """What turns the outputs into scores: "identity", or for logits "sigmoid" or "softmax"."""
    background: bool = False
    """Class 0 is the background."""
    channels_last: bool = False
    """The outputs are (batch, y, x, classes)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            window=as_shape(self.window, "window"),
            stride=as_shape(self.stride, "stride"),
            scales=tuple(positive(self.scales, "scales").ravel().tolist()),
        )

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        if len(outputs) != len(self.scales):
            raise InputError(f"the head has scales {self.scales}; got maps {shapes_of(outputs)}")
        window, stride, first = np.array(self.window), np.array(self.stride), int(self.background)
        levels = []
        for output, scale in zip(outputs, self.scales, strict=True):
            if output.ndim == 2:
                scores = output[None, :, :, None]
            else:
                scores = with_batch(output, 4, "(batch, classes, y, x)")
                scores = scores if self.channels_last else np.moveaxis(scores, 1, -1)
            if input_shape:
                expected = (np.multiply(input_shape, scale) - window) // stride + 1
                if (np.abs(expected - scores.shape[1:3]) > 1).any():
                    raise InputError(
                        f"this window and stride give a map of {expected.astype(int).tolist()} on "
                        f"an input of {input_shape} at scale {scale}; got {output.shape}"
                    )
            level = Level(
                boxes=None,
                scores=scores[..., first:],
                first_class=first,
                background=scores[..., :1] if first and self.activation == "softmax" else None,
                score_activation=self.activation,  # type: ignore[arg-type]
                size_activation="exp",
                origin=(cells(scores.shape[1:3]) * stride[::-1] + window[::-1] / 2) / scale,
                anchor=window[::-1] / scale,
            )
            levels.append(level)
        return levels
