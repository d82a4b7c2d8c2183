"""Object keypoint similarity, and the box around points."""

import math

from detkit._core.arrays import Array
from detkit._kernels.jit import kernel

EPSILON = 2.0**-52
NEGLIGIBLE = 40.0  # exp(-40) is lost in rounding beside any similarity that can match


@kernel
def pair_oks(
    found: Array,
    truth: Array,
    boxes: Array,
    areas: Array,
    variances: Array,
    rows: tuple[Array, Array],
    out: Array,
) -> None:
    """COCO's similarity of (N, K, 3) keypoints. `boxes` (xywh) and `areas` are the truth's.

    An object with no labeled keypoint is near any point within its box, enlarged threefold.
    """
    for pair in range(len(out)):
        i, j = rows[0][pair], rows[1][pair]
        labeled = 0
        for point in range(len(variances)):
            labeled += truth[j, point, 2] > 0
        total, scale = 0.0, 0.5 / (areas[j] + EPSILON)
        for point in range(len(variances)):
            x, y = found[i, point, 0], found[i, point, 1]
            across, down = x - truth[j, point, 0], y - truth[j, point, 1]
            if not labeled:
                across = max(
                    boxes[j, 0] - boxes[j, 2] - x, x - (boxes[j, 0] + 2 * boxes[j, 2]), 0.0
                )
                down = max(boxes[j, 1] - boxes[j, 3] - y, y - (boxes[j, 1] + 2 * boxes[j, 3]), 0.0)
            distance = (across * across + down * down) / variances[point] * scale
            if (truth[j, point, 2] > 0 or not labeled) and distance < NEGLIGIBLE:
                total += math.exp(-distance)
        out[pair] = total / (labeled or len(variances))


@kernel
def enclose_points(points: Array, out: Array) -> None:
    """The corners of the box around each row of points."""
    for row in range(len(points)):
        for axis in range(2):
            low, high = math.inf, -math.inf
            for point in range(points.shape[1]):
                low, high = min(low, points[row, point, axis]), max(high, points[row, point, axis])
            out[row, axis], out[row, axis + 2] = low, high
