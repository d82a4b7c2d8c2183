"""Seeded, generated stand-ins for what detectors produce."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT32, Array
from detkit.geometry.boxes import convert_boxes
from detkit.heads import YoloV3
from detkit.postprocessing.resize import Resize
from detkit.tables import GroundTruth

FRAME_SIDE = 1280
CANDIDATES_PER_OBJECT = 10


class Candidates(NamedTuple):
    """One image's boxes before NMS."""

    boxes: Array
    scores: Array
    classes: Array | None


def random_boxes(
    rng: np.random.Generator, count: int, extent: tuple[float, float], sizes: tuple[float, float]
) -> Array:
    """Center-and-size boxes inside a (width, height), with sides spread evenly on a log scale."""
    least, most = np.log(sizes)
    sides = np.exp(rng.uniform(least, most, (count, 1)) + rng.uniform(-0.3, 0.3, (count, 2)))
    return np.hstack([rng.uniform(sides / 2, extent - sides / 2), sides])


def jitter(rng: np.random.Generator, boxes: Array, spread: float | Array) -> Array:
    """Center-and-size boxes, moved and resized by about `spread` of their size."""
    noise = rng.normal(0, 1, boxes.shape) * spread
    centers, sides = boxes[:, :2], boxes[:, 2:]
    return np.hstack([centers + sides * noise[:, :2], sides * np.exp(noise[:, 2:])])


def nms_scene(count: int, classes: int = 1, sparse: bool = False, seed: int = 0) -> Candidates:
    """Clusters of ten candidates, in one frame or, if `sparse`, on an image that grows to suit."""
    rng = np.random.default_rng(seed)
    object_count = max(count // CANDIDATES_PER_OBJECT, 1)
    side = max(FRAME_SIDE, 200 * object_count**0.5) if sparse else FRAME_SIDE
    objects = random_boxes(rng, object_count, (side, side), (16, 160))
    owners = rng.integers(object_count, size=count)
    boxes = convert_boxes(jitter(rng, objects[owners], 0.1), "cxcywh", "xyxy")
    # Distinct scores, since libraries are free to break ties as they like.
    scores = (rng.permutation(count) + 1) / (count + 1)
    labels = rng.integers(classes, size=object_count)[owners] if classes > 1 else None
    return Candidates(boxes.astype(FLOAT32), scores.astype(FLOAT32), labels)


class GridScene(NamedTuple):
    truth: GroundTruth
    outputs: list[Array]
    head: YoloV3
    resize: Resize


def grid_scene(image_count: int = 16, seed: int = 0) -> GridScene:
    """Objects, and the logits of an imperfect YOLO that saw them through a letterbox."""
    rng = np.random.default_rng(seed)
    names = ["person", "car", "bicycle", "dog", "traffic light"]
    resize = Resize.letterbox((480, 640), (416, 416))
    head = YoloV3([[(14, 20), (30, 24)], [(70, 100), (120, 80)]], strides=(16, 32), scale_x_y=2)
    images = np.arange(image_count).repeat(rng.integers(2, 10, image_count))
    objects = random_boxes(rng, len(images), (640, 480), (16, 220))
    classes = rng.integers(len(names), size=len(images))
    truth = GroundTruth(
        objects,
        classes,
        images,
        box_format="cxcywh",
        all_image_ids=range(image_count),
        image_shapes=resize.image_shape,
        class_names=names,
    )

    # The model also imagines a few objects, and is less sure of those.
    imagined = random_boxes(rng, 2 * image_count, (640, 480), (16, 220))
    confidence = np.append(rng.normal(1, 1.6, len(images)), rng.normal(-2, 1.2, len(imagined)))
    images = np.append(images, rng.integers(image_count, size=len(imagined)))
    classes = np.append(classes, rng.integers(len(names), size=len(imagined)))
    corners = convert_boxes(np.vstack([objects, imagined]), "cxcywh", "xyxy")
    seen = convert_boxes(resize.to_input(corners), "xyxy", "cxcywh")

    outputs = []
    for stride, anchors in zip(head.strides or (), head.anchors, strict=True):
        side = 416 // int(stride)
        volume = rng.normal(-7, 1, (image_count, len(anchors), side, side, 5 + len(names)))
        volume[..., :4] = rng.normal(0, 0.5, volume[..., :4].shape)
        for index, anchor in enumerate(anchors):  # every anchor fires: NMS has work to do
            boxes = jitter(rng, seen, 0.05)
            cells = (boxes[:, :2] // stride).clip(0, side - 1).astype(int)
            offsets = ((boxes[:, :2] / stride - cells + 0.5) / 2).clip(0.01, 0.99)
            place = images, index, cells[:, 1], cells[:, 0]
            volume[*place, :2] = np.log(offsets / (1 - offsets))
            volume[*place, 2:4] = np.log(boxes[:, 2:] / anchor)
            volume[*place, 4] = confidence + rng.normal(-0.5, 0.5, len(images))
            volume[*place, 5 + classes] = rng.normal(3, 1, len(images))
        outputs.append(volume.astype(FLOAT32))
    return GridScene(truth, outputs, head, resize)


def paintings(truth: GroundTruth) -> dict[int, Array]:
    """Stand-ins for a generated scene's photos: an ellipse for each object, colored by class."""
    from PIL import Image, ImageDraw

    pictures = {}
    for image in np.unique(truth.image_ids).tolist():
        height, width = truth.shapes_of(np.array([image]))[0].tolist()
        picture, own = Image.new("RGB", (width, height), (52, 64, 78)), truth.for_image(image)
        for box, label in zip(own.xyxy.tolist(), own.classes.tolist(), strict=True):
            ImageDraw.Draw(picture).ellipse(box, f"hsl({(150 + 65 * label) % 360}, 40%, 55%)")
        pictures[image] = np.asarray(picture)
    return pictures
