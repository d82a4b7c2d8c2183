"""Windows over an image."""

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_floats, as_image_shape, as_shape
from detkit._core.errors import InputError

MAX_WINDOWS = 50_000_000


def sliding_windows(
    image_shape: ArrayLike,
    size: ArrayLike,
    stride: ArrayLike,
    *,
    scales: ArrayLike = (1.0,),
    cover: bool = True,
) -> Array:
    """Lay windows or tiles over an image.

    Args:
        image_shape: The image's (height, width), in pixels.
        size: A window's (height, width), in pixels, or one number for both.
        stride: The (vertical, horizontal) step, in pixels, or one number for both.
        scales: The factors by which the image is resized before the window slides. 0.5 doubles
            `size` and `stride` in the image's own pixels.
        cover: Add a last window flush with each far edge, and cut windows that are too large for
            the image. False gives only whole strides, as in a convolution.

    Returns:
        (N, 4) int64 corners in the image's pixels: by scale, then y, then x.

    Raises:
        InputError: If a size, stride or scale is not positive, or there would be too many windows.
    """
    image, factors = as_image_shape(image_shape), as_floats(scales, "scales").ravel()
    if not len(factors) or not ((factors > 1e-6) & (factors < 1e6)).all():
        raise InputError(f"scales must be positive numbers; got {scales!r}")
    size, stride = as_shape(size, "size"), as_shape(stride, "stride")
    if (np.prod(np.divide(image, stride)) * factors**2).sum() > MAX_WINDOWS:
        raise InputError(f"that makes more than {MAX_WINDOWS:,} windows: use a larger stride")
    levels = []
    for factor in factors.tolist():
        (top, bottom), (left, right) = (
            _spans(*axis, factor, cover) for axis in zip(image, size, stride, strict=True)
        )
        windows = np.empty((len(top), len(left), 4), np.int64)
        windows[..., 0], windows[..., 2] = left, right
        windows[..., 1], windows[..., 3] = top[:, None], bottom[:, None]
        levels.append(windows.reshape(-1, 4))
    return levels[0] if len(levels) == 1 else np.concatenate(levels)


def _spans(extent: int, size: int, stride: int, factor: float, cover: bool) -> tuple[Array, Array]:
    length, step = max(round(size / factor), 1), max(stride / factor, 1)
    length = min(length, extent) if cover else length
    starts = np.arange(0, extent - length + 0.5, step).round()
    if cover and starts[-1] < extent - length:
        starts = np.append(starts, extent - length)
    return starts, starts + length
