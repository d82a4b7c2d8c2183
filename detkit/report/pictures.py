"""Draw detections on an image."""

import colorsys
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_array
from detkit._core.errors import InputError
from detkit._core.text import printable
from detkit.evaluation.result import Result, state_of
from detkit.tables import Detections, GroundTruth
from detkit.tables.base import Table
from detkit.tables.class_names import names_of
from detkit.tables.ids import ClassNames, Id, as_class_names
from detkit.tables.shapes import COLUMN_OF

if TYPE_CHECKING:
    from PIL.ImageDraw import ImageDraw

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

    `image` is a Pillow image, or a uint8 array in gray, RGB or RGBA. `skeleton` lists the pairs of
    keypoints to connect; for 17 keypoints it defaults to COCO's.
    """
    if len(np.unique(found.image_ids)) > 1:
        raise InputError("these rows are of several images: pick one with .for_image(image_id)")
    if isinstance(found, Detections):
        found = found[np.argsort(found.scores, kind="stable")]
    names = as_class_names(class_names, found.classes) or found.class_names or {}
    names = names_of(found.classes, names)
    texts = _texts(found, [names[key] for key in found.classes.tolist()]) if labels else None
    colors = [_color_of(key) for key in found.classes.tolist()]
    return _draw(_as_rgb(image), found, colors, texts, skeleton)


def draw_errors(
    image: ArrayLike,
    result: Result,
    image_id: Id,
    iou_threshold: float = 0.5,
    score_threshold: float = 0.25,
) -> Array:
    """One of a result's images, with TPs in blue, FPs in red and missed objects in yellow."""
    own, pixels = result.for_images([image_id]), _as_rgb(image)
    stated = tuple(own.truth.shapes_of(own.image_ids)[0].tolist())
    if all(stated) and stated != pixels.shape[:2]:
        raise InputError(
            f"the photo is {pixels.shape[:2]}, but the ground truth's image is {stated}"
        )
    matching, names = own.matching(iou_threshold, score_threshold), list(own.class_names.values())
    unused = {name: None for kind, name in COLUMN_OF.items() if kind != own.protocol.iou_type}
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
        pixels = _draw(pixels, part, colors, texts if is_labeled else None, None, boldness=1.5)
    return pixels


def _texts(table: Table, names: list[str]) -> list[str]:
    scores = (
        [f" {each:.2f}" for each in table.scores]
        if isinstance(table, Detections)
        else [""] * len(names)
    )
    return [printable(name) + score for name, score in zip(names, scores, strict=True)]


def _draw(
    pixels: Array,
    found: Table,
    colors: list[Color],
    texts: list[str] | None,
    skeleton: Sequence[tuple[int, int]] | None,
    boldness: float = 1,
) -> Array:
    from PIL import Image, ImageDraw

    if found.masks is not None:
        if (found.masks.shapes != pixels.shape[:2]).any():
            raise InputError(
                f"the masks are not of the image's shape, {pixels.shape[:2]}: give "
                "postprocess a resize"
            )
        for mask, box, color in zip(
            found.masks, found.masks.boxes.astype(int), colors, strict=True
        ):
            crop = np.s_[box[1] : box[3], box[0] : box[2]]
            np.copyto(
                pixels[crop],
                pixels[crop] // 2 + np.array(color, np.uint8) // 2,
                where=mask[crop][..., None],
            )

    picture = Image.fromarray(pixels)
    pen, width = ImageDraw.Draw(picture), max(round(boldness * max(picture.size) / 400), 1)
    reach = 4 * max(picture.size)  # Pillow's coordinates are 32-bit
    boxes = found.xyxy.clip(-reach, reach)
    outlines = (
        boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
        if found.polygons is None
        else found.polygons
    )
    for outline, color in zip(outlines.clip(-reach, reach).tolist(), colors, strict=True):
        pen.line([tuple(point) for point in outline + outline[:2]], color, width, joint="curve")
    if found.keypoints is not None:
        count = found.keypoints.shape[1]
        bones = (COCO_SKELETON if count == 17 else ()) if skeleton is None else skeleton
        if not all(len(bone) == 2 and 0 <= min(bone) <= max(bone) < count for bone in bones):
            raise InputError(f"skeleton must hold pairs of keypoints from 0 to {count - 1}")
        for points, color in zip(found.keypoints.clip(-reach, reach), colors, strict=True):
            _draw_pose(pen, points, bones, color, width)
    if texts:
        _draw_labels(pen, texts, boxes, colors, picture.size)
    return np.array(picture)


def _as_rgb(image: ArrayLike) -> Array:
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


def _color_of(key: Id) -> Color:
    """The golden angle keeps the hues of neighboring classes apart."""
    number = zlib.crc32(key.encode(errors="replace")) if isinstance(key, str) else key
    red, green, blue = colorsys.hls_to_rgb((0.33 + number * 0.618034) % 1, 0.62, 0.95)
    return round(red * 255), round(green * 255), round(blue * 255)


def _draw_pose(
    pen: "ImageDraw", points: Array, bones: Sequence[tuple[int, int]], color: Color, width: int
) -> None:
    visible = points[:, 2] > VISIBLE_ABOVE
    for first, second in bones:
        if visible[first] and visible[second]:
            pen.line(points[[first, second], :2].ravel().tolist(), color, width)
    for x, y in points[visible, :2].tolist():
        pen.circle((x, y), 1.5 * width + 1, "white", color)


def _draw_labels(
    pen: "ImageDraw", texts: list[str], boxes: Array, colors: list[Color], size: tuple[int, int]
) -> None:
    """Above each box, but always within the picture."""
    from PIL import ImageFont

    height = max(round(max(size) / 55), 11)
    font = ImageFont.load_default(height)
    for text, (x, y), color in zip(texts, boxes[:, :2].tolist(), colors, strict=True):
        length = pen.textlength(text, font) + 4
        left, top = max(min(x, size[0] - length), 0), max(y - height - 4, 0)
        pen.rectangle((left, top, left + length, top + height + 3), color)
        pen.text((left + 2, top), text, "black", font)
