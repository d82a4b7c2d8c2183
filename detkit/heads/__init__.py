"""Descriptions of detector outputs. A head says where the numbers are and what they mean."""

import dataclasses
from typing import Any

from detkit._core.errors import InputError, check_choice
from detkit.heads.anchor_based import YoloV2, YoloV3, YoloV5, YoloV5Raw, YoloV7, YoloV7Raw
from detkit.heads.anchor_free import YoloV6, YoloV6Raw, YoloV8, YoloV8Raw, YoloX
from detkit.heads.base import AngleBranch, Head, Level, MaskBranch, PoseBranch
from detkit.heads.end_to_end import Detr, EndToEnd, EndToEndRaw, RtDetr, YoloV7Nms
from detkit.heads.priors import RetinaNet, ScoreMap, Ssd
from detkit.heads.volumes import Volume, YoloV1

NAMED: dict[str, tuple[type[Head], dict[str, Any]]] = {
    "yolov8": (YoloV8, {}),
    "yolov8-seg": (YoloV8, {"masks": 32}),
    "yolov8-pose": (YoloV8, {"keypoints": (17, 3)}),
    "yolov8-obb": (YoloV8, {"oriented": True}),
    "yolov8-raw": (YoloV8Raw, {}),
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
    "rt-detr-ultralytics": (EndToEnd, {"normalized": True, "box_format": "cxcywh"}),
    "ssd": (Ssd, {}),
    "retinanet": (RetinaNet, {}),
    "volume": (Volume, {}),
    "score-map": (ScoreMap, {}),
}


def named(name: str, **options: Any) -> Head:
    """The head of this name, with any of its options changed."""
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
    "Detr",
    "EndToEnd",
    "EndToEndRaw",
    "Head",
    "Level",
    "MaskBranch",
    "PoseBranch",
    "RetinaNet",
    "RtDetr",
    "ScoreMap",
    "Ssd",
    "Volume",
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
    "named",
]
