"""YOLO heads that predict one box for each cell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from detkit._core.arrays import Array, Shape, as_count
from detkit._core.errors import InputError
from detkit.heads import layout_checks
from detkit.heads.base import Level, known, shapes_of
from detkit.heads.branches import BranchingHead
from detkit.heads.exported import ExportedHead
from detkit.heads.grids import USUAL_STRIDES, GridHead, cells, flat_cells


@dataclass(frozen=True, kw_only=True)
class YoloV8(ExportedHead):
    """An exported YOLOv8, v9 or 11: (batch, 4 + classes, cells).

    A cell has a center and a size, then class probabilities.
    """

    LAYOUT = "(batch, 4 + classes, cells)"
    USUALLY_LAST = False
    FIRST_CLASS = 4


@dataclass(frozen=True, kw_only=True)
class YoloV6(ExportedHead):
    """An exported YOLOv6, or a YOLOX exported with decoding: (batch, cells, 5 + classes)."""

    LAYOUT = "(batch, cells, 5 + classes)"
    USUALLY_LAST = True
    FIRST_CLASS = 5


@dataclass(frozen=True, kw_only=True)
class YoloX(YoloV6):
    """YOLOX as it is usually exported: (batch, cells, 5 + classes).

    The scores are activated, but the boxes are not decoded.
    """

    def _adjust(self, level: Level, input_shape: Shape | None) -> Level:
        shape = known(input_shape, "the boxes are relative to their cells")
        places, strides = flat_cells(level.scores.shape[1], shape, self.strides or USUAL_STRIDES)
        return replace(
            level,
            origin=places * strides,
            unit=strides,
            anchor=strides,
            size_activation="exp",
            expects="offsets",
        )


@dataclass(frozen=True, kw_only=True)
class YoloV8Raw(GridHead, BranchingHead):
    """The logits of YOLOv8, v9 or 11: (batch, 4 * bins + classes, height, width) for each level.

    Boxes, classes and a branch may also come apart, in that order where their widths are equal,
    and the levels flattened to (batch, channels, cells).
    """

    bins: int = 16
    """The number of bins in each side's distribution (DFL)."""
    logits: bool = True
    """False where the classes have had their sigmoid, as on RKNN and Hailo chips."""
    KEYPOINT_CODING: ClassVar[tuple[float, float]] = (0, 2)
    """A keypoint lies at (cell + the first + value * the second) * stride."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(bins=as_count(self.bins, "bins", least=1))

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        outputs, prototypes = self.split_prototypes(outputs, input_shape)
        strides = self.strides or USUAL_STRIDES
        if self._are_flattened(outputs, len(strides)):
            parts = [output if self.channels_last else output.swapaxes(1, 2) for output in outputs]
            shape = known(
                input_shape, "the levels are flattened (for decoded boxes, use the head 'yolov8')"
            )
            return [self._level(parts, *flat_cells(parts[0].shape[1], shape, strides), prototypes)]

        by_grid: dict[Shape, list[Array]] = {}
        for feature_map in self.feature_maps(outputs):
            by_grid.setdefault(feature_map.shape[1:3], []).append(feature_map)
        strides = self.strides_for(list(by_grid), input_shape)
        return [
            self._level(maps, cells(grid), stride, prototypes)
            for (grid, maps), stride in zip(by_grid.items(), strides, strict=True)
        ]

    def _are_flattened(self, outputs: Sequence[Array], level_count: int) -> bool:
        """Maps without their batch axis have three axes too, but differ in their grids."""
        if any(output.ndim != 3 for output in outputs) or level_count <= 2:
            return False
        lengths = {output.shape[1 if self.channels_last else 2] for output in outputs}
        return len(outputs) <= 2 or (len(outputs) == 3 and len(lengths) == 1)

    def _level(
        self, maps: list[Array], places: Array, stride: float | Array, prototypes: Array | None
    ) -> Level:
        boxes, scores, values = self._parts(maps)
        checks: layout_checks.Checks = ()
        if len(maps) > 1 and self.bins == 1:
            checks += layout_checks.swapped_outputs(boxes, scores, are_distances=True)
        shift, gain = self.KEYPOINT_CODING
        _, branch = self.split_branch(
            values, prototypes, (places + shift) * stride, gain * stride, logits=True
        )
        if self.num_classes is None and self.logits:
            checks += layout_checks.anchor_channels(scores)
        return Level(
            boxes=boxes,
            scores=scores,
            branch=branch,
            score_activation="sigmoid" if self.logits else "identity",
            box_form="ltrb",
            origin=(places + 0.5) * stride,
            unit=stride,
            checks=checks,
        )

    def _parts(self, maps: list[Array]) -> tuple[Array, Array, Array]:
        """One level's boxes, its classes, and channels that end in its branch."""
        width, extra = 4 * self.bins, self.branch_width
        widths = [each.shape[-1] for each in maps]
        if len(maps) == 1 and widths[0] > width + extra:
            return maps[0][..., :width], maps[0][..., width : widths[0] - extra], maps[0]
        if len(maps) in (2, 3) and width in widths:
            place = widths.index(width)
            boxes, others = maps[place], maps[:place] + maps[place + 1 :]
            if len(others) == 1 and others[0].shape[-1] > extra:
                return boxes, others[0][..., : others[0].shape[-1] - extra], others[0]
            # Without a branch, RKNN's third map is the sum of the scores, and adds nothing.
            third = extra or (0 if self.logits else 1)
            for scores, values in (others, others[::-1]) if len(others) == 2 else ():
                if values.shape[-1] == third:
                    return boxes, scores, values
        raise InputError(
            f"this head expects {width + extra} + classes channels for each level, in one map or "
            f"apart; with the channels last, one level has {shapes_of(maps)}. Check the head's "
            "bins, masks, keypoints and oriented; RKNN's three maps need the head 'yolov8-split'"
        )


@dataclass(frozen=True, kw_only=True)
class YoloV6Raw(GridHead):
    """YOLOv6's export by level: (batch, classes + 4, height, width), probabilities first."""

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        maps = self.feature_maps(outputs)
        if any(feature_map.shape[-1] < 5 for feature_map in maps):
            raise InputError(f"this head expects classes + 4 channels; got {shapes_of(outputs)}")
        strides = self.strides_for([feature_map.shape[1:3] for feature_map in maps], input_shape)
        return [
            Level(
                boxes=feature_map[..., -4:],
                scores=feature_map[..., :-4],
                box_form="ltrb",
                origin=(cells(feature_map.shape[1:3]) + 0.5) * stride,
                unit=stride,
            )
            for feature_map, stride in zip(maps, strides, strict=True)
        ]
