"""Heads that need no NMS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from detkit._core.advice import head_option
from detkit._core.arrays import Array, Shape, as_count
from detkit._core.errors import InputError, check_choice
from detkit.heads import layout_checks
from detkit.heads.anchor_free import YoloV8, YoloV8Raw
from detkit.heads.base import (
    AngleBranch,
    Level,
    OptionalNms,
    known,
    only_output,
    shapes_of,
    with_batch,
)
from detkit.heads.branches import BranchingHead
from detkit.heads.exported import CELLS_PER_TILE, FEWEST_TILES, FINISHED_WIDTH

USUAL_DETECTIONS = 300


@dataclass(frozen=True, kw_only=True)
class EndToEnd(OptionalNms, BranchingHead):
    """Finished detections, as from YOLOv10 and YOLO26: a box, a score and a class in each row."""

    normalized: bool = False
    """The boxes are fractions of the input, and not pixels."""
    box_format: Literal["xyxy", "cxcywh"] = "xyxy"
    """Corners, or a center and a size. Oriented boxes are always a center and a size."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("box_format", self.box_format, ("xyxy", "cxcywh"))

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        width = FINISHED_WIDTH + self.branch_width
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
class Yolo26(YoloV8):
    """YOLO26 or YOLOv10, whose exports give either finished rows or `YoloV8`'s output.

    The shape tells which, and NMS runs only on the second.
    """

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        tables, _ = self.split_prototypes(outputs, input_shape)
        first, last = with_batch(only_output(tables, self.LAYOUT), 3, self.LAYOUT).shape[1:]
        width = FINISHED_WIDTH + self.branch_width
        # With two classes the widths are the same, but only the plain output has every cell.
        if last == width:
            is_finished = first <= USUAL_DETECTIONS or not self._is_whole_grid(first, input_shape)
        else:
            is_finished = first == width and not self._is_whole_grid(last, input_shape)
        if not is_finished:
            return super().levels(outputs, input_shape)
        finished = EndToEnd(
            normalized=self.normalized,
            masks=self.masks,
            keypoints=self.keypoints,
            oriented=self.oriented,
        )
        return finished.levels(outputs, input_shape)

    def needs_nms(self, levels: Sequence[Level]) -> bool:
        return levels[0].labels is None


@dataclass(frozen=True, kw_only=True)
class UltralyticsRtDetr(EndToEnd):
    """Ultralytics' RT-DETR: finished rows, or up to 8.3 a box and a probability for each class."""

    normalized: bool = True
    """The boxes are fractions of the input, and not pixels."""
    box_format: Literal["xyxy", "cxcywh"] = "cxcywh"
    """Corners, or a center and a size."""

    def arrange(self, outputs: list[Array]) -> list[Array]:
        """With two classes the layouts have one shape, so the older one gains an axis."""
        layout = "(batch, queries, 6) or (batch, queries, 4 + classes)"
        rows = with_batch(only_output(outputs, layout), 3, layout)
        return [rows if self._are_finished(rows) else rows[:, None]]

    def _are_finished(self, rows: Array) -> bool:
        if rows.shape[2] != FINISHED_WIDTH:
            return bool(rows.shape[1] == FINISHED_WIDTH or rows.shape[2] <= 4)
        if self.num_classes not in (None, 2):
            return True
        if rows.dtype.kind != "f":  # quantization hides whole numbers, but keeps the order
            return bool((rows[:, 1:, 4] <= rows[:, :-1, 4]).all())
        last = rows[..., 5]
        return not np.count_nonzero(np.rint(last) != last)

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        if outputs[0].ndim == 3:
            return super().levels(outputs, input_shape)
        rows = outputs[0][:, 0]
        tiles, rest = divmod(max(rows.shape[1:]), CELLS_PER_TILE)
        if tiles >= FEWEST_TILES and not rest and self.num_classes is None:
            raise InputError(
                f"{rows.shape} has a row for each cell of a grid, and not for each query: use the "
                "head 'yolov8' or 'yolov5'. If they are queries, set num_classes on the head"
            )
        scale = known(input_shape, "the boxes are normalized")[::-1] if self.normalized else 1
        level = Level(
            boxes=rows[..., :4],
            scores=rows[..., 4:],
            box_form=self.box_format,
            unit=scale,
            anchor=scale,
            expects="fractions" if self.normalized else "pixels",
        )
        return [level]


@dataclass(frozen=True, kw_only=True)
class YoloV7Nms(OptionalNms):
    """YOLOv7's export with NMS: rows of image index, corners, class and score."""

    batch_size: int = 1
    """The number of images. The rows cannot tell: the last images may have no detections."""

    def arrange(self, outputs: list[Array]) -> list[Array]:
        rows = only_output(outputs, "(detections, 7)")
        size = as_count(self.batch_size, "batch_size")
        if rows.ndim != 2 or rows.shape[1] != 7:
            raise InputError(f"this head expects shape (detections, 7); got {rows.shape}")
        owned = rows[:, 0] == np.arange(size)[:, None]
        if not owned.any(axis=0).all():
            raise InputError(
                f"the rows name images beyond the head's batch_size of {size}: set the real one, "
                f"such as {head_option('batch_size', size + 1)}"
            )
        padded = np.zeros((size, 1 << len(rows).bit_length(), 6), np.float32)  # few distinct shapes
        padded[:, : len(rows)] = np.where(owned[..., None], rows[:, [1, 2, 3, 4, 6, 5]], 0)
        return [padded]

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        return EndToEnd().levels(outputs, input_shape)


@dataclass(frozen=True, kw_only=True)
class EndToEndRaw(OptionalNms, YoloV8Raw):
    """The one-to-one logits of YOLO26, laid out like `YoloV8Raw`'s. YOLOv10 has `bins=16`."""

    bins: int = 1
    """The number of bins in each side's distribution (DFL). With 1 it is a plain distance."""

    KEYPOINT_CODING = (0.5, 1)

    def keeps_every_class(self) -> bool:
        return not self.nms  # the one-to-many branch, which needs NMS, is read as YOLOv8's is

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        return [
            replace(level, branch=AngleBranch(level.branch.values))  # YOLO26 gives radians
            if isinstance(level.branch, AngleBranch)
            else level
            for level in super().levels(outputs, input_shape)
        ]


@dataclass(frozen=True, kw_only=True)
class Detr(OptionalNms):
    """DETR: [logits, boxes], with a softmax whose last class is "no object".

    Boxes are fractions of the image, so give `resize=Resize.stretch(image_shape, input_shape)`.
    """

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
class RtDetr(OptionalNms):
    """RT-DETR, RF-DETR and Deformable DETR: [logits, boxes], with a sigmoid for each class."""

    top_k: int | None = None
    """How many (query, class) pairs to keep: by default as many as there are queries."""
    one_label: bool = False
    """Keep only each query's best class, as OWL and Grounding DINO do."""

    OUTPUT_NAMES = Detr.OUTPUT_NAMES
    OTHER_OUTPUT_NAMES = ("labels", "dets")  # as RF-DETR's export calls them

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        level = _query_level(outputs, input_shape)
        if self.num_classes is None:
            level = replace(level, checks=level.checks + layout_checks.softmax_logits(level.scores))
        return [level]

    def keeps_every_class(self) -> bool:
        return not self.one_label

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
