"""Rotated boxes and other polygons."""

from typing import NoReturn

import numpy as np

from detkit._core.arrays import FLOAT64, MAX_COORDINATE, Array, ArrayLike, as_floats, check_finite
from detkit._core.errors import InputError
from detkit._kernels import polygons as kernels
from detkit._kernels.shapes import POLYGONS, Shapes

MAX_CORNERS = 1000  # the work for a pair grows with the product of their corners


def to_polygons(shapes: ArrayLike, name: str = "boxes") -> Array:
    """Convert rotated boxes or polygons to corners.

    Args:
        shapes: (N, 5) rotated boxes, as center x, center y, width, height and angle in radians,
            clockwise on the screen; or polygons, as (N, K, 2) or (N, 2K) corners.
        name: What error messages call `shapes`.

    Returns:
        (N, K, 2) float64 corners, as (x, y). K is 4 for rotated boxes.

    Raises:
        InputError: If the shape is wrong, a number is not finite, a size is negative, or an angle
            is too large to be in radians.
    """
    given = as_floats(shapes, name).astype(FLOAT64, copy=False)
    if given.ndim == 2 and given.shape[1] == 5:
        if not kernels.rectangle_corners(given, corners := np.empty((len(given), 4, 2))):
            _refuse_rotated(given, name)
        return corners
    check_finite(np.atleast_1d(given), name, MAX_COORDINATE)
    if given.shape == (0,):
        return np.empty((0, 4, 2))
    if given.ndim == 2 and given.shape[1] % 2 == 0:
        given = given.reshape(len(given), given.shape[1] // 2, 2)
    if given.ndim != 3 or given.shape[2] != 2 or not 3 <= given.shape[1] <= MAX_CORNERS:
        raise InputError(
            f"{name} must be (N, 5) centers, sizes and angles, or (N, K, 2) polygons of 3 to "
            f"{MAX_CORNERS} corners; got shape {np.shape(shapes)}"
        )
    return given


def _refuse_rotated(rotated: Array, name: str) -> NoReturn:
    check_finite(rotated, name, MAX_COORDINATE)
    if (sides := rotated[:, 2:4].min(axis=1)).min() < 0:
        raise InputError(f"{name} of row {sides.argmin()} has a negative size")
    widest = np.abs(rotated[:, 4]).max()
    raise InputError(f"the angles of {name} must be in radians; got {widest:g}")


def rectangles(rotated: Array) -> Array:
    corners = np.empty((len(rotated), 4, 2))
    kernels.rectangle_corners(rotated, corners)
    return corners


def to_rotated_boxes(polygons: ArrayLike) -> Array:
    """For each polygon, find the smallest enclosing box that lies along its first edge.

    Args:
        polygons: (N, K, 2) or (N, 2K) corners.

    Returns:
        (N, 5): center x, center y, width, height and angle in radians, clockwise on the screen.

    Raises:
        InputError: If the shape is wrong, or a number is not finite.
    """
    corners = to_polygons(polygons, "polygons")
    points = corners[..., 0] + 1j * corners[..., 1]
    angles = np.angle(points[:, 1] - points[:, 0])
    upright = points * np.exp(-1j * angles)[:, None]
    low, high = (f(upright.real, 1) + 1j * f(upright.imag, 1) for f in (np.min, np.max))
    centers, sizes = (low + high) / 2 * np.exp(1j * angles), high - low
    return np.column_stack([centers.real, centers.imag, sizes.real, sizes.imag, angles])


def measure(corners: Array, name: str = "polygon") -> Shapes:
    boxes, areas = np.empty((len(corners), 4)), np.empty(len(corners))
    edges = np.empty((*corners.shape[:2], 4))
    kernels.measure_polygons(np.ascontiguousarray(corners), boxes, areas, edges)
    if (crossed := np.isnan(areas)).any():
        raise InputError(
            f"{name} of row {crossed.argmax()} crosses itself: list its corners in order around it"
        )
    return Shapes(POLYGONS, boxes, areas, edges=edges)
