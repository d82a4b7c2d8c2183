"""Descriptions of detector outputs. A head says where the numbers are and what they mean."""

import dataclasses
from typing import Any

from detkit._core.errors import InputError, check_choice
from detkit.heads.anchor_based import YoloV2, YoloV3, YoloV5, YoloV5Raw, YoloV7, YoloV7Raw
from detkit.heads.anchor_free import YoloV6, YoloV6Raw, YoloV8, YoloV8Raw, YoloX
from detkit.heads.base import (
    AngleBranch,
    Head,
    LayoutCheck,
    Level,
    MaskBranch,
    OptionalNms,
    PackingHead,
    PoseBranch,
    Screen,
)
from detkit.heads.end_to_end import (
    Detr,
    EndToEnd,
    EndToEndRaw,
    RtDetr,
    UltralyticsRtDetr,
    Yolo26,
    YoloV7Nms,
)
from detkit.heads.finished import Finished
from detkit.heads.plain import BoxesAndScores
from detkit.heads.priors import RetinaNet, ScoreMap, Ssd
from detkit.heads.split_levels import Fcos, NanoDet, RetinaFace, Scrfd, YuNet
from detkit.heads.volumes import Volume, YoloV1

_TASKS: dict[str, dict[str, Any]] = {
    "": {},
    "-seg": {"masks": 32},
    "-pose": {"keypoints": (17, 3)},
    "-obb": {"oriented": True},
}

NAMED: dict[str, tuple[type[Head], dict[str, Any]]] = {
    **{f"yolov8{task}": (YoloV8, options) for task, options in _TASKS.items()},
    "yolov8-raw": (YoloV8Raw, {}),
    "yolov8-split": (YoloV8Raw, {"logits": False}),
    **{f"yolo11{task}": (YoloV8, options) for task, options in _TASKS.items()},
    "yolo11-raw": (YoloV8Raw, {}),
    **{f"yolo26{task}": (Yolo26, options) for task, options in _TASKS.items()},
    **{f"yolo26{task}-raw": (EndToEndRaw, options) for task, options in _TASKS.items()},
    "yolov10": (Yolo26, {}),
    "yolov10-raw": (EndToEndRaw, {"bins": 16}),
    "end2end": (EndToEnd, {}),
    "end2end-raw": (EndToEndRaw, {}),
    "yolov7": (YoloV7, {}),
    "yolov7-raw": (YoloV7Raw, {}),
    "yolov7-nms": (YoloV7Nms, {}),
    "yolov6": (YoloV6, {}),
    "yolov6-raw": (YoloV6Raw, {}),
    "yolov5": (YoloV5, {}),
    "yolov5-seg": (YoloV5, {"masks": 32}),
    "yolov5-raw": (YoloV5Raw, {}),
    "yolov3": (YoloV3, {}),
    "yolov2": (YoloV2, {}),
    "yolov1": (YoloV1, {}),
    "yolox": (YoloX, {}),
    "detr": (Detr, {}),
    "rt-detr": (RtDetr, {}),
    "rf-detr": (RtDetr, {}),
    "rt-detr-ultralytics": (UltralyticsRtDetr, {}),
    "finished": (Finished, {}),
    "efficient-nms": (Finished, {}),
    "d-fine": (Finished, {}),
    "tflite": (Finished, {"swap_axes": True, "normalized": True}),
    "yolo-nas": (BoxesAndScores, {}),
    "pp-yoloe": (BoxesAndScores, {}),
    "nanodet": (NanoDet, {}),
    "nanodet-plus": (NanoDet, {"strides": (8, 16, 32, 64), "cell_offset": 0}),
    "fcos": (Fcos, {}),
    "yunet": (YuNet, {}),
    "scrfd": (Scrfd, {}),
    "retinaface": (RetinaFace, {}),
    "ssd": (Ssd, {}),
    "retinanet": (RetinaNet, {}),
    "volume": (Volume, {}),
    "score-map": (ScoreMap, {}),
}


def named(name: str, **options: Any) -> Head:
    """Get a head by name, with any of its options changed.

    Args:
        name: Such as "yolov8", "yolo11-seg", "yolov5-raw" or "detr", in any letter case.
        **options: New values for any of the head's fields.

    Returns:
        The head.

    Raises:
        InputError: If the name is unknown, or the head has no such option. The message lists those
            that exist.
    """
    name = name.lower() if isinstance(name, str) else name
    check_choice("head", name, NAMED)
    kind, defaults = NAMED[name]
    known = [field.name for field in dataclasses.fields(kind)]
    if unknown := [option for option in options if option not in known]:
        raise InputError(
            f"{unknown[0]} does not apply to the head {name}, which has {', '.join(known)}"
        )
    return kind(**defaults | options)


__all__ = [
    "AngleBranch",
    "BoxesAndScores",
    "Detr",
    "EndToEnd",
    "EndToEndRaw",
    "Fcos",
    "Finished",
    "Head",
    "LayoutCheck",
    "Level",
    "MaskBranch",
    "NanoDet",
    "OptionalNms",
    "PackingHead",
    "PoseBranch",
    "RetinaFace",
    "RetinaNet",
    "RtDetr",
    "ScoreMap",
    "Screen",
    "Scrfd",
    "Ssd",
    "UltralyticsRtDetr",
    "Volume",
    "Yolo26",
    "YoloV1",
    "YoloV2",
    "YoloV3",
    "YoloV5",
    "YoloV5Raw",
    "YoloV6",
    "YoloV6Raw",
    "YoloV7",
    "YoloV7Nms",
    "YoloV7Raw",
    "YoloV8",
    "YoloV8Raw",
    "YoloX",
    "YuNet",
    "named",
]
