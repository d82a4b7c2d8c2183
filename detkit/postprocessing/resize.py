"""How an image was fitted to a network's input, and the way back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from detkit._core.arrays import (
    FLOAT32,
    Array,
    ArrayLike,
    Shape,
    as_array,
    as_boxes,
    as_count,
    as_floats,
    as_image_shape,
    as_shape,
)
from detkit._core.errors import InputError, check_choice
from detkit._kernels.images import BYTES_PER_PIXEL
from detkit.postprocessing.normalization import value_tables
from detkit.postprocessing.resampling import Axis, paste_bytes, paste_floats

CHANNEL_ORDERS = ("rgb", "bgr", "gray")
LAYOUTS = ("nchw", "nhwc")


@dataclass(frozen=True, init=False)
class Resize:
    """How an image maps to a network's input: input pixel = image pixel * `scale` + `pad`.

    Use `letterbox` or `stretch`. Give `scale` and `pad` yourself to follow other preprocessing.

    Args:
        image_shape: The image's (height, width), in pixels.
        input_shape: The network's (height, width), in pixels, or one number for both.
        scale: The (vertical, horizontal) factors, or one number for both.
        pad: The (top, left) padding in input pixels, or one number for both.

    Raises:
        InputError: If a shape is wrong, or `scale` is not positive.
    """

    image_shape: Shape
    """The image's (height, width), in pixels."""
    input_shape: Shape
    """The network's (height, width), in pixels."""
    scale: tuple[float, float]
    """The (vertical, horizontal) factors."""
    pad: tuple[float, float]
    """The (top, left) padding, in input pixels."""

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

        Args:
            image_shape: The image's (height, width), in pixels.
            input_shape: The network's (height, width), in pixels, or one number for both.
            centered: Pad on all sides and round the resized size, as Ultralytics does. False puts
                the image at the top left and rounds down, as YOLOX does.
            upscale: Also enlarge an image that is smaller than the input.
            stride: With it, the input shrinks by whole strides to fit the image.

        Returns:
            The resize.

        Raises:
            InputError: If a shape or `stride` is wrong.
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
        """Fill the input, whatever that does to the aspect ratio.

        Args:
            image_shape: The image's (height, width), in pixels.
            input_shape: The network's (height, width), in pixels, or one number for both.

        Returns:
            The resize.

        Raises:
            InputError: If a shape is wrong.
        """
        image, target = as_image_shape(image_shape), as_shape(input_shape, "input_shape")
        return cls(image, target, np.divide(target, image))

    def to_input(self, boxes: ArrayLike) -> Array:
        """Map boxes from the image to the network's input.

        Args:
            boxes: (N, 4) corners, in the image's pixels.

        Returns:
            (N, 4) corners, in input pixels.

        Raises:
            InputError: If the shape is wrong.
        """
        mapped: Array = as_boxes(boxes) * (self.scale[::-1] * 2) + self.pad[::-1] * 2
        return mapped

    def to_image(self, boxes: ArrayLike, *, clip: bool = True) -> Array:
        """Map boxes from the network's input to the image.

        Args:
            boxes: (N, 4) corners, in input pixels.
            clip: Clip the boxes to the image.

        Returns:
            (N, 4) corners, in the image's pixels.

        Raises:
            InputError: If the shape is wrong.
        """
        pad, scale, low, high = np.tile(self.inverses[1 if clip else 0][0], 2)
        mapped: Array = ((as_boxes(boxes) - pad) / scale).clip(low, high)
        return mapped

    @cached_property
    def inverses(self) -> list[Array]:
        """For the kernels: (1, 4, 2) of pad, scale, low and high by (x, y); unclipped and
        clipped."""
        limits = [(-np.inf, -np.inf), (np.inf, np.inf)], [(0, 0), self.image_shape[::-1]]
        return [np.array([[self.pad[::-1], self.scale[::-1], *limit]], float) for limit in limits]

    def apply(self, image: ArrayLike, fill: ArrayLike = 114) -> Array:
        """Resize and pad an image.

        Sampling is bilinear without smoothing, like OpenCV's default, on which most detectors were
        trained.

        Args:
            image: (height, width) or (height, width, channels), of `image_shape`.
            fill: The padding's pixel value. Change it for an image that is scaled from 0 to 1.

        Returns:
            The image at `input_shape`, with the same channels and dtype.

        Raises:
            InputError: If the image has another shape.
        """
        given = as_array(image, "image")
        pixels = self._with_channels(given)
        shape = (*self.input_shape, pixels.shape[2])
        if pixels.dtype == np.uint8:
            canvas = self._apply_to_bytes(pixels, value_tables(shape[2], np.uint8, fill))
        else:
            canvas = np.full(shape, fill, FLOAT32)
            paste_floats(as_floats(pixels, "image"), self._axes, canvas)
            canvas = canvas if pixels.dtype.kind == "f" else canvas.round()
        return canvas.astype(pixels.dtype, copy=False).reshape(shape[: given.ndim])

    def to_tensor(
        self,
        image: ArrayLike,
        out: Array | None = None,
        *,
        fill: ArrayLike = 114,
        channel_order: str = "rgb",
        scale: ArrayLike = 1 / 255,
        mean: ArrayLike = 0,
        std: ArrayLike = 1,
        layout: str = "nchw",
        dtype: DTypeLike | None = None,
        quantization: tuple[float, int] | None = None,
        threads: bool = True,
    ) -> Array:
        """The network's input tensor, in one pass: (pixel * `scale` - `mean`) / `std`.

        The pixels are those of `apply`, padding included. `fill`, `scale`, `mean` and `std` are
        each a number, or one for each channel in the tensor's order.

        Args:
            image: uint8 RGB (height, width, 3), or gray. Views such as `bgr[..., ::-1]` and tiles
                of a larger image are read in place.
            out: A NumPy array to write to, of the result's shape or without its first axis, such
                as `batch[i]`.
            fill: The padding's pixel value, before scaling.
            channel_order: The tensor's: "rgb", "bgr", or "gray" for one channel.
            scale: What pixels are multiplied by.
            mean: What is then subtracted.
            std: What the difference is divided by.
            layout: "nchw" or "nhwc".
            dtype: A float or integer type. The default is that of `out`, or float32.
            quantization: The (scale, zero point) of an integer input. The tensor then holds
                round(value / scale) + zero point, clipped to its dtype.
            threads: False keeps the work on the calling thread.

        Returns:
            (1, channels, height, width) or (1, height, width, channels); a view of `out`, if given.

        Raises:
            InputError: If the image or `out` has another shape or dtype, or if the dtype cannot
                hold the values.
        """
        check_choice("channel_order", channel_order, CHANNEL_ORDERS)
        check_choice("layout", layout, LAYOUTS)
        pixels = _in_order(self._with_channels(as_array(image, "image")), channel_order)
        channels, is_planar = 1 if channel_order == "gray" else 3, layout == "nchw"
        shape = (1, channels, *self.input_shape) if is_planar else (1, *self.input_shape, channels)
        if out is not None:
            out = _as_buffer(out, shape)
        if dtype is None:
            dtype = FLOAT32 if out is None else out.dtype
        tables = value_tables(channels, dtype, fill, scale, mean, std, quantization)
        if out is None:
            out = np.empty(shape, tables.dtype)
        elif out.dtype != tables.dtype:
            raise InputError(f"out is {out.dtype}, but dtype is {tables.dtype}")
        is_direct = out.flags.carray and not np.may_share_memory(out, pixels)
        target = out if is_direct else np.empty(shape, out.dtype)
        paste_bytes(pixels, self._axes, tables, target, channels_first=is_planar, threads=threads)
        if not is_direct:
            out[...] = target
        return out

    @cached_property
    def _axes(self) -> list[Axis]:
        return list(map(Axis, self.image_shape, self.input_shape, self.scale, self.pad))

    def _with_channels(self, pixels: Array) -> Array:
        if pixels.ndim not in (2, 3) or pixels.shape[:2] != self.image_shape or not pixels.size:
            raise InputError(
                f"this Resize is for images of (height, width) {self.image_shape}, with channels "
                f"last; got shape {pixels.shape}"
            )
        return pixels if pixels.ndim == 3 else pixels[..., None]

    def _apply_to_bytes(self, pixels: Array, tables: Array) -> Array:
        parts = []
        for first in range(0, len(tables), BYTES_PER_PIXEL):
            channels = slice(first, first + BYTES_PER_PIXEL)
            parts.append(np.empty((*self.input_shape, len(tables[channels])), np.uint8))
            paste_bytes(pixels[..., channels], self._axes, tables[channels], parts[-1])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)


def _in_order(pixels: Array, channel_order: str) -> Array:
    """A view with the tensor's channels, or with RGB that is yet to turn gray."""
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):
        raise InputError(
            f"image must be uint8, in RGB or gray; got {pixels.dtype} {pixels.shape}. "
            "For RGBA, pass image[..., :3]"
        )
    if pixels.shape[2] == 1 and channel_order != "gray":
        return np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    return pixels[..., ::-1] if channel_order == "bgr" else pixels


def _as_buffer(out: object, shape: tuple[int, ...]) -> Array:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise InputError("out must be a writable NumPy array; for a torch tensor, pass .numpy()")
    if out.shape not in (shape, shape[1:]):
        raise InputError(f"out must have shape {shape} or {shape[1:]}; got {out.shape}")
    return out if out.shape == shape else out[None]


def _pair(value: ArrayLike, name: str) -> tuple[float, float]:
    numbers = as_floats(value, name)
    if numbers.shape not in ((), (2,)) or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be a number, or (vertical, horizontal); got {value!r}")
    return float(numbers.flat[0]), float(numbers.flat[-1])


AS_THEY_ARE = Resize(1, 1, scale=1).inverses[0]
"""The inverse where there is no resize."""
