"""The lists of dicts of torchvision and torchmetrics, and of transformers' post-processing."""

from typing import Any

from detkit._core.errors import InputError, check_choice
from detkit.formats.in_memory.source import ImageDicts, ImageSource, are_dicts
from detkit.geometry.boxes import BOX_FORMATS


def recognize(source: Any) -> bool:
    return are_dicts(source, "boxes", "labels", "masks")


def read(dicts: Any) -> ImageDicts:
    """torchvision's `BoundingBoxes` know their format."""
    formats = {getattr(each.get("boxes"), "format", None) for each in dicts} - {None}
    if not formats:
        return ImageDicts(dicts)
    if len(formats) > 1:
        raise InputError("the images' BoundingBoxes differ in format")
    box_format = str(formats.pop()).rpartition(".")[2].lower()
    check_choice("the format of BoundingBoxes", box_format, BOX_FORMATS)
    return ImageDicts(dicts, box_format)


SOURCE = ImageSource("a list with a dict of boxes and labels for each image", recognize, read)
