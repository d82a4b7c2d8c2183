"""Exact areas of simple polygons, convex or not.

A polygon is the signed sum of the trapezoids under its edges, so the intersection of two is the
signed sum of their trapezoids' intersections. Unlike clipping, that has no special cases: shared
edges and corners change nothing.
"""

import math

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array
from detkit._kernels.jit import allocating_helper, helper, kernel

WIDEST_ANGLE = 4 * math.pi  # beyond this, angles are surely in degrees
LANES = 32  # pairs that are measured side by side

Edge = tuple[float, float, float, float]
"""x1, y1, x2, y2."""
Slope = tuple[float, float, float, float]
"""An edge as x1, y1, x2 and its slope."""
Frame = tuple[float, float, float, float, float, float]
"""A rectangle at any angle: center, cosine and sine, and half its length and width."""


@helper
def _edge(corners: Array, polygon: int, index: int, x: float, y: float) -> Edge:
    """An edge, relative to a point nearby so that far-off coordinates lose no precision."""
    following = index + 1 if index + 1 < corners.shape[1] else 0
    at, here, there = np.uint32(polygon), np.uint32(index), np.uint32(following)
    return (
        corners[at, here, 0] - x,
        corners[at, here, 1] - y,
        corners[at, there, 0] - x,
        corners[at, there, 1] - y,
    )


@helper
def _under_both(p: Slope, q: Slope) -> float:
    """The signed area under the lower of two edges, where both have one. It has no branches."""
    left = max(min(p[0], p[2]), min(q[0], q[2]))
    width = max(min(max(p[0], p[2]), max(q[0], q[2])) - left, 0.0)
    p_left, q_left = p[1] + (left - p[0]) * p[3], q[1] + (left - q[0]) * q[3]
    p_right, q_right = p_left + width * p[3], q_left + width * q[3]
    # Where the edges cross, a triangle lies above the chord.
    crossing = max((q_left - p_left) * (p_right - q_right), 0.0)
    triangle = crossing / (abs(p_left - q_left) + abs(p_right - q_right) + 1e-300)
    area = (min(p_left, q_left) + min(p_right, q_right) + triangle) / 2 * width
    return area * math.copysign(1.0, (p[2] - p[0]) * (q[2] - q[0]))


@helper
def polygon_intersection(a: Array, i: int, b: Array, j: int) -> float:
    """Of two polygons' `edges`. Heights count from a nearby corner, to keep their precision."""
    i, j = np.uint32(i), np.uint32(j)  # type: ignore[assignment]
    base, total = a[i, 0, 1], 0.0
    for first in range(a.shape[1]):
        p = a[i, first, 0], a[i, first, 1] - base, a[i, first, 2], a[i, first, 3]
        for second in range(b.shape[1]):
            total += _under_both(
                p, (b[j, second, 0], b[j, second, 1] - base, b[j, second, 2], b[j, second, 3])
            )
    return abs(total)


@helper
def _lay_out(edges: Array, i: int, base: float, lanes: Array, lane: int) -> None:
    for edge in range(edges.shape[1]):
        for field in range(4):
            value = edges[np.uint32(i), edge, field] - (base if field == 1 else 0.0)
            lanes[np.uint64((4 * edge + field) * LANES + lane)] = value


@helper
def _in_lane(edge: Array, lane: int) -> Slope:
    return edge[lane], edge[LANES + lane], edge[2 * LANES + lane], edge[3 * LANES + lane]


@allocating_helper
def polygon_intersections(a: Array, a_rows: Array, b: Array, b_rows: Array, pairs: Array) -> Array:
    """`polygon_intersection` of these `pairs` of rows, one in each lane of a vector."""
    totals, step = np.zeros(len(pairs)), 4 * LANES
    ours, theirs = np.empty(a.shape[1] * step), np.empty(b.shape[1] * step)
    for start in range(0, len(totals), LANES):
        sums = totals[start : start + LANES]
        for lane in range(len(sums)):
            i, j = a_rows[pairs[start + lane]], b_rows[pairs[start + lane]]
            _lay_out(a, i, a[i, 0, 1], ours, lane)
            _lay_out(b, j, a[i, 0, 1], theirs, lane)
        for first in range(a.shape[1]):
            for second in range(b.shape[1]):
                p, q = ours[first * step :], theirs[second * step :]
                for lane in range(len(sums)):
                    sums[lane] += _under_both(_in_lane(p, lane), _in_lane(q, lane))
    for pair in range(len(totals)):
        totals[pair] = abs(totals[pair])
    return totals


