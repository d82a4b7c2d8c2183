"""Print the tables of docs/reference/decisions.md: `python bench/guarantees.py`."""

import contextlib
import io

import hotcoco
import numpy as np

from detkit._core.errors import counted
from scoring import as_coco, as_rows
from worlds import World, comparison_trials, interval_trials, threshold_trials

SEED = 2027
WORLDS = {
    "300 images": World(),
    "300, independent detections": World(spread=0),
    "3,000 images": World(images=3000),
    "50 images": World(images=50),
    "100 images of 50 objects": World(images=100, objects=50),
    "300, precision 0.89 at every score": World(false_share=0.11),
    "300, extreme bursts of false positives": World(spread=2),
}
COMPARED = World(images=30), World(images=200, classes=5), World(images=100, classes=30)
INTERVAL_WORLDS = {
    "30 images, 1 class": World(images=30),
    "200 images, 5 classes": World(images=200, classes=5),
    "100 images, 30 classes": World(images=100, classes=30),
    "50 images, 80 classes": World(images=50, classes=80),
    "100 images, 80 classes": World(images=100, classes=80),
    **WORLDS,
}
GOALS = {
    "precision 0.9": {"min_precision": 0.9},
    "recall 0.8": {"min_recall": 0.8},
    "0.5 FP an image": {"max_fp_per_image": 0.5},
}


def thresholds(trials=1000):
    print(
        "| Data | Goal | Missed, off the curve | Missed, at confidence 0.9 | No threshold | "
        "Recall of the two |"
    )
    print("| --- | --- | ---: | ---: | ---: | --- |")
    for index, (data, world) in enumerate(WORLDS.items()):
        for name, goal in list(GOALS.items())[: 1 if index else 3]:
            naive, safe = threshold_trials(world, goal, [None, 0.9], trials, SEED)
            print(
                f"| {data} | {name} | {naive.missed:.0%} | **{safe.missed:.1%}** | "
                f"{safe.declined:.0%} | {naive.recall:.2f}, {safe.recall:.2f} |",
                flush=True,
            )


def hotcoco_calls(world, trials, draws):
    rng, calls = np.random.default_rng(SEED), 0
    for _ in range(trials):
        truth, *models = world.rivals(rng)
        names = {key: str(key) for key in range(world.classes)}
        with contextlib.redirect_stdout(io.StringIO()):
            labels = hotcoco.COCO(as_coco(truth.replace_unchecked(class_names=names)))
            runs = [
                hotcoco.COCOeval(labels, labels.loadRes(as_rows(each)), "bbox") for each in models
            ]
            for run in runs:
                run.evaluate()
        interval = hotcoco.compare(*runs, n_bootstrap=draws)["ci"]["AP"]
        calls += interval["lower"] > 0 or interval["upper"] < 0
    return calls / trials


def comparisons(trials=1000, draws=200):
    print("\n| Data | Equal models called different | In any class | By hotcoco |")
    print("| --- | ---: | ---: | ---: |")
    for world in COMPARED:
        overall, any_class = comparison_trials(world, trials, draws, seed=SEED)
        theirs = hotcoco_calls(world, trials // 4, draws)
        data = f"{world.images} images, {counted(world.classes, 'class')}"
        print(
            f"| {data} | **{overall:.1%}** | {any_class:.1%} | {theirs:.0%} |",
            flush=True,
        )


def intervals(trials=500, draws=100):
    print("\n| Data | The interval holds | Median width | No interval |")
    print("| --- | ---: | ---: | ---: |")
    for data, world in INTERVAL_WORLDS.items():
        holds, width, declined = interval_trials(world, trials, draws, SEED)
        print(f"| {data} | **{holds:.1%}** | {width:.2f} | {declined:.0%} |", flush=True)


if __name__ == "__main__":
    thresholds()
    comparisons()
    intervals()
