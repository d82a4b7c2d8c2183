"""The similarity of poses."""

from collections.abc import Sequence

import numpy as np

from detkit._core.arrays import FLOAT64, Array
from detkit._core.errors import InputError
from detkit._core.threads import thread_map
from detkit._kernels.keypoints import pair_oks

_HUNDREDTHS = "26 25 25 35 35 79 79 72 72 62 62 107 107 87 87 89 89"
COCO_SIGMAS = tuple(int(each) / 100 / 10 for each in _HUNDREDTHS.split())  # rounded as COCO's are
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
                "give one for each (sigmas=, --sigmas)"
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
