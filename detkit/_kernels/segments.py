"""Match the segments of two panoptic maps, which come as runs of pixels."""

import numpy as np

from detkit._compiling.bits import Word, load_word, trailing_zeros
from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel

ID, CLASS, CROWD = range(3)  # the columns of a table of segments
TP, FP, FN, IOU = range(4)  # the columns of the sums
VOID, UNLISTED = -1, -2  # in place of a segment's row


@helper
def _home(key: int, slots: int) -> int:
    """Fibonacci hashing, which needs no division."""
    return ((key * 2654435769 & 0xFFFFFFFF) * slots) >> 32


@kernel
def locate_runs(ids: Array, ends: Array, listed: Array) -> tuple[Array, Array]:
    """Each run's row among the `listed` ids, and each row's area.

    Ids up to 0 are void, unless they are listed.
    """
    slots = np.full(4 * len(listed) + 1, UNLISTED)  # a hash table, at most a quarter full
    for row in range(len(listed)):
        slot = _home(listed[row], len(slots))
        while slots[slot] != UNLISTED:
            slot = (slot + 1) % len(slots)
        slots[slot] = row
    rows, areas, start = np.empty(len(ids), np.int64), np.zeros(len(listed), np.int64), 0
    for run in range(len(ids)):
        slot = _home(ids[run], len(slots))
        while slots[slot] != UNLISTED and listed[slots[slot]] != ids[run]:
            slot = (slot + 1) % len(slots)
        row = slots[slot]
        if row != UNLISTED:
            areas[row] += ends[run] - start
        rows[run], start = VOID if row == UNLISTED and ids[run] <= 0 else row, ends[run]
    return rows, areas


@kernel
def intersect_runs(
    true_rows: Array, true_ends: Array, predicted_rows: Array, predicted_ends: Array
) -> Array:
    """(true row, predicted row, pixels) for each stretch in which neither changes."""
    pieces = np.empty((len(true_ends) + len(predicted_ends), 3), np.int64)
    i = j = start = count = 0
    while i < len(true_ends) and j < len(predicted_ends):
        end = min(true_ends[i], predicted_ends[j])
        pieces[count, 0], pieces[count, 1] = true_rows[i], predicted_rows[j]
        pieces[count, 2] = end - start
        i += true_ends[i] == end
        j += predicted_ends[j] == end
        start, count = end, count + 1
    return pieces[:count]


@kernel
def match_segments(
    pieces: Array,
    truth: Array,
    true_areas: Array,
    predicted: Array,
    predicted_areas: Array,
    sums: Array,
) -> None:
    """Add one image's outcomes to `sums`, which has a row for each class.

    An IoU above 0.5 needs most of the true segment's pixels. So Boyer and Moore's majority vote
    finds its only candidate, without a table of all pairs.
    """
    candidates, leads = np.full(len(truth), VOID), np.zeros(len(truth), np.int64)
    for piece in range(len(pieces)):
        true, prediction, pixels = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
        if true >= 0:
            leads[true] += pixels if candidates[true] == prediction else -pixels
            if leads[true] < 0:
                candidates[true], leads[true] = prediction, -leads[true]

    last_crowds = np.full(len(sums), VOID)  # panopticapi forgets a class's other crowds
    for true in range(len(truth)):
        if truth[true, CROWD]:
            last_crowds[truth[true, CLASS]] = true

    shared = np.zeros(len(truth), np.int64)
    on_void, on_crowd = np.zeros(len(predicted), np.int64), np.zeros(len(predicted), np.int64)
    for piece in range(len(pieces)):
        true, prediction, pixels = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
        if prediction < 0 or true == UNLISTED:
            continue
        if true == VOID:
            on_void[prediction] += pixels
        elif true == last_crowds[predicted[prediction, CLASS]]:
            on_crowd[prediction] += pixels
        elif prediction == candidates[true]:
            shared[true] += pixels

    is_matched = np.zeros(len(predicted), np.bool_)
    for true in range(len(truth)):
        if truth[true, CROWD]:
            continue
        own_class, prediction, iou = truth[true, CLASS], candidates[true], 0.0
        if prediction >= 0 and predicted[prediction, CLASS] == own_class:
            union = true_areas[true] + predicted_areas[prediction] - shared[true]
            iou = shared[true] / (union - on_void[prediction])
        if iou > 0.5:
            is_matched[prediction] = True
            sums[own_class, TP] += 1
            sums[own_class, IOU] += iou
        else:
            sums[own_class, FN] += 1
    for prediction in range(len(predicted)):
        ignored = on_void[prediction] + on_crowd[prediction]
        if not is_matched[prediction] and 2 * ignored <= predicted_areas[prediction]:
            sums[predicted[prediction, CLASS], FP] += 1


@kernel
def color_runs(pixels: Array) -> tuple[Array, Array]:
    """The ids and the ends of the runs in flat RGB bytes."""
    count, runs, pixel = len(pixels) // 3, 0, 0
    ids, ends = np.empty(count, np.int64), np.empty(count, np.int64)
    while pixel < count:
        end = _first_change(pixels, 3 * pixel) // 3 + 1
        ids[runs], ends[runs] = _id_at(pixels, pixel), end
        runs, pixel = runs + 1, end
    return ids[:runs], ends[:runs]


@helper
def _changes(pixels: Array, at: int) -> Word:
    return load_word(pixels, at) ^ load_word(pixels, at + 3)


@helper
def _first_change(pixels: Array, at: int) -> int:
    """The next byte that differs from the following pixel's, or one of the last pixel."""
    while at + 19 <= len(pixels):
        low, high = _changes(pixels, at), _changes(pixels, at + 8)
        if low | high:
            return at + ((trailing_zeros(low) if low else 64 + trailing_zeros(high)) >> 3)
        at += 16
    while at + 3 < len(pixels) and pixels[at] == pixels[at + 3]:
        at += 1
    return at


@helper
def _id_at(pixels: Array, pixel: int) -> int:
    at = np.uint64(3 * pixel)
    red, green, blue = pixels[at], pixels[at + np.uint64(1)], pixels[at + np.uint64(2)]
    return int(np.int64(red) + 256 * np.int64(green) + 65536 * np.int64(blue))
