"""The other kinds of suppression, fusion, and joining tiles."""

from functools import partial

import cv2
import ensemble_boxes
import numpy as np
import powerboxes
import supervision
from pycocotools import mask
from sahi.postprocess.combine import GreedyNMMPostprocess
from sahi.prediction import ObjectPrediction

import detkit
from detkit.benchmark.scenes import nms_scene
from harness import SEED, Race, Row


def same_indices(ours, theirs):
    theirs = np.asarray(theirs)
    return set(ours.tolist()) == set(
        (np.flatnonzero(theirs) if theirs.dtype == bool else theirs).tolist()
    )


def soft(count):
    boxes, scores, _ = nms_scene(count, seed=SEED)
    boxes = boxes.round().clip(0, 2048)  # OpenCV takes only whole pixels
    sized = detkit.convert_boxes(boxes, "xyxy", "xywh").astype(np.int32)
    rows = np.column_stack([boxes, scores])
    peers = {
        "OpenCV": lambda: cv2.dnn.softNMSBoxes(sized, scores, 0.001, 0.3, 0, 0.5, 2)[1],
        "supervision": lambda: supervision.box_soft_non_max_suppression(rows, sigma=0.5) > 0.001,
    }
    return Race(lambda: detkit.soft_nms(boxes, scores)[0], peers, same_indices)


