"""YOLO heads that predict a box for each anchor of each cell."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np

from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError, check_choice, option
from detkit.heads import layout_checks
from detkit.heads.base import Activation, Level, shapes_of
from detkit.heads.exported import ExportedHead
from detkit.heads.grids import Anchors, GridHead, as_anchors, cells, positive, ranks

SMALLEST_PIXEL_ANCHOR = 16
STOCK_V7_ANCHORS = (
    ((12, 16), (19, 36), (40, 28)),
    ((36, 75), (76, 55), (72, 146)),
    ((142, 110), (192, 243), (459, 401)),
)
STOCK_ANCHORS = (
    ((10, 13), (16, 30), (33, 23)),
    ((30, 61), (62, 45), (59, 119)),
    ((116, 90), (156, 198), (373, 326)),
)


@dataclass(frozen=True, kw_only=True)
class YoloV5(ExportedHead):
    """An exported YOLOv5: (batch, rows, 5 + classes).

    A row is a center and a size, an objectness, then class probabilities.
    """

    LAYOUT = "(batch, rows, 5 + classes)"
    USUALLY_LAST = True
    FIRST_CLASS = 5
    ANCHORS_PER_CELL = 3


def _objectness_alone(level: Level) -> Level:
    """YOLOv7 trains no class output for a single class."""
    if level.scores.shape[-1] > 1 or level.objectness is None:
        return level
    return replace(level, scores=level.objectness, objectness=None)


@dataclass(frozen=True, kw_only=True)
class YoloV7(YoloV5):
    """An exported YOLOv7 without NMS: (batch, rows, 5 + classes), like `YoloV5`."""

    def _adjust(self, level: Level, input_shape: Shape | None) -> Level:
        return _objectness_alone(level)


@dataclass(frozen=True, eq=False)
class AnchorHead(GridHead):
    """For each level, (batch, anchors * (5 + classes), height, width) or (batch, anchors, height,
    width, 5 + classes). An anchor's channels are its box, its objectness and its classes."""

    anchors: Anchors = ()
    """For each level, the (width, height) of its anchors."""
    _: KW_ONLY
    anchor_unit: Literal["pixels", "cells"] | None = None
    """The anchors' unit; by default input pixels. YOLOv5 checkpoints hold "cells": anchors divided
    by the stride.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(anchors=as_anchors(self.anchors))
        if self.anchor_unit is not None:
            check_choice("anchor_unit", self.anchor_unit, ("pixels", "cells"))
        elif max(np.max(level) for level in self.anchors) < SMALLEST_PIXEL_ANCHOR:
            raise InputError(
                f"every anchor is below {SMALLEST_PIXEL_ANCHOR}, as if measured in cells: set "
                f"{option('anchor_unit', 'cells')} or {option('anchor_unit', 'pixels')}"
            )

    @abstractmethod
    def _level(self, index: int, volume: Array, stride: float, anchors: Array) -> Level:
        """Describe one (batch, anchor, y, x, channel) volume, of the head's `index`th anchors."""

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        if len(outputs) != len(self.anchors):
            raise InputError(
                f"the head has anchors for {len(self.anchors)} levels, and expects (batch, "
                f"channels, height, width) for each; got {shapes_of(outputs)}. One table of rows "
                "needs an exported head, such as 'yolov5'"
            )
        if self._lacks_batch_axis(outputs):
            outputs = [output[None] for output in outputs]
        is_split = all(output.ndim == 5 for output in outputs)
        maps = outputs if is_split else self.feature_maps(outputs)
        strides = self.strides_for([m.shape[-3:-1] for m in maps], input_shape)
        levels = []
        for feature_map, stride, index in zip(maps, strides, self._pairing(strides), strict=True):
            anchors = np.array(self.anchors[index])[:, None, None]
            anchors *= stride if self.anchor_unit == "cells" else 1
            volume = feature_map if is_split else _split_anchors(feature_map, len(anchors))
            if volume is None or volume.shape[1] != len(anchors) or volume.shape[-1] < 6:
                raise InputError(
                    f"this head expects {len(anchors)} anchors of 5 + classes channels at stride "
                    f"{stride:g}; got {shapes_of(outputs)}"
                )
            level = self._level(index, volume, stride, anchors)
            levels.append(replace(level, checks=layout_checks.distributions(volume)))
        return levels

    def _lacks_batch_axis(self, outputs: Sequence[Array]) -> bool:
        """(anchors, height, width, 5 + classes) looks like a batch with its channels last."""
        count, shape = len(self.anchors[0]), outputs[0].shape
        alike = all(o.ndim == 4 and (len(o), o.shape[3]) == (count, shape[-1]) for o in outputs)
        if not alike or len(outputs) == 1 or count == 1 or self.channels_last is not None:
            return False
        if self.num_classes:
            return bool(shape[3] == 5 + self.num_classes)
        if shape[3] % count or shape[3] < 6 * count:
            return True
        raise InputError(
            f"{shape} could be {count} images with their channels last, or one image's {count} "
            "anchors: set num_classes or channels_last on the head"
        )

    def _pairing(self, strides: Sequence[float]) -> list[int]:
        """Which of the head's anchors go with each output. Larger ones suit coarser grids."""
        if self.anchor_unit == "cells":  # their sizes then say nothing of their level
            return ranks(strides) if self.strides is None else list(range(len(strides)))
        areas = [np.prod(level, axis=1).mean() for level in self.anchors]
        if self.strides is None:
            return [int(np.argsort(areas, kind="stable")[rank]) for rank in ranks(strides)]
        pairs = combinations(zip(strides, areas, strict=True), 2)
        trends = [(a[0] - b[0]) * (a[1] - b[1]) for a, b in pairs]
        if trends and max(trends) < 0:
            raise InputError(
                f"the largest anchors are listed with the finest of strides {list(strides)}: list "
                "anchors and strides in the same order, that of the outputs"
            )
        return list(range(len(strides)))


