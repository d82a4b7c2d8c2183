"""Confusion matrices, ROC, and folders of label maps."""

from functools import cache, partial

import numpy as np
from hotcoco import metrics as hotcoco
from PIL import Image
from sklearn.metrics import roc_auc_score

import detkit
from harness import SEED, Race, Row, new_folder


def maps(count, patch, side=500):
    """Patches of 21 classes and void. The prediction's are shifted, and a fifth are wrong."""
    rng = np.random.default_rng(SEED)
    shape = count, side // patch, side // patch
    coarse = rng.integers(21, size=shape, dtype=np.uint8)
    wrong = np.where(rng.random(shape, np.float32) < 0.2, coarse[::-1], coarse)
    coarse[rng.random(shape, np.float32) < 0.05] = 255
    truth, predicted = (
        each.repeat(patch, axis=1).repeat(patch, axis=2) for each in (coarse, wrong)
    )
    return truth, np.roll(predicted, patch // 10, axis=2)


def confusion(patch, count):
    truth, predicted = maps(count, patch)

    def bincount():
        kept = truth != 255
        return np.bincount(
            truth[kept].astype(np.uint16) * 21 + predicted[kept], minlength=441
        ).reshape(21, 21)

    peers = {
        "np.bincount": bincount,
        "hotcoco": lambda: hotcoco.pixel_confusion(truth, predicted, 21, ignore_index=255),
    }
    return Race(
        lambda: detkit.confusion_matrix(truth, predicted, 21, 255).table,
        peers,
        lambda a, b: np.array_equal(a, np.asarray(b)[:21, :21]),
    )


def roc(count):
    rng = np.random.default_rng(SEED)
    labels = rng.integers(2, size=count)
    scores = rng.normal(labels)
    return Race(
        lambda: detkit.roc(labels, scores).auc,
        {"scikit-learn": lambda: roc_auc_score(labels, scores)},
        np.isclose,
    )


def coverage(count):
    rng = np.random.default_rng(SEED)
    labels, probabilities = rng.integers(10, size=count), rng.dirichlet(np.ones(10), count)

    def in_numpy():
        right = (probabilities.argmax(axis=1) == labels)[np.argsort(-probabilities.max(axis=1))]
        return right.cumsum() / np.arange(1, count + 1)

    return Race(
        lambda: detkit.accuracy_against_coverage(labels, probabilities).accuracy,
        {"NumPy": in_numpy},
        np.allclose,
    )


@cache
def folders(count):
    sides = new_folder(), new_folder()
    for side, stack in zip(sides, maps(count, 50), strict=True):
        for index, pixels in enumerate(stack):
            Image.fromarray(pixels).save(side / f"{index}.png")
    return sides


# A program of its own too, for the command's row.
FOLDER_LOOP = """
import hotcoco, numpy as np, pathlib, PIL.Image
read = lambda path: np.asarray(PIL.Image.open(path))
table = 0
for path in pathlib.Path('{truth}').iterdir():
    pair = read(path), read('{predicted}/' + path.name)
    table += np.asarray(hotcoco.metrics.pixel_confusion(*pair, 21, ignore_index=255))[:21, :21]
print(table.trace() / table.sum())
"""


def label_maps(count):
    truth, predicted = folders(count)

    def loop():
        exec(FOLDER_LOOP.format(truth=truth, predicted=predicted), names := {})
        return names["table"]

    return Race(
        lambda: detkit.evaluate_label_maps(truth, predicted, num_classes=21).matrix.table,
        {"Pillow + hotcoco": loop},
        np.array_equal,
    )


def one_map(side):
    Image.fromarray(maps(1, 10, side)[0][0]).save(path := new_folder() / "a.png")
    return Race(
        lambda: detkit.read_label_map(path),
        {"Pillow, which it calls": lambda: np.asarray(Image.open(path))},
    )


ROWS = [
    Row("`confusion_matrix`, patches", partial(confusion, 100), (1, 400), "maps of 500 x 500"),
    Row("`confusion_matrix`, noise", partial(confusion, 1), (1, 400), "maps of 500 x 500"),
    Row("`evaluate_label_maps`", label_maps, (10, 300), "pairs of files"),
    Row("`read_label_map`", one_map, (200, 2000), "pixels squared"),
    Row("`roc`", roc, (1000, 10_000_000), "scores"),
    Row("`accuracy_against_coverage`", coverage, (1000, 1_000_000), "samples"),
]
