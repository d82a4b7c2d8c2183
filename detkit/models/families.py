"""What each family's own code does, before and after the network."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from detkit._core.errors import InputError
from detkit.heads import NAMED, Head
from detkit.models.recipes import NORMALIZATIONS, Recipe


@dataclass(frozen=True)
class Family:
    """What a kind of model's own code does, before and after the network."""

    recipe: Recipe = field(default_factory=Recipe)
    deployed: Mapping[str, Any] = field(default_factory=dict)
    """Options for `postprocess`."""
    validated: Mapping[str, Any] = field(default_factory=dict)
    """What changes for scoring, besides the score threshold."""


def _recipe(normalization: str, **parts: Any) -> Recipe:
    return Recipe(**NORMALIZATIONS[normalization] | parts)


_LETTERBOX = Recipe(resize="letterbox")
_UNCLIPPED = {"clip": False}
_FACES = {"clip": False, "max_detections": None}
ULTRALYTICS = Family(
    _LETTERBOX, {"iou_threshold": 0.7}, {"multi_label": True, "max_candidates": 30_000}
)
PLAIN = Family()
TFLITE = Family(_recipe("signed"), _UNCLIPPED)
_YOLOV7 = replace(ULTRALYTICS, deployed={}, validated={"multi_label": True, "iou_threshold": 0.65})
_TORCHVISION = Family(_recipe("imagenet"), {"iou_threshold": 0.5, "multi_label": True})
FAMILIES = {
    **dict.fromkeys(("yolov8", "yolo11", "yolo26", "yolov10", "end2end"), ULTRALYTICS),
    **dict.fromkeys(("yolov6", "yolov7", "efficient-nms"), _YOLOV7),
    "yolov5": Family(_LETTERBOX, {}, {**ULTRALYTICS.validated, "iou_threshold": 0.6}),
    "yolo-nas": Family(_LETTERBOX, {"iou_threshold": 0.7}, {"multi_label": True}),
    "pp-yoloe": Family(Recipe(), {"iou_threshold": 0.7, "multi_label": True}),
    "yolox": Family(
        _recipe("bytes", resize="top-left", channel_order="bgr"),
        _UNCLIPPED,
        {"iou_threshold": 0.65, "max_detections": None},
    ),
    "nanodet": Family(
        _recipe(
            "bytes",
            resize="warp",
            fill=0,
            channel_order="bgr",
            mean=(103.53, 116.28, 123.675),
            std=(57.375, 57.12, 58.395),
        ),
        {"iou_threshold": 0.6, "max_detections": 100},
        {"score_threshold": 0.05},  # its authors' own: nearly every score passes 0.001
    ),
    "yunet": Family(
        _recipe("bytes", resize="pad", fill=0, channel_order="bgr"), {"iou_threshold": 0.3} | _FACES
    ),
    "scrfd": Family(
        _recipe("signed", resize="top-left", fill=0, std=128), {"iou_threshold": 0.4} | _FACES
    ),
    "retinaface": Family(
        _recipe("bytes", resize="pad", fill=0, channel_order="bgr", mean=(104, 117, 123)),
        {"iou_threshold": 0.4} | _FACES,
    ),
    **dict.fromkeys(("detr", "rf-detr"), Family(_recipe("imagenet"))),
    **dict.fromkeys(("retinanet", "fcos"), _TORCHVISION),
    "tflite": TFLITE,
}
"""By a head's name, or the start of it. Any other stretches an RGB image, scaled to 0..1."""


class NamedFamily(NamedTuple):
    name: str
    family: Family


def family_of(head: Head | str) -> NamedFamily:
    if isinstance(head, Head):
        names = _names_of(head)
        is_clear = len({id(family_of(each).family) for each in names}) == 1
        return NamedFamily(type(head).__name__, family_of(names[0]).family if is_clear else PLAIN)
    name = str(head).lower()
    fitting = (each for key, each in FAMILIES.items() if f"{name}-".startswith(f"{key}-"))
    return NamedFamily(name, next(fitting, PLAIN))


def _names_of(head: Head) -> list[str]:
    """Those of its class, or of the nearest base class that has any."""
    by_kind = ([name for name in NAMED if NAMED[name][0] is kind] for kind in type(head).mro())
    return next(filter(None, by_kind), [])


def check_one_family(head: Head) -> None:
    if len({id(family_of(each).family) for each in _names_of(head)}) > 1:
        raise InputError(
            f"{type(head).__name__} serves models with different recipes. Give the head by its "
            f"name ({', '.join(_names_of(head))}), or state resize= and scale=, with any mean= "
            "and std="
        )
