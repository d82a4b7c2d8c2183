"""A k-d tree of boxes by center and size, which suits any mix of sizes and any crowding.

Its branches are laid out for all candidates at once, but a node's bounds cover only the boxes that
were entered since. Node `g` is the root of class `g`, and a node's two children are neighbours.
"""

from typing import TypeAlias

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.boxes import Box, box_at, intersection
from detkit._kernels.jit import allocating_helper, helper

LEAF_SIZE = 256
CHILD, AFTER, PARENT, START, STOP = range(5)
"""A node's links, or -1: AFTER is where a walk goes on that skips it. Then its range of points."""
SMALLEST, LARGEST = 4, 5
"""A node's bounds: four of the hull of its boxes, and then their areas."""

Tree: TypeAlias = tuple[Array, Array, Array]
"""The links and the bounds of each node, and the leaf of each candidate."""


@helper
def _link(links: Array, node: int, after: int, parent: int, start: int, stop: int) -> None:
    links[node, CHILD], links[node, AFTER], links[node, PARENT] = -1, after, parent
    links[node, START], links[node, STOP] = start, stop


@helper
def _split(points: Array, order: Array, start: int, stop: int) -> int:
    """Halve the widest of the four ranges, and give the start of the upper half."""
    low = high = box_at(points, start)[:4]
    for at in range(start, stop):
        x, y, width, height, _ = box_at(points, np.uint32(at))
        low = min(low[0], x), min(low[1], y), min(low[2], width), min(low[3], height)
        high = max(high[0], x), max(high[1], y), max(high[2], width), max(high[3], height)
    axis = 0
    for each in range(1, 4):
        if high[each] - low[each] > high[axis] - low[axis]:
            axis = each
    middle = (low[axis] + high[axis]) / 2
    cut = start
    for at in range(start, stop):
        here, there = np.uint32(at), np.uint32(cut)
        cut += points[here, axis] < middle
        order[here], order[there] = order[there], order[here]
        for each in range(4):
            points[here, each], points[there, each] = points[there, each], points[here, each]
    return cut


@allocating_helper
def plan_tree(boxes: Array, rows: Array, groups: Array, group_count: int) -> Tree:
    points, order = np.empty((len(rows), 4), boxes.dtype), np.empty(len(rows), np.int32)
    links = np.empty((group_count + 2 * len(rows), 5), np.int32)
    for root in range(group_count):
        links[root, STOP] = 0
    for index in range(len(rows)):
        links[groups[rows[index]] if len(groups) else 0, STOP] += 1
    start = 0
    for root in range(group_count):
        size = links[root, STOP]
        _link(links, root, -1, -1, start, start)
        start += size
    for index in range(len(rows)):
        root = groups[rows[index]] if len(groups) else 0
        at = links[root, STOP]
        order[at], links[root, STOP] = index, at + 1
        x1, y1, x2, y2, _ = box_at(boxes, rows[index])
        points[at, 0], points[at, 1] = (x1 + x2) / 2, (y1 + y2) / 2
        points[at, 2], points[at, 3] = x2 - x1, y2 - y1

    leaves, node, count = np.empty(len(rows), np.int32), 0, group_count
    while node < count:
        start, stop = links[node, START], links[node, STOP]
        cut = _split(points, order, start, stop) if stop - start > LEAF_SIZE else start
        if start < cut < stop:
            links[node, CHILD] = count
            _link(links, count, count + 1, node, start, cut)
            _link(links, count + 1, links[node, AFTER], node, cut, stop)
            count += 2
        else:
            for at in range(start, stop):
                leaves[order[at]] = node
        node += 1

    bounds = np.empty((count, 6), boxes.dtype)
    for node in range(count):
        bounds[node, 0] = bounds[node, 1] = bounds[node, SMALLEST] = np.inf
        bounds[node, 2] = bounds[node, 3] = bounds[node, LARGEST] = -np.inf
    return links, bounds, leaves


@helper
def enter(tree: Tree, leaf: int, box: Box) -> None:
    links, bounds, _ = tree
    node = leaf
    while node >= 0:
        at = np.uint32(node)
        bounds[at, 0], bounds[at, 1] = min(bounds[at, 0], box[0]), min(bounds[at, 1], box[1])
        bounds[at, 2], bounds[at, 3] = max(bounds[at, 2], box[2]), max(bounds[at, 3], box[3])
        bounds[at, SMALLEST] = min(bounds[at, SMALLEST], box[4])
        bounds[at, LARGEST] = max(bounds[at, LARGEST], box[4])
        node = links[at, PARENT]


@helper
def next_leaf(tree: Tree, node: int, box: Box, threshold: float) -> int:
    """From `node` on, the first leaf that may hold a box of IoU above `threshold`; or -1."""
    links, bounds, _ = tree
    while node >= 0:
        at = np.uint32(node)
        hull = bounds[at, 0], bounds[at, 1], bounds[at, 2], bounds[at, 3], bounds[at, LARGEST]
        common = min(intersection(box, hull), min(box[4], hull[4]))
        if not common > threshold * (box[4] + max(bounds[at, SMALLEST] - common, 0.0)):
            node = links[at, AFTER]
        elif links[at, CHILD] < 0:
            break
        else:
            node = links[at, CHILD]
    return node
