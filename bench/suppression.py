"""The other kinds of suppression, fusion, and joining tiles."""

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
from harness import row


def same_indices(ours, theirs):
    theirs = np.asarray(theirs)
    return set(ours.tolist()) == set(
        (np.flatnonzero(theirs) if theirs.dtype == bool else theirs).tolist()
    )


def soft(count):
    boxes, scores, _ = nms_scene(count, seed=3)
    boxes = boxes.round().clip(0, 2048)  # OpenCV takes only whole pixels
    sized = detkit.convert_boxes(boxes, "xyxy", "xywh").astype(np.int32)
    rows = np.column_stack([boxes, scores])
    peers = {
        "OpenCV": lambda: cv2.dnn.softNMSBoxes(sized, scores, 0.001, 0.3, 0, 0.5, 2)[1],
        "supervision": lambda: supervision.box_soft_non_max_suppression(rows, sigma=0.5) > 0.001,
    }
    row(
        f"Soft-NMS, {count:,} boxes", lambda: detkit.soft_nms(boxes, scores)[0], peers, same_indices
    )


def rotated_scene(count):
    boxes, scores, _ = nms_scene(count, sparse=True, seed=3)
    angles = np.random.default_rng(0).normal(0.6, 0.15, count)
    radians = np.column_stack([detkit.convert_boxes(boxes, "xyxy", "cxcywh"), angles])
    return radians, radians * [1, 1, 1, 1, 180 / np.pi], scores.astype(float)


def rotated_nms(count):
    radians, degrees, scores = rotated_scene(count)
    rectangles = [
        ((x, y), (width, height), angle) for x, y, width, height, angle in degrees.tolist()
    ]
    peers = {
        "powerboxes": lambda: powerboxes.rotated_nms(degrees, scores, 0.5, 0.0),
        "powerboxes R-tree": lambda: powerboxes.rtree_rotated_nms(degrees, scores, 0.5, 0.0),
    }
    if count <= 1000:
        peers["OpenCV"] = lambda: cv2.dnn.NMSBoxesRotated(rectangles, scores, 0, 0.5)
    row(
        f"Rotated NMS, {count:,} boxes",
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
    work = f"Rotated IoU, {count:,} x {count:,}"
    row(
        work,
        lambda: detkit.rotated_iou(radians, radians),
        peers,
        lambda a, b: np.allclose(a, 1 - b, atol=1e-6),
    )


def masks(count):
    boxes, scores, _ = nms_scene(count, seed=3)
    x, y, width, height = (detkit.convert_boxes(boxes, "xyxy", "cxcywh") / 2).T[..., None, None]
    pixels = np.hypot((np.arange(640) - x) / width, (np.arange(640)[:, None] - y) / height) < 0.5
    columns, rows = (
        np.asfortranarray(pixels.transpose(1, 2, 0), np.uint8),
        np.column_stack([boxes / 2, scores]),
    )

    def pycocotools():
        return mask.iou(mask.encode(columns), mask.encode(columns), [0] * count)

    peers = {
        "supervision": lambda: supervision.mask_iou_batch(pixels, pixels),
        "pycocotools": pycocotools,
    }
    row(
        f"Mask IoU, {count} x {count} dense masks",
        lambda: detkit.mask_iou(pixels, pixels),
        peers,
        np.allclose,
    )
    peers = {"supervision": lambda: supervision.mask_non_max_suppression(rows, pixels)}
    row(
        f"Mask NMS, {count} dense masks",
        lambda: detkit.mask_nms(pixels, scores),
        peers,
        same_indices,
    )


def fusion(count):
    boxes, scores, classes = nms_scene(3 * count, classes=5, seed=3)
    boxes = boxes.clip(0, 1280).astype(float) / 1280
    columns = [np.split(column, 3) for column in (boxes, scores.astype(float), classes)]
    models = [detkit.Detections(*parts) for parts in zip(*columns, strict=True)]
    peers = {"ensemble-boxes": lambda: ensemble_boxes.weighted_boxes_fusion(*columns)}
    row(
        f"Fusion, 3 x {count:,} boxes",
        lambda: detkit.fuse_boxes(models),
        peers,
        lambda a, b: np.allclose(a.scores, b[1]),
    )


def tiles(side):
    """Objects on a lattice, so that every method should find each of them once."""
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
    work = f"Joining {len(windows)} tiles, {len(rows):,} boxes"
    row(work, lambda: detkit.merge_tiles(parts, windows), peers, lambda a, b: len(a) == len(b))


def main():
    for race, sizes in [
        (soft, (100, 2000)),
        (rotated_nms, (100, 10_000)),
        (rotated_iou, (100, 1000)),
        (masks, (10, 100)),
        (fusion, (30, 1000)),
        (tiles, (1100, 6000)),
    ]:
        for size in sizes:
            race(size)
