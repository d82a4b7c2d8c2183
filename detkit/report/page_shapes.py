"""Boxes, masks, polygons and keypoints as whole numbers, which `web/shapes.js` draws."""

import numpy as np

from detkit._core.arrays import Array
from detkit._core.ragged import Ragged
from detkit.tables.base import Table
from detkit.tables.shapes import COLUMN_OF

STEPS = 4  # in a pixel
FARTHEST = 2**26  # steps; whatever lies further out is drawn there
MOST_SHAPE_NUMBERS = 2_000_000  # for each table: about 2 MB, or 6,000 of COCO's masks


def _in_steps(values: Array) -> Array:
    steps: Array = np.rint(values * STEPS).clip(-FARTHEST, FARTHEST).astype(np.int32)
    return steps


def drawn_columns(table: Table, rows: Array, scales: Array, iou_type: str) -> dict[str, Array]:
    """Of these rows, whose (x, y) the `scales` turn into pixels. Shapes past the limit are left
    out, and have a length of 0."""
    boxes = table.xyxy.take(rows, axis=0)
    boxes[:, :2] *= scales
    boxes[:, 2:] *= scales
    x1, y1, x2, y2 = _in_steps(boxes).T
    columns = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1}
    if iou_type not in COLUMN_OF or not len(rows):
        return columns
    shapes = getattr(table, COLUMN_OF[iou_type])
    if COLUMN_OF[iou_type] == "masks":
        lengths = 1 + 2 * np.diff(shapes.bounds[rows]).ravel()
    else:
        lengths = np.full(len(rows), shapes[0].size)
    count = int(np.searchsorted(lengths.cumsum(), MOST_SHAPE_NUMBERS, "right"))
    lengths[count:], rows, scales = 0, rows[:count], scales[:count]
    if COLUMN_OF[iou_type] == "masks":
        numbers = _runs(Ragged(shapes.spans, shapes.bounds[rows]), shapes.shapes[rows, 0])
    else:
        points = shapes[rows].astype(float)
        points[..., :2] *= scales[:, None]
        points[..., 2:] = points[..., 2:] > 0.5  # visible
        numbers = _in_steps(points).ravel()
    return columns | {"shapeLength": lengths, "shape": numbers}


def _runs(spans: Ragged, heights: Array) -> Array:
    """For each mask: its height, and then its runs of background and foreground in turn."""
    parts = (
        np.append(height, np.diff(edges.ravel(), prepend=0))
        for edges, height in zip(spans.rows(), heights, strict=True)
    )
    return np.concatenate([np.empty(0, int), *parts])
