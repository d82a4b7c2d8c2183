"""AP on many resamples of the images at once: each lane of a vector is one resample."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel
from detkit._kernels.matching import WORD_BITS


@helper
def _add(totals: Array, weights: Array, sign: int) -> None:
    for lane in range(len(totals)):
        totals[lane] = np.int32(totals[lane] + np.int32(np.int32(sign) * np.int32(weights[lane])))


@helper
def _count(
    bits: tuple[int, int], weights: Array, sign: int, seen: Array, hits: Array, skipped: Array
) -> None:
    """Add one detection to the totals, or take it away. `bits` are its true and ignored ones."""
    _add(seen, weights, sign)
    if bits[0] | bits[1]:
        for bit in range(len(hits)):
            if bits[0] >> bit & 1:
                _add(hits[bit], weights, sign)
            elif bits[1] >> bit & 1:
                _add(skipped[bit], weights, sign)


@helper
def _weight_reached(recall: float, points: Array, running_weights: Array, strictly: bool) -> float:
    """The total weight of the points that this recall reaches; without points, the recall."""
    if not len(points):
        return recall
    count = int(min(recall, 1.0) * (len(points) - 1)) + 1  # right at once, if evenly spaced
    while count < len(points) and points[count] <= recall:
        count += 1
    while count and (points[count - 1] > recall or (strictly and points[count - 1] == recall)):
        count -= 1
    weight: float = running_weights[count]
    return weight


@helper
def _raise_envelope(
    totals: tuple[Array, Array, Array], epsilon: float, best: Array, rises: Array
) -> None:
    seen, hits, skipped = totals
    for lane in range(len(best)):
        precision = hits[lane] / (max(np.int32(seen[lane] - skipped[lane]), np.int32(1)) + epsilon)
        rise = precision - best[lane]
        rises[lane] = rise if rise > 0 else 0.0
        best[lane] = precision if rise > 0 else best[lane]


@kernel
def weigh_objects(classes: Array, images: Array, weights: Array, out: Array) -> None:
    """`out` is (class, lane), and `weights` (image, lane)."""
    for row in range(len(classes)):
        _add(out[classes[row]], weights[images[row]], 1)


@kernel
def resampled_sums(
    detections: tuple[Array, Array, Array, Array],
    thresholds: int,
    weights: Array,
    objects: Array,
    points: tuple[Array, Array],
    rule: tuple[float, bool],
    out: Array,
) -> None:
    """Add each class's AP at up to 16 thresholds to `out`, as `sample_curves` would give it.

    `detections` are the ranked ones' true bits, ignored bits and images, and where each class
    starts. `points` are the recall points, and the running sum of their weights from 0. Walking up
    from the lowest score, each rise of the envelope lifts all the points that its recall reaches.
    """
    true_bits, ignored_bits, images, class_starts = detections
    lanes, most = weights.shape[1], 0
    for label in range(len(objects)):
        for lane in range(lanes):
            most = max(most, objects[label, lane])
    counts = np.empty((2 * WORD_BITS + 1, lanes), np.int32)
    seen, hits, skipped = counts[0], counts[1 : 1 + thresholds], counts[1 + WORD_BITS :]
    best, rises = np.empty((thresholds, lanes)), np.empty(lanes)
    reached = np.empty((most + 1, lanes))

    for label in range(len(objects)):
        start, stop, sums = class_starts[label], class_starts[label + 1], out[label]
        while stop > start and not true_bits[stop - 1]:  # what follows the last hit changes nothing
            stop -= 1
        if stop == start:
            continue
        counts.fill(0)
        best.fill(0)
        for at in range(start, stop):
            bits = true_bits[at], ignored_bits[at]
            _count(bits, weights[np.uint32(images[at])], 1, seen, hits, skipped)
        for lane in range(lanes):
            for found in range(objects[label, lane] + 1):
                recall = found / max(objects[label, lane], 1)
                reached[found, lane] = _weight_reached(recall, points[0], points[1], rule[1])
        for at in range(stop - 1, start - 1, -1):
            bits = true_bits[at], ignored_bits[at]
            for bit in range(thresholds if bits[0] else 0):
                if bits[0] >> bit & 1:
                    own = hits[bit]
                    _raise_envelope((seen, own, skipped[bit]), rule[0], best[bit], rises)
                    for lane in range(lanes):
                        sums[lane] += rises[lane] * reached[np.uint32(own[lane]), lane]
            _count(bits, weights[np.uint32(images[at])], -1, seen, hits, skipped)
