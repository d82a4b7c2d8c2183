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
    as_count,
    as_fraction,
    as_shape,
)
from detkit._core.errors import InputError, a_few, option
from detkit._kernels.seams import EDGE_MARGIN, link_pairs, seam_pairs
from detkit._kernels.sorting import score_order
from detkit.geometry.boxes import check_corners
from detkit.geometry.ids import number_ids
from detkit.geometry.iou import box_iou
from detkit.geometry.masks import Masks, check_mask_shape, edges_of
from detkit.geometry.polygons import measure, to_polygons, to_rotated_boxes
from detkit.postprocessing.tiling.shared_regions import shape_agreement
from detkit.postprocessing.tiling.windows import sliding_windows
from detkit.tables import Detections
from detkit.tables.ids import Id, id_column


def detect_tiled(
    image: ArrayLike,
    detector: Callable[[Any], Detections | Sequence[Detections]],
    tile_shape: ArrayLike = 640,
    *,
    overlap: float = 0.2,
    batch_size: int | None = None,
    iou_threshold: float = 0.5,
    image_id: Id = 0,
) -> Detections:
    """Run a detector on each tile of an image, and join the results as `merge_tiles` does.

    Args:
        image: (height, width[, channels]). Anything with `.shape` and `[y0:y1, x0:x1]`, such as a
            memmap or a zarr or h5py array, is read one batch of tiles at a time.
        detector: Gets a tile as a NumPy array, and returns `Detections` in that tile's pixels.
        tile_shape: (height, width), or one number. Tiles are no larger than the image.
        overlap: The share of a tile's side that its neighbor sees too.
        batch_size: If given, `detector` gets a list of up to this many tiles of one shape. It
            returns a list of `Detections`, or one whose `image_ids` are the places in the list.
        iou_threshold: Two tiles' detections are of the same object if their IoU is greater.
        image_id: The image id that the detections get.

    Returns:
        Detections in the image's pixels, best score first.

    Raises:
        InputError: If the channels come first, or `detector` returns something else.
    """
    is_sliceable = hasattr(image, "shape") and hasattr(image, "__getitem__")
    source = image if is_sliceable else as_array(image, "image")
    sides, shape = tuple(source.shape), as_shape(tile_shape, "tile_shape")
    if len(sides) not in (2, 3) or (len(sides) == 3 and sides[0] <= 4 < sides[2]):
        raise InputError(f"image must be (height, width[, channels]), not {sides}")
    shared = [round(side * as_fraction(overlap, "overlap")) for side in shape]
    if not all(0 < part < side for part, side in zip(shared, shape, strict=True)):
        raise InputError(f"overlap must leave tiles both a shared part and a stride; got {overlap}")
    threshold = as_fraction(iou_threshold, "iou_threshold")
    step = 1 if batch_size is None else as_count(batch_size, "batch_size", least=1)
    tiles = sliding_windows(sides[:2], shape, np.subtract(shape, shared))

    def detect(windows: Array) -> list[Detections]:
        batch = [as_array(source[y0:y1, x0:x1], "image") for x0, y0, x1, y1 in windows.tolist()]
        found = _by_tile(
            [detector(batch[0])] if batch_size is None else detector(batch), len(batch)
        )
        if any(len(part) and part.has("masks") for part in found):
            check_mask_shape(sides[:2])  # now, not after hours of tiles
        return found

    batches = (tiles[first : first + step] for first in range(0, len(tiles), step))
    parts = [part for windows in batches for part in detect(windows)]
    return merge_tiles(parts, tiles, iou_threshold=threshold, image_id=image_id)


def _by_tile(found: object, count: int) -> list[Detections]:
    if isinstance(found, Detections):
        if strays := set(found.image_ids.tolist()) - set(range(count)):
            raise InputError(
                f"with {option('batch_size')}, the detector's image_ids must be the tiles' places "
                f"in the batch, 0 to {count - 1}; got {a_few(sorted(strays))}"
            )
        return [found[found.image_ids == place] for place in range(count)]
    parts = list(found) if isinstance(found, Sequence) else []
    if len(parts) != count or not all(isinstance(part, Detections) for part in parts):
        raise InputError("the detector must return one Detections for each tile, empty if need be")
    return parts


