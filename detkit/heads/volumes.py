"""Single grids whose numbers are used as they stand: the textbook's volume, and YOLOv1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from detkit._core.arrays import Array, Shape, as_count
from detkit._core.errors import InputError, check_choice
from detkit.heads.base import Head, Level, known, only_output, with_batch
from detkit.heads.grids import as_anchors, cells


def _lone_number(value: Any) -> Any:
    """`--anchors 2` arrives as a list of floats."""
    number = np.ravel(value).tolist()[0] if np.size(value) else value
    return int(number) if isinstance(number, float) and number.is_integer() else number


@dataclass(frozen=True, kw_only=True)
class Volume(Head):
    """The textbook's (batch, y, x, anchors, 5 + classes), perhaps with the last two axes merged.

    Each anchor has pc, bx, by, bw, bh and then the classes, all activated. The center is a
    fraction of its cell.
    """

    anchors: int | Sequence[tuple[float, float]] | None = None
    """The number of anchors; or their (width, height) in input pixels, to encode or for "log"."""
    size_unit: Literal["cells", "image", "log"] = "cells"
    """Sizes are in cells, in fractions of the input, or the log of size / anchor."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("size_unit", self.size_unit, ("cells", "image", "log"))
        if np.size(self.anchors) > 1:  # type: ignore[arg-type]
            self._set(anchors=as_anchors([self.anchors])[0])
            if np.max(np.array(self.anchors)) <= 1:
                raise InputError("anchors must be in input pixels, not fractions")
        elif self.size_unit == "log":
            raise InputError("size_unit 'log' needs the anchors' sizes")
        elif self.anchors is not None:
            self._set(anchors=as_count(_lone_number(self.anchors), "anchors", least=1))

    @property
    def anchor_count(self) -> int:
        return len(self.anchors) if isinstance(self.anchors, Sequence) else self.anchors or 1

    def as_volume(self, output: Array) -> Array:
        """The output as (batch, y, x, anchor, channel)."""
        count, shape = self.anchor_count, output.shape
        readings = []
        if output.ndim == 5 and (self.anchors is None or shape[3] == count):
            readings.append(output)
        if output.ndim in (3, 4) and shape[-1] % count == 0:
            merged = with_batch(output, 4, "")
            readings.append(merged.reshape(*merged.shape[:3], count, shape[-1] // count))
        if (
            output.ndim == 4
            and shape[2] != 1
            and (shape[2] == count or (self.anchors is None and shape[0] == shape[1] != shape[2]))
        ):
            readings.append(output[None])
        if output.ndim == 4 and shape[2] == count == 1 and shape[1] > 1:  # no grid is one cell wide
            readings = [output[None]]
        fitting = [
            volume
            for volume in readings
            if volume.shape[-1] == 5 + (self.num_classes or max(volume.shape[-1] - 5, 0))
        ]
        if len(fitting) != 1:
            raise InputError(
                f"{shape} fits {'two readings' if fitting else 'no reading'} of (batch, y, x, "
                "anchors, 5 + classes): give all five axes, or set the head's anchors and "
                "num_classes"
            )
        return fitting[0]

    def size_units(self, grid: Shape, input_shape: Shape) -> Array:
        """(anchor or 1, 2): the pixels that a size of 1, or for "log" of 0, stands for."""
        if self.size_unit == "log":
            return np.array(self.anchors)
        return np.divide(input_shape, grid if self.size_unit == "cells" else 1)[None, ::-1]

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        output = only_output(outputs, "(batch, y, x, anchors, 5 + classes)")
        volume = np.moveaxis(self.as_volume(output), 3, 1)
        grid, shape = volume.shape[2:4], known(input_shape, "the boxes are relative to their cells")
        cell = np.divide(shape, np.maximum(grid, 1))[::-1]
        has_classes = volume.shape[-1] > 5
        level = Level(
            boxes=volume[..., 1:5],
            objectness=volume[..., :1] if has_classes else None,
            scores=volume[..., 5:] if has_classes else volume[..., :1],
            size_activation="exp" if self.size_unit == "log" else "identity",
            origin=cells(grid) * cell,
            unit=cell,
            anchor=self.size_units(grid, shape)[:, None, None],
            expects="cells",
        )
        return [level]


@dataclass(frozen=True, kw_only=True)
class YoloV1(Head):
    """Darknet's detection layer: one vector of all classes, all confidences and all boxes."""

    side: int = 7
    """The number of cells along each side of the grid."""
    boxes_per_cell: int = 2
    """The number of boxes that each cell predicts."""
    sqrt: bool = True
    """As in the cfg: sizes are predicted as their square roots."""

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        side = as_count(self.side, "side", 1)
        count = as_count(self.boxes_per_cell, "boxes_per_cell", 1)
        layout = f"(batch, {side} * {side} * (classes + 5 * {count}))"
        vector = with_batch(only_output(outputs, layout), 2, layout)
        channels, rest = divmod(vector.shape[1], side * side)
        if rest or channels <= 5 * count:
            raise InputError(f"this head expects shape {layout}; got {outputs[0].shape}")

        def block(start: int, *inner: int) -> Array:
            part = vector[:, start * side * side : (start + math.prod(inner)) * side * side]
            return np.moveaxis(part.reshape(len(vector), side, side, *inner), 3, 1)

        class_count = channels - 5 * count
        shape = known(input_shape, "the boxes are fractions of the input")[::-1]
        shared_classes = block(0, 1, class_count)
        level = Level(
            boxes=block(class_count + count, count, 4),
            objectness=block(class_count, count, 1),
            scores=np.broadcast_to(shared_classes, (len(vector), count, side, side, class_count)),
            score_activation="unbounded",
            size_activation="square" if self.sqrt else "identity",
            origin=cells((side, side)) * shape / side,
            unit=np.divide(shape, side),
            anchor=shape,
            expects="fractions",
        )
        return [level]