def _split_anchors(feature_map: Array, anchor_count: int) -> Array | None:
    channels, rest = divmod(feature_map.shape[3], anchor_count)
    if rest:
        return None
    return np.moveaxis(feature_map.reshape(*feature_map.shape[:3], anchor_count, channels), 3, 1)


def _sigmoid_level(
    volume: Array, stride: float, spread: float, size_activation: Activation, anchors: Array
) -> Level:
    """Centers that are a sigmoid, stretched by `spread` about the middle of their cell."""
    return Level(
        boxes=volume[..., :4],
        objectness=volume[..., 4:5],
        scores=volume[..., 5:],
        score_activation="sigmoid",
        center_activation="sigmoid",
        origin=(cells(volume.shape[2:4]) - (spread - 1) / 2) * stride,
        unit=spread * stride,
        size_activation=size_activation,
        anchor=anchors,
    )


def _activated_level(volume: Array, stride: float, spread: float, anchors: Array) -> Level:
    """YOLOv5's coding, for channels that have had their sigmoid."""
    level = _sigmoid_level(volume, stride, spread, "square", 4 * anchors)
    return replace(level, score_activation="identity", center_activation="identity")


@dataclass(frozen=True)
class YoloV3(AnchorHead):
    """The logits of Darknet's YOLOv3 and v4, laid out like `YoloV5Raw`'s."""

    _: KW_ONLY
    scale_x_y: float | Sequence[float] = 1.0
    """As in a v4 cfg: one value, or one for each level, in the order of `anchors`."""
    new_coords: bool = False
    """As in a scaled v4 cfg: every channel has had its sigmoid, and sizes are squared."""

    def __post_init__(self) -> None:
        super().__post_init__()
        spreads = positive(self.scale_x_y, "scale_x_y").ravel()
        if len(spreads) not in (1, len(self.anchors)):
            raise InputError(f"scale_x_y needs 1 or {len(self.anchors)} values; got {len(spreads)}")
        self._set(scale_x_y=tuple(spreads.tolist()))

    def _level(self, index: int, volume: Array, stride: float, anchors: Array) -> Level:
        spread = np.broadcast_to(self.scale_x_y, len(self.anchors))[index]
        if self.new_coords:
            return _activated_level(volume, stride, spread, anchors)
        return _sigmoid_level(volume, stride, spread, "exp", anchors)


@dataclass(frozen=True)
class YoloV5Raw(AnchorHead):
    """The logits of YOLOv5. Training may have replaced the stock anchors: check the model's.

    Each level is (batch, anchors * (5 + classes), height, width) or (batch, anchors, height, width,
    5 + classes). An anchor's channels are its box, its objectness and its classes.
    """

    anchors: Anchors = STOCK_ANCHORS
    """For each level, the (width, height) of its anchors. By default YOLOv5's stock ones."""
    _: KW_ONLY
    logits: bool = True
    """False where every channel has had its sigmoid, as on RKNN and Hailo chips."""

    def _level(self, index: int, volume: Array, stride: float, anchors: Array) -> Level:
        if not self.logits:
            return _activated_level(volume, stride, 2, anchors)
        return _sigmoid_level(volume, stride, 2, "squared_sigmoid", 4 * anchors)


@dataclass(frozen=True)
class YoloV7Raw(YoloV5Raw):
    """The logits of YOLOv7. The tiny model has YOLOv5's anchors instead."""

    anchors: Anchors = STOCK_V7_ANCHORS
    """For each level, the (width, height) of its anchors. By default YOLOv7's stock ones."""

    def _level(self, index: int, volume: Array, stride: float, anchors: Array) -> Level:
        return _objectness_alone(super()._level(index, volume, stride, anchors))


@dataclass(frozen=True)
class YoloV2(AnchorHead):
    """The logits of Darknet's region layer: one level, with anchors in cells and a softmax."""

    _: KW_ONLY
    strides: Sequence[float] | None = (32,)
    """Input pixels to a cell, for the one level."""
    anchor_unit: Literal["pixels", "cells"] | None = "cells"
    """The anchors' unit: "cells", as in a cfg, or input "pixels"."""

    def __post_init__(self) -> None:
        if np.size(self.anchors):  # one level, however its pairs are nested
            self._set(anchors=[np.ravel(self.anchors)])
        super().__post_init__()

    def _level(self, index: int, volume: Array, stride: float, anchors: Array) -> Level:
        return replace(
            _sigmoid_level(volume, stride, 1, "exp", anchors), score_activation="softmax"
        )
