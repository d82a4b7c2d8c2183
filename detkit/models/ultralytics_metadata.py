"""The keys that Ultralytics and the YOLOv5 repository write into their exports."""

import ast
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from detkit._core.arrays import Array, Shape, as_shape
from detkit._core.errors import InputError
from detkit.geometry.boxes import LARGEST_FRACTION
from detkit.heads.exported import FINISHED_WIDTH
from detkit.models.declared import Declared, check_metadata_size, packed_text
from detkit.models.runtimes import LiteRt, Onnx, Runtime

LITERALS = ("names", "imgsz", "kpt_shape", "args", "end2end")
TASKS = ("detect", "segment", "pose", "obb")
USUAL_MASKS = 32
USUAL_SHAPE = (640, 640)


def read_keys(path: Path, runtime: Runtime) -> dict[str, Any] | None:
    """Parsed, and never evaluated. None for a file of another maker."""
    if isinstance(runtime, Onnx):
        keys: Any = dict(runtime.properties)
        if not {"stride", "names"} <= keys.keys():
            return None
        return dict(keys, **{name: _parsed(keys[name], name) for name in LITERALS if name in keys})
    for name, parse in (("metadata.json", json.loads), ("temp_meta.txt", ast.literal_eval)):
        if text := packed_text(path, name):
            keys = _parsed(text, name, parse)
            return keys if isinstance(keys, dict) and "names" in keys else None
    return None


def _parsed(text: str, name: str, parse: Callable[[str], Any] = ast.literal_eval) -> Any:
    check_metadata_size(len(text))
    try:
        return parse(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise InputError(f"{name} in its metadata is not a plain value: {text[:60]!r}") from None


def declared(
    keys: Mapping[str, Any], runtime: Runtime, probe: Callable[[Shape], list[Array]]
) -> Declared:
    """`probe` gives the real values of the outputs for a blank input of some shape.

    Older files lack the keys that tell layouts apart, so the outputs themselves decide.
    """
    if (task := keys.get("task", "detect")) not in TASKS:
        raise InputError(f"its task is {task!r}, and detkit runs {', '.join(TASKS)}")
    names = _class_names(keys["names"])
    shape = runtime.input.shape or as_shape(keys.get("imgsz", USUAL_SHAPE), "imgsz")
    options = {"class_names": names, "input_shape": shape}
    outputs = probe(shape)
    tables = [each for each in outputs if each.ndim == 3]
    if len(tables) != 1 or len(outputs) > 2:  # the graph was cut after the export
        return Declared("Ultralytics", None, {}, options)
    if keys.get("head") == "RTDETRDecoder" or re.search(
        "rt-?detr", str(keys.get("description")), re.IGNORECASE
    ):
        return Declared("Ultralytics", "rt-detr-ultralytics", {"num_classes": len(names)}, options)

    branch, width = _branch(keys, task, [each for each in outputs if each.ndim == 4])
    head = _head(keys, tables[0].shape, len(names), width)
    if head == "end2end":  # LiteRT's exporter, which puts channels first, gives these in pixels
        normalized = isinstance(runtime, LiteRt) and runtime.input.layout == "nhwc"
    else:  # the cells' boxes cover the input, whatever it shows
        centers = tables[0][:, :2] if head == "yolov8" else tables[0][..., :2]
        normalized = bool(np.median(centers) <= LARGEST_FRACTION)
        branch |= {"num_classes": len(names), "channels_last": head != "yolov8"}
    return Declared("Ultralytics", head, branch | {"normalized": normalized}, options)


def _class_names(names: object) -> dict[int, str]:
    pairs = names.items() if isinstance(names, dict) else ()
    pairs = enumerate(names) if isinstance(names, list | tuple) else pairs  # type: ignore[assignment]
    listed = {str(key): str(name) for key, name in pairs}
    if not listed or listed.keys() != set(map(str, range(len(listed)))):
        raise InputError("names in its metadata does not list the classes from 0 up")
    return {key: listed[str(key)] for key in range(len(listed))}


def _branch(keys: Mapping[str, Any], task: str, maps: list[Array]) -> tuple[dict[str, Any], int]:
    """The head's options for what follows the classes in a row, and its width."""
    if maps:
        masks = USUAL_MASKS if USUAL_MASKS in maps[0].shape else min(maps[0].shape[1:])
        return {"masks": masks}, masks
    if task == "pose":
        count, dimensions = as_shape(keys.get("kpt_shape", (17, 3)), "kpt_shape")
        return {"keypoints": (count, dimensions)}, count * dimensions
    return ({"oriented": True}, 1) if task == "obb" else ({}, 0)


def _head(keys: Mapping[str, Any], shape: tuple[int, ...], classes: int, branch: int) -> str | None:
    arguments = keys["args"] if isinstance(keys.get("args"), dict) else {}
    is_finished = shape[2] == FINISHED_WIDTH + branch
    if is_finished and (keys.get("end2end") or arguments.get("nms")):
        return "end2end"
    if shape[1] == 4 + classes + branch:
        return "yolov8"
    if "task" not in keys and shape[2] == 5 + classes + branch:
        return "yolov5"
    return "end2end" if is_finished else None
