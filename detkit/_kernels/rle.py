"""COCO's three codings of a mask, read into spans with the very pixels that pycocotools gives.

Each kernel fills `edges` with every mask's starts and stops, and `ends` with where each mask's
edges end. Decoding here and not through pycocotools' Python calls is many times faster.
"""

import math

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import allocating_helper, helper, kernel
from detkit._kernels.sorting import best_first

FEW_CROSSINGS = 32  # of one column, which are then sorted by insertion
FINE = 5  # COCO traces outlines on a grid this much finer than the pixels


@kernel
def unpack_counts(text: Array, text_ends: Array, counts: Array, ends: Array) -> None:
    """Compressed counts: five bits a character, each from the fourth on relative to two before."""
    at = total = 0
    for mask in range(len(text_ends)):
        first, value, shift = total, 0, 0
        while at < text_ends[mask]:
            code = int(text[np.uint64(at)] - np.int64(48))
            value, shift, at = value | (code & 31) << shift, min(shift + 5, 55), at + 1
            if not code & 32:
                value -= (code >> 4 & 1) << shift  # the last character carries the sign
                if total - first > 2:
                    value += counts[np.uint64(total - 2)]
                counts[np.uint64(total)] = value if 0 <= value < 2**31 and 0 <= code < 64 else -1
                total, value, shift = total + 1, 0, 0
        ends[mask] = total


@kernel
def counts_to_edges(counts: Array, ends: Array, pixel_counts: Array) -> int:
    """In place, from runs of background and foreground. Gives the first mask not filled, or -1."""
    first = total = 0
    for mask in range(len(ends)):
        position, is_sound, stop = 0, True, ends[mask]
        for index in range(first, stop):
            count = counts[np.uint64(index)]
            position, is_sound = position + count, is_sound & (count >= 0)
            counts[np.uint64(total + index - first)] = position
        if not is_sound or position != pixel_counts[mask]:
            return mask
        total += (stop - first) & ~1  # a last run of background ends no span
        first, ends[mask] = stop, total
    return -1


@helper
def _fine(coordinate: float) -> int:
    return int(FINE * coordinate + 0.5)


@helper
def _height_at(x: int, x0: int, y0: int, x1: int, y1: int) -> int:
    """The upper of the two fine points between which an edge passes from column x to x + 1."""
    if abs(x1 - x0) >= abs(y1 - y0):
        if x0 > x1:
            x0, y0, x1, y1 = x1, y1, x0, y0
        slope = (y1 - y0) / (x1 - x0)
        return min(int(y0 + slope * (x - x0) + 0.5), int(y0 + slope * (x + 1 - x0) + 0.5))
    if y0 > y1:
        x0, y0, x1, y1 = x1, y1, x0, y0
    slope = (x1 - x0) / (y1 - y0)
    step = max(int((x + 0.5 - x0) / slope) - 1, 0)  # solved for, then settled by COCO's rounding
    while (int(x0 + slope * (step + 1) + 0.5) > x) != (slope > 0):
        step += 1
    return y0 + step


@helper
def _columns_crossed(x0: int, x1: int, width: int) -> tuple[int, int]:
    """The pixel columns whose centers, between fine columns 5k + 2 and 5k + 3, an edge passes."""
    first = max((min(x0, x1) + 2) // FINE, 0)
    return first, max(min((max(x0, x1) + 2) // FINE, width), first)


@helper
def _corner_pair(points: Array, start: int, stop: int, at: int) -> tuple[int, int, int, int]:
    following = at + 2 if at + 2 < stop else start
    x0, y0 = _fine(points[at]), _fine(points[at + 1])
    return x0, y0, _fine(points[following]), _fine(points[following + 1])


@kernel
def count_crossings(
    points: Array, point_ends: Array, polygon_ends: Array, shapes: Array, out: Array
) -> None:
    """How often each mask's outlines pass a column's center: the most edges that it can have."""
    for mask in range(len(out)):
        out[mask] = 0
        for polygon in range(polygon_ends[mask], polygon_ends[mask + 1]):
            start, stop = point_ends[polygon], point_ends[polygon + 1]
            for at in range(start, stop, 2):
                x0, _, x1, _ = _corner_pair(points, start, stop, at)
                first, last = _columns_crossed(x0, x1, shapes[mask, 1])
                out[mask] += last - first


@allocating_helper
def _by_place(places: Array, columns: Array) -> Array:
    """As `best_first`. A column is crossed only a few times, so counting them does most of it."""
    left, right = 2**31, 0
    for column in columns:
        left, right = min(left, column), max(right, column)
    if not 0 <= right - left <= len(columns):
        return best_first(places)
    starts = np.zeros(right - left + 2, np.int32)
    for column in columns:
        starts[np.uint64(column - left + 1)] += 1
    for column in range(1, len(starts)):
        if starts[column] > FEW_CROSSINGS:
            return best_first(places)
        starts[column] += starts[column - 1]
    order = np.empty(len(columns), np.int32)
    for crossing in range(len(columns)):
        slot = np.uint64(columns[crossing] - left)
        order[np.uint32(starts[slot])] = crossing
        starts[slot] += 1
    for done in range(1, len(order)):
        at, moved = done, order[done]
        while at and places[np.uint32(order[at - 1])] < places[np.uint32(moved)]:
            order[at], at = order[at - 1], at - 1
        order[at] = moved
    return order


@kernel
def polygons_to_edges(
    points: Array,
    point_ends: Array,
    polygon_ends: Array,
    shapes: Array,
    crossings: Array,
    edges: Array,
    ends: Array,
) -> None:
    """A mask is the union of its polygons, each filled by the even-odd rule down every column."""
    is_inside = np.empty(len(point_ends), np.bool_)
    is_inside.fill(False)
    total = 0
    for mask in range(len(ends)):
        height, count = shapes[mask, 0], 0
        places, owners = np.empty(crossings[mask], np.float64), np.empty(crossings[mask], np.int32)
        columns = np.empty(crossings[mask], np.int32)
        for polygon in range(polygon_ends[mask], polygon_ends[mask + 1]):
            start, stop = point_ends[polygon], point_ends[polygon + 1]
            for at in range(start, stop, 2):
                x0, y0, x1, y1 = _corner_pair(points, start, stop, at)
                first, last = _columns_crossed(x0, x1, shapes[mask, 1])
                for column in range(first, last):
                    y = (_height_at(FINE * column + 2, x0, y0, x1, y1) + 0.5) / FINE - 0.5
                    # Negated, as the sort puts the highest first.
                    places[count] = -(column * height + math.ceil(min(max(y, 0.0), height)))
                    owners[count], columns[count] = polygon, column
                    count += 1
        depth, first_edge = 0, total
        for crossing in _by_place(places, columns):
            place, polygon, was_inside = -places[crossing], owners[crossing], depth > 0
            is_inside[polygon] = not is_inside[polygon]
            depth += 1 if is_inside[polygon] else -1
            if was_inside != (depth > 0):
                is_undone = total > first_edge and edges[total - 1] == place
                edges[total] = place
                total += -1 if is_undone else 1
        ends[mask] = total
