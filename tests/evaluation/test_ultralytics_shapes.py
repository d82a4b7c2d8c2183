"""Ultralytics' protocols for masks, poses and oriented boxes."""

from operator import attrgetter

import numpy as np
import pytest

import detkit
from detkit import Detections, GroundTruth, Protocol, evaluate

IMAGES, CLASSES = 12, 3
BOTH = ["ultralytics", "ultralytics-8.4.277"]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "true")


def scene(iou_type, point_count=17):
    """Both tables, and their shapes as Ultralytics holds them. Each object is detected thrice."""
    rng, count = np.random.default_rng(5), 80
    images, classes = rng.integers(IMAGES, size=count), rng.integers(CLASSES, size=count)
    rotated = rng.uniform([12, 12, 4, 4, -0.7], [28, 28, 16, 16, 2.3], (count, 5))
    owners = np.arange(count).repeat(3)
    noise = rng.normal(size=(len(owners), 5)) * [1, 1, 0.7, 0.7, 0.2]
    pose = rotated[:, None, :2] + rng.normal(size=(count, point_count, 2)) * 4
    labeled = (rng.random((count, point_count)) < 0.7) & (rng.random((count, 1)) < 0.85)
    pose = np.dstack([pose, labeled * 2])
    moved = pose[owners] + rng.normal(size=pose[owners].shape) * rng.random((len(owners), 1, 1))
    sides = []
    for boxes, points in ((rotated, pose), (rotated[owners] + noise, moved)):
        boxes, points = np.float32(boxes), np.float32(points)
        xyxy = np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])
        inside = (xyxy[:, :2, None] <= np.arange(40)) & (np.arange(40) < xyxy[:, 2:, None])
        masks = inside[:, 1, :, None] & inside[:, 0, None, :]  # small, so IoUs hit the thresholds
        sides.append(
            {
                "bbox": (xyxy, {}, {"bboxes": xyxy}),
                "segm": (xyxy, {"masks": masks}, {"bboxes": xyxy, "masks": np.float32(masks)}),
                "keypoints": (xyxy, {"keypoints": points}, {"bboxes": xyxy, "keypoints": points}),
                "obb": (None, {"polygons": boxes}, {"bboxes": boxes}),
            }[iou_type]
        )
    scores = np.sort(rng.random(len(owners)))[::-1][rng.permutation(len(owners))]
    truth = GroundTruth(sides[0][0], classes, images, **sides[0][1])
    found = Detections(sides[1][0], scores, classes[owners], images[owners], **sides[1][1])
    return truth, found, sides[0][2], sides[1][2]


def their_ap(validator, key, truth, found, objects, predictions):
    """Through the validator's own step for one image, and `ap_per_class`."""
    import torch
    from ultralytics.utils.metrics import ap_per_class

    correct, ranked, targets = [], [], []
    for image in range(IMAGES):
        rows = np.flatnonzero(found.image_ids == image)
        rows, own = rows[np.argsort(-found.scores[rows])], truth.image_ids == image
        preds, batch = (
            {name: torch.tensor(each[picked]) for name, each in columns.items()}
            for columns, picked in (
                (predictions | {"cls": found.classes}, rows),
                (objects | {"cls": truth.classes}, own),
            )
        )
        outcome = validator._process_batch(preds, batch)
        correct.append(outcome[key])
        ranked.append(rows)
        targets.append(outcome.get("target_cls_p", truth.classes[own]))
    correct, ranked, targets = map(np.concatenate, (correct, ranked, targets))
    return ap_per_class(correct, found.scores[ranked], found.classes[ranked], targets)[5]


