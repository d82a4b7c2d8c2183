"""Box formats."""

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array, ArrayLike, as_boxes, check_finite
from detkit._core.errors import InputError, check_choice
from detkit._kernels import boxes as kernels

SIZES = ("small", "medium", "large")
SIZE_EDGES = (32**2, 96**2)  # COCO's, in square pixels
BOX_FORMATS = {"xyxy": kernels.XYXY, "xywh": kernels.XYWH, "cxcywh": kernels.CXCYWH}
LARGEST_FRACTION = 1.5  # normalized boxes may reach beyond their image


def convert_boxes(boxes: ArrayLike, source: str, target: str) -> Array:
    """Convert boxes from one format to another.

    Args:
        boxes: (N, 4) boxes.
        source: Their format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh"
            (center and size).
        target: The format to give, of the same three.

    Returns:
        A new (N, 4) array: float32 for float16 and float32 boxes, and else float64.

    Raises:
        InputError: If a format is unknown, or the shape is wrong.
    """
    check_choice("box_format", source, BOX_FORMATS)
    check_choice("box_format", target, BOX_FORMATS)
    given = as_boxes(boxes)
    converted = np.empty_like(given)
    kernels.convert(given, BOX_FORMATS[source], BOX_FORMATS[target], converted)
    return converted


def as_corners(boxes: ArrayLike, box_format: str) -> Array:
    given = as_boxes(boxes)
    return given if box_format == "xyxy" else convert_boxes(given, box_format, "xyxy")


def box_areas(xywh: Array) -> Array:
    areas: Array = xywh[:, 2] * xywh[:, 3]
    return np.abs(areas, out=areas)  # a box with a negative side must still fall in some range


def is_inverted(boxes: Array, box_format: str) -> Array:
    """Which boxes have a negative width or height."""
    left, top = (boxes[:, 0], boxes[:, 1]) if box_format == "xyxy" else (0, 0)
    inverted: Array = (boxes[:, 2] < left) | (boxes[:, 3] < top)
    return inverted


def refuse_inverted(boxes: Array, box_format: str, name: str) -> None:
    if (inverted := is_inverted(boxes, box_format)).any():
        row = inverted.argmax()
        raise InputError(
            f"{name} of row {row} has a negative width or height: {boxes[row].tolist()} read as "
            f"{box_format}. Put its corners in order, or state the right box format"
        )


def check_corners(corners: Array, name: str) -> None:
    check_finite(corners, name, MAX_COORDINATE)
    refuse_inverted(corners, "xyxy", name)
