"""How a model expects its images."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from detkit._core.arrays import Array, Shape, as_floats, as_shape
from detkit._core.errors import InputError, check_choice, option
from detkit.postprocessing.resize import Resize

PerChannel: TypeAlias = float | tuple[float, ...]
LARGEST_STRIDE = 32
MAX_INPUT_PIXELS = 8192**2  # a float tensor of 800 MB


def _warp(image: Shape, target: Shape) -> Resize:
    """NanoDet's: centered without rounding, and mapping pixel corners, not their centers."""
    gain = min(target[0] / image[0], target[1] / image[1])
    return Resize(image, target, gain, (np.subtract(target, np.multiply(image, gain))) / 2)


def _pad(image: Shape, _target: Shape) -> Resize:
    return Resize(image, [-(-side // LARGEST_STRIDE) * LARGEST_STRIDE for side in image], 1)


RESIZES: dict[str, Callable[[Shape, Shape], Resize]] = {
    "letterbox": Resize.letterbox,
    "top-left": partial(Resize.letterbox, centered=False),
    "stretch": Resize.stretch,
    "warp": _warp,
    "pad": _pad,
}
NORMALIZATIONS: dict[str, dict[str, Any]] = {
    "bytes": {"scale": 1, "mean": 0, "std": 1},
    "unit": {"scale": 1 / 255, "mean": 0, "std": 1},
    "signed": {"scale": 1, "mean": 127.5, "std": 127.5},
    "imagenet": {"scale": 1 / 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How an image becomes a model's input: resize, pad, then (pixel * scale - mean) / std."""

    input_shape: Shape | None = None
    """The network's (height, width). Only the resize "pad" goes without."""
    resize: str = "stretch"
    """How the image is fitted: "letterbox", "top-left", "stretch", NanoDet's "warp", or "pad" to a
    multiple of 32.
    """
    fill: PerChannel = 114
    """The padding's pixel value."""
    channel_order: str = "rgb"
    """The tensor's channels: "rgb", "bgr" or "gray"."""
    scale: PerChannel = 1 / 255
    """What pixels are multiplied by."""
    mean: PerChannel = 0
    """What is then subtracted, in the tensor's order of channels."""
    std: PerChannel = 1
    """What the difference is divided by."""
    layout: str = "nchw"
    """The tensor's order of axes: "nchw" or "nhwc"."""
    dtype: Any = "float32"
    """The tensor's type."""
    input_quantization: tuple[float, int] | None = None
    """The (scale, zero point) of an integer input."""
    exif: bool = True
    """Whether files are turned as their EXIF tag says."""

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            name: _per_channel(getattr(self, name), name)
            for name in ("fill", "scale", "mean", "std")
        }
        for name in ("resize", "channel_order", "layout"):
            checked[name] = str(getattr(self, name)).lower()
        if self.input_shape is not None:
            checked["input_shape"] = as_shape(self.input_shape, "input_shape")
        vars(self).update(checked)
        check_choice(option("resize").rstrip("="), self.resize, RESIZES)

    def __str__(self) -> str:
        size = "{}x{}".format(*self.input_shape) if self.input_shape else "a multiple of 32"
        fill = "" if self.resize == "stretch" else f" with fill {spelled(self.fill)}"
        steps = [
            f"{name} {spelled(value)}"
            for name, plain in NORMALIZATIONS["bytes"].items()
            if (value := getattr(self, name)) != plain
        ]
        tensor = f"{self.layout.upper()} {np.dtype(self.dtype)}"
        if self.input_quantization:
            tensor += " (step {:g}, zero point {:g})".format(*self.input_quantization)
        pixels = ", ".join(steps) or "pixels 0 to 255"
        return f"{self.resize} to {size}{fill}, {self.channel_order.upper()}, {pixels}, {tensor}"

    def for_input(self, shape: Shape | None) -> "Recipe":
        """With this input size. A family that pads to any size fits its images into a fixed one."""
        rule = "top-left" if shape and self.resize == "pad" else self.resize
        return replace(self, input_shape=shape, resize=rule)

    def fit(self, image_shape: Shape) -> Resize:
        """Work out how an image is resized.

        Args:
            image_shape: The image's (height, width), in pixels.

        Returns:
            The resize, which also maps boxes between the image and the input.
        """
        return _fit(self.resize, image_shape, self.input_shape or image_shape)

    def new_tensor(self, batch_size: int, input_shape: Shape) -> Array:
        """An input for so many images, not yet filled."""
        check_input_size(input_shape)
        channels = 1 if self.channel_order == "gray" else 3
        shape = (channels, *input_shape) if self.layout == "nchw" else (*input_shape, channels)
        return np.empty((batch_size, *shape), self.dtype)

    def write(self, image: Array, out: Array, threads: bool = True) -> None:
        """Fill one image's part of an input."""
        resize = self.fit(image.shape[:2])
        if self.resize == "warp":
            image = self._warped(image, resize)
            resize = _fit("stretch", resize.input_shape, resize.input_shape)
        resize.to_tensor(
            image,
            out,
            fill=self.fill,
            channel_order=self.channel_order,
            scale=self.scale,
            mean=self.mean,
            std=self.std,
            layout=self.layout,
            quantization=self.input_quantization,
            threads=threads,
        )

    def _warped(self, image: Array, resize: Resize) -> Array:
        """OpenCV's warp works in floats, unlike its resize, and blends the padding into the
        edge."""
        fill = np.atleast_1d(self.fill)[:: -1 if self.channel_order == "bgr" else 1]
        fill = fill if image.ndim == 3 else fill.mean()
        framed = np.empty((image.shape[0] + 2, image.shape[1] + 2, *image.shape[2:]), np.float32)
        framed[[0, -1]] = framed[:, [0, -1]] = fill
        framed[1:-1, 1:-1] = image
        return _framed_warp(resize).apply(framed, fill).round().astype(image.dtype)


@lru_cache(256)
def _fit(rule: str, image_shape: Shape, input_shape: Shape) -> Resize:
    return RESIZES[rule](image_shape, input_shape)


@lru_cache(256)
def _framed_warp(resize: Resize) -> Resize:
    """`Resize` maps the centers of pixels, and a warp their corners."""
    gain = resize.scale[0]
    pad = np.add(resize.pad, (1 - gain) / 2 - gain)
    return Resize(np.add(resize.image_shape, 2), resize.input_shape, gain, pad)


def check_input_size(shape: Shape) -> None:
    if shape[0] * shape[1] > MAX_INPUT_PIXELS:
        raise InputError(
            f"an input of {shape[0]} x {shape[1]} is over the limit of 8192 x 8192: choose a "
            f"smaller {option('input_shape')}, or {option('tile')}"
        )


def _per_channel(value: Any, name: str) -> PerChannel:
    numbers = as_floats(value, name).ravel().tolist()
    if len(numbers) not in (1, 3) or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be a number, or one for each of 3 channels; got {value!r}")
    return numbers[0] if len(set(numbers)) == 1 else tuple(numbers)


def spelled(value: object) -> str:
    """As the command line takes it."""
    if isinstance(value, tuple):
        return ",".join(map(spelled, value))
    if isinstance(value, float):
        return "1/255" if abs(value * 255 - 1) < 1e-6 else f"{value:g}"
    return str(value)
