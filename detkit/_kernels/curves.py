"""From matches to interpolated precision and recall."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.matching import ALL_BITS, WORD_BITS


@helper
def _condense(
    true_bits: Array, ignored_bits: Array, ranks: Array, cap: int, positions: Array, misses: Array
) -> int:
    """List the detections that matched anything, each with the plain misses that come before it.

    Most detections match nothing at any threshold, so each threshold's pass can skip them.
    """
    count = plain_misses = 0
    for position in range(len(ranks)):
        within_cap, ignored = ranks[position] < cap, ignored_bits[position]
        plain = (true_bits[position] | ignored) == 0
        positions[np.uint32(count)], misses[np.uint32(count)] = position, plain_misses
        count += within_cap & ~plain & (ignored != ALL_BITS)
        plain_misses += within_cap & plain
    return count


@helper
def _sample(
    misses_at_hit: Array,
    object_count: int,
    points: Array,
    rule: tuple[float, bool],
    out: Array,
    hits_before: Array,
) -> float:
    """The best precision at or beyond each recall, and the area under that whole envelope.

    Only true positives can hold the best. `rule` is what to add to the denominator, and whether a
    recall must lie strictly beyond a point.
    """
    hits, best, area = len(misses_at_hit), 0.0, 0.0
    for point in range(len(points) - 1, -2, -1):  # a last step takes the hits below the first point
        least = points[point] if point >= 0 else -1.0
        while hits > 0 and (
            hits / object_count > least or (hits / object_count == least and not rule[1])
        ):
            best = max(best, hits / (misses_at_hit[np.uint32(hits - 1)] + hits + rule[0]))
            area += best
            hits -= 1
        if point >= 0:
            out[point], hits_before[point] = best, hits
    return area / object_count


@kernel
def sample_curves(
    true_bits: Array,
    ignored_bits: Array,
    ranks: Array,
    cap: int,
    class_starts: Array,
    object_counts: Array,
    recall_points: Array,
    rule: tuple[float, bool],
    out: tuple[Array, Array, Array, Array],
) -> None:
    """Fill the four arrays of a `Slice`, the last only if there is room."""
    precision, recall, area, reached_at = out
    hits_before = np.empty(len(recall_points), np.int64)
    longest = 0
    for label in range(len(object_counts)):
        longest = max(longest, class_starts[label + 1] - class_starts[label])
    positions, misses = np.empty(longest + 1, np.int32), np.empty(longest + 1, np.int32)
    misses_at_hit, hit_positions = np.empty(longest + 1, np.int32), np.empty(longest + 1, np.int32)

    for label in range(len(object_counts)):
        if object_counts[label] == 0:
            continue
        start, stop = class_starts[label], class_starts[label + 1]
        for word in range(len(true_bits)):
            true, ignored = true_bits[word, start:stop], ignored_bits[word, start:stop]
            count = _condense(true, ignored, ranks[start:stop], cap, positions, misses)
            for bit in range(min(WORD_BITS, len(recall) - word * WORD_BITS)):
                hits = near_misses = 0
                for index in range(count):
                    position = np.uint32(positions[index])
                    misses_at_hit[np.uint32(hits)] = misses[index] + near_misses
                    hit_positions[np.uint32(hits)] = position
                    hits += (true[position] >> bit) & 1
                    near_misses += 1 - (((true[position] | ignored[position]) >> bit) & 1)
                threshold = word * WORD_BITS + bit
                recall[threshold, label] = hits / object_counts[label]
                sampled = precision[threshold, label]
                area[threshold, label] = _sample(
                    misses_at_hit[:hits],
                    object_counts[label],
                    recall_points,
                    rule,
                    sampled,
                    hits_before,
                )
                for point in range(len(recall_points) if len(reached_at) else 0):
                    hit = hits_before[point]
                    reached_at[threshold, label, point] = (
                        start + hit_positions[hit] if hit < hits else -1
                    )
