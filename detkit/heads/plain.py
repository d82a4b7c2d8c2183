"""Decoded boxes in one output, and a score for each class in another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError, check_choice
from detkit.heads.base import Head, Level, known, shapes_of, with_batch

LAYOUT = "[boxes (batch, rows, 4), scores (batch, rows, classes) or (batch, classes, rows)]"


@dataclass(frozen=True, kw_only=True)
class BoxesAndScores(Head):
    """YOLO-NAS and PP-YOLOE without their NMS. With four classes, the boxes come first."""

    box_format: Literal["xyxy", "cxcywh"] = "xyxy"
    """Corners, or a center and a size."""
    normalized: bool = False
    """The boxes are fractions of the input."""
    logits: bool = False
    """The scores still need a sigmoid."""
    channels_last: bool | None = None
    """Whether the scores have their classes last. By default the shapes tell."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("box_format", self.box_format, ("xyxy", "cxcywh"))

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        parts = [with_batch(output, 3, LAYOUT) for output in outputs]
        parts.sort(key=lambda part: part.shape[2] != 4)
        layout_error = InputError(
            f"this head takes {LAYOUT}; got {shapes_of(outputs)}. An export with NMS needs the "
            "head 'finished' or 'yolov7-nms'"
        )
        if len(parts) != 2 or parts[0].shape[2] != 4:
            raise layout_error
        boxes, scores = parts
        is_last = self.channels_last
        if is_last is None:
            is_last = scores.shape[1] == boxes.shape[1]
        scores = scores if is_last else scores.swapaxes(1, 2)
        if scores.shape[1] != boxes.shape[1]:
            raise layout_error
        scale = known(input_shape, "the boxes are normalized")[::-1] if self.normalized else 1
        level = Level(
            boxes=boxes,
            scores=scores,
            score_activation="sigmoid" if self.logits else "identity",
            box_form=self.box_format,
            unit=scale,
            anchor=scale,
            expects="fractions" if self.normalized else "pixels",
        )
        return [level]
