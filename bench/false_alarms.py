"""How often the check of conventions stops a model that is merely bad.

python bench/false_alarms.py [FIRST_SEED]
"""

import sys
import warnings
from collections import Counter

import numpy as np

import detkit

KINDS = ("weak", "random", "anchored", "biased", "confused", "neighbor", "collapsed", "unlabelled")


def world(rng, images, class_count, per_image=None, sides=None):
    """Images of mixed sizes, with objects that are small, large or centered."""
    shapes = np.array([(480, 640), (427, 640), (500, 375), (1080, 1920)])[
        rng.integers(4, size=images)
    ]
    ids = np.arange(images).repeat(1 + rng.poisson(per_image or rng.choice([0.1, 2, 7]), images))
    low, high = sides or [(0.03, 0.2), (0.1, 0.5), (0.5, 0.95)][rng.integers(3)]
    sizes = rng.uniform(low, high, (len(ids), 2))
    corners = rng.uniform(0, 1, sizes.shape) * (1 - sizes)
    boxes = np.hstack([corners, corners + sizes]) * np.tile(shapes[ids, ::-1], 2)
    weights = 1 / np.arange(1, class_count + 1)
    classes = rng.choice(class_count, len(ids), p=weights / weights.sum())
    return detkit.GroundTruth(boxes, classes, ids, all_image_ids=range(images), image_shapes=shapes)


def jittered(rng, boxes, noise):
    sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return np.sort(
        (boxes + rng.normal(0, noise, boxes.shape) * sizes).reshape(-1, 2, 2), 1
    ).reshape(-1, 4)


def bad_model(seed):
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    class_count = int(rng.choice([1, 2, 3, 5, 20, 80]))
    truth = world(rng, int(rng.choice([5, 5, 8, 20, 100, 300])), class_count)
    boxes, classes, ids = truth.xyxy, truth.classes.copy(), truth.image_ids
    boxes = jittered(rng, boxes, rng.uniform(0.1, 0.5) if kind == "weak" else 0.04)
    is_wrong = rng.random(len(ids)) < rng.uniform(0.2, 1 if kind == "confused" else 0.6)
    if kind == "random":
        boxes = boxes[rng.permutation(len(ids))] * rng.uniform(0.5, 1.5, (len(ids), 1))
    elif kind == "anchored":  # what a head gives before it has learned anything
        boxes = jittered(rng, np.tile(boxes.mean(axis=0), (len(ids), 1)), 0.05)
    elif kind == "biased":
        boxes += np.tile(boxes[:, 2:] - boxes[:, :2], 2) * [-1, -1, 1, 1] * rng.uniform(-0.2, 0.3)
    elif kind == "neighbor":
        classes[is_wrong] = (classes[is_wrong] + 1) % class_count
    elif kind == "collapsed":
        classes[:] = rng.integers(class_count)
    if kind in ("weak", "random", "confused"):
        classes[is_wrong] = rng.integers(class_count, size=is_wrong.sum())
    clutter = world(rng, len(truth.all_image_ids), class_count, rng.choice([0.1, 5, 30]))
    scores = np.append(rng.random(len(ids)), rng.random(len(clutter)) * rng.choice([0.3, 1]))
    found = detkit.Detections(
        np.vstack([boxes, clutter.xyxy]),
        scores,
        np.append(classes, clutter.classes),
        np.append(ids, clutter.image_ids),
    )
    truth = truth[rng.random(len(truth)) < 0.4] if kind == "unlabelled" else truth
    if seed % 3 == 0:
        truth = truth.replace(image_shapes=None)
    return (
        kind,
        truth.replace(class_names=[f"class {each}" for each in range(class_count)])
        if seed % 5 < 2
        else truth,
        found,
    )


def false_alarms(seeds):
    alarms = []
    for seed in seeds:
        kind, truth, found = bad_model(seed)
        try:
            with warnings.catch_warnings(action="ignore", category=detkit.DetkitWarning):
                detkit.evaluate(truth, found)
        except detkit.InputError as error:
            alarms.append((seed, kind, str(error)))
    return alarms


if __name__ == "__main__":
    first = int(sys.argv[1]) if sys.argv[1:] else 0
    alarms = false_alarms(range(first, first + 2000))
    print(
        f"{len(alarms)} false alarms in 2,000 models", dict(Counter(kind for _, kind, _ in alarms))
    )
    for alarm in alarms:
        print(*alarm)
