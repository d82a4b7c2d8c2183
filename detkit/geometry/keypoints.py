"""The similarity of poses."""

from collections.abc import Sequence

import numpy as np

from detkit._core.arrays import FLOAT64, Array
from detkit._core.errors import InputError, option
from detkit._core.threads import thread_map
from detkit._kernels.keypoints import pair_oks

_TENTHS = (
    0.26, 0.25, 0.25, 0.35, 0.35, 0.79, 0.79, 0.72, 0.72, 0.62, 0.62, 1.07, 1.07, 0.87, 0.87, 0.89,
    0.89,
)  # fmt: skip
COCO_SIGMAS = tuple(tenths / 10 for tenths in _TENTHS)
PAIRS_PER_TASK = 5000


def oks_of_pairs(
    found: Array,
    truth: Array,
    xywh: Array,
    areas: Array,
    sigmas: Sequence[float],
    rows: tuple[Array, Array],
) -> Array:
    """For pairs of int32 rows of (N, K, 3) keypoints. The boxes and areas are the truth's."""
    for points in (found, truth):
        if len(points) and points.shape[1] != len(sigmas):
            raise InputError(
                f"there are {points.shape[1]} keypoints to an object, but {len(sigmas)} sigmas: "
                f"give one for each with {option('sigmas')}"
            )
    similarities, variances = np.empty(len(rows[0])), np.square(2 * np.array(sigmas, float))
    found, truth = (np.ascontiguousarray(points, FLOAT64) for points in (found, truth))

    def measure(start: int) -> None:
        part = slice(start, start + PAIRS_PER_TASK)
        pair_oks(
            found, truth, xywh, areas, variances, (rows[0][part], rows[1][part]), similarities[part]
        )

    thread_map(measure, range(0, len(similarities), PAIRS_PER_TASK))
    return similarities
