"""Masks, keypoints, LVIS, the drop-in and the `Evaluator`, at 5,000 images."""

import json
import pickle
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import hotcoco
import numpy as np
import torch
from torchmetrics.detection import MeanAveragePrecision

import detkit
from harness import SHARED, has_real_data, row
from scoring import PEERS, as_coco, as_rows, data_set, figures, load, same, save, score, score_files

IMAGES = 5000


def tiled(folder, truth_file, results_file):
    """Real files, repeated under new image ids."""
    truth, results = (
        json.loads((SHARED / "corpus" / name).read_text()) for name in (truth_file, results_file)
    )
    shifts = range(0, IMAGES // len(truth["images"]) * 10**6, 10**6)

    def repeated(records, key):
        return [each | {key: each[key] + shift} for shift in shifts for each in records]

    annotations = [
        each | {"id": row + 1}
        for row, each in enumerate(repeated(truth["annotations"], "image_id"))
    ]
    paths = str(Path(folder, "truth.json")), str(Path(folder, "found.json"))
    Path(paths[0]).write_text(
        json.dumps(truth | {"images": repeated(truth["images"], "id"), "annotations": annotations})
    )
    Path(paths[1]).write_text(json.dumps(repeated(results, "image_id")))
    return paths


def shapes(iou_type, paths):
    truth = detkit.read_truth(paths[0], iou_type=iou_type)
    found = detkit.read_detections(paths[1], truth, iou_type=iou_type)
    size = f"{iou_type}, {len(found):,} detections"
    peers = {name: partial(score, *load(module, paths), iou_type) for name, module in PEERS.items()}
    fresh = (
        (lambda table: table[:]) if iou_type == "segm" else (lambda table: table)
    )  # masks remember their areas
    row(
        f"In memory, {size}",
        lambda: figures(detkit.evaluate(fresh(truth), fresh(found), iou_type=iou_type)),
        peers,
        same,
    )
    peers = {name: partial(score_files, module, paths, iou_type) for name, module in PEERS.items()}
    row(
        f"From JSON, {size}",
        lambda: figures(detkit.evaluate(*paths, iou_type=iou_type)),
        peers,
        same,
    )


def lvis(paths):
    truth = detkit.read_truth(paths[0], iou_type="bbox")
    found = detkit.read_detections(paths[1], truth, iou_type="bbox")
    theirs = hotcoco.LVIS(paths[0])
    results = hotcoco.LVISResults(theirs, paths[1])

    def peer():
        run = hotcoco.LVISEval(theirs, results, "bbox")
        run.run()
        return run.get_results()["AP"]

    work = f"LVIS in memory, {len(truth.class_names):,} classes, {len(found):,} detections"
    row(work, lambda: detkit.evaluate(truth, found, "lvis").metrics["AP"], {"hotcoco": peer}, same)


def drop_in(paths):
    peers = {"`detkit.evaluate`": lambda: figures(detkit.evaluate(*paths))}
    row(
        "`detkit.compat` from JSON, 500,000 detections",
        partial(score_files, "detkit.compat", paths),
        peers,
        same,
    )


def batches_of(truth, found):
    """Tables of 16 images each."""
    truth = truth[np.argsort(truth.image_ids, kind="stable")]._replace(class_names=None)
    for start in range(0, len(truth.all_image_ids), 16):
        ids = truth.all_image_ids[start : start + 16]
        objects, guesses = (
            table[slice(*np.searchsorted(table.image_ids, [ids[0], ids[-1] + 1]))]
            for table in (truth, found)
        )
        yield objects.listing(ids), guesses


def streamed(batches):
    evaluator = detkit.Evaluator()
    for batch in batches:
        evaluator.update(*batch)
    return evaluator


def streaming(truth, found):
    batches, categories = list(batches_of(truth, found)), as_coco(truth)["categories"]
    theirs = []
    for objects, guesses in batches:
        coco = as_coco(objects._replace(class_names={}))
        rows = as_rows(guesses)
        theirs.append((coco["images"], coco["annotations"], rows))

    def peer():
        evaluator = hotcoco.StreamingEval(categories, iou_type="bbox")
        for batch in theirs:
            evaluator.update(*batch)
        run = evaluator.finalize()
        run.accumulate()
        run.summarize()
        return run.stats

    row(
        "`Evaluator`, tables of 16 images",
        lambda: figures(streamed(batches).compute()),
        {"hotcoco": peer},
        same,
    )

    def as_dicts(table, images, **columns):
        columns = {"boxes": table.xyxy, "labels": table.classes, **columns}
        return [
            {key: torch.tensor(each[table.image_ids == image]) for key, each in columns.items()}
            for image in images
        ]

    dicts = [
        (
            as_dicts(objects, objects.all_image_ids, iscrowd=objects.crowd.astype(int)),
            as_dicts(guesses, objects.all_image_ids, scores=guesses.scores),
        )
        for objects, guesses in batches
    ]

    def torchmetrics():
        coco = detkit.Protocol()  # its own default grids are rounded to float32
        metric = MeanAveragePrecision(
            iou_thresholds=list(coco.iou_thresholds), rec_thresholds=list(coco.recall_points)
        )
        metric.warn_on_many_detections = False
        for targets, outputs in dicts:
            metric.update(outputs, targets)
        return metric.compute()["map"].item()

    ours = lambda: streamed(dicts).compute().metrics["AP"]  # noqa: E731
    row("`Evaluator`, dicts of 16 images", ours, {"torchmetrics": torchmetrics}, np.isclose)


def held_memory():
    truth, found = data_set(10 * IMAGES)
    packed = pickle.dumps(streamed(batches_of(truth, found)))
    tracemalloc.start()
    evaluator = pickle.loads(packed)  # noqa: F841 - held while it is measured
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    print(
        f"| `Evaluator` at {10 * IMAGES:,} images | | | | holds {held / len(found):.0f} bytes a "
        "detection |"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        if has_real_data("masks, keypoints and LVIS"):
            shapes(
                "segm",
                tiled(
                    folder,
                    "coco_val2014_100/instances_val2014_100.json",
                    "coco_val2014_100/segm_results.json",
                ),
            )
            shapes(
                "keypoints",
                tiled(folder, "coco_keypoints/xt_gt.json", "coco_keypoints/xt_results.json"),
            )
            lvis(
                tiled(
                    folder, "lvis_val_100/lvis_val_100.json", "lvis_val_100/SYNTHETIC_results.json"
                )
            )
        tables = data_set(IMAGES)
        drop_in(save(folder, *tables))
    streaming(*tables)
    held_memory()
