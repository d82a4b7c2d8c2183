"""The coordinates that boxes are left in by mistake, and the way from each back to the image's."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, option

STRIDE = 32  # to which Ultralytics pads a rectangular input


class Undo(NamedTuple):
    cause: str
    """What the boxes seem to be, with a place for the size."""
    affine: Callable[[Array, Any], tuple[Array, Array]]
    """The (x, y) factors and shifts, from images' (width, height) and the network input's."""
    takes_size: bool = True


def _letterbox(padding: Callable[[Array], Array]) -> Callable[[Array, Array], tuple[Array, Array]]:
    """`padding` gives the pixels before the image, from all those that are spare."""

    def affine(image: Array, size: Array) -> tuple[Array, Array]:
        gain = (size / image).min(axis=-1, keepdims=True)
        return 1 / gain, -padding((size - image * gain).clip(0)) / gain

    return affine


def _keep_ratio(image: Array, size: Array) -> tuple[Array, Array]:
    """The input is turned to lie like the image, as in torchvision, detectron2 and mmdetection."""
    return (np.sort(image) / np.sort(size)).max(axis=-1, keepdims=True), NOT_SHIFTED


def _padding(image: Array) -> Array:
    """That centers it in a square, in its own pixels."""
    return (image.max(axis=-1, keepdims=True) - image) / 2  # type: ignore[no-any-return]


def _aspect(image: Array) -> Array:
    return image.max(axis=-1, keepdims=True) / image  # type: ignore[no-any-return]


NOT_SHIFTED, NOT_SCALED = np.zeros(2), np.ones(2)
UNDOS = {
    "scale": Undo("at another scale, {} times their size", lambda image, by: (1 / by, NOT_SHIFTED)),
    "stretch": Undo(
        "at the scale of an input that the image was stretched to, {}",
        lambda image, size: (image / size, NOT_SHIFTED),
    ),
    "letterbox": Undo("still in a letterbox of {}", _letterbox(lambda spare: spare / 2)),
    "top-left": Undo("still in a top-left letterbox of {}", _letterbox(np.zeros_like)),
    "rect": Undo(
        "still in a rectangular letterbox of {}",
        _letterbox(lambda spare: spare.round() % STRIDE / 2),
    ),
    "keep-ratio": Undo("still resized so that their short and long sides fit {}", _keep_ratio),
    "padding": Undo(
        "scaled back from a letterbox, but still shifted by its padding",
        lambda image, _: (NOT_SCALED, -_padding(image)),
        takes_size=False,
    ),
    "stretch-exchanged": Undo(
        "scaled back from a stretch with the image's width and height exchanged",
        lambda image, _: (image / image[..., ::-1], NOT_SHIFTED),
        takes_size=False,
    ),
    "letterbox-exchanged": Undo(
        "mapped back from a letterbox with the image's width and height exchanged",
        lambda image, _: (NOT_SCALED, _padding(image)[..., ::-1] - _padding(image)),
        takes_size=False,
    ),
    "letterbox-as-stretch": Undo(
        "mapped back from a letterbox as if it had been a stretch",
        lambda image, _: (_aspect(image), -_padding(image)),
        takes_size=False,
    ),
    "stretch-as-letterbox": Undo(
        "mapped back from a stretch as if it had been a letterbox",
        lambda image, _: (1 / _aspect(image), _padding(image) / _aspect(image)),
        takes_size=False,
    ),
}
FRACTIONS = "stretch:1"


def spelled(name: str, size: Array | None = None) -> str:
    """As `undo=` takes it: a size is HEIGHTxWIDTH, or one number for both."""
    if size is None:
        return name
    width, height = (f"{each:g}" for each in size.tolist())
    return f"{name}:{width}" if width == height else f"{name}:{height}x{width}"


def parse_undo(text: str) -> tuple[Undo, Array]:
    number = r"(\d*\.?\d+(?:e[-+]\d\d)?)"
    match = re.fullmatch(rf"([a-z-]+)(?::{number}(?:x{number})?)?", str(text).strip().lower())
    undo = UNDOS.get(match[1]) if match else None
    if match and undo and undo.takes_size == bool(match[2]):
        size = np.array([float(match[3] or match[2] or 1), float(match[2] or 1)])
        if ((size > 1e-9) & (size < 1e9)).all():
            return undo, size
    forms = [name + (":SIZE" if each.takes_size else "") for name, each in UNDOS.items()]
    raise InputError(
        f"{option('undo')} must be one of {', '.join(forms)}, where SIZE is such as 640 or "
        f"384x640; got {text!r}"
    )


def affine_of(undo: Undo, size: Array, image_shapes: Array) -> Array:
    """(..., image, 4): x and y factors, then shifts, for sizes of (..., 1, 2) or for one."""
    images = image_shapes[:, ::-1].clip(1).astype(float)
    factors, shifts, _, _ = np.broadcast_arrays(*undo.affine(images, size), images, size)
    return np.concatenate([factors, shifts], axis=-1)


def inverse(affine: Array) -> Array:
    return np.concatenate([1 / affine[..., :2], -affine[..., 2:] / affine[..., :2]], axis=-1)


def move_boxes(boxes: Array, box_format: str, affine: Array) -> Array:
    """Each by its own row of `affine`. A size is scaled, but not shifted."""
    moved: Array = boxes * np.tile(affine[:, :2], 2)
    moved[:, :2] += affine[:, 2:]
    if box_format == "xyxy":
        moved[:, 2:] += affine[:, 2:]
    return moved


def swap_box_axes(boxes: Array) -> Array:
    return np.ascontiguousarray(boxes[:, [1, 0, 3, 2]])
