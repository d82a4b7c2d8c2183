"""Score two folders of label maps, a few files at a time."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detkit._core.advice import by_interface
from detkit._core.arrays import as_fraction
from detkit._core.errors import InputError, a_few, blaming, counted, option, warn
from detkit._core.files import PathLike
from detkit._core.threads import Progress, thread_map
from detkit.classification.counting import DENSE_UP_TO, confusion_matrix
from detkit.classification.matrix import ConfusionMatrix, without_absent
from detkit.classification.probabilities import decide
from detkit.classification.probability_maps import (
    DARKEST_GRAY,
    Thresholding,
    is_gray,
    threshold_advice,
)
from detkit.formats.label_maps.color_tables import ColorTable, as_color_table
from detkit.formats.label_maps.images import LabelMap, files_by_stem, load_label_map

VOID = 255
FILES_AT_ONCE = 64
WORST_KEPT = 10


class LabelMapResult(NamedTuple):
    """The outcome of `evaluate_label_maps`."""

    matrix: ConfusionMatrix
    """The confusion matrix of all pixels. Its `mean_iou` is the mIoU."""
    images: int
    """The number of images."""
    worst: list[tuple[float, str]]
    """(mean IoU, file stem) of up to 10 images, the worst first."""
    is_binary: bool
    """Whether 255 was taken for the object, class 1, and not for void."""
    warnings: list[str]
    """What you should know before quoting a metric."""
    threshold: float | None = None
    """The probability above which a pixel was class 1. None if the predictions were labels."""


def evaluate_label_maps(
    truth: PathLike,
    predicted: PathLike,
    *,
    num_classes: int | None = None,
    ignore_index: int | str | None = "auto",
    colors: PathLike | ColorTable | None = None,
    suffixes: tuple[str, str] = ("", ""),
    threshold: float | None = None,
    progress: Progress = iter,
) -> LabelMapResult:
    """Score semantic segmentation (mIoU) from two folders of label maps.

    Files are paired by stem, and the pixels of all images are pooled.

    Args:
        truth: The folder of the true label maps.
        predicted: The folder of the predicted label maps.
        num_classes: The number of classes. By default the data tells.
        ignore_index: Pixels with this true label are left out; None leaves out none. With "auto" it
            is 255, unless the truth holds only 0 and 255: 255 is then the object. Where 255 looks
            like a class among others, you must say which it is.
        colors: For color images, a file with each class's name and color, in the order of the
            classes.
        suffixes: What to remove from the end of the true and the predicted stems before pairing.
        threshold: From 0 to 1. With it, each prediction is one channel of probabilities, as floats
            or grays, and class 1 where it is greater. Floats with fractions are cut at 0.5 by
            default.
        progress: Wraps the batches of files to show progress, as `tqdm` does.

    Returns:
        The confusion matrix and the worst images. Its `warnings` are also raised, as
        `DetkitWarning`.

    Raises:
        InputError: If a file cannot be read or has no partner, a pair differs in size, or the
            meaning of 255 is unclear.
    """
    thresholding = Thresholding(None if threshold is None else as_fraction(threshold, "threshold"))
    table = as_color_table(colors)
    folders = Path(truth), Path(predicted)
    names = [
        files_by_stem(folder, suffix) for folder, suffix in zip(folders, suffixes, strict=True)
    ]
    _check_pairs(*names)
    palettes: tuple[dict[int, int], dict[int, int]] = {}, {}

    def count(stem: str) -> ConfusionMatrix:
        true = load_label_map(folders[0] / names[0][stem], table)
        found = load_label_map(folders[1] / names[1][stem], table if threshold is None else None)
        with blaming(stem):
            maps = [true, thresholding.labels_of(found, true.labels, stem)]
            return _count(maps, palettes, num_classes, void)

    # What 255 means is known only at the end, so the worst images are kept under both meanings.
    void = VOID if ignore_index == "auto" else ignore_index
    stems, pooled = list(names[0]), confusion_matrix([], [])
    worst: dict[bool, list[tuple[float, str]]] = {False: [], True: []}
    for start in progress(range(0, len(stems), FILES_AT_ONCE)):
        chunk = stems[start : start + FILES_AT_ONCE]
        matrices = thread_map(count, chunk)
        pooled = sum(matrices, pooled)
        if not set(pooled.classes.tolist()) <= {0, 1, VOID}:
            worst.pop(True, None)
        for is_binary, so_far in worst.items():
            scores = (_interpreted(each, is_binary, void).mean_iou for each in matrices)
            worst[is_binary] = heapq.nsmallest(
                WORST_KEPT,
                so_far + [pair for pair in zip(scores, chunk, strict=True) if pair[0] >= 0],
            )

    _check_palettes_agree(*palettes)
    is_binary = ignore_index in ("auto", None) and _is_binary(
        pooled, bool(palettes[0]), ignore_index
    )
    true_labels, predicted_labels = (side - {VOID, void} for side in _labels_in(pooled))
    may_be_labels = bool(num_classes or table) or not all(map(is_gray, palettes[1].values()))
    notes = thresholding.check(true_labels, predicted_labels, may_be_labels)
    matrix = _interpreted(pooled, is_binary, void)
    size = num_classes or (len(table.names) if table else int(matrix.classes.max(initial=0)) + 1)
    matrix = matrix.over(np.arange(size)) if size <= DENSE_UP_TO or num_classes else matrix
    is_beyond_classes = (num_classes or (len(table.names) if table else np.inf)) <= VOID
    if ignore_index == "auto" and not is_binary and not is_beyond_classes:
        notes += _check_void(pooled, bool(palettes[0]))
    if missed := int(matrix.rejected.sum()):
        pixels = counted(missed, "labeled pixel")
        notes.append(f"The ignored label was predicted for {pixels}: they count as missed.")
    warn(notes)
    used = thresholding.threshold if thresholding.peaks else None
    return LabelMapResult(matrix, len(stems), worst[is_binary], is_binary, notes, used)


def _check_pairs(truth: dict[str, str], predicted: dict[str, str]) -> None:
    for lacking, stems in (
        ("prediction", truth.keys() - predicted.keys()),
        ("ground truth", predicted.keys() - truth.keys()),
    ):
        if stems:
            raise InputError(
                f"files are paired by stem, and there is no {lacking} for "
                f"{a_few(sorted(stems))}. If "
                "one side's stems have an ending, give it as "
                + by_interface(option("suffixes"), "--truth-suffix or --predicted-suffix")
            )


def _count(
    maps: list[LabelMap], palettes: Sequence[dict[int, int]], num_classes: int | None, void: object
) -> ConfusionMatrix:
    truth, predicted = (each.labels for each in maps)
    if truth.shape != predicted.shape and predicted.ndim != truth.ndim + 1:
        raise InputError(
            f"the truth has size {truth.shape}, but the prediction {predicted.shape}: resize the "
            "prediction to it, by nearest neighbor"
        )
    if predicted.ndim > truth.ndim and predicted.size != truth.size:
        # Void has no channel, and nor has the 255 of a binary mask.
        has_channel = (truth != VOID) & (truth != void)
        decisions = decide(np.where(has_channel, truth, 0), predicted, None, None)
        predicted = decisions.predicted.reshape(truth.shape)
    matrix = without_absent(confusion_matrix(truth, predicted))
    present = matrix.support > 0, matrix.table.any(axis=0)
    for side, own, seen, is_used in zip(
        ("truth", "prediction"), maps, palettes, present, strict=True
    ):
        used = matrix.classes[is_used]
        advice = f". {threshold_advice()}" if side == "prediction" else ""
        near_black, _, near_white = np.diff(used.searchsorted([1, 9, 247, 255])).tolist()
        if own.palette is None and (num_classes or 0) < 200 and min(near_black, near_white) >= 3:
            raise InputError(
                "the labels crowd around 0 and 255, as if smeared by JPEG or by smooth resizing"
                + advice
            )
        if num_classes and (strays := set(used[used >= num_classes].tolist()) - {VOID, void}):
            raise InputError(
                f"the {side} has label {min(strays)}, but the classes are 0 to {num_classes - 1}"
                + (advice if num_classes == 2 else "")
            )
        for index in used.tolist() if own.palette else ():
            if seen.setdefault(index, own.palette[index]) != own.palette[index]:  # type: ignore[index]
                raise InputError(
                    f"palette index {index} has another color than in other files: give the "
                    f"classes' colors with {option('colors')}"
                )
    return matrix


def _check_palettes_agree(truth: dict[int, int], predicted: dict[int, int]) -> None:
    indices = {color: index for index, color in truth.items()}
    for index, color in predicted.items():
        if truth.get(index) != color and color in indices:
            raise InputError(
                f"color #{color:06x} is index {indices[color]} in the truth, but {index} in the "
                f"predictions: give the classes' colors with {option('colors')}"
            )


def _labels_in(matrix: ConfusionMatrix) -> list[set[int]]:
    """Those of the truth, and those of the predictions."""
    sides = matrix.support > 0, matrix.table.any(axis=0)
    return [set(matrix.classes[used].tolist()) for used in sides]


def _is_binary(matrix: ConfusionMatrix, has_palette: bool, ignore_index: object) -> bool:
    truth, predicted = _labels_in(matrix)
    is_two_valued = all(side <= {0, VOID} or side <= {0, 1} for side in (truth, predicted))
    if is_two_valued and (VOID in predicted or (VOID in truth and not has_palette)):
        return True
    if ignore_index == "auto" and truth - {0} == {VOID}:
        raise InputError(
            "the truth has only 0 and 255. If 255 is the object, save both sides as gray masks of "
            f"two values; if it is void, pass {option('ignore_index', VOID)}. " + threshold_advice()
        )
    return False


def _check_void(matrix: ConfusionMatrix, has_palette: bool) -> list[str]:
    """Refuse to take 255 for void if it looks like a class, and else say what that left out."""
    is_void = matrix.classes == VOID
    if not (pixels := int(matrix.support[is_void].sum())):
        return []
    labels = matrix.classes[~is_void & ((matrix.support > 0) | matrix.table.any(axis=0))]
    predicted = matrix.table[:, is_void].sum(axis=1)
    advice = (
        f"pass {option('ignore_index', None)} if it is a class, or "
        f"{option('ignore_index', VOID)} if it is void"
    )
    reason = ""
    if labels.max(initial=0) >= VOID - 1:
        reason = f"the labels go up to {labels.max()}"
    elif not has_palette and labels.max(initial=0) >= DARKEST_GRAY and 1 not in np.diff(labels):
        reason = f"the other labels ({a_few(labels.tolist())}) are spaced like gray levels"
    elif predicted[is_void].sum() > pixels / 2 and predicted[~is_void].any():
        reason = "the model finds most of it, and predicts it elsewhere too"
    if reason:
        raise InputError(f"label 255 may be a class and not void, since {reason}: {advice}")
    share = f"{counted(pixels, 'pixel')}, {100 * pixels / matrix.total:.3g}% of the truth"
    return [f"Label 255 was left out as void ({share}): {advice}."]


def _interpreted(
    matrix: ConfusionMatrix, is_binary: bool, void: int | str | None
) -> ConfusionMatrix:
    if is_binary:
        return matrix.over(np.union1d(np.setdiff1d(matrix.classes, [VOID]), [0, 1]), {VOID: 1})
    kept = matrix.classes != void
    rows = matrix.table[kept]
    return replace(
        matrix,
        table=rows[:, kept],
        classes=matrix.classes[kept],
        rejected=rows[:, ~kept].sum(axis=1),
        ignore_index=void,
    )
