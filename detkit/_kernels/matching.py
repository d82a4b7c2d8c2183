"""The one matcher, and the box similarities that feed it.

A detection's outcomes at up to 16 IoU thresholds are the bits of one word, so that one pass
matches it at all of them. There is a word for each area range and each 16 thresholds.
"""

from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.boxes import Box, intersection, share
from detkit._kernels.jit import helper, kernel

WORD_BITS = 16
ALL_BITS = 2**WORD_BITS - 1


@helper
def _coco_box(xywh: Array, row: Any) -> Box:
    """The area is width * height, as COCO has it. From the corners, its last bits would differ."""
    x, y, width, height = xywh[row, 0], xywh[row, 1], xywh[row, 2], xywh[row, 3]
    return x, y, x + width, y + height, width * height


@kernel
def box_pairs(
    found: tuple[Array, Array, Array, Array],
    truth: tuple[Array, Array, Array, Array],
    crowd: Array,
    class_count: int,
    floor: float,
    out: tuple[Array, Array, Array],
) -> int:
    """Fill `out` with detections, objects of their image and class, and IoUs of `floor` or more.

    Each side is (xywh boxes, classes, rows by image, where each image starts); the truth's rows
    are by class within an image. Gives the number of pairs, even if `out` is too short for them.
    """
    found_boxes, found_classes, found_rows, found_starts = found
    truth_boxes, truth_classes, truth_rows, truth_starts = truth
    pair_found, pair_truth, pair_iou = out
    class_start, class_stop = np.empty(class_count, np.int32), np.empty(class_count, np.int32)
    class_start.fill(0)
    class_stop.fill(0)
    count = 0
    for image in range(len(found_starts) - 1):
        objects = truth_rows[truth_starts[image] : truth_starts[image + 1]]
        for index in range(len(objects)):
            label = truth_classes[objects[index]]
            if class_stop[label] == 0:
                class_start[label] = index
            class_stop[label] = index + 1

        for row in found_rows[found_starts[image] : found_starts[image + 1]]:
            label = np.uint32(found_classes[np.uint32(row)])
            for index in range(class_start[label], class_stop[label]):
                target = np.uint32(objects[np.uint32(index)])
                box, other = _coco_box(found_boxes, np.uint32(row)), _coco_box(truth_boxes, target)
                common = intersection(box, other)
                iou = share(common, box[4] if crowd[target] else box[4] + other[4] - common)
                if count < len(pair_iou):
                    pair_found[count], pair_truth[count], pair_iou[count] = row, target, iou
                count += iou >= floor

        for target in objects:
            class_stop[truth_classes[target]] = 0
    return count


@helper
def _thresholds_reached(similarity: float, thresholds: Array, word: int) -> int:
    bits = 0
    for bit in range(WORD_BITS):
        bits |= (similarity >= thresholds[word, bit]) << bit
    return bits


@helper
def _best_free_pair(
    pairs: tuple[Array, Array, Array],
    first: int,
    unmatched: int,
    thresholds: Array,
    word: int,
    counted: Array,
    taken: Array,
) -> tuple[int, int]:
    """A detection's best object that is still free at some threshold, and those thresholds.

    Any object that counts beats every ignored one, and the later one wins a tie.
    """
    pair_found, pair_truth, similarities = pairs
    best, best_bits, best_similarity, best_counts = -1, 0, -1.0, False
    pair = first
    while pair < len(pair_found) and pair_found[pair] == pair_found[first]:
        target, similarity = pair_truth[pair], similarities[pair]
        counts = counted[target]
        if counts > best_counts or (counts == best_counts and similarity >= best_similarity):
            bits = unmatched & ~taken[target] & _thresholds_reached(similarity, thresholds, word)
            if bits:
                best, best_bits, best_similarity, best_counts = target, bits, similarity, counts
        pair += 1
    return best, best_bits


@kernel
def match_word(
    matchable: Array,
    first_pairs: Array,
    pairs: tuple[Array, Array, Array],
    thresholds: Array,
    word: int,
    counted: Array,
    crowd: Array,
    out: tuple[Array, Array, Array],
) -> None:
    """Match greedily in one area range, at one word of thresholds.

    `matchable` are the positions of detections that have pairs, best first within each class.
    `out` is the true and the ignored bits, preset as for no match, and the partner at the word's
    first threshold.
    """
    true_bits, ignored_bits, partners = out
    taken = np.empty(len(counted), np.uint16)
    taken.fill(0)
    for index in range(len(matchable)):
        position, unmatched = matchable[index], ALL_BITS
        while True:
            target, bits = _best_free_pair(
                pairs, first_pairs[index], unmatched, thresholds, word, counted, taken
            )
            if not bits:
                break
            unmatched &= ~bits
            if not crowd[target]:
                taken[target] |= bits
            if counted[target]:
                true_bits[position] |= bits
                ignored_bits[position] &= ~bits
            else:
                ignored_bits[position] |= bits
            if bits & 1:
                partners[index] = target


@kernel
def rank_within_images(images: Array, class_starts: Array, image_count: int, ranks: Array) -> None:
    """How many detections of the same class and image come before each."""
    seen = np.empty(image_count, np.int32)
    seen.fill(0)
    for label in range(len(class_starts) - 1):
        start, stop = np.uint32(class_starts[label]), np.uint32(class_starts[label + 1])
        for position in range(start, stop):
            image = np.uint32(images[position])
            ranks[position] = seen[image]
            seen[image] += 1
        for position in range(start, stop):
            seen[np.uint32(images[position])] = 0
