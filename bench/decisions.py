"""Comparison, errors, thresholds and NMS tuning."""

from itertools import pairwise

import hotcoco
import numpy as np
import torch
from torchvision.ops import batched_nms

import detkit
from harness import row
from scoring import as_coco, as_rows, data_set


def evaluated(labels, rows):
    run = hotcoco.COCOeval(labels, labels.loadRes(rows), "bbox")
    run.evaluate()
    return run


def sweep(truth, found, labels, size):
    thresholds = np.linspace(0.3, 0.87, 20).tolist()
    rows, starts = as_rows(found), np.unique(found.image_ids, return_index=True)[1]
    columns = [
        torch.tensor(each)
        for each in (found.xyxy.astype("f4"), found.scores.astype("f4"), found.classes)
    ]
    images = [
        (start, [each[start:stop] for each in columns])
        for start, stop in pairwise([*starts, len(found)])
    ]

    def loop():
        figures = []
        for threshold in thresholds:
            keep = np.concatenate(
                [batched_nms(*image, threshold).numpy() + start for start, image in images]
            )
            run = evaluated(labels, rows[keep])
            run.accumulate()
            run.summarize()
            figures.append(run.stats[0])
        return figures

    def ours():
        tuning = detkit.tune_nms(
            truth, found, methods="greedy", iou_thresholds=thresholds, holdout=0, score_threshold=0
        )
        return [trial.ap for trial in tuning.trials]

    row(
        f"`tune_nms`, 20 settings, {size}",
        ours,
        {"torchvision + hotcoco": loop},
        lambda a, b: np.allclose(a, b, atol=1e-5),
    )


def rows(images, draws):
    truth, found = data_set(images, seed=5)
    truth = truth[~truth.crowd]  # TIDE counts detections on crowds as errors
    other = found._replace(
        scores=found.scores * np.random.default_rng(0).uniform(0.5, 1, len(found))
    )
    labels, size = hotcoco.COCO(as_coco(truth)), f"{len(found):,} detections"
    ours = [detkit.evaluate(truth, each) for each in (found, other)]
    theirs = [evaluated(labels, as_rows(each)) for each in (found, other)]
    row(
        f"`compare_results`, {draws:,} draws, {size}",
        lambda: detkit.compare_results(*ours, draws=draws).difference,
        {"hotcoco": lambda: hotcoco.compare(*theirs, n_bootstrap=draws)["deltas"]["AP"]},
        np.isclose,
    )

    def fresh():  # a result remembers its last matching, which would flatter a repeated call
        ours[0]._rematched = None
        return ours[0]

    row(
        f"`error_breakdown`, {size}",
        lambda: detkit.error_breakdown(fresh()).counts,
        {"hotcoco": lambda: theirs[0].tide_errors()["counts"]},
        lambda a, b: (
            list(a.values()) == [b[name] for name in ("Cls", "Loc", "Both", "Dupe", "Bkg", "Miss")]
        ),
    )
    row(
        f"`detection_confusion`, {size}",
        lambda: detkit.detection_confusion(fresh()).table,
        {"hotcoco": lambda: theirs[0].confusion_matrix(min_score=0.25)["matrix"]},
        np.array_equal,
    )
    sweep(truth, found, labels, size)


def main():
    rows(100, 1000)
    rows(5000, 1000)