def merge_tiles(
    parts: Sequence[Detections], tiles: ArrayLike, *, iou_threshold: float = 0.5, image_id: Id = 0
) -> Detections:
    """Join the detections of an image's tiles.

    Two tiles have found the same object when their detections, of one class, agree within the part
    of the image that both see: by mask or oriented box if they have one, and else by box. The
    object then gets the best score, and the best box that no seam cut; if there is none, the box
    that encloses its pieces.

    Args:
        parts: A `Detections` for each tile, in that tile's pixels.
        tiles: (tiles, 4) corners in the image's pixels, as `sliding_windows` gives them.
        iou_threshold: Two tiles' detections are of the same object if their IoU is greater.
        image_id: The image id that the detections get.

    Returns:
        Detections in the image's pixels, best score first.

    Raises:
        InputError: If there is not one part for each tile, or the tiles do not overlap.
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
    clusters = _link(found, boxes, counts, windows, tile_of, iou_threshold)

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
            columns["masks"] = _joined_masks(
                found.masks, windows[tile_of], pieces, _extent(windows)
            )
        if found.polygons is not None:
            columns["polygons"] = _joined_polygons(found.polygons + corner[:, None], pieces)
    return found[chosen].replace_unchecked(**columns, outlines=None, box_format="xyxy")


def _extent(windows: Array) -> Shape:
    return int(windows[:, 3].max()), int(windows[:, 2].max())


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
    found: Detections,
    boxes: Array,
    counts: list[int],
    windows: Array,
    tile_of: Array,
    threshold: float,
) -> Array:
    """A number for each row, shared by the rows of one object. The closest pairs join first."""
    starts, threshold = np.cumsum([0, *counts]), as_fraction(threshold, "iou_threshold")
    codes, _ = number_ids(found.classes)
    by_shape = found.masks is not None or found.polygons is not None
    pairs, count = np.empty((0, 4)), 4 * len(boxes)
    while count > len(pairs):
        pairs = np.empty((count, 4))
        count = seam_pairs(boxes, codes, starts, windows, 0.0 if by_shape else threshold, pairs)
    rows, ious, is_cut = pairs[:count, :2].astype(np.int64), pairs[:count, 2], pairs[:count, 3]
    if by_shape and count:
        ious, covered = _compare_shapes(found, windows, tile_of, rows)
        agree = np.where(is_cut, covered, ious) > threshold  # a tip is smaller than its body
        rows, ious = rows[agree], ious[agree]
    clusters = np.arange(len(boxes))
    link_pairs(rows[score_order(ious.copy())], tile_of, clusters)
    return clusters


def _compare_shapes(found: Detections, windows: Array, tile_of: Array, pairs: Array) -> Array:
    tiles = windows[tile_of]
    shared = np.hstack([tiles[pairs, :2].max(axis=1), tiles[pairs, 2:].min(axis=1)])
    rows = np.unique(pairs)
    pairs = np.searchsorted(rows, pairs)
    if found.masks is not None:
        extent = _extent(windows)
        masks = _joined_masks(found.masks, tiles, list(rows[:, None]), extent)
        return shape_agreement(masks.measured, extent[0], pairs, shared)
    polygons = np.asarray(found.polygons) + tiles[:, None, :2]
    return shape_agreement(measure(polygons[rows]), None, pairs, shared)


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
    """A cut object gets the smallest rectangle that lies along a piece and encloses them all."""
    joined: Array = polygons[[rows[0] for rows in pieces]]
    for index, rows in enumerate(pieces):
        if len(rows) > 1 and polygons.shape[1] == 4:
            corners = polygons[rows].reshape(-1, 2)
            each_first = [np.roll(corners, -start, axis=0) for start in range(0, len(corners), 4)]
            rotated = to_rotated_boxes(each_first)
            joined[index] = to_polygons(rotated[[rotated[:, 2:4].prod(axis=1).argmin()]])[0]
    return joined