@pytest.mark.peers
@pytest.mark.parametrize(
    ("iou_type", "task", "key", "point_count"),
    [
        ("bbox", "detect.DetectionValidator", "tp", 17),
        ("segm", "segment.SegmentationValidator", "tp_m", 17),
        ("keypoints", "pose.PoseValidator", "tp_p", 17),
        ("keypoints", "pose.PoseValidator", "tp_p", 12),
        ("obb", "obb.OBBValidator", "tp", 17),
    ],
)
def test_the_installed_release_gives_the_same_ap(iou_type, task, key, point_count, tmp_path):
    ultralytics = pytest.importorskip("ultralytics")
    from ultralytics.models import yolo
    from ultralytics.utils.metrics import OKS_SIGMA

    validator = attrgetter(task)(yolo)(save_dir=tmp_path)
    validator.sigma = OKS_SIGMA if point_count == 17 else np.ones(point_count) / point_count
    truth, found, *shapes = scene(iou_type, point_count)
    expected = their_ap(validator, key, truth, found, *shapes)
    name = BOTH[ultralytics.__version__ != "8.4.190"]
    metrics = evaluate(truth, found, name, iou_type=iou_type, check_conventions=False).metrics
    assert 0.05 < expected.mean() < 0.95
    assert [metrics["AP"], metrics["AP50"], metrics["AP75"]] == pytest.approx(
        [expected.mean(), expected[:, 0].mean(), expected[:, 5].mean()], abs=1e-9
    )


@pytest.mark.peers
def test_probiou_is_ultralytics_own():
    metrics = pytest.importorskip("ultralytics.utils.metrics")
    from detkit.evaluation.ultralytics_shapes import probiou_of_pairs

    truth, found = (each["bboxes"].astype(float) for each in scene("obb")[2:])
    rows = np.indices((len(found), len(truth))).reshape(2, -1)
    expected = metrics.batch_probiou(found, truth).numpy().ravel()
    assert probiou_of_pairs(found, truth, rows) == pytest.approx(expected, abs=1e-9)


def recall(truth, found, name, threshold, iou_type):
    protocol = Protocol.named(name, iou_type=iou_type, iou_thresholds=[threshold])
    return evaluate(truth, found, protocol, check_conventions=False).metrics["AR"]


def test_probiou_reaches_boxes_that_lie_apart():
    truth = GroundTruth(None, polygons=[[0, 0, 10, 10, 0]])
    found = Detections(None, [1], polygons=[[11, 0, 10, 10, 0]])
    value = 1 - np.sqrt(1 - np.exp(-(11**2) / (8 * 100 / 12)))
    assert [recall(truth, found, BOTH[0], value + gap, "obb") for gap in (-1e-5, 1e-5)] == [1, 0]
    assert recall(truth, found, BOTH[1], 0.01, "obb") == 0


@pytest.mark.parametrize("name", BOTH)
def test_a_polygon_stands_for_its_smallest_box(name):
    truth = GroundTruth(None, polygons=[[[0, 0], [8, 6], [22, 6], [30, 0]]])
    found = Detections(None, [1], polygons=[[15, 3, 30, 6, 0]])
    assert recall(truth, found, name, 0.99, "obb") == 1


@pytest.mark.parametrize("name", BOTH)
def test_oks_is_scaled_by_the_box_and_only_the_older_release_counts_unlabeled_poses(name):
    boxes = [[0, 0, 10, 10], [100, 100, 110, 110]]
    poses = [[[2, 2, 2], [8, 8, 2]], [[0, 0, 0], [0, 0, 0]]]
    truth = GroundTruth(boxes, keypoints=poses, areas=[5, 5])
    found = Detections(boxes, [1, 0.5], keypoints=[[[7, 2], [3, 8]], [[105, 105], [105, 105]]])
    value = np.exp(-25 / (2 * 53))  # two points have sigmas of 1 / 2
    recalls = [recall(truth, found, name, value + gap, "keypoints") for gap in (-1e-5, 1e-5)]
    assert recalls == [0.5 if name == "ultralytics" else 1, 0]


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.parametrize("iou_type", ["segm", "keypoints", "obb"])
def test_batches_and_empty_sides(name, iou_type):
    truth, found, *_ = scene(iou_type, 12)
    options = {"iou_type": iou_type, "check_conventions": False}
    evaluator = detkit.Evaluator(name, **options)
    for images in np.split(np.arange(IMAGES), 2):
        evaluator.update(truth.for_images(images), found.for_images(images))
    assert evaluator.compute().metrics == evaluate(truth, found, name, **options).metrics
    assert evaluate(truth, Detections([], []), name, **options).metrics["AP"] == 0
