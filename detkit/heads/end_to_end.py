"""Heads that need no NMS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from detkit._core.arrays import Array, Shape, as_count
from detkit._core.errors import InputError, check_choice
from detkit.heads import layout_checks
from detkit.heads.anchor_free import YoloV8Raw
from detkit.heads.base import AngleBranch, Head, Level, known, only_output, shapes_of, with_batch
from detkit.heads.branches import BranchingHead


@dataclass(frozen=True, kw_only=True)
class EndToEnd(BranchingHead):
    """Finished detections, as from YOLOv10 and YOLO26: a box, a score and a class in each row."""

    normalized: bool = False
    box_format: Literal["xyxy", "cxcywh"] = "xyxy"
    """Oriented boxes are always a center and size."""

    USES_NMS = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("box_format", self.box_format, ("xyxy", "cxcywh"))

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        width = 6 + self.branch_width
        layout = f"(batch, detections, {width})"
        outputs, prototypes = self.split_prototypes(outputs, input_shape)
        output = with_batch(only_output(outputs, layout), 3, layout)
        if width not in output.shape[1:]:
            raise InputError(
                f"this head expects shape {layout}; got {output.shape}. The same model may have "
                "been exported for NMS, which is the head 'yolov8'"
            )
        scale = known(input_shape, "the boxes are normalized")[::-1] if self.normalized else 1
        rows = output if output.shape[2] == width else output.swapaxes(1, 2)
        rows, branch = self.split_branch(rows, prototypes, unit=scale)
        level = Level(
            boxes=rows[..., :4],
            scores=rows[..., 4:5],
            labels=rows[..., 5:],
            branch=branch,
            box_form="cxcywh" if self.oriented else self.box_format,
            unit=scale,
            anchor=scale,
            expects="fractions" if self.normalized else "pixels",
            checks=layout_checks.corners(rows) if self.box_format == "cxcywh" else (),
        )
        return [level]


@dataclass(frozen=True, kw_only=True)
class YoloV7Nms(Head):
    """YOLOv7's export with NMS: rows of image index, corners, class and score."""

    batch_size: int = 1
    """The rows cannot tell: the last images may have no detections."""

    USES_NMS = False

    def arrange(self, outputs: list[Array]) -> list[Array]:
        rows = only_output(outputs, "(detections, 7)")
        size = as_count(self.batch_size, "batch_size")
        if rows.ndim != 2 or rows.shape[1] != 7:
            raise InputError(f"this head expects shape (detections, 7); got {rows.shape}")
        owned = rows[:, 0] == np.arange(size)[:, None]
        if not owned.any(axis=0).all():
            raise InputError(f"the rows name images beyond the head's batch_size of {size}")
        padded = np.zeros((size, 1 << len(rows).bit_length(), 6), np.float32)  # few distinct shapes
        padded[:, : len(rows)] = np.where(owned[..., None], rows[:, [1, 2, 3, 4, 6, 5]], 0)
        return [padded]

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        return EndToEnd().levels(outputs, input_shape)


@dataclass(frozen=True, kw_only=True)
class EndToEndRaw(YoloV8Raw):
    """The one-to-one logits of YOLO26, laid out like `YoloV8Raw`'s. YOLOv10 has `bins=16`."""

    bins: int = 1

    USES_NMS = False
    ALWAYS_MULTI_LABEL = True
    KEYPOINT_CODING = (0.5, 1)

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        return [
            replace(level, branch=AngleBranch(level.branch.values))  # YOLO26 gives radians
            if isinstance(level.branch, AngleBranch)
            else level
            for level in super().levels(outputs, input_shape)
        ]


@dataclass(frozen=True, kw_only=True)
class Detr(Head):
    """DETR: [logits, boxes], with a softmax whose last class is "no object".

    Boxes are fractions of the image, so give `resize=Resize.stretch(image_shape, input_shape)`.
    """

    USES_NMS = False
    OUTPUT_NAMES = ("logits", "pred_logits", "boxes", "pred_boxes")

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        level = _query_level(outputs, input_shape)
        if level.scores.shape[-1] < 2:
            raise InputError("one logit for each query is meant for a sigmoid: use 'rt-detr'")
        if self.num_classes is None:
            level = replace(level, checks=level.checks + layout_checks.sigmoid_logits(level.scores))
        classes, no_object = level.scores[..., :-1], level.scores[..., -1:]
        return [replace(level, scores=classes, background=no_object, score_activation="softmax")]


@dataclass(frozen=True, kw_only=True)
class RtDetr(Head):
    """RT-DETR, RF-DETR and Deformable DETR: [logits, boxes], with a sigmoid for each class."""

    top_k: int | None = None
    """How many (query, class) pairs to keep: by default as many as there are queries."""

    USES_NMS = False
    ALWAYS_MULTI_LABEL = True
    OUTPUT_NAMES = Detr.OUTPUT_NAMES
    OTHER_OUTPUT_NAMES = ("labels", "dets")  # as RF-DETR's export calls them

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        level = _query_level(outputs, input_shape)
        if self.num_classes is None:
            level = replace(level, checks=level.checks + layout_checks.softmax_logits(level.scores))
        return [level]

    def most_detections(self, levels: Sequence[Level]) -> int | None:
        return levels[0].scores.shape[1] if self.top_k is None else as_count(self.top_k, "top_k")


def _query_level(outputs: Sequence[Array], input_shape: Shape | None) -> Level:
    layout = "[logits (batch, queries, classes), boxes (batch, queries, 4)]"
    if len(outputs) != 2 or not any(output.shape[-1:] == (4,) for output in outputs):
        raise InputError(
            f"this head takes {layout}; got {shapes_of(outputs)}. Ultralytics' export of RT-DETR "
            "is the head 'rt-detr-ultralytics'"
        )
    logits, boxes = (with_batch(output, 3, layout) for output in outputs)
    if boxes.shape[2] != 4:
        logits, boxes = boxes, logits
    scale = known(input_shape, "the boxes are fractions of the image")[::-1]
    return Level(
        boxes=boxes,
        scores=logits,
        score_activation="sigmoid",
        unit=scale,
        anchor=scale,
        expects="fractions",
        checks=layout_checks.swapped_queries(boxes, logits),
    )
