"""How an image was fitted to a network's input, and the way back."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from detkit._core.arrays import (
    FLOAT32,
    Array,
    ArrayLike,
    Shape,
    as_array,
    as_boxes,
    as_count,
    as_floats,
    as_shape,
)
from detkit._core.errors import InputError
from detkit._core.threads import thread_map
from detkit._kernels.images import resample

VALUES_PER_TASK = 180_000


@dataclass(frozen=True, init=False)
class Resize:
    """input pixel = image pixel * `scale` + `pad`, on each axis.

    Like shapes, `scale` is (vertical, horizontal) and `pad` is (top, left); one number stands for
    both. Give them yourself to follow preprocessing that the two class methods do not match.
    """

    image_shape: Shape
    input_shape: Shape
    scale: tuple[float, float]
    pad: tuple[float, float]

    def __init__(
        self, image_shape: ArrayLike, input_shape: ArrayLike, scale: ArrayLike, pad: ArrayLike = 0
    ) -> None:
        vars(self).update(
            image_shape=as_image_shape(image_shape),
            input_shape=as_shape(input_shape, "input_shape"),
            scale=_pair(scale, "scale"),
            pad=_pair(pad, "pad"),
        )
        if min(self.scale) <= 0:
            raise InputError(f"scale must be above 0; got {scale!r}")

    @classmethod
    def letterbox(
        cls,
        image_shape: ArrayLike,
        input_shape: ArrayLike,
        *,
        centered: bool = True,
        upscale: bool = True,
        stride: int | None = None,
    ) -> Self:
        """Keep the aspect ratio, and pad.

        Centered, the resized size is rounded, as in Ultralytics; at the top left it is rounded
        down, as in YOLOX. With `stride`, the input shrinks by whole strides to fit the image.
        """
        image, target = as_image_shape(image_shape), as_shape(input_shape, "input_shape")
        gain = min(target[0] / image[0], target[1] / image[1], np.inf if upscale else 1)
        resized = [max(round(side * gain) if centered else int(side * gain), 1) for side in image]
        spare = np.subtract(target, resized)
        if stride is not None:
            spare %= as_count(stride, "stride", least=1)
        return cls(image, resized + spare, np.divide(resized, image), spare // 2 if centered else 0)

    @classmethod
    def stretch(cls, image_shape: ArrayLike, input_shape: ArrayLike) -> Self:
        """Fill the input, whatever that does to the aspect ratio."""
        image, target = as_image_shape(image_shape), as_shape(input_shape, "input_shape")
        return cls(image, target, np.divide(target, image))

    def to_input(self, boxes: ArrayLike) -> Array:
        """Corners in the image's pixels, mapped to the network's."""
        mapped: Array = as_boxes(boxes) * (self.scale[::-1] * 2) + self.pad[::-1] * 2
        return mapped

    def to_image(self, boxes: ArrayLike, *, clip: bool = True) -> Array:
        """Corners in the network's pixels, mapped to the image's."""
        pad, scale, low, high = np.tile(self.inverses[1 if clip else 0][0], 2)
        mapped: Array = ((as_boxes(boxes) - pad) / scale).clip(low, high)
        return mapped

    @cached_property
    def inverses(self) -> list[Array]:
        """For the kernels: (1, 4, 2) of pad, scale, low and high by (x, y); unclipped and
        clipped."""
        limits = [(-np.inf, -np.inf), (np.inf, np.inf)], [(0, 0), self.image_shape[::-1]]
        return [np.array([[self.pad[::-1], self.scale[::-1], *limit]], float) for limit in limits]

    def apply(self, image: ArrayLike, fill: float = 114) -> Array:
        """The network's input: the (height, width[, channels]) image, resized and padded.

        Sampling is bilinear without smoothing, like OpenCV's default, on which most detectors were
        trained. The dtype is kept. Pass a `fill` that suits an image scaled to 0..1.
        """
        pixels = as_array(image, "image")
        if pixels.ndim not in (2, 3) or pixels.shape[:2] != self.image_shape or not pixels.size:
            raise InputError(
                f"this Resize is for images of (height, width) {self.image_shape}, with channels "
                f"last; got shape {pixels.shape}"
            )
        source = pixels if pixels.dtype == np.uint8 else as_floats(pixels, "image")
        source = np.require(
            source, np.uint8 if source.dtype == np.uint8 else FLOAT32, ["C", "W", "A"]
        )
        channels = source[0, 0].size
        top, y_taps, y_weights = _taps(self, 0, 1)
        left, x_taps, x_weights = _taps(self, 1, channels)
        canvas = np.full((*self.input_shape, *source.shape[2:]), fill, source.dtype)
        rounding = 0.0 if source.dtype == FLOAT32 else 0.5
        lines, out = source.reshape(len(source), -1), canvas.reshape(len(canvas), -1)

        def fill_from(first: int) -> None:
            rows = slice(first, first + step)
            taps = y_taps[:, rows].copy()
            resample(
                lines, taps, y_weights[rows], x_taps, x_weights, rounding, out[top + first :], left
            )

        step = VALUES_PER_TASK // max(len(x_weights), 1) + 1
        thread_map(fill_from, range(0, len(y_weights), step))
        if canvas.dtype != pixels.dtype and pixels.dtype.kind != "f":
            canvas = canvas.round()
        return canvas.astype(pixels.dtype, copy=False)


@lru_cache(16)  # frames come in few sizes
def _taps(resize: Resize, axis: int, channels: int) -> tuple[int, Array, Array]:
    """The first input value that the image covers, and the taps and weights from there on."""
    size = resize.image_shape[axis]
    centers = (np.arange(resize.input_shape[axis]) + 0.5 - resize.pad[axis]) / resize.scale[axis]
    covered = (centers >= 0) & (centers < size)
    position = (centers[covered] - 0.5).clip(0, size - 1)
    taps = np.stack([np.floor(position), np.ceil(position)])
    folded = (taps[..., None] * channels + np.arange(channels)).reshape(2, -1)
    weights = (position - taps[0]).repeat(channels)
    return int(covered.argmax()) * channels, folded.astype(np.uint32), weights.astype(FLOAT32)


def as_image_shape(shape: ArrayLike) -> Shape:
    """Also from an image's own `.shape`, with its channels."""
    has_channels = isinstance(shape, tuple | list) and len(shape) == 3 and shape[2] in (1, 3, 4)
    return as_shape(shape[:2] if has_channels else shape, "image_shape")


def _pair(value: ArrayLike, name: str) -> tuple[float, float]:
    numbers = as_floats(value, name)
    if numbers.shape not in ((), (2,)) or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be a number, or (vertical, horizontal); got {value!r}")
    return float(numbers.flat[0]), float(numbers.flat[-1])


AS_THEY_ARE = Resize(1, 1, scale=1).inverses[0]
"""The inverse where there is no resize."""
