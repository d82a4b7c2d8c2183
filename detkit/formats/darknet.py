"""The result.json of Darknet's `detector test -out`: boxes in fractions, by image."""

import re

import msgspec

from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations
from detkit.formats.format import DETECTIONS, Format, Request
from detkit.formats.parsing.json_documents import parse_json
from detkit.tables.ids import Id

FILE_NAME = re.compile(rb'("filename"\s*:\s*")([^"\n]*)')


class Box(msgspec.Struct):
    center_x: float
    center_y: float
    width: float
    height: float


class Detection(msgspec.Struct):
    class_id: int
    name: str
    relative_coordinates: Box
    confidence: float


class Frame(msgspec.Struct):
    frame_id: int
    objects: list[Detection]
    filename: str | None = None


def recognize(request: Request) -> bool:
    return request.start.startswith("[") and request.has_keys("frame_id", "objects")


def read(request: Request) -> Annotations:
    # Darknet escapes nothing, so the backslashes of a Windows path are no valid JSON.
    content = FILE_NAME.sub(lambda match: match[1] + _forward(match[2]), request.files[0].read())
    frames: list[Frame] = parse_json(content, list[Frame])
    rows = [(image, each) for image, frame in enumerate(frames) for each in frame.objects]
    names: dict[Id, str] = {}
    for _, each in rows:
        if names.setdefault(each.class_id, each.name) != each.name:
            raise InputError(
                f"class {each.class_id} is both {names[each.class_id]!r} and {each.name!r}"
            )
    return Annotations(
        [image for image, _ in rows],
        [each.class_id for _, each in rows],
        [msgspec.structs.astuple(each.relative_coordinates) for _, each in rows],
        "cxcywh",
        normalized=True,
        scores=[each.confidence for _, each in rows],
        file_names=[frame.filename or f"{frame.frame_id:06}" for frame in frames],
        are_frames=not any(frame.filename for frame in frames),
        class_names=names,
        where=lambda row: f"frame_id {frames[rows[row][0]].frame_id}",
    )


def _forward(path: bytes) -> bytes:
    """A file that went through a JSON library since has proper escapes, which stay."""
    return re.sub(rb"\\\\|\\/|\\(?!u[0-9a-fA-F]{4})", b"/", path)


FORMAT = Format(
    "darknet", "Darknet JSON", (DETECTIONS,), (".json",), recognize, read, is_one_file=True
)
