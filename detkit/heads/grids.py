"""Feature maps: their layouts, strides, anchors and cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from detkit._core.advice import layout_option
from detkit._core.arrays import Array, ArrayLike, Shape, as_floats
from detkit._core.errors import InputError, option
from detkit.heads.base import Head, with_batch

Anchors: TypeAlias = Sequence[Sequence[tuple[float, float]]]
"""For each level, the (width, height) of its anchors."""

USUAL_STRIDES = (8.0, 16.0, 32.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class GridHead(Head):
    """A head whose rows are the cells of one or more grids."""

    strides: Sequence[float] | None = None
    """Input pixels to a cell, in the order of the levels. By default 8, 16 and 32."""
    channels_last: bool | None = None
    """Whether the channels are the last axis. By default as is usual for the model, unless the
    shapes fit only the other layout.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.strides is not None:
            self._set(strides=tuple(positive(self.strides, "strides").ravel().tolist()))

    def feature_maps(self, outputs: Sequence[Array]) -> list[Array]:
        """The outputs as (batch, y, x, channels)."""
        layout = "(batch, channels, height, width) for each level"
        maps = [with_batch(output, 4, layout) for output in outputs]
        last = self.channels_last
        if last is None:  # from level to level the grid changes, and the channels do not
            first, middle, final = (len({m.shape[axis] for m in maps}) for axis in (1, 2, 3))
            if_last, if_first = (len({m.shape[at : at + 2] for m in maps}) for at in (1, 2))
            last = (final < first and middle > 1) or if_last < if_first  # maps share their grids
        return maps if last else [np.moveaxis(feature_map, 1, -1) for feature_map in maps]

    def strides_for(self, grids: Sequence[Shape], input_shape: Shape | None) -> Sequence[float]:
        """Each grid's stride. The default ones go to the grids by size, in whatever order."""
        strides = self.strides or USUAL_STRIDES
        if len(strides) != len(grids):
            raise InputError(
                f"the outputs have {len(grids)} levels, but the strides are {list(strides)}"
                f"{'' if self.strides else ' by default'}: give one for each level with "
                f"{option('strides')}"
            )
        if self.strides is None:
            strides = [strides[rank] for rank in ranks([-math.prod(grid) for grid in grids])]

        # Convolutions round an odd side up or down, so a grid fixes the input to within a cell.
        slack = np.array(strides)[:, None]
        spans = np.array(grids) * slack
        least, most = (spans - slack).max(axis=0), (spans + slack).min(axis=0)
        if (least >= most).any():
            raise InputError(
                f"strides {list(strides)} do not fit grids of {list(grids)} cells: no one input "
                "size gives them all. List strides and anchors in the order of the outputs, and "
                f"set {layout_option(True)} if the channels come last"
            )
        if input_shape and not ((least < input_shape) & (input_shape < most)).all():
            implied = tuple(int(side) for side in spans[np.argmin(strides)])
            raise InputError(
                f"grids of {list(grids)} cells at strides {list(strides)} mean an input of "
                f"{implied}, but the input shape given is {input_shape}"
            )
        return strides


def ranks(values: ArrayLike) -> list[int]:
    return list(np.argsort(np.argsort(values, kind="stable")))


def positive(values: ArrayLike, name: str) -> Array:
    numbers = as_floats(values, name)
    if not numbers.size or not (np.isfinite(numbers) & (numbers > 0)).all():
        raise InputError(f"{name} must be positive numbers; got {values!r}")
    return numbers


def as_anchors(anchors: ArrayLike) -> Anchors:
    """Hashable anchors, from pairs or from the flat lists of a model's YAML file."""
    levels = [positive(level, "anchors") for level in anchors] if np.iterable(anchors) else []
    if not levels or any(level.size % 2 for level in levels):
        raise InputError(
            f"this head needs the model's anchors in {option('anchors')}: (width, height) pairs "
            f"for each level; got {anchors!r}"
        )
    return tuple(tuple(map(tuple, level.reshape(-1, 2).tolist())) for level in levels)


def cells(grid: Shape) -> Array:
    """The (x, y) of each cell, shaped (y, x, 2)."""
    return np.moveaxis(np.indices(grid, dtype=float)[::-1], 0, -1)


def grid_shape(input_shape: Shape, stride: float) -> Shape:
    return math.ceil(input_shape[0] / stride), math.ceil(input_shape[1] / stride)


def cell_count(input_shape: Shape, strides: Sequence[float]) -> int:
    return sum(math.prod(grid_shape(input_shape, stride)) for stride in strides)


def flat_cells(row_count: int, input_shape: Shape, strides: Sequence[float]) -> tuple[Array, Array]:
    """The (x, y) and the stride of each row, where an output lists its levels' cells in turn."""
    if row_count != cell_count(input_shape, strides):
        raise InputError(
            f"the output has {row_count} rows, but an input of {input_shape} at strides "
            f"{list(strides)} has {cell_count(input_shape, strides)} cells"
        )
    grids = [cells(grid_shape(input_shape, stride)).reshape(-1, 2) for stride in strides]
    return np.concatenate(grids), np.repeat(strides, [len(grid) for grid in grids])[:, None]
