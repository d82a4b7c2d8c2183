"""Run a detector on the tiles of a large image, and join what the seams cut."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from detkit._core.arrays import (
    FLOAT64,
    Array,
    ArrayLike,
    Shape,
    as_array,
    as_boxes,
    as_fraction,
    as_shape,
)
from detkit._core.errors import InputError
from detkit._kernels.seams import EDGE_MARGIN, link_pairs, seam_pairs
from detkit._kernels.sorting import score_order
from detkit.geometry.boxes import check_corners
from detkit.geometry.ids import number_ids
from detkit.geometry.iou import box_iou
from detkit.geometry.masks import Masks, check_mask_shape, edges_of
from detkit.geometry.polygons import to_polygons, to_rotated_boxes
from detkit.postprocessing.tiling.windows import sliding_windows
from detkit.tables import Detections
from detkit.tables.ids import Id, id_column


def detect_tiled(
    image: ArrayLike,
    detector: Callable[[Array], Detections],
    tile_shape: ArrayLike = 640,
    *,
    overlap: float = 0.2,
    iou_threshold: float = 0.5,
    image_id: Id = 0,
) -> Detections:
    """Detections on a (height, width[, channels]) image, best score first.

    `detector` gets a view of each tile, and returns `Detections` in that tile's pixels. Neighbors
    share `overlap` of a tile's side. `merge_tiles` says how their detections are joined.
    """
    pixels, shape = as_array(image, "image"), as_shape(tile_shape, "tile_shape")
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and len(pixels) <= 4 < pixels.shape[2]):
        raise InputError(f"image must be (height, width[, channels]), not {pixels.shape}")
    shared = [round(side * as_fraction(overlap, "overlap")) for side in shape]
    if not all(0 < part < side for part, side in zip(shared, shape, strict=True)):
        raise InputError(f"overlap must leave tiles both a shared part and a stride; got {overlap}")
    tiles = sliding_windows(pixels.shape[:2], shape, np.subtract(shape, shared))
    parts = [
        detector(pixels[top:bottom, left:right]) for left, top, right, bottom in tiles.tolist()
    ]
    return merge_tiles(parts, tiles, iou_threshold=iou_threshold, image_id=image_id)


def merge_tiles(
    parts: Sequence[Detections], tiles: ArrayLike, *, iou_threshold: float = 0.5, image_id: Id = 0
) -> Detections:
    """One image's detections from those of its tiles, whose corners `sliding_windows` gives.

    Two tiles have found the same object when their boxes, of one class, agree within the part of
    the image that both see. The object then gets the best score, and the best box that no seam
    cut; if there is none, the box that encloses its pieces.
    """
    windows = as_boxes(tiles, "tiles").astype(FLOAT64)
    check_corners(windows, "tile")
    if not all(isinstance(part, Detections) for part in parts) or not 0 < len(parts) == len(
        windows
    ):
        raise InputError(f"each of the {len(windows)} tiles needs one Detections, empty if need be")
    if len(windows) > 1 and np.count_nonzero(box_iou(windows[0], windows)) < 2:
        raise InputError("tiles must overlap, or nothing can tell which pieces are one object")
    counts = [len(part) for part in parts]
    found, tile_of = Detections.concatenate(parts), np.arange(len(parts)).repeat(counts)
    corner = windows[tile_of, :2]
    boxes = found.xyxy + np.tile(corner, 2)
    interiors = _interiors(windows)[tile_of]
    clusters = _link(boxes, found.classes, counts, windows, tile_of, iou_threshold)

    low, high, best_scores = boxes[:, :2].copy(), boxes[:, 2:].copy(), found.scores.copy()
    np.minimum.at(low, clusters, boxes[:, :2])
    np.maximum.at(high, clusters, boxes[:, 2:])
    np.maximum.at(best_scores, clusters, found.scores)
    enclosing = np.hstack([low, high])[clusters]
    is_whole = _holds(interiors, enclosing)
    ranked = np.lexsort([-found.scores, ~is_whole, clusters])
    chosen = np.sort(ranked[np.diff(clusters[ranked], prepend=-1) != 0])
    chosen = chosen[score_order(best_scores[clusters[chosen]])]

    columns: dict[str, Any] = {
        "boxes": np.where(is_whole[:, None], boxes, enclosing)[chosen],
        "scores": best_scores[clusters[chosen]],
        "image_ids": id_column(image_id, "image_id", len(chosen)),
    }
    if found.keypoints is not None:
        columns["keypoints"] = (found.keypoints + np.pad(corner, [(0, 0), (0, 1)])[:, None])[chosen]
    if found.masks is not None or found.polygons is not None:
        first = np.searchsorted(clusters[ranked], clusters[chosen])
        sizes = np.where(is_whole[chosen], 1, np.bincount(clusters)[clusters[chosen]])
        pieces = [ranked[start : start + size] for start, size in zip(first, sizes, strict=True)]
        if found.masks is not None:
            image_shape = int(windows[:, 3].max()), int(windows[:, 2].max())
            columns["masks"] = _joined_masks(found.masks, windows[tile_of], pieces, image_shape)
        if found.polygons is not None:
            columns["polygons"] = _joined_polygons(found.polygons + corner[:, None], pieces)
    return found[chosen].replace_unchecked(**columns, outlines=None, box_format="xyxy")


def _interiors(windows: Array) -> Array:
    """What each tile sees well clear of its seams. The image's own edges cut nothing."""
    at_edge = windows == np.append(windows[:, :2].min(axis=0), windows[:, 2:].max(axis=0))
    margins = EDGE_MARGIN * np.tile(windows[:, 2:] - windows[:, :2], 2)
    interiors: Array = windows + np.where(at_edge, -np.inf, margins) * [1, 1, -1, -1]
    return interiors


