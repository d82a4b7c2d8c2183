"""Draw detections on an image."""

import colorsys
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_array
from detkit._core.errors import InputError
from detkit._kernels.painting import paint_boxes, paint_labels, paint_strokes, tint_masks
from detkit.evaluation.operating_points import ScoreThresholds
from detkit.evaluation.result import Result, state_of
from detkit.report.lettering import set_words
from detkit.tables import Detections, GroundTruth
from detkit.tables.base import Table
from detkit.tables.class_names import names_of
from detkit.tables.ids import ClassNames, Id, as_class_names
from detkit.tables.shapes import COLUMN_OF

Color = tuple[int, int, int]
COCO_SKELETON = (
    *((0, 1), (0, 2), (1, 3), (2, 4)),  # face
    *((5, 6), (5, 11), (6, 12), (11, 12)),  # trunk
    *((5, 7), (7, 9), (6, 8), (8, 10)),  # arms
    *((11, 13), (13, 15), (12, 14), (14, 16)),  # legs
)
VISIBLE_ABOVE = 0.5
OUTCOME_COLORS = {"TP": (70, 190, 255), "FP": (255, 85, 85), "FN": (255, 225, 0)}
MOST_LABELS = 30


def draw_detections(
    image: ArrayLike,
    found: Detections | GroundTruth,
    *,
    class_names: ClassNames | None = None,
    labels: bool = True,
    skeleton: Sequence[tuple[int, int]] | None = None,
) -> Array:
    """A new uint8 RGB image with one image's boxes or polygons, masks, keypoints and labels on it.

    Labels are in DejaVu Sans, or in any installed font for a script that it lacks. A character that
    no font has is spelled as its code.

    Args:
        image: A Pillow image, or a uint8 array in gray, RGB or RGBA.
        found: The rows of one image, in its pixels.
        class_names: To use instead of the table's.
        labels: Whether to write each class and score.
        skeleton: The pairs of keypoints to connect; for 17 keypoints it defaults to COCO's.

    Returns:
        A (height, width, 3) array.

    Raises:
        InputError: If the rows are of several images, or their masks of another shape.
    """
    if (found.image_ids != found.image_ids[:1]).any():
        raise InputError("these rows are of several images: pick one with .for_image(image_id)")
    if isinstance(found, Detections):
        found = found[np.argsort(found.scores, kind="stable")]
    names = as_class_names(class_names, found.classes) or found.class_names or {}
    names = names_of(found.classes, names)
    texts = _texts(found, [names[key] for key in found.classes.tolist()]) if labels else None
    colors = [_color_of(key) for key in found.classes.tolist()]
    pixels = as_rgb(image)
    _draw(pixels, found, colors, texts, skeleton)
    return pixels


def draw_errors(
    image: ArrayLike,
    result: Result,
    image_id: Id,
    iou_threshold: float = 0.5,
    score_threshold: ScoreThresholds = 0.25,
) -> Array:
    """Draw one image's true positives in blue, false positives in red and misses in yellow.

    Args:
        image: A Pillow image, or a uint8 array in gray, RGB or RGBA.
        result: The result of `evaluate`, or of an `Evaluator`.
        image_id: The image's id in the result.
        iou_threshold: The least IoU of a match.
        score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping from
            class id or name to threshold. A class with None or no entry is left out, unless "*" has
            one for it.

    Returns:
        A new (height, width, 3) uint8 RGB array.

    Raises:
        InputError: If the result has no such image, the photo's size is not the ground truth's, or
            an `Evaluator` did not keep its tables.
    """
    own, pixels = result.for_images([image_id]), as_rgb(image)
    stated = tuple(own.truth.shapes_of(own.image_ids)[0].tolist())
    if all(stated) and stated != pixels.shape[:2]:
        raise InputError(
            f"the photo is {pixels.shape[:2]}, but the ground truth's image is {stated}"
        )
    matching, names = own.matching(iou_threshold, score_threshold), list(own.class_names.values())
    unused = {
        name: None for name in COLUMN_OF.values() if name != COLUMN_OF.get(own.protocol.iou_type)
    }
    for outcome, table, side, rows in (
        ("TP", own.found, state_of(own).joined.found, matching.tp),
        ("FN", own.truth, state_of(own).joined.truth, matching.fn),
        ("FP", own.found, state_of(own).joined.found, matching.fp),
    ):
        part = table.replace_unchecked(**unused)[rows]
        if own.truth.is_normalized:
            size = np.array(pixels.shape[1::-1])
            polygons = None if part.polygons is None else part.polygons * size
            part = part.replace_unchecked(boxes=part.boxes * np.tile(size, 2), polygons=polygons)
        texts = _texts(part, [names[index] for index in side.classes[rows]])
        # Right answers need no words, and among very many errors words would hide the picture.
        is_labeled = outcome != "TP" and len(part) <= MOST_LABELS
        colors = [OUTCOME_COLORS[outcome]] * len(part)
        _draw(pixels, part, colors, texts if is_labeled else None, None, boldness=1.5)
    return pixels


