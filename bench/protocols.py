"""Masks, keypoints, LVIS, the drop-in and the `Evaluator`."""

import atexit
import json
from functools import cache, partial
from pathlib import Path

import hotcoco
import numpy as np
import torch
from dask.distributed import Client
from torchmetrics.detection import MeanAveragePrecision

import detkit
from harness import SHARED, Race, Row, new_folder
from scoring import PEERS, as_coco, as_rows, data_set, figures, load, same, save, score, score_files

FILES = {
    "segm": ("coco_val2014_100/instances_val2014_100.json", "coco_val2014_100/segm_results.json"),
    "keypoints": ("coco_keypoints/xt_gt.json", "coco_keypoints/xt_results.json"),
    "lvis": ("lvis_val_100/lvis_val_100.json", "lvis_val_100/SYNTHETIC_results.json"),
}


@cache
def tiled(images, truth_file, results_file):
    """Real files, repeated under new image ids."""
    truth, results = (
        json.loads((SHARED / "corpus" / name).read_text()) for name in (truth_file, results_file)
    )
    shifts = range(0, images // len(truth["images"]) * 10**6, 10**6)

    def repeated(records, key):
        return [each | {key: each[key] + shift} for shift in shifts for each in records]

    annotations = [
        each | {"id": row + 1}
        for row, each in enumerate(repeated(truth["annotations"], "image_id"))
    ]
    folder = new_folder()
    paths = str(Path(folder, "truth.json")), str(Path(folder, "found.json"))
    Path(paths[0]).write_text(
        json.dumps(truth | {"images": repeated(truth["images"], "id"), "annotations": annotations})
    )
    Path(paths[1]).write_text(json.dumps(repeated(results, "image_id")))
    return paths


def shapes(iou_type, images):
    paths = tiled(images, *FILES[iou_type])
    truth = detkit.read_truth(paths[0], iou_type=iou_type)
    found = detkit.read_detections(paths[1], truth, iou_type=iou_type)
    peers = {name: partial(score, *load(module, paths), iou_type) for name, module in PEERS.items()}

    def ours():
        tables = (
            (truth[:], found[:]) if iou_type == "segm" else (truth, found)
        )  # masks remember their areas
        return figures(detkit.evaluate(*tables, iou_type=iou_type))

    return Race(ours, peers, same)


def shapes_from_json(iou_type, images):
    paths = tiled(images, *FILES[iou_type])
    peers = {name: partial(score_files, module, paths, iou_type) for name, module in PEERS.items()}
    return Race(lambda: figures(detkit.evaluate(*paths, iou_type=iou_type)), peers, same)


def lvis(images):
    paths = tiled(images, *FILES["lvis"])
    truth = detkit.read_truth(paths[0], iou_type="bbox")
    found = detkit.read_detections(paths[1], truth, iou_type="bbox")
    theirs = hotcoco.LVIS(paths[0])
    results = hotcoco.LVISResults(theirs, paths[1])

    def peer():
        run = hotcoco.LVISEval(theirs, results, "bbox")
        run.run()
        return run.get_results()["AP"]

    return Race(
        lambda: detkit.evaluate(truth, found, "lvis").metrics["AP"], {"hotcoco": peer}, same
    )


def batches_of(truth, found, size=32):
    truth = truth[np.argsort(truth.image_ids, kind="stable")].replace_unchecked(class_names=None)
    for start in range(0, len(truth.all_image_ids), size):
        ids = truth.all_image_ids[start : start + size]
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


def streaming(images):
    truth, found = data_set(images)
    batches, categories = list(batches_of(truth, found)), as_coco(truth)["categories"]
    theirs = []
    for objects, guesses in batches:
        coco = as_coco(objects.replace_unchecked(class_names={}))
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

    return Race(
        lambda: figures(streamed(batches).compute()),
        {"hotcoco": peer},
        same,
    )


def streaming_dicts(images):
    batches = list(batches_of(*data_set(images)))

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
    return Race(ours, {"torchmetrics": torchmetrics}, np.isclose)


def shards(images):
    pairs = [
        save(new_folder(), truth.replace_unchecked(class_names={}), found)
        for truth, found in batches_of(*data_set(images), 100)
    ]

    def in_turn():
        return streamed(
            ((truth := detkit.read_truth(a)), detkit.read_detections(b, truth)) for a, b in pairs
        ).compute()

    return Race(
        lambda: detkit.evaluate_shards(pairs, cluster()), {"an `Evaluator` in a loop": in_turn}
    )


@cache
def cluster():
    client = Client(processes=False, dashboard_address=None)
    atexit.register(client.close)
    return client


SIZES = 100, 5000
ROWS = [
    *(
        Row(f"`evaluate` {iou_type} {place}", partial(make, iou_type), SIZES, "images", True)
        for iou_type in ("segm", "keypoints")
        for place, make in (("in memory", shapes), ("from JSON", shapes_from_json))
    ),
    Row("`evaluate` LVIS in memory", lvis, SIZES, "images", True),
    Row("`Evaluator`, tables of 32 images", streaming, SIZES, "images"),
    Row("`Evaluator`, dicts of 32 images", streaming_dicts, (100, 1000), "images"),
    Row("`evaluate_shards` of 100 images, Dask threads", shards, (200, 2000), "images"),
]
