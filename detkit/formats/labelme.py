"""LabelMe, and the tools that follow it: a JSON file for each image."""

import base64
import io
import math
from typing import Any

import msgspec
import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations, as_size
from detkit.formats.drawing import Drawing, around, check_painted_size, ellipse
from detkit.formats.faults import Faults, Place
from detkit.formats.format import TRUTH, Format, Request
from detkit.formats.parsing.json_documents import as_kind, parse_json
from detkit.formats.sources import Entry
from detkit.tables.image_names import file_of, stem_of

REGIONS = (None, "polygon", "oriented_rectangle", "rotation")


class Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None


class Page(msgspec.Struct, rename="camel"):
    shapes: list[Shape]
    image_path: str | None = None
    image_height: float | None = None
    image_width: float | None = None


class LoosePage(msgspec.Struct, rename="camel"):
    """For reading on past faults: each value is converted alone."""

    shapes: list[Any]
    image_path: str | None = None
    image_height: Any = None
    image_width: Any = None


def recognize(request: Request) -> bool:
    return request.start.startswith("{") and (
        request.has_keys("imagePath") or request.has_keys("imageData") or request.has_keys("shapes")
    )


def read(request: Request) -> Annotations:
    drawing, files, faults = Drawing(), request.files, request.faults
    for image, (file, name) in enumerate(zip(files, request.image_names(), strict=True)):
        with faults.guard(Place(file)):
            page = parse_json(file.read(), LoosePage if faults.reads_on else Page)
            photo = file_of(page.image_path or "")
            name = name.removesuffix(file.stem) + photo if stem_of(photo) == file.stem else name
            drawing.add_image(name, *_size(page, file, faults))
            for index, shape in enumerate(page.shapes):
                drawing.place = Place(file, "shapes record", index)
                with faults.guard(drawing.place, f"shapes record {index}"):
                    _add(drawing, as_kind(shape, Shape) if faults.reads_on else shape)
        if len(drawing.file_names) == image:  # its photo has labels, though they cannot be read
            drawing.add_image(name)
    return drawing.finished(image_place=lambda image: Place(files[image]))


def _size(page: Page | LoosePage, file: Entry, faults: Faults) -> tuple[int, int]:
    try:
        return as_size(
            *(as_kind(side or 0, float) for side in (page.image_height, page.image_width))
        )
    except InputError as error:
        if not faults.reads_on:
            raise
        faults.report("size", Place(file), f"imageWidth or imageHeight: {error}")
        return 0, 0


def _add(drawing: Drawing, shape: Shape) -> None:
    flat, kind = [value for point in shape.points for value in point], shape.shape_type
    if kind not in (*REGIONS, "rectangle", "circle", "mask"):
        drawing.skip(str(kind))
        return
    if len(flat) < 4 or not all(map(math.isfinite, flat)):
        raise InputError("points: expected two or more finite points")
    if kind == "mask" and shape.mask:
        drawing.paint(
            shape.label, _pixels(shape.mask), (round(flat[1]), round(flat[0])), shape.group_id
        )
        return
    if kind == "circle":
        radius = math.dist(shape.points[0], shape.points[1])
        flat = ellipse(flat[0], flat[1], radius, radius)
    drawing.add(
        shape.label, around(flat) if kind in ("rectangle", "mask") else flat, shape.group_id
    )


def _pixels(png: str) -> Array:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(png)), formats=["PNG"]) as image:
            check_painted_size(image.height, image.width)
            pixels = np.asarray(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"mask: it is no PNG in base64: {error}") from None
    return np.atleast_3d(pixels)[..., :3].any(axis=2)  # type: ignore[return-value]


FORMAT = Format("labelme", "LabelMe", (TRUTH,), (".json",), recognize, read)