def soft_in_parts(count):
    """Long enough to return to Python many times, which should cost nothing for each pair."""
    boxes, scores, _ = nms_scene(count, sparse=True, seed=SEED)
    tenth = nms_scene(count // 10, sparse=True, seed=SEED)[:2]
    baseline = {"100 times a tenth": lambda: [detkit.soft_nms(*tenth) for _ in range(100)]}
    return Race(lambda: detkit.soft_nms(boxes, scores), baseline)


def rotated_scene(count):
    boxes, scores, _ = nms_scene(count, sparse=True, seed=SEED)
    angles = np.random.default_rng(SEED).normal(0.6, 0.15, count)
    radians = np.column_stack([detkit.convert_boxes(boxes, "xyxy", "cxcywh"), angles])
    return radians, radians * [1, 1, 1, 1, 180 / np.pi], scores.astype(float)


def diagonal_lines(count):
    """Their enclosing boxes nearly all overlap, and they themselves hardly do."""
    rng = np.random.default_rng(SEED)
    sizes, angles = np.tile([4000, 0.5], (count, 1)), rng.normal(np.pi / 4, 0.1, count)
    radians = np.column_stack([rng.uniform(0, 4000, (count, 2)), sizes, angles])
    return radians, radians * [1, 1, 1, 1, 180 / np.pi], rng.random(count)


def rotated_nms(count, has_huge=False, scene=rotated_scene):
    radians, degrees, scores = scene(count)
    if has_huge:
        radians[0, 2:4] = degrees[0, 2:4] = radians.max()
    rectangles = [
        ((x, y), (width, height), angle) for x, y, width, height, angle in degrees.tolist()
    ]
    peers = {
        "powerboxes": lambda: powerboxes.rotated_nms(degrees, scores, 0.5, 0.0),
        "powerboxes R-tree": lambda: powerboxes.rtree_rotated_nms(degrees, scores, 0.5, 0.0),
    }
    if count <= 1000:
        peers["OpenCV"] = lambda: cv2.dnn.NMSBoxesRotated(rectangles, scores, 0, 0.5)
    return Race(
        lambda: detkit.rotated_nms(radians, scores),
        peers,
        same_indices,
    )


def rotated_iou(count):
    radians, degrees, _ = rotated_scene(count)
    peers = {
        "powerboxes": lambda: powerboxes.rotated_iou_distance(degrees, degrees),
        "powerboxes parallel": lambda: powerboxes.parallel_rotated_iou_distance(degrees, degrees),
    }
    return Race(
        lambda: detkit.rotated_iou(radians, radians),
        peers,
        lambda a, b: np.allclose(a, 1 - b, atol=1e-6),
    )


def mask_scene(count):
    boxes, scores, _ = nms_scene(count, seed=SEED)
    x, y, width, height = (detkit.convert_boxes(boxes, "xyxy", "cxcywh") / 2).T[..., None, None]
    pixels = np.hypot((np.arange(640) - x) / width, (np.arange(640)[:, None] - y) / height) < 0.5
    return boxes, scores, pixels


def mask_iou(count):
    a = mask_scene(count)[2]
    b = np.roll(a, 3, axis=2)
    columns = [np.asfortranarray(each.transpose(1, 2, 0), np.uint8) for each in (a, b)]
    peers = {
        "supervision": lambda: supervision.mask_iou_batch(a, b),
        "pycocotools": lambda: mask.iou(*map(mask.encode, columns), [0] * count),
    }
    return Race(lambda: detkit.mask_iou(a, b), peers, np.allclose)


def mask_nms(count):
    boxes, scores, pixels = mask_scene(count)
    rows = np.column_stack([boxes / 2, scores])
    peers = {"supervision": lambda: supervision.mask_non_max_suppression(rows, pixels)}
    return Race(lambda: detkit.mask_nms(pixels, scores), peers, same_indices)


def diou(count):
    boxes, scores, _ = nms_scene(count, seed=SEED)
    return Race(
        lambda: detkit.diou_nms(boxes, scores), {"`nms`": lambda: detkit.nms(boxes, scores)}
    )


def fusion(count):
    boxes, scores, classes = nms_scene(3 * count, classes=5, seed=SEED)
    boxes = boxes.clip(0, 1280).astype(float) / 1280
    columns = [np.split(column, 3) for column in (boxes, scores.astype(float), classes)]
    models = [detkit.Detections(*parts) for parts in zip(*columns, strict=True)]
    peers = {"ensemble-boxes": lambda: ensemble_boxes.weighted_boxes_fusion(*columns)}
    return Race(
        lambda: detkit.fuse_boxes(models),
        peers,
        lambda a, b: np.allclose(a.scores, b[1]),
    )


def tiles(count):
    """Objects on a lattice, so that every method should find each of them once."""
    side = 128 + 512 * round(count**0.5)
    windows = detkit.sliding_windows((side, side), 640, 512)
    corners = np.indices((side // 150, side // 150)).reshape(2, -1).T * 150 + 20
    parts, predictions = [], []
    for window in windows:
        boxes = np.hstack([corners, corners + 60]).clip(
            np.tile(window[:2], 2), np.tile(window[2:], 2)
        )
        boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
        scores = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) / 4000
        parts.append(detkit.Detections(boxes - np.tile(window[:2], 2), scores))
        predictions += [
            ObjectPrediction(box, 0, "a", score=s)
            for box, s in zip(boxes.tolist(), scores, strict=True)
        ]
    rows = np.array([[*each.bbox.to_xyxy(), each.score.value] for each in predictions])
    peers = {
        "SAHI": lambda: GreedyNMMPostprocess(0.5, "IOS")(predictions),
        "supervision": lambda: supervision.box_non_max_merge(
            rows, 0.5, supervision.OverlapMetric.IOS
        ),
    }
    return Race(lambda: detkit.merge_tiles(parts, windows), peers, lambda a, b: len(a) == len(b))


ROWS = [
    Row("`soft_nms`", soft, (100, 2000), "boxes"),
    Row("`soft_nms`, long", soft_in_parts, (20_000,), "boxes"),
    Row("`diou_nms`", diou, (100, 10_000), "boxes"),
    Row("`rotated_nms`", rotated_nms, (100, 10_000), "boxes"),
    Row("`rotated_nms`, one huge box", partial(rotated_nms, has_huge=True), (100, 10_000), "boxes"),
    Row(
        "`rotated_nms`, long diagonal lines",
        partial(rotated_nms, scene=diagonal_lines),
        (100, 3000),
        "boxes",
    ),
    Row("`rotated_iou`", rotated_iou, (100, 1000), "squared"),
    Row("`mask_iou` of dense masks", mask_iou, (10, 100), "squared"),
    Row("`mask_nms` of dense masks", mask_nms, (10, 100), "masks"),
    Row("`fuse_boxes`, 3 models", fusion, (30, 1000), "boxes"),
    Row("`merge_tiles`", tiles, (4, 144), "tiles"),
]
