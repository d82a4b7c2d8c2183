"""The drop-in for torchmetrics: `update` with batches of 32 images, and then `compute`."""

from functools import partial

import torch
from torchmetrics.detection import MeanAveragePrecision as Original

from detkit.compat.torchmetrics import MeanAveragePrecision
from harness import Race, Row
from protocols import batches_of
from scoring import data_set


def as_dicts(table, images, **columns):
    columns = {"boxes": table.xyxy.astype("float32"), "labels": table.classes, **columns}
    return [
        {key: torch.tensor(each[table.image_ids == image]) for key, each in columns.items()}
        for image in images
    ]


def drop_in(images):
    batches = [
        (
            as_dicts(found, truth.all_image_ids, scores=found.scores.astype("float32")),
            as_dicts(truth, truth.all_image_ids, iscrowd=truth.crowd.astype(int)),
        )
        for truth, found in batches_of(*data_set(images))
    ]

    def epoch(kind):
        metric = kind(backend="faster_coco_eval")
        metric.warn_on_many_detections = False
        for preds, target in batches:
            metric.update(preds, target)
        return {key: value.tolist() for key, value in metric.compute().items()}

    peers = {"torchmetrics with faster-coco-eval": partial(epoch, Original)}
    return Race(partial(epoch, MeanAveragePrecision), peers, dict.__eq__)


ROWS = [Row("`compat.torchmetrics`, batches of 32 images", drop_in, (100, 5000), "images")]
