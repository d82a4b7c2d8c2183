"""YOLO heads that predict one box for each cell."""

from collections.abc import Sequence
from dataclasses import dataclass

from detkit._core.arrays import Array, Shape, as_count
from detkit._core.errors import InputError
from detkit.heads.base import Level, shapes_of
from detkit.heads.exported import ExportedHead
from detkit.heads.grids import GridHead, cells


@dataclass(frozen=True, kw_only=True)
class YoloV8(ExportedHead):
    """An exported YOLOv8, v9 or 11: centre and size, then class probabilities."""

    LAYOUT = "(batch, 4 + classes, cells)"
    USUALLY_LAST = False
    FIRST_CLASS = 4


@dataclass(frozen=True, kw_only=True)
class YoloV8Raw(GridHead):
    """The logits of YOLOv8, v9 or 11: (batch, 4 * bins + classes, height, width) for each level.

    A level may also come as two maps, of boxes and of classes.
    """

    bins: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(bins=as_count(self.bins, "bins", least=1))

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        by_grid: dict[Shape, list[Array]] = {}
        for feature_map in self.feature_maps(outputs):
            by_grid.setdefault(feature_map.shape[1:3], []).append(feature_map)
        strides = self.strides_for(list(by_grid), input_shape)
        levels = []
        for (grid, maps), stride in zip(by_grid.items(), strides, strict=True):
            boxes, scores = self._boxes_and_scores(maps, outputs)
            level = Level(
                boxes=boxes,
                scores=scores,
                score_activation="sigmoid",
                box_form="ltrb",
                origin=(cells(grid) + 0.5) * stride,
                unit=stride,
            )
            levels.append(level)
        return levels

    def _boxes_and_scores(self, maps: list[Array], outputs: Sequence[Array]) -> tuple[Array, Array]:
        width = 4 * self.bins
        if len(maps) == 1 and maps[0].shape[-1] > width:
            return maps[0][..., :width], maps[0][..., width:]
        if len(maps) == 2:
            for boxes, scores in (maps, maps[::-1]):
                if boxes.shape[-1] == width:
                    return boxes, scores
        raise InputError(
            f"this head expects {width} + classes channels for each level, in one map or two; got "
            f"{shapes_of(outputs)}"
        )