@helper
def frame_of(edges: Array, i: int) -> Frame:
    """The rectangle around a polygon along its longest edge, a little wide to cover rounding."""
    longest, across, down = 0.0, 1.0, 0.0
    for index in range(edges.shape[1]):
        dx, dy = (
            edges[i, index, 0] - edges[i, index - 1, 0],
            edges[i, index, 1] - edges[i, index - 1, 1],
        )
        if dx * dx + dy * dy > max(longest, 1e-200):
            longest, across, down = dx * dx + dy * dy, dx, dy
    length = math.sqrt(across * across + down * down)
    cos, sin, x, y = across / length, down / length, edges[i, 0, 0], edges[i, 0, 1]
    back = front = left = right = 0.0
    for index in range(1, edges.shape[1]):
        dx, dy = edges[i, index, 0] - x, edges[i, index, 1] - y
        back, front = min(back, dx * cos + dy * sin), max(front, dx * cos + dy * sin)
        left, right = min(left, dy * cos - dx * sin), max(right, dy * cos - dx * sin)
    along, aside = (back + front) / 2, (left + right) / 2
    spare = 1e-12 * (abs(x) + abs(y) + front - back + right - left)
    x, y = x + along * cos - aside * sin, y + along * sin + aside * cos
    return x, y, cos, sin, front - along + spare, right - aside + spare


@helper
def may_share(a: Frame, b: Frame, area: float) -> bool:
    """Whether two frames could have so much in common. It has no branches.

    They cannot if one lies beside the other, or if two endless strips of their widths and angles
    cross in less.
    """
    cos, sin = abs(a[2] * b[2] + a[3] * b[3]), abs(a[2] * b[3] - a[3] * b[2])
    dx, dy = b[0] - a[0], b[1] - a[1]
    return (
        (abs(dy * a[2] - dx * a[3]) <= a[5] + b[5] * cos + b[4] * sin)
        & (abs(dy * b[2] - dx * b[3]) <= b[5] + a[5] * cos + a[4] * sin)
        & (4 * a[5] * b[5] >= area * sin)
    )


@helper
def _side(edge: Edge, x: float, y: float) -> float:
    """Which side of an edge a point is on; 0 within rounding."""
    across, down = (edge[2] - edge[0]) * (y - edge[1]), (edge[3] - edge[1]) * (x - edge[0])
    return 0.0 if abs(across - down) <= 1e-6 * (abs(across) + abs(down)) else across - down


@kernel
def measure_polygons(corners: Array, boxes: Array, areas: Array, edges: Array) -> None:
    """Each polygon's enclosing box; its area, or NaN if it crosses itself; and its edges, as the
    first corner's x and y, the second's x, and the slope."""
    for i in range(len(corners)):
        x, y = corners[i, 0, 0], corners[i, 0, 1]
        left, top, right, bottom, twice_area = x, y, x, y, 0.0
        for index in range(corners.shape[1]):
            p = _edge(corners, i, index, x, y)
            edges[i, index, 0], edges[i, index, 1] = corners[i, index, 0], corners[i, index, 1]
            edges[i, index, 2] = corners[i, index + 1 - corners.shape[1], 0]
            edges[i, index, 3] = (p[3] - p[1]) / (p[2] - p[0]) if abs(p[2] - p[0]) > 1e-100 else 0.0
            twice_area += p[0] * p[3] - p[2] * p[1]
            left, right = min(left, corners[i, index, 0]), max(right, corners[i, index, 0])
            top, bottom = min(top, corners[i, index, 1]), max(bottom, corners[i, index, 1])
            for other in range(index - 1):
                q = _edge(corners, i, other, x, y)
                if _side(p, q[0], q[1]) * _side(p, q[2], q[3]) < 0 and (
                    _side(q, p[0], p[1]) * _side(q, p[2], p[3]) < 0
                ):
                    twice_area = np.nan
        boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3] = left, top, right, bottom
        is_flat = abs(twice_area) < 1e-11 * (right - left) * (bottom - top)
        areas[i] = 0.0 if is_flat else abs(twice_area) / 2


@kernel
def rectangle_corners(rotated: Array, out: Array) -> bool:
    """From center, size and angle, in the order top left, top right, bottom right, bottom left.

    Says whether all numbers are in range; as with `all_sound`, the caller says why not.
    """
    sound = True
    for i in range(len(rotated)):
        for axis in range(2):
            sound &= abs(rotated[i, axis]) < MAX_COORDINATE
            sound &= 0 <= rotated[i, 2 + axis] < MAX_COORDINATE
        sound &= abs(rotated[i, 4]) <= WIDEST_ANGLE
        cos, sin = math.cos(rotated[i, 4]), math.sin(rotated[i, 4])
        for corner in range(4):
            across = rotated[i, 2] * (0.5 if 1 <= corner <= 2 else -0.5)
            down = rotated[i, 3] * (0.5 if corner >= 2 else -0.5)
            out[i, corner, 0] = rotated[i, 0] + (across * cos - down * sin)
            out[i, corner, 1] = rotated[i, 1] + (across * sin + down * cos)
    return sound
