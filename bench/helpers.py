"""Polygons, windows, anchors, targets and pictures."""

import numpy as np
import supervision
import torch
from sahi.slicing import get_slice_bboxes
from sklearn.cluster import KMeans
from ultralytics.utils import ops

import detkit
from harness import SEED, Race, Row
from scoring import data_set
from suppression import rotated_scene

VOLUME = detkit.heads.Volume(anchors=[(30, 90), (60, 50)], num_classes=81, input_shape=(480, 640))


def polygons(count):
    boxes = rotated_scene(count)[0]
    peers = {"Ultralytics": lambda: ops.xywhr2xyxyxyxy(boxes)}
    return Race(
        lambda: detkit.to_polygons(boxes),
        peers,
        lambda a, b: np.allclose(np.sort(a, axis=1), np.sort(b, axis=1)),
    )


def rotated_boxes(count):
    corners = detkit.to_polygons(rotated_scene(count)[0])
    flat = corners.reshape(-1, 8).astype(np.float32)
    peers = {"Ultralytics": lambda: ops.xyxyxyxy2xywhr(flat)}
    return Race(
        lambda: detkit.to_rotated_boxes(corners),
        peers,
        lambda a, b: np.allclose(a[:, :2], b[:, :2], atol=0.01),
    )


def windows(count):
    side = 128 + 512 * round(count**0.5)
    peers = {"SAHI": lambda: get_slice_bboxes(side, side, 640, 640, False, 0.2, 0.2)}
    return Race(lambda: detkit.sliding_windows((side, side), 640, 512), peers, np.array_equal)


def tiled(count):
    """The detector is free, and finds one object in the middle of each tile."""
    image = np.zeros((128 + 512 * round(count**0.5),) * 2 + (3,), np.uint8)
    box = np.array([[300.0, 300, 340, 340]])
    slicer = supervision.InferenceSlicer(
        lambda _: supervision.Detections(
            box.copy(), confidence=np.ones(1), class_id=np.zeros(1, int)
        ),
        slice_wh=640,
        overlap_wh=128,
    )
    return Race(
        lambda: detkit.detect_tiled(image, lambda _: detkit.Detections(box, [1.0])),
        {"supervision": lambda: slicer(image)},
        lambda a, b: len(a) == len(b),
    )


def flipping(count):
    found = data_set(count // 100)[1]

    def in_numpy():
        return found.xyxy[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [640, 0, 640, 0]

    return Race(
        lambda: found.flip((480, 640)),
        {"NumPy": in_numpy},
        lambda a, b: np.allclose(a.xyxy, b, atol=1e-3),
    )


def anchors(count):
    sizes = data_set(count // 7)[0].xywh[:, 2:]
    return Race(
        lambda: detkit.fit_anchors(sizes, 9),
        {
            "scikit-learn's Euclidean k-means": lambda: KMeans(9, n_init=3, random_state=SEED).fit(
                sizes
            )
        },
    )


def targets(images):
    truth = data_set(images)[0]
    volume = detkit.encode_targets(truth, VOLUME, (15, 20)).volume
    return Race(
        lambda: detkit.encode_targets(truth, VOLUME, (15, 20)), {"copying the volume": volume.copy}
    )


def loss(images):
    volume = detkit.encode_targets(data_set(images)[0], VOLUME, (15, 20)).volume
    guess = np.random.default_rng(SEED).random(volume.shape, np.float32)
    tensors = torch.tensor(guess), torch.tensor(volume)

    def in_torch():
        squares = (tensors[0] - tensors[1]).square()
        return squares[..., 0].sum() + squares[tensors[1][..., 0] > 0][:, 1:].sum()

    return Race(
        lambda: detkit.localization_loss(guess, volume).total,
        {"torch": in_torch},
        lambda a, b: np.isclose(a, b, rtol=1e-4),
    )


def drawing(count):
    image, found = np.zeros((480, 640, 3), np.uint8), data_set(1, each=(7, count))[1]
    theirs = supervision.Detections(found.xyxy, confidence=found.scores, class_id=found.classes)
    boxes, labels = supervision.BoxAnnotator(), supervision.LabelAnnotator()
    texts = [f"{key} {score:.2f}" for key, score in zip(found.classes, found.scores, strict=True)]
    peers = {
        "supervision's own style": lambda: labels.annotate(
            boxes.annotate(image.copy(), theirs), theirs, texts
        )
    }
    return Race(lambda: detkit.draw_detections(image, found), peers)


def drawing_errors(images):
    result, image = detkit.evaluate(*data_set(images)), np.zeros((480, 640, 3), np.uint8)
    found = result.found.for_image(key := result.image_ids[0])
    peers = {"`draw_detections`": lambda: detkit.draw_detections(image, found[found.scores > 0.25])}
    return Race(lambda: detkit.draw_errors(image, result, key), peers)


ROWS = [
    Row("`to_polygons`", polygons, (100, 100_000), "boxes"),
    Row("`to_rotated_boxes`", rotated_boxes, (100, 10_000), "polygons"),
    Row("`sliding_windows`", windows, (4, 10_000), "windows"),
    Row("`detect_tiled`", tiled, (4, 144), "tiles"),
    Row("`Detections.flip`", flipping, (100, 100_000), "boxes"),
    Row("`fit_anchors`", anchors, (1000, 100_000), "boxes"),
    Row("`encode_targets`", targets, (1, 32), "images"),
    Row("`localization_loss`", loss, (1, 32), "images"),
    Row("`draw_detections`", drawing, (10, 300), "boxes"),
    Row("`draw_errors`", drawing_errors, (100, 5000), "images"),
]
