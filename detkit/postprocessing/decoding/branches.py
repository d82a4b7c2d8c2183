"""Decode what rows hold beside their box: a mask, keypoints or an angle."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT32, Array, ArrayLike, Shape, sigmoid
from detkit._core.errors import InputError
from detkit._kernels.masks import trace_logits
from detkit.geometry.boxes import convert_boxes
from detkit.geometry.masks import Masks, check_mask_shape
from detkit.geometry.polygons import rectangles
from detkit.heads import AngleBranch, Level, MaskBranch, PoseBranch
from detkit.postprocessing.decoding.tensors import Encoding, owner_of
from detkit.postprocessing.decoding.value_checks import SMALLEST_PIXELS
from detkit.postprocessing.resize import Resize

PROTOTYPE_STRIDE = 4
MASKS_AT_ONCE = 32  # their logits then stay in the processor's cache


def pairs_by_row(rows: tuple[int, ...], *parts: ArrayLike) -> Array:
    """Each part's (x, y) for every row, side by side; or one such row if it holds for all."""
    rows = rows if any(np.ndim(part) > 1 for part in parts) else ()
    try:
        pairs = [np.broadcast_to(np.asarray(part, float), (*rows, 2)) for part in parts]
    except ValueError:
        raise InputError(f"origin, unit and anchor must broadcast to {(*rows, 2)}") from None
    return np.ascontiguousarray(np.concatenate(pairs, axis=-1).reshape(-1, 2 * len(parts)))


def _points_to_image(points: Array, inverse: Array) -> Array:
    mapped: Array = np.minimum(
        np.maximum((points - inverse[0]) / inverse[1], inverse[2]), inverse[3]
    )
    return mapped


class Frame(NamedTuple):
    """One image of a batch, or for poses several, and the way back from the network's input."""

    flats: Sequence[Array]
    image: int
    input_shape: Shape | None
    resize: Resize | None
    inverse: Array


class MaskDecoder:
    def __init__(
        self, branch: MaskBranch, tensors: Sequence[Array], encodings: Sequence[Encoding]
    ) -> None:
        view = branch.prototypes
        self.tensor = owner_of(view, tensors, "prototypes")
        self.encoding, self.shape, self.strides = encodings[self.tensor], view.shape, view.strides
        expected = (len(branch.values), branch.values.shape[-1])
        if view.ndim != 4 or view.shape[:2] != expected or view.size != tensors[self.tensor].size:
            raise InputError(
                f"the prototypes must be one output of {(*expected, 'y', 'x')}; got {view.shape}"
            )

    def for_candidates(self, values: Array, rows: Array, boxes: Array) -> Array:
        return values

    def columns(self, values: Array, boxes: Array, frame: Frame) -> dict[str, Any]:
        """Masks are sampled straight at the image's pixels, and never exist as arrays."""
        grid = self.shape[2:]
        resize = frame.resize or Resize.stretch(
            *[frame.input_shape or np.multiply(grid, PROTOTYPE_STRIDE)] * 2
        )
        check_mask_shape(resize.image_shape)
        shrink = np.divide(grid, resize.input_shape)
        step = shrink * resize.scale
        sampling = np.ascontiguousarray(
            np.array([step, step / 2 + shrink * resize.pad - 0.5])[:, ::-1]
        )
        edges = []
        if len(values):
            whole = np.ndarray(
                self.shape, self.encoding.bits, frame.flats[self.tensor], 0, self.strides
            )
            prototypes = self.encoding.values(whole[frame.image].reshape(self.shape[1], -1))
        for start in range(0, len(values), MASKS_AT_ONCE):
            with np.errstate(invalid="ignore", over="ignore"):
                logits = (values[start : start + MASKS_AT_ONCE] @ prototypes).reshape(-1, *grid)
            if not np.isfinite(logits[0]).all():
                raise InputError(
                    f"the prototypes of image {frame.image} in the batch are not finite"
                )
            for own, box in zip(logits, boxes[start:], strict=False):
                edges.append(trace_logits(own, box, sampling, *resize.image_shape))
        return {"masks": Masks.from_edges(edges, resize.image_shape)}


class PoseDecoder:
    def __init__(self, branch: PoseBranch, normalized: bool) -> None:
        self.may_be_pixels = normalized and not branch.is_logit
        self.priors = pairs_by_row(branch.values.shape[1:-1], branch.origin, branch.unit)
        self.shape = branch.values.shape[-1] // branch.dimensions, branch.dimensions
        self.is_logit = branch.is_logit

    def for_candidates(self, values: Array, rows: Array, boxes: Array) -> Array:
        priors = self.priors.take(rows, axis=0, mode="clip")
        # Older TFLite exports normalize the boxes alone. On so few values, argmax beats max.
        if self.may_be_pixels and len(values) and values.item(values.argmax()) > SMALLEST_PIXELS:
            priors[:, 2:] = 1
        return np.concatenate([values, priors], axis=1)

    def columns(self, values: Array, boxes: Array, frame: Frame) -> dict[str, Any]:
        raw = values[:, :-4].reshape(-1, *self.shape)
        origin = values[:, None, -4:-2]
        unit = values[:, None, -2:]
        keypoints = np.empty((*raw.shape[:2], 3), FLOAT32)
        keypoints[..., :2] = _points_to_image(origin + raw[..., :2] * unit, frame.inverse)
        if self.shape[1] == 3:
            keypoints[..., 2] = sigmoid(raw[..., 2]) if self.is_logit else raw[..., 2]
        else:
            keypoints[..., 2] = 1
        return {"keypoints": keypoints}


class AngleDecoder:
    def __init__(self, branch: AngleBranch, level: Level) -> None:
        self.is_logit = branch.is_logit
        self.pivots = None
        if level.box_form == "ltrb":
            self.pivots = pairs_by_row(branch.values.shape[1:-1], level.origin).view(complex)

    def for_candidates(self, values: Array, rows: Array, boxes: Array) -> Array:
        """Polygons, which NMS needs."""
        angles = (sigmoid(values) - 0.25) * math.pi if self.is_logit else values
        rotated = convert_boxes(boxes.astype(float), "xyxy", "cxcywh")
        if self.pivots is not None:
            pivots = self.pivots.take(rows, axis=0, mode="clip")
            centers = rotated.view(complex)[:, :1]
            centers[:] = pivots + (centers - pivots) * np.exp(1j * angles)
        return rectangles(np.concatenate([rotated, angles], axis=1))

    def columns(self, values: Array, boxes: Array, frame: Frame) -> dict[str, Any]:
        """Clipping a polygon's corners would bend it, so only its enclosing box is clipped."""
        pad, scale, low, high = frame.inverse
        polygons = (values - pad) / scale
        enclosing = np.stack([polygons.min(axis=1), polygons.max(axis=1)], axis=1).clip(low, high)
        return {"polygons": polygons, "boxes": enclosing.reshape(-1, 4).astype(FLOAT32)}


def decoder_of_branch(
    level: Level, tensors: Sequence[Array], encodings: Sequence[Encoding]
) -> MaskDecoder | PoseDecoder | AngleDecoder | None:
    match level.branch:
        case MaskBranch():
            return MaskDecoder(level.branch, tensors, encodings)
        case PoseBranch():
            return PoseDecoder(level.branch, level.expects == "fractions")
        case AngleBranch():
            return AngleDecoder(level.branch, level)
    return None
