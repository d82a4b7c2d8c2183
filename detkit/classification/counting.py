"""Count labels into a confusion matrix."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from detkit._core.arrays import INT64, Array, ArrayLike, as_array, as_count, as_ids, as_number
from detkit._core.errors import InputError
from detkit._core.threads import thread_map
from detkit._kernels.tallies import count_pairs
from detkit.classification.matrix import MAX_CLASSES, ConfusionMatrix
from detkit.classification.probabilities import decide

CHUNK = 1 << 22  # labels: a millisecond or two of work
USUAL_CLASS_COUNT = 256  # classes
DENSE_UP_TO = 4096  # beyond this, only the labels that occur get a row
NOTHING = -(2**63)
IN_PLACE = {np.dtype(name) for name in ("uint8", "int32", "int64")}


def confusion_matrix(
    truth: ArrayLike,
    predicted: ArrayLike,
    num_classes: int | None = None,
    ignore_index: int | None = None,
    *,
    min_confidence: float | None = None,
    min_margin: float | None = None,
    class_axis: int | None = None,
) -> ConfusionMatrix:
    """The confusion matrix of a classifier, or of semantic segmentation.

    Args:
        truth: The true labels, of any shape: numbers from 0, or names.
        predicted: Labels of the same shape, or probabilities with one more axis.
        num_classes: The number of classes. By default the data tells.
        ignore_index: Samples with this true label are left out.
        min_confidence: With probabilities, reject a sample unless its best one is greater than
            this.
        min_margin: With probabilities, reject a sample unless its best one leads the second by more
            than this.
        class_axis: The axis of the probabilities that holds the classes. By default the shapes
            tell.

    Returns:
        The counts, with accuracy, IoU, Dice and other metrics.

    Raises:
        InputError: If the shapes differ, a label is out of range, or rejecting is asked for without
            probabilities.
    """
    truth, predicted = as_array(truth, "truth"), as_array(predicted, "predicted")
    if num_classes is not None and as_count(num_classes, "num_classes", least=1) > MAX_CLASSES:
        raise InputError(f"num_classes may be at most {MAX_CLASSES:,}")
    if predicted.ndim == truth.ndim + 1 and predicted.size != truth.size:
        return _from_probabilities(
            truth,
            predicted,
            num_classes,
            ignore_index,
            {"confidence": min_confidence, "margin": min_margin},
            class_axis,
        )
    if min_confidence is not None or min_margin is not None:
        raise InputError("rejecting needs probabilities, with an axis of classes")
    if truth.squeeze().shape != predicted.squeeze().shape:
        raise InputError(
            f"the truth has shape {truth.shape}, but the predictions {predicted.shape}"
        )
    if truth.dtype.kind in "USOT" or predicted.dtype.kind in "USOT":
        truth, predicted = as_ids(truth, "truth"), as_ids(predicted, "predicted")
        if truth.size and truth.dtype.kind != predicted.dtype.kind:
            raise InputError("one side's labels are names, and the other's numbers")
        if truth.dtype.kind == "U":
            return _sparse(truth.ravel(), predicted.ravel(), ignore_index)
    if ignore_index is not None:
        ignore_index = as_count(ignore_index, "ignore_index", least=NOTHING + 1)

    def count(rows: slice) -> ConfusionMatrix:
        pairs = _flat_chunks(truth[rows], predicted[rows])
        return reduce(add, (_count(*pair, num_classes, ignore_index) for pair in pairs))

    if not truth.size:
        return _count(np.empty(0, INT64), np.empty(0, INT64), num_classes, ignore_index)
    truth, predicted = (np.atleast_1d(each.squeeze()) for each in (truth, predicted))
    # A few parts for each thread, but not many: each has a table of its own.
    step = max(len(truth) // min(max(truth.size // CHUNK, 1), 16), 1)
    parts = [slice(start, start + step) for start in range(0, len(truth), step)]
    return reduce(add, thread_map(count, parts))


def _flat_chunks(truth: Array, predicted: Array) -> Iterator[tuple[Array, Array]]:
    """Views where the kernel can read the inputs as they are, and else small converted pieces."""
    sides = [each.view(np.uint8) if each.dtype == bool else each for each in (truth, predicted)]
    if all(
        each.dtype in IN_PLACE and each.flags.c_contiguous and each.flags.aligned for each in sides
    ):
        yield sides[0].reshape(-1), sides[1].reshape(-1)
        return
    for pair in np.nditer(
        sides, ["external_loop", "buffered", "zerosize_ok"], buffersize=CHUNK // 16
    ):
        first, second = (
            np.ascontiguousarray(each) if each.dtype in IN_PLACE else _as_labels(each)
            for each in pair
        )
        yield first, second


def _as_labels(values: Array) -> Array:
    try:
        return as_ids(values, "labels")
    except InputError as error:
        raise InputError(
            f"{error}. For scores use roc, or give a probability for each class"
        ) from None


def _count(
    truth: Array, predicted: Array, num_classes: int | None, ignore_index: int | None
) -> ConfusionMatrix:
    ignored = NOTHING if ignore_index is None else ignore_index
    for side in (truth := truth.view(), predicted := predicted.view()):
        side.setflags(write=False)  # always, so that read-only inputs need no second compilation
    size = num_classes or USUAL_CLASS_COUNT
    while not count_pairs(truth, predicted, ignored, table := np.zeros((size + 1,) * 2, INT64)):
        kept = truth != ignored
        extremes = {
            name: side[kept & (side != ignored)]
            for name, side in (("truth", truth), ("predictions", predicted))
        }
        for name, labels in extremes.items():
            low, high = int(labels.min(initial=0)), int(labels.max(initial=0))
            if low < 0 or high >= (num_classes or np.inf):
                _refuse(name, low if low < 0 else high, num_classes)
            size = max(size, high + 1)
        if size > DENSE_UP_TO and not num_classes:
            return _sparse(truth, predicted, ignore_index)
    table = table[:-1]
    if num_classes and table[:, -1].any() and ignored >= num_classes:
        _refuse("predictions", ignored, num_classes)
    if num_classes:
        return _as_matrix(table, ignore_index)
    is_filled = table != 0
    used = np.flatnonzero(is_filled.any(axis=1) | is_filled.any(axis=0)[:-1])
    size = int(used.max(initial=-1)) + 1
    return _as_matrix(np.hstack([table[:size, :size], table[:size, -1:]]), ignore_index)


def _refuse(side: str, label: int, num_classes: int | None) -> None:
    classes = f"0 to {num_classes - 1}" if num_classes else "0 or more"
    advice = ". If it means unlabeled, give it as ignore_index" if side == "truth" else ""
    raise InputError(
        f"label {label} in the {side} is out of range: the classes are {classes}{advice}"
    )


def _as_matrix(table: Array, ignore_index: int | None) -> ConfusionMatrix:
    return ConfusionMatrix(table[:, :-1], np.arange(len(table)), table[:, -1], ignore_index)


def _sparse(truth: Array, predicted: Array, ignore_index: int | str | None) -> ConfusionMatrix:
    kept = truth != ignore_index
    classes, codes = np.unique(np.concatenate([truth[kept], predicted[kept]]), return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"there are {len(classes):,} distinct labels, and the limit is {MAX_CLASSES:,}"
        )
    ignored = int(places[0]) if len(places := np.flatnonzero(classes == ignore_index)) else None
    true_codes, predicted_codes = codes.reshape(2, -1)
    counted = _count(true_codes, predicted_codes, len(classes) or None, ignored)
    return replace(counted, classes=classes, ignore_index=ignore_index)


def _from_probabilities(
    truth: Array,
    scores: Array,
    num_classes: int | None,
    ignore_index: int | None,
    least: dict[str, float | None],
    class_axis: int | None,
) -> ConfusionMatrix:
    decisions = decide(truth, scores, class_axis, ignore_index)
    size = decisions.scores.shape[1]
    if num_classes not in (None, size) or size > MAX_CLASSES:
        raise InputError(
            f"the probabilities are of {size} classes, not {num_classes or 'at most 10,000'}"
        )
    predicted = np.where(decisions.predicted == ignore_index, -1, decisions.predicted)
    for by, threshold in least.items():
        if threshold is not None:
            predicted[decisions.sureness(by) <= as_number(threshold, f"min_{by}")] = -1
    counted = _count(decisions.truth, predicted, size, -1)
    return replace(counted, ignore_index=ignore_index, true_ranks=decisions.true_ranks())
