"""Open Images' rules for group-of boxes, which the ground truth marks as crowds."""

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.matching import WORD_BITS


def credit_groups(
    absorbed: tuple[Array, Array, Array], thresholds: int, true_bits: Array, ignored_bits: Array
) -> None:
    """Of the detections that a group absorbed, the best becomes its one true positive.

    `absorbed` are ranked detections in order, the group of each, and by word the thresholds that
    each reaches with it. The bits are (word, ranked detection).
    """
    positions, groups, reached = absorbed
    for threshold in range(thresholds):
        word, bit = threshold // WORD_BITS, np.uint16(1 << threshold % WORD_BITS)
        own = np.flatnonzero(reached[word] & ~true_bits[word, positions] & bit)
        best = positions[own[np.unique(groups[own], return_index=True)[1]]]
        true_bits[word, best] |= bit
        ignored_bits[word, best] &= ~bit
