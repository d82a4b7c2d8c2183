"""Every kind of object in memory that detkit reads. The first that recognizes one reads it."""

from collections.abc import Iterator
from typing import Any

from detkit._core.errors import InputError, option
from detkit.formats.annotations import Annotations
from detkit.formats.in_memory import (
    coco,
    data_frames,
    supervision,
    tables,
    torchvision,
    transformers,
    ultralytics,
)
from detkit.formats.in_memory.lists import read_list
from detkit.formats.in_memory.source import ImageDicts, ReadOptions
from detkit.tables.origin import Origin

IMAGE_SOURCES = (
    transformers.LABELS,
    transformers.OUTPUTS,
    torchvision.SOURCE,
    supervision.SOURCE,
    ultralytics.SOURCE,
)
DATA_SET_SOURCES = (tables.SOURCE, coco.JSON, coco.OBJECT, data_frames.SOURCE)


def collected(source: Any) -> Any:
    """A generator as a list, since it can be read only once."""
    if not isinstance(source, Iterator):
        return source
    return list(map(ultralytics.without_pixels, source))


def images_in(source: Any) -> ImageDicts | None:
    """None unless it has an entry for each image."""
    return next((each.read(source) for each in IMAGE_SOURCES if each.recognize(source)), None)


def read(source: Any, options: ReadOptions) -> tuple[Annotations, Origin]:
    if (images := images_in(source)) is not None:
        return read_list(images, options)
    for each in DATA_SET_SOURCES:
        if each.recognize(source):
            refuse_image_ids(options.image_ids)
            return each.read(source, options)
    kind = type(source).__name__
    if isinstance(source, list | tuple) and source:
        kind += " of " + " and ".join(sorted({type(each).__name__ for each in source}))
    elif isinstance(source, dict):
        kind = "one image's dict (put the two sides' dicts in two lists)"
    taken = "; ".join(each.title for each in (*DATA_SET_SOURCES, *IMAGE_SOURCES))
    raise InputError(f"cannot read {options.side} from {kind}. These are taken: a path; {taken}")


def refuse_image_ids(image_ids: object) -> None:
    if image_ids is not None:
        raise InputError(
            f"{option('image_ids')} is for lists with an entry for each image: tables and files "
            "carry their own"
        )