def _texts(table: Table, names: list[str]) -> list[list[str]]:
    """The labels' words, by column."""
    if isinstance(table, Detections):
        return [names, [f"{score:.2f}" for score in table.scores.tolist()]]
    return [names]


def _draw(
    pixels: Array,
    found: Table,
    row_colors: list[Color],
    texts: list[list[str]] | None,
    skeleton: Sequence[tuple[int, int]] | None,
    boldness: float = 1,
) -> None:
    if not len(found):
        return
    colors, side = np.array(row_colors, np.uint8), max(pixels.shape[:2])
    width = max(round(boldness * side / 400), 1)
    boxes = found.xyxy.clip(-side, 2 * side).astype(np.int64)
    if found.masks is not None:
        if (found.masks.shapes != pixels.shape[:2]).any():
            raise InputError(
                f"the masks are not of the image's shape, {pixels.shape[:2]}: give "
                "postprocess a resize"
            )
        tint_masks(pixels, found.masks.spans, found.masks.bounds, colors)
    if found.polygons is None:
        paint_boxes(pixels, boxes, colors, width)
    else:
        edges = np.dstack([found.polygons, np.roll(found.polygons, 1, axis=1)])
        _draw_strokes(pixels, edges, np.ones(edges.shape[:2], bool), colors, width / 2)
    if found.keypoints is not None:
        _draw_poses(pixels, found.keypoints, skeleton, colors, width)
    if texts:
        ink, words = set_words(texts, max(round(side / 55), 11))
        paint_labels(pixels, boxes - width // 2, colors, ink, words)


def _draw_poses(
    pixels: Array,
    keypoints: Array,
    skeleton: Sequence[tuple[int, int]] | None,
    colors: Array,
    width: int,
) -> None:
    count = keypoints.shape[1]
    pairs = (COCO_SKELETON if count == 17 else ()) if skeleton is None else skeleton
    if not all(len(pair) == 2 and 0 <= min(pair) <= max(pair) < count for pair in pairs):
        raise InputError(f"skeleton must hold pairs of keypoints from 0 to {count - 1}")
    bones = np.array(pairs, np.int64).reshape(-1, 2)
    points, visible = keypoints[..., :2], keypoints[..., 2] > VISIBLE_ABOVE
    lines, dots = points[:, bones].reshape(len(points), len(bones), 4), np.tile(points, 2)
    _draw_strokes(
        pixels, lines, visible[:, bones[:, 0]] & visible[:, bones[:, 1]], colors, width / 2
    )
    _draw_strokes(pixels, dots, visible, colors, 1.5 * width + 1.5)
    _draw_strokes(pixels, dots, visible, np.full_like(colors, 255), 1.5 * width + 0.5)


def _draw_strokes(pixels: Array, ends: Array, shown: Array, colors: Array, radius: float) -> None:
    """`ends` is (row, stroke, 4), and `shown` picks from those."""
    reach = 1000 * max(pixels.shape)  # from further away, rounding would bend a line
    strokes = np.ascontiguousarray(ends[shown].clip(-reach, reach), np.float64)
    paint_strokes(pixels, strokes, colors[shown.nonzero()[0]], radius)


def as_rgb(image: ArrayLike) -> Array:
    from PIL import Image

    pixels = as_array(image.convert("RGB") if isinstance(image, Image.Image) else image, "image")
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if (
        pixels.dtype != np.uint8
        or pixels.ndim != 3
        or pixels.shape[2] not in (1, 3, 4)
        or not pixels.size
    ):
        raise InputError(
            f"image must be uint8 (height, width[, 3]); got {pixels.dtype} {pixels.shape}"
        )
    return np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3)).copy()


@lru_cache(4096)
def _color_of(key: Id) -> Color:
    """The golden angle keeps the hues of neighboring classes apart."""
    number = zlib.crc32(key.encode(errors="replace")) if isinstance(key, str) else key
    red, green, blue = colorsys.hls_to_rgb((0.33 + number * 0.618034) % 1, 0.62, 0.95)
    return round(red * 255), round(green * 255), round(blue * 255)
