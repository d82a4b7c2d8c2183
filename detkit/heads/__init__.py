"""Descriptions of detector outputs. A head says where the numbers are and what they mean."""

from detkit._core.errors import check_choice
from detkit.heads.anchor_based import YoloV3, YoloV5, YoloV5Raw
from detkit.heads.anchor_free import YoloV8, YoloV8Raw
from detkit.heads.base import Head, Level

NAMED: dict[str, type[Head]] = {
    "yolov8": YoloV8,
    "yolov8-raw": YoloV8Raw,
    "yolov5": YoloV5,
    "yolov5-raw": YoloV5Raw,
    "yolov3": YoloV3,
}


def head_class(name: str) -> type[Head]:
    name = name.lower() if isinstance(name, str) else name
    check_choice("head", name, NAMED)
    return NAMED[name]


__all__ = ["Head", "Level", "YoloV3", "YoloV5", "YoloV5Raw", "YoloV8", "YoloV8Raw"]
