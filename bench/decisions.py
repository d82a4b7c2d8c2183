"""Comparison, errors, thresholds and NMS tuning."""

import io
from functools import cache, partial
from itertools import pairwise

import hotcoco
import numpy as np
import torch
from torchvision.ops import batched_nms

import detkit
from harness import SEED, Race, Row, new_folder
from scoring import as_coco, as_rows, data_set, forget
from worlds import World


def evaluated(labels, rows):
    run = hotcoco.COCOeval(labels, labels.loadRes(rows), "bbox")
    run.evaluate()
    return run


def sweep(detections):
    truth, found, labels, *_ = scene(detections)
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

    return Race(
        ours,
        {"torchvision + hotcoco": loop},
        lambda a, b: np.allclose(a, b, atol=1e-5),
    )


@cache
def scene(detections):
    """Two models on one data set, evaluated by both libraries."""
    truth, found = data_set(detections // 100)
    truth = truth[~truth.crowd]  # TIDE counts detections on crowds as errors
    other = found.replace_unchecked(
        scores=found.scores * np.random.default_rng(SEED).uniform(0.5, 1, len(found))
    )
    labels = hotcoco.COCO(as_coco(truth))
    ours = [detkit.evaluate(truth, each) for each in (found, other)]
    return truth, found, labels, ours, [evaluated(labels, as_rows(each)) for each in (found, other)]


def comparison(detections):
    """We match both models too, which the peer has done already."""
    truth, _, _, ours, theirs = scene(detections)
    peers = {"hotcoco": lambda: hotcoco.compare(*theirs, n_bootstrap=1000)["deltas"]["AP"]}
    return Race(
        lambda: detkit.compare(truth, ours[0].found, ours[1].found).difference, peers, np.isclose
    )


def agreeing(detections):
    """Against scoring one model with the other's boxes as ground truth."""
    _, found, _, results, _ = scene(detections)
    other, first = results[1].found, found[found.scores > 0.25]
    truth = detkit.GroundTruth(
        first.xyxy, first.classes, first.image_ids, all_image_ids=np.unique(found.image_ids)
    )
    peers = {"`evaluate`": lambda: detkit.evaluate(truth, other, check_conventions=False).counts()}
    return Race(lambda: detkit.agreement(found, other), peers)


def by_recall(detections):
    results = scene(detections)[3]
    return Race(
        lambda: detkit.compare_results(*results, metric="recall").gate(0.01),
        {"`compare_results` by AP": lambda: detkit.compare_results(*results)},
    )


def many_classes(classes):
    """Against as many detections in 100 classes."""
    many, few = (
        World(images=5000, classes=count).rivals(np.random.default_rng(SEED))
        for count in (classes, 100)
    )
    compare = partial(detkit.compare, check_conventions=False)
    return Race(lambda: compare(*many), {"`compare`, 100 classes": lambda: compare(*few)})


def of_result(ours, theirs, same, detections):
    truth, found, _, results, runs = scene(detections)

    def fresh():
        return ours(forget(results[0]))

    if theirs is None:
        return Race(fresh, {"`evaluate`": lambda: detkit.evaluate(truth, found)})
    return Race(fresh, {"hotcoco": partial(theirs, runs[0])}, same)


def same_errors(ours, theirs):
    return list(ours.counts.values()) == [
        theirs["counts"][name] for name in ("Cls", "Loc", "Both", "Dupe", "Bkg", "Miss")
    ]


def saved_plot(result):
    detkit.plots.plot_precision_recall(result).figure.savefig(io.BytesIO())


SIZES = 10_000, 500_000
USES = {
    "`error_breakdown`": (detkit.error_breakdown, hotcoco.COCOeval.tide_errors, same_errors),
    "`detection_confusion`": (
        detkit.detection_confusion,
        lambda run: run.confusion_matrix(min_score=0.25),
        lambda a, b: np.array_equal(a.table, b["matrix"]),
    ),
    "`choose_thresholds`, with confidence": (
        partial(detkit.choose_thresholds, min_precision=0.5, confidence=0.9),
        None,
        None,
    ),
    "`confidence_interval`, 1,000 draws": (detkit.confidence_interval, None, None),
    "`worst_images`": (detkit.worst_images, None, None),
    "`summary`": (detkit.summary, None, None),
    "`export`": (lambda result: detkit.export(result, new_folder() / "a.csv"), None, None),
    "`plots`, precision and recall to PNG": (saved_plot, None, None),
    "`write_report`": (
        lambda result: detkit.write_report(result, new_folder() / "a.html"),
        None,
        None,
    ),
}
ROWS = [
    Row("`compare` and `compare_results`, 1,000 draws", comparison, SIZES, "detections"),
    Row("`compare`, 75,000 detections", many_classes, (1000, 10_000), "classes"),
    Row("`compare_results` by recall, and its gate", by_recall, SIZES, "detections"),
    Row("`agreement`", agreeing, SIZES, "detections"),
    Row("`tune_nms`, 20 settings", sweep, SIZES, "candidates"),
    *(Row(work, partial(of_result, *use), SIZES, "detections") for work, use in USES.items()),
]
