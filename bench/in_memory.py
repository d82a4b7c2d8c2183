"""Scoring the objects that training code holds."""

import copy
import importlib
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import supervision as sv
import torch
from supervision.metrics import MeanAveragePrecision
from transformers import DetrImageProcessor
from transformers.models.detr.modeling_detr import DetrObjectDetectionOutput
from ultralytics.engine.results import Results

import detkit
from harness import SEED, Race, Row
from scoring import PEERS, as_coco, data_set, figures, same, score


def of_frames(frame, detections):
    truth, found = data_set(detections // 100)
    frames = frame(truth.to_columns()), frame(found.to_columns())
    return Race(
        lambda: figures(detkit.evaluate(*frames)),
        {"of detkit's tables": lambda: figures(detkit.evaluate(truth, found))},
    )


def of_loaded_json(detections):
    truth, found = data_set(detections // 100)
    columns = found.image_ids, found.classes, found.xywh, found.scores
    results = [
        {"image_id": image, "category_id": label, "bbox": box, "score": confidence}
        for image, label, box, confidence in zip(*(c.tolist() for c in columns), strict=True)
    ]
    dataset = as_coco(truth)

    def peer(module, dataset, results):
        library = importlib.import_module(module)
        loaded = library.COCO(dataset)
        return score(library, loaded, loaded.loadRes(results))

    # Each has its own, as the peers change the dicts that they are given.
    peers = {
        name: partial(peer, module, *copy.deepcopy((dataset, results)))
        for name, module in PEERS.items()
    }
    return Race(lambda: figures(detkit.evaluate(dataset, results)), peers, same)


def by_image(images):
    truth, found = data_set(images)
    truth = truth[~truth.crowd]
    return [[table.for_image(key) for key in truth.all_image_ids] for table in (truth, found)]


def of_supervision(images):
    objects, predictions = by_image(images)
    targets = [sv.Detections(each.xyxy, class_id=each.classes) for each in objects]
    outputs = [sv.Detections(each.xyxy, None, each.scores, each.classes) for each in predictions]
    return Race(
        lambda: detkit.evaluate(targets, outputs).metrics["AP"],
        {"supervision": lambda: MeanAveragePrecision().update(outputs, targets).compute().map50_95},
        lambda ours, theirs: abs(ours - theirs) < 1e-4,  # it counts in float32
    )


def of_results(images):
    photo, names = np.zeros((480, 640, 3), np.uint8), {key: str(key) for key in range(81)}
    rows = [np.column_stack([each.xyxy, each.scores, each.classes]) for each in by_image(images)[1]]
    results = [
        Results(photo, f"{index}.jpg", names, torch.tensor(own, dtype=torch.float32))
        for index, own in enumerate(rows)
    ]
    return Race(
        lambda: detkit.read_detections(results).boxes,
        {
            "supervision": lambda: (
                sv.Detections.merge(list(map(sv.Detections.from_ultralytics, results))).xyxy
            )
        },
        np.array_equal,
    )


def of_raw_outputs(images):
    torch.manual_seed(SEED)
    outputs = DetrObjectDetectionOutput(
        logits=torch.randn(images, 100, 92), pred_boxes=torch.rand(images, 100, 4)
    )
    label = {"boxes": torch.rand(7, 4), "class_labels": torch.arange(7), "orig_size": (480, 640)}
    truth, processor = detkit.read_truth([label] * images), DetrImageProcessor()

    def peer():
        dicts = processor.post_process_object_detection(outputs, 0, [(480, 640)] * images)
        return torch.cat([each["scores"] for each in dicts]).numpy()

    return Race(
        lambda: detkit.read_detections(outputs, truth).scores,
        {"transformers": peer},
        partial(np.allclose, atol=1e-6),
    )


def to_frame(detections):
    found = data_set(detections // 100)[1]
    stacked = np.column_stack([found.image_ids, found.classes, found.scores, found.boxes])
    return Race(
        lambda: pd.DataFrame(found.to_columns()), {"of one array": lambda: pd.DataFrame(stacked)}
    )


SIZES = 10_000, 500_000
FRAMES = {"pandas": pd.DataFrame, "Polars": pl.DataFrame, "Arrow": pa.table}
ROWS = [
    *(
        Row(f"`evaluate` of {name} tables", partial(of_frames, frame), SIZES, "detections")
        for name, frame in FRAMES.items()
    ),
    Row("`evaluate` of loaded COCO JSON", of_loaded_json, SIZES, "detections"),
    Row("`evaluate` of supervision's `Detections`", of_supervision, (100, 500), "images"),
    Row("`read_detections` of Ultralytics' `Results`", of_results, (100, 1000), "images"),
    Row("`read_detections` of DETR's raw outputs", of_raw_outputs, (8, 256), "images"),
    Row("A pandas table from `to_columns`", to_frame, SIZES, "detections"),
]
