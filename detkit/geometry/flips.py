"""Mirror boxes, polygons, keypoints and masks within their images."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_boxes, as_ids
from detkit._core.errors import InputError, option
from detkit._core.ragged import Ragged
from detkit._kernels.boxes import flip_boxes
from detkit.geometry.boxes import BOX_FORMATS
from detkit.geometry.masks import Masks

COCO_FLIP_ORDER = (0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15)


class Flip(NamedTuple):
    shapes: Array
    """(N, 2): the height and width of each row's image; or (1, 2), for all."""
    horizontal: bool
    vertical: bool

    @property
    def is_mirror(self) -> bool:
        """Two flips make a half turn, in which left stays left."""
        return self.horizontal != self.vertical

    @property
    def _sides(self) -> dict[int, Array]:
        """Each row's width under 0 (x) and height under 1 (y), for the axes that flip."""
        flips = self.horizontal, self.vertical
        return {axis: self.shapes[:, 1 - axis] for axis in range(2) if flips[axis]}

    def points(self, points: Array) -> Array:
        """(N, K, 2)."""
        flipped = points.copy()
        for axis, side in self._sides.items():
            flipped[..., axis] = side[:, None] - points[..., axis]
        return flipped

    def boxes(self, boxes: Array, box_format: str) -> Array:
        given, flips = as_boxes(boxes), (self.horizontal, self.vertical)
        flipped = np.empty_like(given)
        flip_boxes(given, BOX_FORMATS[box_format], self.shapes, flips, flipped)
        return flipped

    def polygons(self, corners: Array) -> Array:
        """They keep their winding, and their first edge, which gives an oriented box its angle."""
        places = np.arange(corners.shape[1])
        return self.points(corners).take(1 - places if self.is_mirror else places, axis=1)

    def keypoints(self, points: Array, order: ArrayLike | None) -> Array:
        flipped = np.dstack([self.points(points[..., :2]), points[..., 2]])
        flipped[~points.any(axis=2)] = 0  # labels put a missing point at (0, 0)
        if not self.is_mirror or not points.size:
            return flipped
        return flipped.take(_as_order(order, points.shape[1]), axis=1)

    def masks(self, masks: Masks) -> Masks:
        """Run by run, so that no mask is ever held as pixels."""
        shapes = np.broadcast_to(self.shapes, masks.shapes.shape)
        if (differs := (masks.shapes != shapes).any(axis=1)).any():
            own, image = (tuple(each[differs.argmax()].tolist()) for each in (masks.shapes, shapes))
            raise InputError(f"a mask has shape {own}, but image_shape is {image}")
        rows, x, top, bottom = _column_runs(masks)
        height, width = shapes[rows].T
        if self.horizontal:
            x = width - 1 - x
        if self.vertical:
            top, bottom = height - bottom, height - top
        order = np.lexsort([x * height + top, rows])
        edges = np.column_stack([x * height + top, x * height + bottom])[order]
        # A run that goes on in the next column is one span.
        continues = np.flatnonzero((edges[1:, 0] == edges[:-1, 1]) & (rows[1:] == rows[:-1]))
        spans = np.delete(edges.ravel(), [2 * continues + 1, 2 * continues + 2]).reshape(-1, 2)
        counts = np.bincount(np.delete(rows, continues), minlength=len(masks))
        joined = Ragged.of_lengths(spans.astype(np.int32), counts)
        return Masks(joined.values, joined.bounds, masks.shapes.copy())


def _column_runs(masks: Masks) -> tuple[Array, Array, Array, Array]:
    """The spans, cut at the end of each column: their mask, x, top and bottom."""
    spans = Ragged(masks.spans, masks.bounds).packed()
    rows = np.arange(len(masks)).repeat(spans.lengths)
    (start, stop), height = spans.values.T, masks.shapes[rows, 0]
    counts = np.where(stop > start, (stop - 1) // height - start // height + 1, 0)
    span = np.arange(len(rows)).repeat(counts)
    x = (start // height - (counts.cumsum() - counts))[span] + np.arange(len(span))
    top, bottom = ((edge[span] - x * height[span]).clip(0, height[span]) for edge in (start, stop))
    return rows[span], x, top, bottom


def _as_order(order: ArrayLike | None, count: int) -> Array:
    if order is None:
        raise InputError(
            f"a flip swaps left and right keypoints: give {option('keypoint_order', 'coco')} for "
            f"COCO's 17, or the index of each one's mirror image (range({count}) if none swap)"
        )
    is_coco = isinstance(order, str) and order == "coco"
    places, own = as_ids(COCO_FLIP_ORDER if is_coco else order, "keypoint_order"), np.arange(count)
    is_permutation = places.shape == (count,) and set(places.tolist()) == set(range(count))
    if not is_permutation or (places[places] != own).any():
        raise InputError(
            f"keypoint_order must list 0 to {count - 1}, with left and right swapped in pairs; "
            f"got {order!r}"
        )
    return places
