"""Heads that give scores, boxes and keypoints as separate tables, with rows for each cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from detkit._core.advice import head_option
from detkit._core.arrays import Array, Shape, as_count, as_fraction
from detkit._core.errors import InputError, option
from detkit.heads.base import Head, Level, PoseBranch, known, shapes_of, with_batch
from detkit.heads.grids import USUAL_STRIDES, cell_count, flat_cells, grid_shape, positive

FIVE_STRIDES = (8.0, 16.0, 32.0, 64.0, 128.0)
LANDMARK_WIDTH = 10  # the eyes, the nose and the corners of the mouth, each as (x, y)
FACE_VARIANCES = (0.1, 0.2)  # of the center and the size, as in SSD


class Tables(NamedTuple):
    """The outputs that share their rows, and each row's cell (x, y) and stride."""

    parts: list[Array]
    places: Array
    strides: Array


@dataclass(frozen=True, kw_only=True, eq=False)
class SplitHead(Head):
    """Outputs of (batch, rows, channels), for one level each or for all levels in turn."""

    strides: Sequence[float] = USUAL_STRIDES
    """Input pixels to a cell, for each level."""

    LAYOUT: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(strides=tuple(positive(self.strides, "strides").ravel().tolist()))

    def tables(
        self, outputs: Sequence[Array], shape: Shape, rows_per_cell: int = 1
    ) -> Iterator[Tables]:
        """The outputs by level. Their row counts tell the level, so any order will do."""
        by_count: dict[int, list[Array]] = {}
        for output in outputs:
            part = with_batch(output, 3, self.LAYOUT)
            by_count.setdefault(part.shape[1], []).append(part)
        groups = [self.strides] if len(by_count) == 1 else [(each,) for each in self.strides]
        counts = [rows_per_cell * cell_count(shape, group) for group in groups]
        if sorted(counts) != sorted(by_count):
            raise InputError(
                f"the outputs have {list(by_count)} rows, but an input of {shape} at strides "
                f"{list(self.strides)} gives {counts}: check the head, the input shape and "
                f"{option('strides')}"
            )
        for group, count in zip(groups, counts, strict=True):
            places, strides = flat_cells(count // rows_per_cell, shape, group)
            yield Tables(
                by_count[count], places.repeat(rows_per_cell, 0), strides.repeat(rows_per_cell, 0)
            )

    def by_width(self, parts: Sequence[Array], *widths: int) -> list[Array]:
        """The scores, then a part of each width. Among equal widths, the scores come first."""
        rest, taken = list(parts), []
        for width in widths:
            if fitting := [index for index, part in enumerate(rest) if part.shape[2] == width]:
                taken.append(rest.pop(fitting[-1]))
        if len(taken) != len(widths) or len(rest) != 1:
            raise InputError(f"this head takes {self.LAYOUT}; got {shapes_of(parts)}")
        return rest + taken

    def with_landmarks(
        self, parts: Sequence[Array], origin: Array, unit: Array, *widths: int
    ) -> tuple[list[Array], PoseBranch | None]:
        """`by_width`, and a face's five keypoints where the model has them."""
        if len(parts) == len(widths) + 1:
            return self.by_width(parts, *widths), None
        *others, landmarks = self.by_width(parts, *widths, LANDMARK_WIDTH)
        return others, PoseBranch(landmarks, 2, origin, unit)


def _input_shape(input_shape: Shape | None) -> Shape:
    return known(input_shape, "the boxes are relative to their cells")


@dataclass(frozen=True, kw_only=True)
class NanoDet(SplitHead):
    """NanoDet: class probabilities and the logits of four distributions, apart or joined.

    Their shapes are (batch, cells, classes) and (batch, cells, 4 * bins).
    """

    bins: int = 8
    """The number of bins in each side's distribution: the config's `reg_max` plus 1."""
    cell_offset: float = 0.5
    """Where in its cell a row's point lies: 0 for NanoDet-Plus."""
    one_label: bool = False
    """Keep only a box's best class. NanoDet's own code keeps every class that passes."""

    LAYOUT = "probabilities (batch, cells, classes) and distributions (batch, cells, 4 * bins)"

    def keeps_every_class(self) -> bool:
        return not self.one_label

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        shape, width = _input_shape(input_shape), 4 * as_count(self.bins, "bins", least=1)
        levels = []
        for parts, places, strides in self.tables(outputs, shape):
            if len(parts) == 1 and parts[0].shape[2] > width:
                scores, boxes = parts[0][..., :-width], parts[0][..., -width:]
            else:
                scores, boxes = self.by_width(parts, width)
            level = Level(
                boxes=boxes,
                scores=scores,
                box_form="ltrb",
                origin=(places + as_fraction(self.cell_offset, "cell_offset")) * strides,
                unit=strides,
                clip_to=shape,
            )
            levels.append(level)
        return levels


@dataclass(frozen=True, kw_only=True)
class YuNet(SplitHead):
    """YuNet: for each level, a class, an objectness, a box and five keypoints.

    Their shapes are (batch, cells, 1) twice, (batch, cells, 4) and (batch, cells, 10).
    """

    LAYOUT = "cls and obj (batch, cells, 1), bbox (batch, cells, 4) and kps (batch, cells, 10)"

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        levels = []
        for parts, places, strides in self.tables(outputs, _input_shape(input_shape)):
            origin = places * strides
            (face, objectness, boxes), landmarks = self.with_landmarks(parts, origin, strides, 1, 4)
            level = Level(
                boxes=boxes,
                # Their mean is the same either way round, and far fewer objectnesses pass the scan.
                scores=objectness,
                centerness=face,
                branch=landmarks,
                size_activation="exp",
                origin=origin,
                unit=strides,
                anchor=strides,
            )
            levels.append(level)
        return levels


@dataclass(frozen=True, kw_only=True)
class Scrfd(SplitHead):
    """SCRFD: for each level, probabilities, distances and perhaps five keypoints.

    Their shapes are (batch, rows, 1), (batch, rows, 4) and (batch, rows, 10).
    """

    anchors_per_cell: int = 2
    """The rows for each cell. The models with five levels, of strides 8 to 128, have 1."""

    LAYOUT = "scores (batch, rows, 1), distances (batch, rows, 4) and perhaps (batch, rows, 10)"

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        count = as_count(self.anchors_per_cell, "anchors_per_cell", least=1)
        if len(outputs) in (10, 15) and len(self.strides) != len(FIVE_STRIDES):
            raise InputError(
                f"{len(outputs)} outputs are five levels: set "
                f"{head_option('strides', (8, 16, 32, 64, 128))} and "
                f"{head_option('anchors_per_cell', 1)}"
            )
        levels = []
        for parts, places, strides in self.tables(outputs, _input_shape(input_shape), count):
            origin = places * strides
            (scores, boxes), landmarks = self.with_landmarks(parts, origin, strides, 4)
            level = Level(
                boxes=boxes,
                scores=scores,
                branch=landmarks,
                box_form="ltrb",
                origin=origin,
                unit=strides,
            )
            levels.append(level)
        return levels


@dataclass(frozen=True, kw_only=True)
class RetinaFace(SplitHead):
    """RetinaFace: offsets from square anchors, (background, face) scores and five keypoints.

    Their shapes are (batch, anchors, 4), (batch, anchors, 2) and (batch, anchors, 10).
    """

    anchor_sizes: Sequence[float] = (16, 32, 64, 128, 256, 512)
    """The config's `min_sizes`: equally many for each level, in the order of `strides`."""
    logits: bool = False
    """True where the export leaves out the softmax."""

    LAYOUT = "offsets (batch, anchors, 4), scores (batch, anchors, 2) and (batch, anchors, 10)"

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = positive(self.anchor_sizes, "anchor_sizes").ravel()
        if len(sizes) % len(self.strides):
            raise InputError(
                f"anchor_sizes needs equally many for each of {len(self.strides)} levels"
            )
        self._set(anchor_sizes=tuple(sizes.tolist()))

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        sizes = np.reshape(self.anchor_sizes, (len(self.strides), -1))
        count, levels = sizes.shape[1], []
        for parts, places, strides in self.tables(outputs, _input_shape(input_shape), count):
            level_of_cell = (strides[::count] == self.strides).argmax(axis=1)
            anchors = sizes[level_of_cell].reshape(-1, 1)
            origin, unit = (places + 0.5) * strides, anchors * FACE_VARIANCES[0]
            (scores, boxes), landmarks = self.with_landmarks(parts, origin, unit, 4)
            if scores.shape[2] != 2:
                raise InputError(f"this head takes {self.LAYOUT}; got {shapes_of(parts)}")
            level = Level(
                boxes=boxes,
                scores=scores[..., 1:],
                background=scores[..., :1] if self.logits else None,
                branch=landmarks,
                score_activation="softmax" if self.logits else "identity",
                size_activation="exp",
                size_gain=FACE_VARIANCES[1],
                origin=origin,
                unit=unit,
                anchor=anchors,
            )
            levels.append(level)
        return levels


@dataclass(frozen=True, kw_only=True)
class Fcos(SplitHead):
    """torchvision's FCOS: class logits, distances in strides, and the logit of a centerness.

    Their shapes are (batch, cells, classes), (batch, cells, 4) and (batch, cells, 1).
    """

    strides: Sequence[float] = FIVE_STRIDES
    """Input pixels to a cell, for each level."""
    cell_offset: float = 0.0
    """Where in its cell a row's point lies."""

    LAYOUT = "logits (batch, cells, classes), distances (batch, cells, 4) and (batch, cells, 1)"
    OUTPUT_NAMES = ("cls_logits", "bbox_regression", "bbox_ctrness")

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        shape, levels = _input_shape(input_shape), []
        # torchvision spaces the points by input // grid, which can be less than the stride.
        spacings = np.array([np.floor_divide(shape, grid_shape(shape, s)) for s in self.strides])
        for parts, places, strides in self.tables(outputs, shape):
            scores, boxes, centerness = self.by_width(parts, 4, 1)
            spacing = spacings[(strides == self.strides).argmax(axis=1), ::-1]
            level = Level(
                boxes=boxes,
                scores=scores,
                centerness=centerness,
                score_activation="sigmoid",
                box_form="ltrb",
                origin=(places + as_fraction(self.cell_offset, "cell_offset")) * spacing,
                unit=strides,
                clip_to=shape,
            )
            levels.append(level)
        return levels
