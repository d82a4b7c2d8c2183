"""Seeded inputs, and the reference tool's answer to them."""

import contextlib
import io
import json

import numpy as np
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pycocotools.mask import decode

METRICS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]

OUTLINE = np.array([[0, 0], [0.5, 0.2], [1, 0], [1, 1], [0.4, 0.7], [0, 1]])
POSE = np.random.default_rng(0).random((17, 2))


def random_corners(rng, count, extent=100, largest=40, whole=False):
    low = rng.uniform(-10, extent, (count, 2))
    boxes = np.hstack([low, low + rng.uniform(0, largest, (count, 2))])
    return boxes.round() if whole else boxes


def coco_scene(seed, images=8, classes=4, most_objects=12):
    """Crowds, tied scores and IoUs, areas on range ends, and images that lack either side."""
    rng = np.random.default_rng(seed)
    step = (0.01, 1, 16)[seed % 3]
    image_ids = rng.choice(10**6, images, replace=False).tolist()
    class_ids = (rng.choice(90, classes, replace=False) + 1).tolist()

    def snapped(box):
        return (np.maximum(np.round(box / step), [-99, -99, 1, 1]) * step).tolist()

    def random_box():
        return np.append(rng.uniform(0, 120, 2), np.exp(rng.uniform(2.3, 5.2, 2)))

    objects, results = [], []
    for image in image_ids:
        guesses = [(random_box(), rng.choice(class_ids)) for _ in range(rng.integers(4))]
        for _ in range(rng.integers(most_objects)):
            box, label = snapped(random_box()), int(rng.choice(class_ids[:-1] or class_ids))
            area = box[2] * box[3] * rng.choice([1, 0.6])
            crowd = int(rng.random() < 0.15)
            record = {"image_id": image, "category_id": label, "bbox": box}
            objects.append({"id": len(objects) + 1, **record, "area": area, "iscrowd": crowd})
            for _ in range(rng.integers(4)):
                noise = rng.normal(0, 0.08, 4) * np.tile(box[2:], 2)
                guesses.append(
                    (box + noise, label if rng.random() < 0.9 else rng.choice(class_ids))
                )
        for box, label in guesses:
            score = round(rng.random(), 1 + 3 * (seed % 2))
            record = {"image_id": image, "category_id": int(label), "bbox": snapped(box)}
            results.append({**record, "score": score})
    rng.shuffle(results)
    dataset = {
        "info": {},
        "images": [{"id": image, "width": 320, "height": 320} for image in image_ids],
        "annotations": objects,
        "categories": [{"id": label, "name": f"class {label}"} for label in class_ids],
    }
    return dataset, results


def with_shapes(dataset, results, seed):
    """The same scene with polygons, both forms of RLE, and keypoints."""
    rng = np.random.default_rng(seed)
    for record in dataset["annotations"] + results:
        x, y, width, height = record["bbox"]
        corners = [x, y] + (OUTLINE + rng.normal(0, 0.03, OUTLINE.shape)) * [width, height]
        polygons = [corners.round(2).ravel().tolist(), (corners[:3] + 9).round(1).ravel().tolist()]
        coded = mask.merge(mask.frPyObjects(polygons, 320, 320))
        points = [x, y] + (POSE + rng.normal(0, 0.03, POSE.shape)) * [width, height]
        visible = rng.choice([0, 2], 17) * (rng.random() < 0.85)
        record["keypoints"] = np.column_stack([points, visible]).ravel().tolist()
        if "score" in record:
            record["segmentation"] = coded | {"counts": coded["counts"].decode()}
            continue
        record["num_keypoints"] = int(np.count_nonzero(visible))
        changes = np.flatnonzero(np.diff(decode(coded).ravel("F"), prepend=0))
        runs = np.diff(changes, prepend=0, append=320 * 320).tolist()
        record["segmentation"] = (
            {"size": [320, 320], "counts": runs} if record["iscrowd"] else polygons
        )
    return dataset, results


def save(folder, dataset, results):
    paths = folder / "truth.json", folder / "found.json"
    for path, content in zip(paths, (dataset, results), strict=True):
        path.write_text(json.dumps(content))
    return paths


def pycocotools(truth_path, found_path, iou_type="bbox", **params):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(truth_path))
        truth.dataset.setdefault("info", {})
        run = COCOeval(truth, truth.loadRes(str(found_path)), iou_type)
        vars(run.params).update(params)
        run.evaluate()
        run.accumulate()
        if "maxDets" not in params:
            run.summarize()
    return run


def assert_same_bits(result, reference):
    for ours, name in ((result.precision_grid, "precision"), (result.recall_grid, "recall")):
        np.testing.assert_array_equal(np.nan_to_num(ours, nan=-1), reference.eval[name])
    if len(reference.stats):
        figures = list(result.metrics.values())[: len(reference.stats)]
        assert np.nan_to_num(figures, nan=-1).tolist() == reference.stats.tolist()
