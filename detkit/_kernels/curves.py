"""From matches to interpolated precision and recall."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.matching import ALL_BITS, WORD_BITS


@helper
def _condense(
    true_bits: Array, ignored_bits: Array, weights: Array, positions: Array, misses: Array
) -> int:
    """List the detections that matched anything, each with the plain misses that come before it.

    Most detections match nothing at any threshold, so each threshold's pass can skip them.
    """
    count = plain_misses = 0
    for position in range(len(weights)):
        weight, ignored = weights[position], ignored_bits[position]
        plain = (true_bits[position] | ignored) == 0
        positions[np.uint32(count)], misses[np.uint32(count)] = position, plain_misses
        count += (weight != 0) & ~plain & (ignored != ALL_BITS)
        plain_misses += weight * plain
    return count


@helper
def _sample(
    hits: Array,
    misses: Array,
    object_count: int,
    points: Array,
    rule: tuple[float, bool],
    out: Array,
    short_of: Array,
) -> float:
    """The best precision at or beyond each recall, and the area under that whole envelope.

    Only true positives can hold the best: `hits` and `misses` are the totals after each, behind a
    leading zero. `rule` is what to add to the denominator, and whether a recall must lie strictly
    beyond a point. `short_of` gets the number of true positives that fall short of each point.
    """
    step, best, area = np.uint32(len(hits) - 1), 0.0, 0.0
    recall = hits[step] / object_count
    for point in range(len(points) - 1, -2, -1):  # a last turn takes the hits below the first point
        least = points[point] if point >= 0 else -1.0
        while step > 0 and (recall > least or (recall == least and not rule[1])):
            total = hits[step]
            best = max(best, total / (misses[step] + total + rule[0]))
            step = np.uint32(step - 1)
            area += best * (total - hits[step])
            recall = hits[step] / object_count
        if point >= 0:
            out[point], short_of[point] = best, step
    return area / object_count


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
    """Fill the four arrays of a `Slice`, the last only if there is room.

    Each detection counts as often as its uint8 weight says.
    """
    precision, recall, area, reached_at = out
    short_of = np.empty(len(recall_points), np.int64)
    room = 2
    for label in range(len(object_counts)):
        room = max(room, class_starts[label + 1] - class_starts[label] + 2)
    positions, plain_misses = np.empty(room, np.int32), np.empty(room, np.int32)
    hits, misses = np.empty(room, np.int32), np.empty(room, np.int32)
    hit_positions = np.empty(room, np.int32)
    hits[0] = 0

    for label in range(len(object_counts)):
        if object_counts[label] == 0:
            continue
        start, stop = class_starts[label], class_starts[label + 1]
        own_weights = weights[start:stop]
        for word in range(len(true_bits)):
            true, ignored = true_bits[word, start:stop], ignored_bits[word, start:stop]
            count = _condense(true, ignored, own_weights, positions, plain_misses)
            for bit in range(min(WORD_BITS, len(recall) - word * WORD_BITS)):
                steps, total, near_misses = 1, 0, 0
                for index in range(count):
                    position, step = np.uint32(positions[index]), np.uint32(steps)
                    is_hit, weight = (true[position] >> bit) & 1, own_weights[position]
                    total += weight * is_hit
                    hits[step], misses[step] = total, plain_misses[index] + near_misses
                    hit_positions[step] = position
                    steps += is_hit
                    near_misses += weight * (~(true[position] | ignored[position]) >> bit & 1)
                threshold = word * WORD_BITS + bit
                recall[threshold, label] = total / object_counts[label]
                sampled = precision[threshold, label]
                area[threshold, label] = _sample(
                    hits[:steps],
                    misses,
                    object_counts[label],
                    recall_points,
                    rule,
                    sampled,
                    short_of,
                )
                for point in range(len(recall_points) if len(reached_at) else 0):
                    reaching = short_of[point] + 1
                    reached_at[threshold, label, point] = (
                        start + hit_positions[reaching] if reaching < steps else -1
                    )
