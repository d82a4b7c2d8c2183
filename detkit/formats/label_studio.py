"""Label Studio's JSON and JSON-MIN: a list of tasks, with shapes in percent of the image."""

import math
import re
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, a_few, blaming, counted, option
from detkit.formats.annotations import Annotations
from detkit.formats.drawing import Drawing, check_painted_size, ellipse, rectangle, turned
from detkit.formats.format import TRUTH, Format, Request
from detkit.formats.image_join import UPLOAD_PREFIX
from detkit.formats.parsing.json_documents import as_kind, parse_json
from detkit.tables.image_names import stem_of

GEOMETRY = ("x", "y", "width", "height", "rotation", "radiusX", "radiusY", "points", "rle")
Region = dict[str, Any]
"""A result's value, with its image's size and the name of the control that made it."""


class Result(msgspec.Struct):
    value: dict[str, Any] = {}
    id: str | int | None = None
    from_name: str = ""
    original_width: float | None = None
    original_height: float | None = None
    item_index: int | None = None


class Annotation(msgspec.Struct):
    result: list[Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[Annotation] = []
    completions: list[Annotation] = []  # before version 1


class Geometry(msgspec.Struct, rename={"across": "radiusX", "down": "radiusY"}):
    original_width: float
    original_height: float
    x: float = 0
    y: float = 0
    width: float | None = None
    height: float | None = None
    rotation: float = 0
    across: float | None = None
    down: float = 0
    points: list[tuple[float, float]] | None = None
    closed: bool = True
    rle: list[int] | None = None


def recognize(request: Request) -> bool:
    is_full = request.has_keys("annotations", "result") or request.has_keys("completions", "result")
    is_empty = request.has_keys("data", "annotations", "id") and request.start.startswith("[")
    return (
        is_full
        or is_empty
        or request.has_keys("original_width")
        or request.has_keys("annotation_id", "annotator")
    )


def read(request: Request) -> Annotations:
    drawing, skipped, unlabeled = Drawing(), [], []
    for file in request.files:
        document = parse_json(file.read(), list[dict[str, Any]] | dict[str, Any])
        for index, entry in enumerate(document if isinstance(document, list) else [document]):
            with blaming(f"task {entry.get('id', index)}"):
                name, versions = (
                    _of_task(as_kind(entry, Task)) if "data" in entry else _of_row(entry)
                )
                if versions is None:
                    skipped.append(name)
                    continue
                unlabeled += [] if versions else [name]
                if any(each != versions[0] for each in versions):
                    raise InputError(
                        f"it has {len(versions)} annotations that differ: mark one as the ground "
                        "truth in Label Studio, or remove the others"
                    )
                _add_image(drawing, name, versions[0] if versions else [], request.class_field)
    record = drawing.finished()
    for names, wording in (
        (skipped, "Left out, as they were skipped"),
        (unlabeled, "Taken as empty, though never annotated"),
    ):
        record.warnings += (
            [f"{wording}: {counted(len(names), 'task')} ({a_few(names, 3)})."] if names else []
        )
    return record


def _of_task(task: Task) -> tuple[str, list[list[Region]] | None]:
    """The image, and each annotator's regions; None if all of them skipped it."""
    annotations = task.annotations or task.completions
    done = [each for each in annotations if not each.was_cancelled]
    versions = []
    for annotation in [each for each in done if each.ground_truth] or done:
        regions: dict[object, Region] = {}
        for index, result in enumerate(annotation.result):
            if result.item_index:
                raise InputError("it has several images")
            size = {
                "original_width": result.original_width,
                "original_height": result.original_height,
            }
            _merge(
                regions,
                (index,) if result.id is None else result.id,
                result.from_name,
                result.value | size,
            )
        versions.append(list(regions.values()))
    return _image_of(task.data), versions if done or not annotations else None


def _of_row(row: dict[str, Any]) -> tuple[str, list[list[Region]] | None]:
    """JSON-MIN has a list for each control, and no ids: one region's entries have one geometry."""
    regions: dict[object, Region] = {}
    for control, values in row.items():
        seen: dict[str, int] = {}
        for value in values if isinstance(values, list) else ():
            if isinstance(value, dict) and "original_width" in value:
                geometry = repr([value.get(key) for key in GEOMETRY])
                seen[geometry] = seen.get(geometry, 0) + 1
                _merge(regions, (geometry, seen[geometry]), control, value)
    return _image_of(row), [list(regions.values())]


def _merge(regions: dict[object, Region], key: object, control: str, value: Region) -> None:
    """A shape and its label may be two results."""
    if value.keys() & set(GEOMETRY):
        region = regions.setdefault(key, {"controls": {}})
        region |= {name: each for name, each in value.items() if name != "controls"}
        for name, labels in value.items():
            if name.endswith("labels") and labels:
                region["controls"][control] = as_kind(labels, list[str])


def _image_of(data: dict[str, Any]) -> str:
    texts = {key: unquote(value) for key, value in data.items() if isinstance(value, str)}
    paths = [re.sub(r"\?(?!d=).*", "", text).rpartition("?d=")[2] for text in texts.values()]
    photos = [path for path in paths if stem_of(path) != path.rpartition("/")[2]]
    named = [path for key, path in zip(texts, paths, strict=True) if key in ("image", "img")]
    if len(found := named or photos) != 1:
        raise InputError(f"expected one image among its data, which has {a_few(list(data))}")
    if "upload/" in found[0]:
        return UPLOAD_PREFIX.sub("", found[0].rpartition("/")[2])
    return re.sub(r"^\w+://[^/]*", "", found[0]).lstrip("/")


def _add_image(drawing: Drawing, name: str, regions: list[Region], class_field: str | None) -> None:
    shapes = [as_kind(region, Geometry) for region in regions]
    drawing.add_image(
        name, *((shapes[0].original_height, shapes[0].original_width) if shapes else ())
    )
    for region, shape in zip(regions, shapes, strict=True):
        across, down = shape.original_width / 100, shape.original_height / 100
        x, y, angle = shape.x * across, shape.y * down, math.radians(shape.rotation)
        if shape.rle is not None:
            size = check_painted_size(shape.original_height, shape.original_width)
            alpha = _brush_alpha(shape.rle, size[0] * size[1]).reshape(size)
            drawing.paint(_label(region, class_field), alpha > alpha.max() // 2, (0, 0))
        elif shape.points is not None and shape.closed:
            corners = [value for px, py in shape.points for value in (px * across, py * down)]
            drawing.add(_label(region, class_field), corners)
        elif shape.across is not None:
            drawing.add(
                _label(region, class_field),
                ellipse(x, y, shape.across * across, shape.down * down, angle),
            )
        elif (
            shape.width is not None and shape.height is not None
        ):  # it turns about its first corner
            box = rectangle(x, y, x + shape.width * across, y + shape.height * down)
            drawing.add(_label(region, class_field), turned(box, x, y, angle))
        else:
            drawing.skip("keypoint" if shape.points is None else "open polygon")


def _label(region: Region, class_field: str | None) -> str:
    controls = region["controls"]
    labels = [
        each for control, own in controls.items() if class_field in (None, control) for each in own
    ]
    if len(set(labels)) != 1:
        advice = (
            f": choose among {a_few(list(controls))} with {option('class_field')}"
            if len(controls) > 1
            else ""
        )
        raise InputError(f"a region must have one label, and has {labels}{advice}")
    return str(labels[0])


def _brush_alpha(code: list[int], pixel_count: int) -> Array:
    """Runs over an RGBA image, as a stream of bits. Each is one value repeated, or a list."""
    bits, at = "".join(f"{byte & 255:08b}" for byte in code), 0

    def take(count: int) -> int:
        nonlocal at
        if (at := at + count) > len(bits):
            raise InputError("rle: it is cut off")
        return int(bits[at - count : at], 2)

    total, word = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if total != 4 * pixel_count or word > 8:
        raise InputError("rle: it is not of its image's size")
    values, ends = [], [0]
    while ends[-1] < total:
        is_run, length = take(1), take(length_bits[take(2)]) + 1
        for step in [length] if is_run else [1] * length:
            values.append(take(word))
            ends.append(ends[-1] + step)
    return np.array(values, np.uint8).repeat(np.diff(np.minimum(ends, total) // 4))


FORMAT = Format("label-studio", "Label Studio", (TRUTH,), (".json",), recognize, read)
