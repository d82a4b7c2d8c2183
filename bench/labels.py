"""Confusion matrices, ROC, and folders of label maps."""

import tempfile
from pathlib import Path

import numpy as np
from hotcoco import metrics as hotcoco
from PIL import Image
from sklearn.metrics import roc_auc_score

import detkit
from harness import row
from scoring import run_process


def maps(count, patch, side=500):
    """Patches of 21 classes and void. The prediction's are shifted, and a fifth are wrong."""
    rng = np.random.default_rng(0)
    shape = count, side // patch, side // patch
    coarse = rng.integers(21, size=shape, dtype=np.uint8)
    wrong = np.where(rng.random(shape, np.float32) < 0.2, coarse[::-1], coarse)
    coarse[rng.random(shape, np.float32) < 0.05] = 255
    truth, predicted = (
        each.repeat(patch, axis=1).repeat(patch, axis=2) for each in (coarse, wrong)
    )
    return truth, np.roll(predicted, patch // 10, axis=2)


def confusion(work, truth, predicted):
    def bincount():
        kept = truth != 255
        return np.bincount(
            truth[kept].astype(np.uint16) * 21 + predicted[kept], minlength=441
        ).reshape(21, 21)

    peers = {
        "np.bincount": bincount,
        "hotcoco": lambda: hotcoco.pixel_confusion(truth, predicted, 21, ignore_index=255),
    }
    row(
        work,
        lambda: detkit.confusion_matrix(truth, predicted, 21, 255).table,
        peers,
        lambda a, b: np.array_equal(a, np.asarray(b)[:21, :21]),
    )


def roc(count):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=count)
    scores, work = rng.normal(labels), f"ROC and AUC, {count:,} scores"
    row(
        work,
        lambda: detkit.roc(labels, scores).auc,
        {"scikit-learn": lambda: roc_auc_score(labels, scores)},
        np.isclose,
    )


def peak_memory(count):
    with tempfile.TemporaryDirectory() as folder:
        sides = [str(Path(folder, name)) for name in ("truth", "predicted")]
        for side, (pixels,) in zip(map(Path, sides), maps(1, 50), strict=True):
            side.mkdir()
            Image.fromarray(pixels).save(side / "0.png")
            for index in range(1, count):
                (side / f"{index}.png").hardlink_to(side / "0.png")
        return run_process(f"from detkit.cli import main; main(['eval-semantic', *{sides!r}])")[1]


def main():
    confusion("Confusion matrix, 100 million pixels in patches", *maps(400, 100))
    confusion("Confusion matrix, 100 million pixels of noise", *maps(400, 1))
    confusion("Confusion matrix, one 500 x 500 map", *maps(1, 100))
    for count in (1000, 10_000_000):
        roc(count)
    peaks = ", ".join(f"{peak_memory(count)} MB for {count:,}" for count in (300, 3000))
    print(f"| `detkit eval-semantic`, peak memory by pairs of files | | | | {peaks} |")
