"""Passes over ranked detections, for optimal LRP and calibration."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import kernel


@kernel
def lowest_lrp(
    outcomes: tuple[Array, Array, Array],
    class_starts: Array,
    object_counts: Array,
    iou_threshold: float,
    out: Array,
) -> None:
    """For each class with a true positive, the first prefix of its detections with the least LRP.

    `outcomes` are the masks of true and false positives, and the IoUs. A row of `out` gets the
    prefix's last position, its LRP, its sum of 1 - IoU, and its true and false positives.
    """
    is_true, is_false, ious = outcomes
    for label in range(len(object_counts)):
        start, stop = np.uint32(class_starts[label]), np.uint32(class_starts[label + 1])
        objects, tp, fp, iou_sum = object_counts[label], 0, 0, 0.0
        best = (0.0, 2.0, 0.0, 0.0, 0.0)
        for position in range(start, stop if objects else start):
            fp += is_false[position]
            if is_true[position]:
                tp, iou_sum = tp + 1, iou_sum + ious[position]
            elif position > start:  # only a true positive can lower the error
                continue
            error = ((tp - iou_sum) / (1 - iou_threshold) + fp + (objects - tp)) / (objects + fp)
            if error < best[1]:
                best = (float(position), error, tp - iou_sum, float(tp), float(fp))
        if tp:
            out[label, 0], out[label, 1], out[label, 2], out[label, 3], out[label, 4] = best


@kernel
def sum_bins(
    scores: Array, targets: Array, counted: Array, class_starts: Array, edges: Array, out: Array
) -> None:
    """Add to (class, bin, 4): the count, the scores, the targets and |score - target|.

    Scores fall within a class. A bin includes its upper edge, and the first also its lower one.
    """
    for label in range(len(class_starts) - 1):
        place = len(edges) - 2
        for position in range(np.uint32(class_starts[label]), np.uint32(class_starts[label + 1])):
            if counted[position]:
                score, target = scores[position], targets[position]
                while place > 0 and score <= edges[place]:
                    place -= 1
                out[label, place, 0] += 1
                out[label, place, 1] += score
                out[label, place, 2] += target
                out[label, place, 3] += abs(score - target)


@kernel
def pool_violators(sums: Array, weights: Array, ends: Array) -> int:
    """Isotonic regression: merge neighbors, in place, until their means rise.

    Gives the number of blocks. `ends` gets the last point of each.
    """
    count = 0
    for point in range(len(sums)):
        total, weight = sums[point], weights[point]
        while count and sums[count - 1] / weights[count - 1] >= total / weight:
            count -= 1
            total, weight = total + sums[count], weight + weights[count]
        sums[count], weights[count], ends[count] = total, weight, point
        count += 1
    return count
