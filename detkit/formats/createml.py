"""Apple's Create ML: a list of images, each with the center and size of its boxes, in pixels."""

import msgspec

from detkit._core.errors import InputError, blaming
from detkit.formats.annotations import Annotations, as_names
from detkit.formats.format import TRUTH, Format, Request
from detkit.formats.parsing.json_documents import parse_json


class Box(msgspec.Struct):
    x: float
    y: float
    width: float
    height: float


class Annotation(msgspec.Struct):
    label: str | int
    coordinates: Box


class Page(msgspec.Struct):
    """Apple's own examples have the second spelling of each."""

    image: str | None = None
    imagefilename: str | None = None
    annotations: list[Annotation] | None = None
    annotation: list[Annotation] | None = None


def recognize(request: Request) -> bool:
    has_image = request.has_keys("image") or request.has_keys("imagefilename")
    is_empty = request.has_keys("annotations") and not any(map(request.has_keys, ("id", "data")))
    return (
        request.start.startswith("[")
        and has_image
        and (request.has_keys("coordinates") or is_empty)
    )


def read(request: Request) -> Annotations:
    names: list[str] = []
    objects = []
    for file in request.files:
        with blaming(file.name if len(request.files) > 1 else None):
            for index, page in enumerate(parse_json(file.read(), list[Page])):
                own = page.annotation if page.annotations is None else page.annotations
                if own is None or not (name := page.image or page.imagefilename):
                    raise InputError(f"record {index}: expected an image and its annotations")
                objects += [(len(names), each) for each in own]
                names.append(name)
    return Annotations(
        [image for image, _ in objects],
        as_names(str(each.label) for _, each in objects),
        [msgspec.structs.astuple(each.coordinates) for _, each in objects],
        "cxcywh",
        file_names=names,
        photos=request.photos_beside(),
        where=lambda row: f"image {names[objects[row][0]]!r}",
    )


FORMAT = Format("createml", "CreateML", (TRUTH,), (".json",), recognize, read)
