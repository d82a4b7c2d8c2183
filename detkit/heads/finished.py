"""Finished detections that come as separate outputs: boxes, classes, scores and a count."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from detkit._core.advice import head_option, quantization_option
from detkit._core.arrays import FLOAT32, Array, Shape
from detkit._core.errors import InputError, check_choice
from detkit.geometry.boxes import BOX_FORMATS, convert_boxes
from detkit.heads.base import Level, OptionalNms, PackingHead, shapes_of
from detkit.heads.end_to_end import EndToEnd

ROLES = ("boxes", "classes", "scores", "count")
ROLE_NAMES = {  # the count first, since its name may be "num_boxes"
    "count": r"^num(ber|_|$)|count|valid",
    "scores": r"score|conf",
    "classes": r"class|label|categor",
    "boxes": r"box|location",
}
LAYOUT = "boxes (batch, rows, 4), classes and scores (batch, rows), and perhaps a count (batch,)"
FEWEST_ROWS = 16  # lengths are rounded up to a power of 2, so that few distinct shapes occur


@dataclass(frozen=True, kw_only=True)
class Finished(OptionalNms, PackingHead):
    """Boxes, classes, scores and perhaps a count of valid rows, as one output each.

    TensorRT's EfficientNMS, TFLite's detection op, D-FINE and torchvision give these.
    """

    order: Sequence[str] | None = None
    """The role of each output in turn: "boxes", "classes", "scores" and perhaps "count". By
    default their names, shapes, dtypes and values tell."""
    box_format: str = "xyxy"
    """One of "xyxy", "xywh" and "cxcywh"."""
    swap_axes: bool = False
    """The boxes have y first, as TensorFlow's do."""
    normalized: bool = False
    """The boxes are fractions of the input."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("box_format", self.box_format, BOX_FORMATS)
        if self.order is None:
            return
        listed = self.order.split(",") if isinstance(self.order, str) else np.ravel(self.order)
        order = tuple(str(role).strip() for role in listed)
        if sorted(order) not in (sorted(ROLES), sorted(ROLES[:3])):
            raise InputError(
                f"order must name boxes, classes, scores and perhaps count; got {self.order!r}"
            )
        self._set(order=order)

    def pack(self, outputs: Mapping[str, Array]) -> Array:
        """(batch, rows, 6): corners, a score and a class. Rows past the count are zeros."""
        boxes, first, second, count = self._sorted(outputs)
        if boxes.ndim == 2:
            boxes = boxes[None]
        batch, length = boxes.shape[:2]
        classes, scores = (_as_column(each, batch, length, outputs) for each in (first, second))
        valid = _valid_rows(count, batch, length)
        if self.order is None and not _named_roles(tuple(outputs)).keys() & {"classes", "scores"}:
            classes, scores = _classes_then_scores(classes, scores, valid)
        _check_dequantized(boxes)
        _check_dequantized(scores)

        # Column by column, since NumPy is slow on short rows.
        columns = np.zeros((6, batch, max(1 << (length - 1).bit_length(), FEWEST_ROWS)), FLOAT32)
        filled = columns[..., :length]
        with np.errstate(over="ignore", invalid="ignore"):  # past the count
            _check_whole(classes, valid)
            filled[:4], filled[4], filled[5] = self._corners(boxes), scores, classes
        if (valid_count := np.count_nonzero(valid)) < valid.size:
            np.copyto(filled, 0, where=~valid)
        negative_sides = np.count_nonzero(columns[2:4] < columns[:2])
        if self.box_format == "xyxy" and negative_sides > max(valid_count / 2, 1):
            raise InputError(
                "many boxes have a negative width or height, so they are not corners: set "
                f"{head_option('box_format', 'cxcywh')} or {head_option('box_format', 'xywh')}"
            )
        return columns.transpose(1, 2, 0)

    def _corners(self, boxes: Array) -> Array:
        """(4, batch, rows)."""
        if self.box_format != "xyxy":
            given = boxes.astype(FLOAT32, copy=False).reshape(-1, 4)
            boxes = convert_boxes(given, self.box_format, "xyxy").reshape(boxes.shape)
        corners = boxes.transpose(2, 0, 1)
        return corners[[1, 0, 3, 2]] if self.swap_axes else corners

    def levels(self, outputs: Sequence[Array], input_shape: Shape | None) -> list[Level]:
        return EndToEnd(normalized=self.normalized).levels(outputs, input_shape)

    def _sorted(self, outputs: Mapping[str, Array]) -> tuple[Array, Array, Array, Array | None]:
        """Boxes, classes, scores and count. Without an order or names, the middle two may swap."""
        arrays = list(outputs.values())
        if self.order is not None:
            if len(self.order) != len(arrays):
                raise InputError(f"order names {len(self.order)} outputs; got {shapes_of(arrays)}")
            places = {role: place for place, role in enumerate(self.order)}
        else:
            places = _roles(tuple(outputs), tuple(array.shape for array in arrays))
        boxes = arrays[places["boxes"]] if "scores" in places else None
        if boxes is None or boxes.ndim not in (2, 3) or boxes.shape[-1] != 4:
            raise _layout_error(outputs)
        count = arrays[places["count"]] if "count" in places else None
        return boxes, arrays[places["classes"]], arrays[places["scores"]], count


def _layout_error(outputs: Mapping[str, Array]) -> InputError:
    return InputError(
        f"this head takes {LAYOUT}; got {shapes_of(list(outputs.values()))}. One table of rows "
        "needs the head 'end2end', and a score for each class the head 'yolo-nas'"
    )


@lru_cache(64)
def _named_roles(names: tuple[str, ...]) -> dict[str, int]:
    """The place of each role that exactly one name claims."""
    claims = [
        next((role for role, words in ROLE_NAMES.items() if re.search(words, name.lower())), None)
        for name in names
    ]
    return {role: claims.index(role) for role in ROLES if claims.count(role) == 1}


@lru_cache(64)
def _roles(names: tuple[str, ...], shapes: tuple[tuple[int, ...], ...]) -> dict[str, int]:
    """By name, and then by size: the boxes are the largest, and the count is the smallest."""
    places = dict(_named_roles(names))
    if len(names) not in (3, 4):
        return {}
    rest = [place for place in range(len(names)) if place not in places.values()]
    # An image without detections has no rows, which must not make its boxes the smallest.
    sizes = [(math.prod(side or 2 for side in shape), len(shape)) for shape in shapes]
    rest.sort(key=sizes.__getitem__, reverse=True)
    missing = [role for role in ROLES[: len(names)] if role not in places]
    if len(missing) != len(rest):
        return {}
    if "count" in missing and len(rest) > 1 and shapes[rest[-1]] == shapes[rest[-2]]:
        raise InputError(f"the count has the shape of another output: {_how_to_order(ROLES)}")
    return places | dict(zip(missing, rest, strict=True))


def _how_to_order(roles: Sequence[str]) -> str:
    return f"list the outputs' roles in their order, such as {head_option('order', tuple(roles))}"


def _as_column(values: Array, batch: int, length: int, outputs: Mapping[str, Array]) -> Array:
    if values.shape not in ((batch, length), (batch, length, 1)) and not (
        batch == 1 and values.shape in ((length,), (length, 1))
    ):
        raise _layout_error(outputs)
    return values.reshape(batch, length)


def _check_dequantized(values: Array) -> None:
    if values.dtype.kind != "f" and values.dtype.itemsize <= 2:
        raise InputError(
            f"an output is {values.dtype}, so quantized: give {quantization_option()} for each "
            "output"
        )


def _check_whole(classes: Array, valid: Array) -> None:
    if classes.dtype.kind == "f" and np.count_nonzero(odd := (np.rint(classes) != classes) & valid):
        raise InputError(
            f"the classes hold {classes[odd][0]:.4g}, which is no class: {_how_to_order(ROLES)}"
        )


def _valid_rows(count: Array | None, batch: int, length: int) -> Array:
    """The rows past the count may hold anything, even NaN."""
    if count is None:
        return np.ones((batch, length), bool)
    counts = count.ravel().tolist()
    if len(counts) != batch or not all(0 <= each <= length and each % 1 == 0 for each in counts):
        raise InputError(
            f"the count must be a whole number up to {length} for each image; got {counts[:5]}"
        )
    valid: Array = np.arange(length) < count.reshape(batch, 1)
    return valid


def _classes_then_scores(first: Array, second: Array, valid: Array) -> tuple[Array, Array]:
    """Classes are the integers, or the whole numbers, or the ones that exceed 1."""
    if (first.dtype.kind == "f") != (second.dtype.kind == "f"):
        return (second, first) if first.dtype.kind == "f" else (first, second)
    _check_dequantized(first)  # both are integers or neither is, and one holds the scores
    one, other = first[valid], second[valid]
    is_whole = [bool((np.rint(each) == each).all()) for each in (one, other)]
    if is_whole[0] != is_whole[1]:
        return (first, second) if is_whole[0] else (second, first)
    if np.array_equal(one, other):  # as when nothing was found
        return first, second
    if (one.max() > 1) != (other.max() > 1):
        return (first, second) if one.max() > 1 else (second, first)
    raise InputError(
        f"the classes cannot be told from the scores: {_how_to_order(ROLES[:3])}, with the count "
        "if there is one"
    )
