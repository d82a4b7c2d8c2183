"""Find the detections of neighboring tiles that are one object."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.boxes import Box, box_at, intersection, iou
from detkit._kernels.jit import helper, kernel

EDGE_MARGIN = 0.02  # of a tile's side: a box this near a seam may have been cut by it
LEAST_OVERLAP = 0.1  # of two cut pieces: those of a slanting object barely overlap


@helper
def _clipped(box: Box, to: Box) -> Box:
    x1, y1 = max(box[0], to[0]), max(box[1], to[1])
    x2, y2 = max(min(box[2], to[2]), x1), max(min(box[3], to[3]), y1)
    return x1, y1, x2, y2, (x2 - x1) * (y2 - y1)


@helper
def _runs_on(box: Box, tile: Box, neighbor: Box) -> bool:
    """Whether a box reaches an edge of its tile beyond which the neighbor goes on."""
    reaches = False
    for axis in range(2):
        margin = EDGE_MARGIN * (tile[axis + 2] - tile[axis])
        reaches |= (neighbor[axis] < tile[axis]) & (box[axis] <= tile[axis] + margin)
        far = axis + 2
        reaches |= (neighbor[far] > tile[far]) & (box[far] >= tile[far] - margin)
    return reaches


@helper
def _agree(box: Box, other: Box, tile: Box, neighbor: Box, threshold: float) -> bool:
    """Of two boxes clipped to what their tiles share."""
    first_cut, second_cut = _runs_on(box, tile, neighbor), _runs_on(other, neighbor, tile)
    common = intersection(box, other)
    if first_cut and second_cut:
        return bool(common > LEAST_OVERLAP * min(box[4], other[4]))
    if first_cut or second_cut:  # a tip is narrower than the body that contains it
        return bool(common > threshold * min(box[4], other[4]))
    return bool(iou(box, other) > threshold)


@kernel
def seam_pairs(
    boxes: Array,
    classes: Array,
    starts: Array,
    tiles: Array,
    threshold: float,
    out: Array,
) -> int:
    """Fill `out` with (row, row, IoU, either is cut) for boxes that agree where both tiles see.

    Gives the number of pairs, even if `out` is too short for them.
    """
    count = 0
    for tile in range(len(tiles)):
        for neighbor in range(tile + 1, len(tiles) if starts[tile] < starts[tile + 1] else 0):
            here, there = box_at(tiles, tile), box_at(tiles, neighbor)
            shared = _clipped(here, there)
            for i in range(starts[tile], starts[tile + 1] if shared[4] else 0):
                box = _clipped(box_at(boxes, i), shared)
                for j in range(starts[neighbor], starts[neighbor + 1] if box[4] else 0):
                    other = _clipped(box_at(boxes, j), shared)
                    if classes[i] == classes[j] and _agree(box, other, here, there, threshold):
                        if count < len(out):
                            out[count, 0], out[count, 1], out[count, 2] = i, j, iou(box, other)
                            out[count, 3] = _runs_on(box, here, there) | _runs_on(
                                other, there, here
                            )
                        count += 1
    return count


@kernel
def link_pairs(pairs: Array, tile_of: Array, clusters: Array) -> None:
    """Merge the clusters of each pair in turn, unless they hold two detections of one tile.

    `clusters` starts as each row's own number. Members form a ring, so a merge is one swap.
    """
    following = np.empty(len(clusters), np.int64)
    for row in range(len(clusters)):
        following[row] = row
    seen_by = np.empty(tile_of[-1] + 1 if len(tile_of) else 0, np.int64)
    seen_by.fill(-1)
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        clash = False
        for start in (first, second):
            row = start
            while not clash:
                clash = seen_by[tile_of[row]] == pair
                seen_by[tile_of[row]], row = pair, following[row]
                if row == start:
                    break
        if not clash:
            row = second
            while clusters[row] != clusters[first]:
                clusters[row], row = clusters[first], following[row]
            following[first], following[second] = following[second], following[first]
