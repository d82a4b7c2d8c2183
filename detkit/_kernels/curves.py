"""From matches to interpolated precision and recall."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.matching import ALL_BITS, WORD_BITS

POSITION, WEIGHT, TRUE, FALSE, PLAIN_MISSES = range(5)


@helper
def _condense(true_bits: Array, ignored_bits: Array, weights: Array, out: Array) -> int:
    """List the detections that matched anything: position, weight, true bits, false bits, and the
    plain misses that come before.

    Most detections match nothing at any threshold, so each threshold's pass can skip them.
    """
    positions, plain_misses = out[POSITION], out[PLAIN_MISSES]
    count = misses = 0
    for position in range(len(weights)):
        weight, ignored = weights[position], ignored_bits[position]
        plain = (true_bits[position] | ignored) == 0
        positions[np.uint32(count)], plain_misses[np.uint32(count)] = position, misses
        count += (weight != 0) & ~plain & (ignored != ALL_BITS)
        misses += weight * plain
    for index in range(count):
        at = np.uint32(positions[index])
        out[WEIGHT, index], out[TRUE, index] = weights[at], true_bits[at]
        out[FALSE, index] = ~(true_bits[at] | ignored_bits[at])
    return count


@helper
def _walk(listed: Array, count: int, bit: int, hits: Array, misses: Array) -> int:
    """The totals after each true positive at one threshold, behind a leading zero. Gives how many.

    Only true positives can hold the best precision.
    """
    weights = listed[WEIGHT]
    true = listed[TRUE]
    false = listed[FALSE]
    plain_misses = listed[PLAIN_MISSES]
    steps, total, near_misses = 1, 0, 0
    for index in range(count):
        is_hit = true[index] >> bit & 1
        total += weights[index] * is_hit
        hits[np.uint32(steps)], misses[np.uint32(steps)] = total, plain_misses[index] + near_misses
        steps += is_hit
        near_misses += weights[index] * (false[index] >> bit & 1)
    return steps


@helper
def _hits_needed(points: Array, object_count: int, strictly: bool, out: Array) -> None:
    """The fewest hits whose recall, as it is rounded, reaches each point or lies beyond it."""
    for index in range(len(points)):
        hits = max(int(points[index] * object_count) - 1, 0)
        while hits / object_count < points[index] or (
            strictly and hits / object_count == points[index]
        ):
            hits += 1
        out[index] = max(hits, 1)


@helper
def _sample(hits: Array, precisions: Array, needed: Array, out: Array, short_of: Array) -> float:
    """The best precision at or beyond each point, and the sum of that envelope over all hits.

    `short_of` gets the number of true positives that fall short of each point.
    """
    step, best, area = np.uint32(len(hits) - 1), 0.0, 0.0
    for point in range(len(needed) - 1, -2, -1):  # a last turn takes the hits below the first point
        least = needed[point] if point >= 0 else 1
        while hits[step] >= least:
            best = max(best, precisions[step])
            area += best * (hits[step] - hits[np.uint32(step - 1)])
            step = np.uint32(step - 1)
        if point >= 0:
            out[point], short_of[point] = best, step
    return area


@kernel
def sample_curves(
    true_bits: Array,
    ignored_bits: Array,
    weights: Array,
    class_starts: Array,
    object_counts: Array,
    recall_points: Array,
    rule: tuple[float, bool],
    out: tuple[Array, Array, Array, Array],
) -> None:
    """Fill the four arrays of a `Slice`: the recall always, and the others if they have room.

    A detection counts if its uint8 weight is 1, and not if it is 0. `rule` is what to add to
    precision's denominator, and whether a recall must lie strictly beyond a point.
    """
    precision, recall, area, reached_at = out
    needed = np.empty(len(recall_points), np.int64)
    short_of = np.empty(len(recall_points), np.int64)
    room = 2
    for label in range(len(object_counts)):
        room = max(room, class_starts[label + 1] - class_starts[label] + 2)
    listed, precisions = np.empty((5, room), np.int32), np.empty(room)
    hits, misses = np.empty(room, np.int32), np.empty(room, np.int32)
    hits[0] = misses[0] = 0

    for label in range(len(object_counts)):
        objects, start, stop = object_counts[label], class_starts[label], class_starts[label + 1]
        if objects == 0:
            continue
        _hits_needed(recall_points, objects, rule[1], needed)
        count = 0
        for threshold in range(len(recall)):
            word, bit = threshold // WORD_BITS, threshold % WORD_BITS
            true, own_weights = true_bits[word, start:stop], weights[start:stop]
            if not len(precision):
                total = np.int32(0)
                for position in range(len(true)):
                    total = np.int32(
                        total
                        + own_weights[position] * (np.int32(true[position]) >> np.int32(bit) & 1)
                    )
                recall[threshold, label] = total / objects
                continue
            if bit == 0:
                count = _condense(true, ignored_bits[word, start:stop], own_weights, listed)
            steps = _walk(listed, count, bit, hits, misses)
            for step in range(steps):
                precisions[step] = hits[step] / (misses[step] + hits[step] + rule[0])
            recall[threshold, label] = hits[steps - 1] / objects
            total_area = _sample(
                hits[:steps], precisions, needed, precision[threshold, label], short_of
            )
            area[threshold, label] = total_area / objects
            if len(reached_at):
                _note_positions(
                    listed, count, bit, start, short_of, misses, reached_at[threshold, label]
                )


@helper
def _note_positions(
    listed: Array, count: int, bit: int, start: int, short_of: Array, spare: Array, out: Array
) -> None:
    """The ranked detection that reaches each point, or -1."""
    hits = 0
    for index in range(count):
        spare[np.uint32(hits)] = listed[POSITION, index]
        hits += listed[TRUE, index] >> bit & 1
    for point in range(len(out)):
        out[point] = start + spare[short_of[point]] if short_of[point] < hits else -1
