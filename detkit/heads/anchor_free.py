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
    """An exported YOLOv8, v9 or 11: center and size, then class probabilities."""

    LAYOUT = "(batch, 4 + classes, cells)"
    USUALLY_LAST = False
    FIRST_CLASS = 4


@dataclass(frozen=True, kw_only=True)
class YoloV6(ExportedHead):
    """An exported YOLOv6, or a YOLOX that was exported with decoding."""

    LAYOUT = "(batch, cells, 5 + classes)"
    USUALLY_LAST = True
    FIRST_CLASS = 5


@dataclass(frozen=True, kw_only=True)
class YoloX(YoloV6):
    """YOLOX as it is usually exported: the scores are activated, but the boxes are not decoded."""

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

    Boxes and classes may also come apart, and the levels flattened to (batch, channels, cells).
    """

    bins: int = 16
    KEYPOINT_CODING: ClassVar[tuple[float, float]] = (0, 2)
    """A keypoint lies at (cell + the first + value * the second) * stride."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(bins=as_count(self.bins, "bins", least=1))

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        outputs, prototypes = self.split_prototypes(outputs, input_shape)
        strides = self.strides or USUAL_STRIDES
        if len(outputs) <= 2 < len(strides) and all(output.ndim == 3 for output in outputs):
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

    def _level(
        self, maps: list[Array], places: Array, stride: float | Array, prototypes: Array | None
    ) -> Level:
        boxes, rest = self._boxes_and_rest(maps)
        checks: layout_checks.Checks = ()
        if len(maps) == 2 and self.bins == 1:
            checks += layout_checks.swapped_outputs(boxes, rest, are_distances=True)
        shift, gain = self.KEYPOINT_CODING
        scores, branch = self.split_branch(
            rest, prototypes, (places + shift) * stride, gain * stride, logits=True
        )
        if self.num_classes is None:
            checks += layout_checks.anchor_channels(scores)
        return Level(
            boxes=boxes,
            scores=scores,
            branch=branch,
            score_activation="sigmoid",
            box_form="ltrb",
            origin=(places + 0.5) * stride,
            unit=stride,
            checks=checks,
        )

    def _boxes_and_rest(self, maps: list[Array]) -> tuple[Array, Array]:
        width = 4 * self.bins
        if len(maps) == 1 and maps[0].shape[-1] > width + self.branch_width:
            return maps[0][..., :width], maps[0][..., width:]
        if len(maps) == 2:
            for boxes, rest in (maps, maps[::-1]):
                if boxes.shape[-1] == width and rest.shape[-1] > self.branch_width:
                    return boxes, rest
        raise InputError(
            f"this head expects {width + self.branch_width} + classes channels for each level, in "
            f"one map or two; with the channels last, one level has {shapes_of(maps)}"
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
