"""Boundary IoU (Cheng et al., 2021) on spans, without ever drawing a pixel."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.masks import span_intersection
from detkit._kernels.shapes import Shapes


@helper
def _erode_columns(spans: Array, height: int, depth: int, out: Array) -> int:
    """Take `depth` pixels off both ends of each run, within each column. Gives how many remain."""
    count, index, column_end = 0, 0, 0
    while index < len(spans):
        start, stop = int(spans[index, 0]), int(spans[index, 1])
        index += 1
        while index < len(spans) and spans[index, 0] == stop:  # RLE may hold runs of no length
            stop, index = int(spans[index, 1]), index + 1
        while start < stop:
            if start >= column_end:
                is_next = start < column_end + height  # which spares a division
                column_end = column_end + height if is_next else (start // height + 1) * height
            end = min(stop, column_end)
            out[count, 0], out[count, 1] = start + depth, end - depth
            count += end - start > 2 * depth
            start = end
    return count


@helper
def _keep_repeated(spans: Array, count: int, shift: int, out: Array) -> int:
    """The pixels that are also set `shift` further on."""
    kept = i = j = 0
    while i < count and j < count:
        stop, other_stop = spans[np.uint32(i), 1], spans[np.uint32(j), 1] - shift
        low, high = (
            max(spans[np.uint32(i), 0], spans[np.uint32(j), 0] - shift),
            min(stop, other_stop),
        )
        out[np.uint32(kept), 0], out[np.uint32(kept), 1] = low, high
        kept += high > low
        i += stop <= other_stop
        j += other_stop <= stop
    return kept


@helper
def _erode(spans: Array, height: int, depth: int, out: Array, spare: Array) -> tuple[int, int]:
    """By a square of side `2 * depth + 1`. Gives the number of spans in `out`, and their area.

    Each step doubles the number of neighboring columns that a pixel must be set in.
    """
    count, width, is_in_out = _erode_columns(spans, height, depth, out), 1, True
    while count and width <= 2 * depth:
        step = min(width, 2 * depth + 1 - width)
        if is_in_out:
            count = _keep_repeated(out, count, step * height, spare)
        else:
            count = _keep_repeated(spare, count, step * height, out)
        width, is_in_out = width + step, not is_in_out
    area = 0
    for index in range(count):
        for end in range(2):
            out[index, end] = (out[index, end] if is_in_out else spare[index, end]) + depth * height
        area += out[index, 1] - out[index, 0]
    return count, area


@kernel
def boundary_ious(
    a: Shapes, b: Shapes, a_rows: Array, b_rows: Array, heights: Array, depths: Array, out: Array
) -> None:
    """The IoU of each pair's bands, which are the masks less their eroded cores."""
    room = 1
    for pair in range(len(out)):
        for shapes, row in ((a, a_rows[pair]), (b, b_rows[pair])):
            # Each column cuts a span at most once, and no step gives more than one for each gap.
            spans = shapes.bounds[row, 1] - shapes.bounds[row, 0]
            columns = int(shapes.boxes[row, 2] - shapes.boxes[row, 0])
            most = min((spans + columns) * (2 * depths[pair] + 1), int(shapes.areas[row]))
            room = max(room, most + 1)
    cores = np.empty((3, room, 2), np.int32)
    a_core, b_core, spare = cores[0], cores[1], cores[2]

    for pair in range(len(out)):
        i, j, height, depth = a_rows[pair], b_rows[pair], heights[pair], depths[pair]
        ours, theirs = (
            a.spans[a.bounds[i, 0] : a.bounds[i, 1]],
            b.spans[b.bounds[j, 0] : b.bounds[j, 1]],
        )
        a_count, a_area = _erode(ours, height, depth, a_core, spare)
        b_count, b_area = _erode(theirs, height, depth, b_core, spare)
        common = (
            span_intersection(ours, 0, len(ours), theirs, 0, len(theirs))
            - span_intersection(ours, 0, len(ours), b_core, 0, b_count)
            - span_intersection(a_core, 0, a_count, theirs, 0, len(theirs))
            + span_intersection(a_core, 0, a_count, b_core, 0, b_count)
        )
        out[pair] = common / max(a.areas[i] - a_area + b.areas[j] - b_area - common, 1)
