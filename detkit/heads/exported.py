"""Exports that flatten every level into one table of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from detkit._core.advice import layout_option
from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError
from detkit.heads import layout_checks
from detkit.heads.base import Level, known, only_output, with_batch
from detkit.heads.branches import BranchingHead
from detkit.heads.grids import USUAL_STRIDES, GridHead, cell_count

KNOWN_PYRAMIDS = (USUAL_STRIDES, (8, 16, 32, 64), (4, 8, 16, 32))
CELLS_PER_TILE = 21  # strides 8, 16 and 32 give 16 + 4 + 1 cells for each 32 x 32 pixels
FINISHED_WIDTH = 6  # corners, a score and a class
FEWEST_TILES = 16  # no real input is below 128 x 128


@dataclass(frozen=True, kw_only=True, eq=False)
class ExportedHead(GridHead, BranchingHead):
    """Rows of a decoded center and size, perhaps an objectness, and class probabilities."""

    normalized: bool = False
    """Boxes are fractions of the input, as in TFLite exports, and not pixels."""

    LAYOUT: ClassVar[str]
    USUALLY_LAST: ClassVar[bool]
    FIRST_CLASS: ClassVar[int]
    ANCHORS_PER_CELL: ClassVar[int] = 1

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        outputs, prototypes = self.split_prototypes(outputs, input_shape)
        output = with_batch(only_output(outputs, self.LAYOUT), 3, self.LAYOUT)
        rows, reusable = self._as_rows(output, input_shape)
        self._check_row_count(rows.shape[1], input_shape)
        scale = known(input_shape, "the boxes are normalized")[::-1] if self.normalized else 1
        checks: layout_checks.Checks = ()
        for reading in (output, output.swapaxes(1, 2)):
            if reading.shape[2] == FINISHED_WIDTH + self.branch_width:
                checks += layout_checks.finished_rows(reading)
        if self.keypoints or self.oriented:
            checks += layout_checks.silent_branch(
                rows, self.branch_width, self.oriented, self.normalized
            )
        rows, branch = self.split_branch(rows, prototypes, unit=scale)
        level = Level(
            boxes=rows[..., :4],
            objectness=rows[..., 4:5] if self.FIRST_CLASS == 5 else None,
            scores=rows[..., self.FIRST_CLASS :],
            branch=branch,
            unit=scale,
            anchor=scale,
            expects="fractions" if self.normalized else "pixels",
            reusable=reusable,
        )
        level = self._adjust(level, input_shape)
        if rows.shape[1] >= CELLS_PER_TILE * FEWEST_TILES:
            if input_shape and level.expects == "pixels":
                checks += layout_checks.swapped_sides(rows, input_shape)
            if self.FIRST_CLASS == 4 and self.num_classes is None:
                checks += layout_checks.other_columns(rows, self.normalized)
            if (
                self.USUALLY_LAST
                and self.channels_last is None
                and rows.shape[1] != output.shape[1]
            ):
                checks += layout_checks.missing_objectness(rows)
        return [replace(level, checks=checks)]

    def _adjust(self, level: Level, input_shape: Shape | None) -> Level:
        """Where a model departs from the common layout."""
        return level

    def _as_rows(self, output: Array, input_shape: Shape | None) -> tuple[Array, bool]:
        """The output as (batch, rows, channels), and whether its shape alone settled that."""
        last = self.USUALLY_LAST if self.channels_last is None else self.channels_last
        usual = output if last else output.swapaxes(1, 2)
        other = usual.swapaxes(1, 2)
        readings = [usual, other] if self.channels_last is None else [usual]
        fitting = [rows for rows in readings if self._has_right_width(rows)]
        if not fitting:
            classes = f" with {self.num_classes} classes" if self.num_classes else ""
            raise InputError(f"this head expects shape {self.LAYOUT}{classes}; got {output.shape}")
        if len(fitting) == 1 or usual.shape[1] >= usual.shape[2] or not usual.size:
            return fitting[0], True

        # More channels than rows: a transposed export, many classes, or a few rows made by hand.
        if self._is_whole_grid(usual.shape[1], input_shape):
            return usual, True
        if self._is_whole_grid(other.shape[1], input_shape):
            return other, True
        disputed = usual[:, 4:, :4]  # boxes in the usual reading, and scores in the other
        if not disputed.any() or disputed.max() > 1.5 or self.normalized:
            return usual, False
        raise InputError(
            f"this head expects shape {self.LAYOUT}, but {output.shape} looks transposed. If it "
            f"is, set {layout_option(not last)} on the head; if not, choose another head, such as "
            "'end2end' for finished detections"
        )

    def _has_right_width(self, rows: Array) -> bool:
        classes = rows.shape[2] - self.FIRST_CLASS - self.branch_width
        return bool(classes == self.num_classes if self.num_classes else classes > 0)

    def _row_counts(self, input_shape: Shape) -> list[int]:
        pyramids = [self.strides] if self.strides else KNOWN_PYRAMIDS
        return [self.ANCHORS_PER_CELL * cell_count(input_shape, strides) for strides in pyramids]

    def _is_whole_grid(self, row_count: int, input_shape: Shape | None) -> bool:
        tiles, rest = divmod(row_count, CELLS_PER_TILE * self.ANCHORS_PER_CELL)
        expected = input_shape is not None and row_count in self._row_counts(input_shape)
        return expected or (tiles >= FEWEST_TILES and not rest)

    def _check_row_count(self, row_count: int, input_shape: Shape | None) -> None:
        """A whole grid for another input size would put every box in the wrong place."""
        if input_shape is None or row_count in self._row_counts(input_shape):
            return
        if self._is_whole_grid(row_count, None):
            raise InputError(
                f"the output has {row_count} rows, but this head gives "
                f"{self._row_counts(input_shape)[0]} for an input of {input_shape}. Check the "
                "input shape (a letterbox need not be square), the head ('yolov5' has three rows "
                "to a cell, 'yolov8' one) and its strides"
            )
