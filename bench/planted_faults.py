"""Plant faults in real labels, and judge a ranked list of suspects by them."""

import tarfile
from functools import cache
from typing import NamedTuple

import numpy as np

import detkit
from detkit.analysis.label_suspects import KINDS
from detkit.evaluation.result import state_of
from harness import new_folder

RATE = 0.025  # of the labels, for each kind
RECALLS = np.arange(1, 21) / 20


class Planted(NamedTuple):
    truth: detkit.GroundTruth
    kinds: np.ndarray
    rows: np.ndarray
    """Each fault's row in `truth`; -1 for a removed label."""
    images: np.ndarray
    boxes: np.ndarray
    """Where its object really is; empty for an invented one."""


def numbered(truth, found):
    """With images and classes counted from 0, as the peers need them."""
    joined = state_of(detkit.evaluate(truth, found)).joined
    truth, found, images = joined.truth_table, joined.found_table, range(len(joined.images))
    return (
        detkit.GroundTruth(
            truth.xyxy,
            joined.truth.classes,
            joined.truth.images,
            ignore=truth.ignore,
            all_image_ids=images,
            image_shapes=truth.image_shapes,
            class_names=list(map(str, joined.classes)),
        ),
        detkit.Detections(found.xyxy, found.scores, joined.found.classes, joined.found.images),
    )


def yolact(shared, model):
    folder = shared / "corpus/coco_val2017_yolact"
    truth = detkit.read_truth(folder / "gt_boxes.json")
    return numbered(truth, detkit.read_detections(folder / f"yolact_{model}.json"))


@cache
def _voc(shared):
    source, folder = shared / "corpus/voc2007_test_yolov2", new_folder()
    with tarfile.open(source / "Annotations.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    truth = detkit.read_truth(folder / "Annotations")
    return numbered(truth, detkit.read_detections(source / "results"))


def voc(shared, first, stop):
    truth, found = _voc(shared)
    truth, found = (t[(t.image_ids >= first) & (t.image_ids < stop)] for t in (truth, found))
    shapes = truth.image_shapes[first:stop]
    return (
        truth.replace(
            image_ids=truth.image_ids - first, all_image_ids=range(len(shapes)), image_shapes=shapes
        ),
        found.replace(image_ids=found.image_ids - first),
    )


def misdrawn(rng, box, shape):
    """Shifted or resized within the image, to an IoU of 0.2 to 0.7."""
    center, size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
    while True:
        shift, scale = rng.uniform(-0.5, 0.5, 2), np.exp(rng.uniform(-0.8, 0.8, 2))
        middle, sides = (
            (center + shift * size, size) if rng.random() < 0.5 else (center, size * scale)
        )
        new = np.append(middle - sides / 2, middle + sides / 2).clip(0, np.tile(shape[::-1], 2))
        if 0.2 <= detkit.box_iou([box], [new])[0, 0] <= 0.7:
            return new


def plant(truth, seed, rate=RATE):
    rng, shapes = np.random.default_rng(seed), truth.image_shapes
    boxes, classes, images = truth.xyxy.astype(float), truth.classes.copy(), truth.image_ids
    regular = np.flatnonzero(~truth.ignore & (truth.xywh[:, 2:] > 0).all(axis=1))
    count = round(rate * len(regular))
    removed, swapped, moved, copied = rng.choice(regular, (4, count), replace=False)
    for row in swapped:
        classes[row] = rng.choice(truth.classes[truth.classes != classes[row]])
    for row in moved:
        boxes[row] = misdrawn(rng, boxes[row], shapes[images[row]])
    # An invented box has a real one's class and relative size, anywhere in any image.
    hosts = rng.integers(len(shapes), size=count)
    sizes = (truth.xywh[copied, 2:] / shapes[images[copied], ::-1]).clip(0, 1)
    corners = rng.random((count, 2)) * (1 - sizes)
    invented = np.hstack([corners, corners + sizes]) * np.tile(shapes[hosts, ::-1], 2)
    kept = np.ones(len(truth) + count, bool)
    kept[removed] = False
    faulty = detkit.GroundTruth(
        np.vstack([boxes, invented]),
        np.append(classes, classes[copied]),
        np.append(images, hosts),
        ignore=np.append(truth.ignore, np.zeros(count, bool)),
        all_image_ids=truth.all_image_ids,
        image_shapes=shapes,
        class_names=truth.class_names,
    )[kept]
    real, new_rows = np.r_[removed, swapped, moved], np.where(kept, kept.cumsum() - 1, -1)
    return Planted(
        faulty,
        np.repeat(KINDS, count),
        np.append(new_rows[real], new_rows[len(truth) :]),
        np.append(images[real], hosts),
        np.vstack([truth.xyxy[real], np.zeros((count, 4))]),
    )


def faults_hit(planted, found, truth_rows, found_rows):
    """For each suspect, the fault whose label it names or whose object it detects; else -1."""
    by_label, by_detection = np.full(len(planted.truth) + 1, -1), np.full(len(found) + 1, -1)
    for fault, (row, image, box) in enumerate(zip(*planted[2:], strict=True)):
        here = np.flatnonzero(found.image_ids == image)
        by_detection[here[detkit.box_iou([box], found.xyxy[here])[0] >= 0.5]] = fault
        by_label[row] = fault if row >= 0 else -1
    return np.where(by_label[truth_rows] >= 0, by_label[truth_rows], by_detection[found_rows])


def precisions(hits, wanted):
    """The best precision at each of `RECALLS` or more; 0 if the list never gets there.

    A repeat, or a fault that is not `wanted`, is neither right nor wrong.
    """
    is_first = np.zeros(len(hits), bool)
    is_first[np.unique(hits, return_index=True)[1]] = True
    right = (hits >= 0)[(hits < 0) | (is_first & wanted[hits])].cumsum()
    precision, recall = right / np.arange(1, len(right) + 1), right / wanted.sum()
    return np.array([precision[recall >= least].max(initial=0) for least in RECALLS])
