"""The size of an image, as users give it."""

from detkit._core.arrays import ArrayLike, Shape, as_shape


def as_image_shape(shape: ArrayLike) -> Shape:
    """Also from an image's own `.shape`, with its channels."""
    has_channels = isinstance(shape, tuple | list) and len(shape) == 3 and shape[2] in (1, 3, 4)
    return as_shape(shape[:2] if has_channels else shape, "image_shape")
