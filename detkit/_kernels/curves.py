"""From matches to interpolated precision and recall."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.matching import ALL_BITS, WORD_BITS

EPSILON = 2.0**-52  # COCO adds it to the denominator, which shows in the last bit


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
def _sample(misses_at_hit: Array, object_count: int, recall_points: Array, out: Array) -> None:
    """The best precision at or beyond each recall. Only true positives can hold the best."""
    hits, best = len(misses_at_hit), 0.0
    for point in range(len(recall_points) - 1, -1, -1):
        while hits > 0 and hits / object_count >= recall_points[point]:
            best = max(best, hits / (misses_at_hit[np.uint32(hits - 1)] + hits + EPSILON))
            hits -= 1
        out[point] = best


@kernel
def sample_curves(
    true_bits: Array,
    ignored_bits: Array,
    ranks: Array,
    cap: int,
    class_starts: Array,
    object_counts: Array,
    recall_points: Array,
    precision: Array,
    recall: Array,
) -> None:
    """Fill precision (threshold, class, point) and recall (threshold, class) for one area range."""
    longest = 0
    for label in range(len(object_counts)):
        longest = max(longest, class_starts[label + 1] - class_starts[label])
    positions, misses = np.empty(longest + 1, np.int32), np.empty(longest + 1, np.int32)
    misses_at_hit = np.empty(longest + 1, np.int32)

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
                    hits += (true[position] >> bit) & 1
                    near_misses += 1 - (((true[position] | ignored[position]) >> bit) & 1)
                threshold = word * WORD_BITS + bit
                recall[threshold, label] = hits / object_counts[label]
                out = precision[threshold, label]
                _sample(misses_at_hit[:hits], object_counts[label], recall_points, out)