def _holds(regions: Array, boxes: Array) -> Array:
    inside = (regions[:, :2] < boxes[:, :2]) & (boxes[:, 2:] < regions[:, 2:])
    return inside[:, 0] & inside[:, 1]


def _link(
    boxes: Array,
    classes: Array,
    counts: list[int],
    windows: Array,
    tile_of: Array,
    threshold: float,
) -> Array:
    """A number for each row, shared by the rows of one object. The closest pairs join first."""
    starts, threshold = np.cumsum([0, *counts]), as_fraction(threshold, "iou_threshold")
    codes, _ = number_ids(classes)
    pairs, count = np.empty((0, 3)), 4 * len(boxes)
    while count > len(pairs):
        pairs = np.empty((count, 3))
        count = seam_pairs(boxes, codes, starts, windows, threshold, pairs)
    clusters = np.arange(len(boxes))
    closest_first = score_order(pairs[:count, 2].copy())
    link_pairs(np.ascontiguousarray(pairs[closest_first, :2], np.int64), tile_of, clusters)
    return clusters


def _joined_masks(masks: Masks, windows: Array, pieces: list[Array], shape: Shape) -> Masks:
    check_mask_shape(shape)
    corners = windows.astype(int)
    if (masks.shapes[:, ::-1] != corners[:, 2:] - corners[:, :2]).any():
        raise InputError("each tile's masks must have that tile's shape")
    own_boxes = masks.boxes.astype(int)
    boxes, edges = own_boxes + np.tile(corners[:, :2], 2), []
    for rows in pieces:
        (left, top), (right, bottom) = boxes[rows, :2].min(axis=0), boxes[rows, 2:].max(axis=0)
        canvas = np.zeros((bottom - top, right - left), bool)
        for row in rows:
            (x1, y1, x2, y2), (u1, v1, u2, v2) = boxes[row] - (left, top) * 2, own_boxes[row]
            canvas[y1:y2, x1:x2] |= masks[row][v1:v2, u1:u2]
        edges.append(edges_of(canvas, (int(top), int(left)), shape[0]))
    return Masks.from_edges(edges, shape)


def _joined_polygons(polygons: Array, pieces: list[Array]) -> Array:
    """A cut object gets the rectangle that lies along its best piece and encloses them all."""
    joined: Array = polygons[[rows[0] for rows in pieces]]
    for index, rows in enumerate(pieces):
        if len(rows) > 1 and polygons.shape[1] == 4:
            joined[index] = to_polygons(to_rotated_boxes(polygons[rows].reshape(1, -1, 2)))[0]
    return joined
