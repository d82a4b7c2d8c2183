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
            # Among few objects this shortcut is a branch that costs more than it saves.
            is_crowded = floor > 0 and class_stop[label] - class_start[label] > 32
            for index in range(class_start[label], class_stop[label]):
                target = np.uint32(objects[np.uint32(index)])
                box, other = _coco_box(found_boxes, np.uint32(row)), _coco_box(truth_boxes, target)
                if is_crowded and (box[0] >= other[2] or other[0] >= box[2]):
                    continue
                common = intersection(box, other)
                iou = share(common, box[4] if crowd[target] else box[4] + other[4] - common)
                if count < len(pair_iou):
                    pair_found[count], pair_truth[count], pair_iou[count] = row, target, iou
                count += iou >= floor

        for target in objects:
            class_stop[truth_classes[target]] = 0
    return count


@kernel
def rank_pairs(ranked_rows: Array, row_count: int, pair_found: Array) -> tuple[Array, Array, Array]:
    """The positions of the detections that have pairs, where their pairs start, and those pairs.

    Putting the pairs in the order of matching once spares every pass its jumps through memory.
    """
    first_pair = np.empty(row_count, np.int32)
    first_pair.fill(-1)
    for pair in range(len(pair_found) - 1, -1, -1):
        first_pair[np.uint32(pair_found[pair])] = pair
    positions, starts = (
        np.empty(len(pair_found) + 1, np.int32),
        np.empty(len(pair_found) + 1, np.int32),
    )
    count = 0
    for position in range(len(ranked_rows)):
        first = first_pair[np.uint32(ranked_rows[position])]
        positions[np.uint32(count)], starts[np.uint32(count)] = position, first
        count += first >= 0

    order, total = np.empty(len(pair_found), np.int32), 0
    for index in range(count):
        first = pair = starts[index]
        starts[index] = total
        while pair < len(pair_found) and pair_found[pair] == pair_found[first]:
            order[np.uint32(total)] = pair
            total, pair = total + 1, pair + 1
    starts[count] = total
    return positions[:count], starts[: count + 1], order[:total]


@kernel
def thresholds_reached(similarities: Array, thresholds: Array, out: Array) -> None:
    """Set a bit for each of up to 16 thresholds."""
    for bit in range(len(thresholds)):
        threshold = thresholds[bit]
        for pair in range(len(out)):
            out[pair] |= (similarities[pair] >= threshold) << bit


@helper
def _best_free_pair(
    pairs: tuple[Array, Array, Array],
    start: int,
    stop: int,
    unmatched: int,
    counted: Array,
    taken: Array,
) -> tuple[int, int, int]:
    """A detection's best object that is still free at some threshold, those thresholds, and the
    ones at which any object is free.

    Any object that counts beats every ignored one, and the later one wins a tie.
    """
    pair_truth, similarities, reached = pairs
    best, best_bits, best_similarity, best_counts, any_bits = 0, 0, -1.0, False, 0
    for pair in range(np.uint32(start), np.uint32(stop)):
        target, similarity = pair_truth[pair], similarities[pair]
        bits, counts = (
            unmatched & reached[pair] & ~taken[np.uint32(target)],
            counted[np.uint32(target)],
        )
        any_bits |= bits
        better = (counts > best_counts) | (
            (counts == best_counts) & (similarity >= best_similarity)
        )
        if better & (bits != 0):
            best, best_bits, best_similarity, best_counts = target, bits, similarity, counts
    return best, best_bits, any_bits


@kernel
def match_word(
    positions: Array,
    starts: Array,
    pairs: tuple[Array, Array, Array],
    counted: Array,
    crowd: Array,
    out: tuple[Array, Array, Array],
) -> None:
    """Match greedily in one area range, at one word of thresholds.

    `pairs` are objects, similarities and thresholds reached, as `rank_pairs` orders them. `out` is
    the true and the ignored bits, preset as for no match, and the partners, preset to -1, at as
    many thresholds as they have columns.
    Choices are written as arithmetic, since no processor could predict them as branches.
    """
    true_bits, ignored_bits, partners = out
    taken = np.empty(len(counted), np.uint16)
    taken.fill(0)
    for index in range(len(positions)):
        position, unmatched = np.uint32(positions[index]), ALL_BITS
        while unmatched:
            target, bits, any_bits = _best_free_pair(
                pairs, starts[index], starts[index + 1], unmatched, counted, taken
            )
            unmatched = any_bits & ~bits
            taken[np.uint32(target)] |= bits * (not crowd[np.uint32(target)])
            hits = bits * counted[np.uint32(target)]
            true_bits[position] |= hits
            ignored_bits[position] = (ignored_bits[position] | bits) & ~hits
            for bit in range(partners.shape[1]):
                partners[index, bit] += (target + 1) * (bits >> bit & 1)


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


@kernel
def closest_objects(
    pairs: tuple[Array, Array, Array],
    found_classes: Array,
    truth_classes: Array,
    objects: Array,
    similarities: Array,
) -> None:
    """Each detection's likest object: in row 0 among its own class, and in row 1 among the rest."""
    for pair in range(len(pairs[0])):
        row, target = np.uint32(pairs[0][pair]), np.uint32(pairs[1][pair])
        is_other = np.uint32(found_classes[row] != truth_classes[target])
        if pairs[2][pair] > similarities[is_other, row]:
            objects[is_other, row], similarities[is_other, row] = target, pairs[2][pair]
