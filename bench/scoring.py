"""COCO evaluation, in memory and from files."""

import contextlib
import importlib
import io
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import detkit
from detkit.benchmark.scenes import jitter, random_boxes
from harness import row

PEERS = {"hotcoco": "hotcoco", "ultrafast-pycocotools": "ultrafast_pycocotools"}


def data_set(images, classes=80, seed=0):
    """Like COCO: 7 objects an image, a few common classes, and 100 detections an image."""
    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(1, classes + 1)

    def labels(count):
        return rng.choice(classes, count, p=weights / weights.sum()) + 1

    count, total = images * 7, images * 100
    objects, owners = (
        random_boxes(rng, count, (640, 480), (8, 300)),
        rng.integers(images, size=count),
    )
    object_classes, ids = labels(count), np.sort(rng.choice(images * 100, images, replace=False))
    truth = detkit.GroundTruth(
        detkit.convert_boxes(objects, "cxcywh", "xywh").round(2),
        object_classes,
        ids[owners],
        box_format="xywh",
        crowd=rng.random(count) < 0.01,
        all_image_ids=ids,
        image_shapes=(480, 640),
        class_names={key: f"class {key}" for key in range(1, classes + 1)},
    )
    # Three detections in ten lie near an object, and the nearer they are the better they score.
    near, error = rng.integers(count, size=total * 3 // 10), rng.uniform(0.02, 0.3, total * 3 // 10)
    rest = total - len(near)
    boxes = [
        jitter(rng, objects[near], error[:, None]),
        random_boxes(rng, rest, (640, 480), (8, 300)),
    ]
    found = detkit.Detections(
        detkit.convert_boxes(np.vstack(boxes), "cxcywh", "xywh").astype("f4").astype(float),
        np.append(rng.beta(1, error * 20), rng.beta(1, 15, rest)).astype("f4").astype(float),
        np.append(object_classes[near], labels(rest)),
        ids[np.append(owners[near], rng.integers(images, size=rest))],
        box_format="xywh",
    )
    return truth, found[np.lexsort([-found.scores, found.image_ids])]


def as_coco(truth):
    columns = truth.image_ids, truth.classes, truth.xywh, truth.crowd.astype(int)
    annotations = [
        {"id": row + 1, "image_id": image, "category_id": label, "bbox": box}
        | {"area": box[2] * box[3], "iscrowd": crowd}
        for row, (image, label, box, crowd) in enumerate(
            zip(*(c.tolist() for c in columns), strict=True)
        )
    ]
    return {
        "info": {},
        "images": [
            {"id": image, "file_name": f"{image}.jpg", "height": 480, "width": 640}
            for image in truth.all_image_ids.tolist()
        ],
        "categories": [{"id": key, "name": name} for key, name in truth.class_names.items()],
        "annotations": annotations,
    }


def as_rows(found):
    return np.column_stack([found.image_ids, found.xywh, found.scores, found.classes])


def save(folder, truth, found):
    paths = str(Path(folder, "truth.json")), str(Path(folder, "found.json"))
    Path(paths[0]).write_text(json.dumps(as_coco(truth)))
    detkit.write_detections(found, paths[1])
    return paths


def load(module, paths):
    library = importlib.import_module(module)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = library.COCO(paths[0])
        return library, truth, truth.loadRes(paths[1])


def score(library, truth, found, iou_type="bbox"):
    run = library.COCOeval(truth, found, iou_type)
    run.evaluate()
    run.accumulate()
    run.summarize()
    return run.stats


def score_files(module, paths, iou_type="bbox"):
    return score(*load(module, paths), iou_type)


def figures(result):
    return [value for name, value in result.metrics.items() if name != "AP_uncapped"]


def same(ours, theirs):
    return np.allclose(np.nan_to_num(ours, nan=-1), theirs, rtol=0, atol=1e-12)


def program(module, paths):
    if module == "detkit":
        return f"from detkit.cli import main; main(['eval', *{paths!r}, '--json'])"
    return (
        f"from {module} import COCO, COCOeval; t = COCO({paths[0]!r}); "
        f"e = COCOeval(t, t.loadRes({paths[1]!r}), 'bbox'); "
        "e.evaluate(); e.accumulate(); e.summarize()"
    )


def run_process(code):
    """The program's output, and its peak memory in MB (Linux)."""
    peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); "
    command = [sys.executable, "-c", peak + code]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    return run.stdout, int(run.stdout.split("VmHWM:")[1].split()[0]) // 1024


def memory(paths):
    """Peak memory of a process, and how much of it is more than a tiny data set needs."""
    with tempfile.TemporaryDirectory() as folder:
        tiny = save(folder, *data_set(2))
        peaks = {
            name: [run_process(program(module, files))[1] for files in (paths, tiny)]
            for name, module in {"detkit": "detkit", **PEERS}.items()
        }
    return ", ".join(f"{name} {big} MB (+{big - small})" for name, (big, small) in peaks.items())


def same_printed(ours, theirs):
    return f"= {json.loads(ours[0].splitlines()[0])['metrics']['AP']:.3f}" in theirs[0]


def rows(images, classes=80, whole_process=True):
    truth, found = data_set(images, classes)
    size = f"{len(found):,} detections" + (f", {classes:,} classes" if classes != 80 else "")
    with tempfile.TemporaryDirectory() as folder:
        paths = save(folder, truth, found)
        peers = {name: partial(score, *load(module, paths)) for name, module in PEERS.items()}
        row(f"COCO in memory, {size}", lambda: figures(detkit.evaluate(truth, found)), peers, same)
        peers = {name: partial(score_files, module, paths) for name, module in PEERS.items()}
        row(f"COCO from JSON, {size}", lambda: figures(detkit.evaluate(*paths)), peers, same)
        if whole_process:
            runs = {
                name: partial(run_process, program(module, paths))
                for name, module in {"detkit": "detkit", **PEERS}.items()
            }
            row(f"`detkit eval` as a process, {size}", runs.pop("detkit"), runs, same_printed)
            print(f"| Peak memory, {size} | | | | {memory(paths)} |")


def main():
    rows(100, whole_process=False)
    rows(5000)
