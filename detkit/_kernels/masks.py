"""Masks as spans: (start, stop) runs of foreground, counted down each column, as in COCO."""

import math

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import allocating_helper, helper, kernel


@helper
def span_intersection(a: Array, i: int, a_end: int, b: Array, j: int, b_end: int) -> int:
    """The pixels common to two stretches of spans. No processor could predict the steps."""
    common = 0
    while i < a_end and j < b_end:
        a_stop, b_stop = a[np.uint32(i), 1], b[np.uint32(j), 1]
        common += max(min(a_stop, b_stop) - max(a[np.uint32(i), 0], b[np.uint32(j), 0]), 0)
        i += a_stop <= b_stop
        j += b_stop <= a_stop
    return common


@kernel
def measure_spans(spans: Array, bounds: Array, shapes: Array, boxes: Array, areas: Array) -> None:
    """Each mask's enclosing box and area."""
    for mask in range(len(bounds)):
        own, height = spans[bounds[mask, 0] : bounds[mask, 1]], shapes[mask, 0]
        top, bottom, area, column_start = height, 0, 0, 0
        for index in range(len(own)):
            start, stop = own[index, 0], own[index, 1]
            if start - column_start >= 2 * height:
                column_start = start // height * height
            column_start += height * (start - column_start >= height)
            wraps = stop - column_start > height  # into the next column, so it meets both edges
            top = min(top, 0 if wraps else start - column_start)
            bottom = max(bottom, min(stop - column_start, height))
            area += stop - start
        areas[mask] = area
        if area:
            boxes[mask, 0], boxes[mask, 2] = own[0, 0] // height, (own[-1, 1] - 1) // height + 1
            boxes[mask, 1], boxes[mask, 3] = top, bottom


@kernel
def paint_spans(spans: Array, bounds: Array, out: Array) -> None:
    """Set the foreground in `out`, which is (mask, pixel)."""
    for mask in range(len(bounds)):
        for index in range(bounds[mask, 0], bounds[mask, 1]):
            out[mask, spans[index, 0] : spans[index, 1]].fill(True)


@allocating_helper
def _occupied(pixels: Array) -> tuple[int, int, int, int]:
    """The top, bottom, left and right of the foreground, from one pass at the speed of memory."""
    rows, width = pixels.shape
    in_column = np.empty(width, np.uint8)
    in_column.fill(0)
    top, bottom, left, right = rows, 0, width, 0
    for y in range(rows):
        in_row = np.uint8(0)
        for x in range(width):
            in_column[x] |= pixels[y, x]
            in_row = np.uint8(in_row | pixels[y, x])
        if in_row:
            top, bottom = min(top, y), y + 1
    for x in range(width):
        if in_column[x]:
            left, right = min(left, x), x + 1
    return top, bottom, min(left, right), right


@kernel
def find_spans(pixels: Array, first: int, height: int) -> Array:
    """The span edges of uint8 pixels whose top left is pixel `first` of a mask of this height.

    Spans run down the columns, but memory runs along the rows, so rows are compared: once to count
    each column's edges, and once to note them.
    """
    top, bottom, left, right = _occupied(pixels)
    width = right - left
    inside, changes = np.empty(width, np.uint8), np.empty(width // 8 * 8 + 8, np.uint8)
    cursors = np.empty(width, np.int32)
    inside.fill(0)
    changes.fill(0)
    cursors.fill(0)
    for y in range(top, bottom):
        for x in range(width):
            now = pixels[np.uint64(y), np.uint64(left + x)] != 0
            cursors[x] += 2 * (now > inside[x])
            inside[x] = now
    total = 0
    for x in range(width):
        cursors[x], total, inside[x] = total, total + cursors[x], 0

    edges, eight_changes = np.empty(total, np.int32), changes.view(np.uint64)
    for y in range(top, bottom + 1):
        row, is_real = np.uint64(min(y, bottom - 1)), y < bottom
        for x in range(width):
            now = is_real & (pixels[row, np.uint64(left + x)] != 0)
            changes[x], inside[x] = now != inside[x], now
        for word in range(len(eight_changes)):
            for x in range(8 * word, 8 * word + 8 * (eight_changes[word] != 0)):
                if changes[x]:
                    edges[cursors[x]] = first + (left + x) * height + y
                    cursors[x] += 1
    return edges


@helper
def _pixel_range(low: float, high: float, size: int) -> tuple[int, int]:
    """The pixels p with low <= p < high."""
    return math.ceil(min(max(low, 0.0), size)), math.ceil(min(max(high, 0.0), size))


@kernel
def trace_logits(logits: Array, box: Array, sampling: Array, height: int, width: int) -> Array:
    """The span edges of where coarse logits, enlarged bilinearly, are positive inside the box.

    Pixel p lies at logit `p * sampling[0] + sampling[1]`, by (x, y). Between two rows of logits the
    value is linear, so each edge is solved for, and no pixel is visited.
    """
    left, right = _pixel_range(box[0], box[2], width)
    top, bottom = _pixel_range(box[1], box[3], height)
    last_y, last_x = logits.shape[0] - 1, logits.shape[1] - 1
    first_row = math.floor(min(max(top * sampling[0, 1] + sampling[1, 1], 0.0), last_y))
    last_row = math.ceil(min(max((bottom - 1) * sampling[0, 1] + sampling[1, 1], 0.0), last_y))
    edges = np.empty(max(right - left, 0) * (max(last_row - first_row, 0) + 2), np.int32)
    count = 0
    for x in range(left, right if bottom > top else left):
        at = min(max(x * sampling[0, 0] + sampling[1, 0], 0.0), last_x)
        near, far, weight = np.uint32(math.floor(at)), np.uint32(math.ceil(at)), at - math.floor(at)
        previous, start = 0.0, top
        for row in range(np.uint32(first_row), np.uint32(last_row + 2)):
            value = 0.0  # one step past the last row closes any open span
            if row <= last_row:
                value = logits[row, near] + (logits[row, far] - logits[row, near]) * weight
            if (value > 0) != (previous > 0):
                y = top if row == first_row else bottom
                if first_row < row <= last_row:
                    zero = (row - 1 + previous / (previous - value) - sampling[1, 1]) / sampling[
                        0, 1
                    ]
                    y = min(
                        max(math.floor(zero) + 1 if value > 0 else math.ceil(zero), top), bottom
                    )
                if value > 0:
                    start = y
                elif y > start:
                    edges[count], edges[count + 1] = x * height + start, x * height + y
                    count += 2
            previous = value
    return edges[:count]
