"""The one matcher, and the box similarities that feed it.

A detection's outcomes at up to 16 IoU thresholds are the bits of one word, so that one pass
matches it at all of them. There is a word for each area range and each 16 thresholds.
"""

from typing import Any

import numpy as np

from detkit._compiling.bits import Word, trailing_zeros
from detkit._core.arrays import Array
from detkit._kernels.boxes import Box, intersection, share
from detkit._kernels.jit import helper, kernel

WORD_BITS = 16
ALL_BITS = 2**WORD_BITS - 1
FEW, BLOCK, QUEUE_LENGTH = 4, 32, 1024


@helper
def _coco_box(xywh: Array, row: Any) -> Box:
    """The area is width * height, as COCO has it. From the corners, its last bits would differ."""
    x, y, width, height = xywh[row, 0], xywh[row, 1], xywh[row, 2], xywh[row, 3]
    return x, y, x + width, y + height, width * height


@helper
def _overlap(box: Box, other: Box, is_crowd: Any) -> Any:
    common = intersection(box, other)
    return share(common, box[4] if is_crowd else box[4] + other[4] - common)


@helper
def _touches_any(box: Box, columns: Array, start: int) -> bool:
    touches = False
    for lane in range(BLOCK):
        at = np.uint64(start + lane)
        across = (box[0] < columns[2, at]) & (columns[0, at] < box[2])
        touches |= across & (box[1] < columns[3, at]) & (columns[1, at] < box[3])
    return touches


@helper
def _reaching(box: Box, columns: Array, start: int, floor: float) -> Word:
    """A bit for each object of a block that the box overlaps by `floor` or more."""
    bits = Word(0)
    for lane in range(BLOCK):
        at = np.uint64(start + lane)
        other = columns[0, at], columns[1, at], columns[2, at], columns[3, at], columns[4, at]
        bits |= Word(_overlap(box, other, columns[5, at] > 0) >= floor) << Word(lane)
    return bits


@helper
def _keep_overlapping(
    boxes: tuple[Array, Array],
    crowd: Array,
    floor: float,
    queue: Array,
    queued: int,
    out: tuple[Array, Array, Array],
    count: int,
) -> int:
    pair_found, pair_truth, pair_iou = out
    for index in range(queued):
        row, target = np.uint32(queue[0, index]), np.uint32(queue[1, index])
        box, other = _coco_box(boxes[0], row), _coco_box(boxes[1], target)
        iou = _overlap(box, other, crowd[target])
        at = np.uint64(min(count, len(pair_iou) - 1))
        pair_found[at], pair_truth[at], pair_iou[at] = row, target, iou
        count += iou >= floor
    return count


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
    are by class within an image. Gives the number of pairs, even if `out` is too short for them
    and one more. Pairs are queued first and measured later, so that no branch depends on how many
    objects a detection meets, which no processor could predict.
    """
    found_boxes, found_classes, found_rows, found_starts = found
    truth_boxes, truth_classes, truth_rows, truth_starts = truth
    first_of, count_of = np.empty(class_count, np.int32), np.empty(class_count, np.int32)
    first_of.fill(0)
    count_of.fill(0)
    room = len(truth_rows) + BLOCK
    # An image's objects, and their boxes and crowd marks as columns, for vectors to run along.
    objects, columns = np.empty(room, np.int32), np.empty((6, room))
    queue = np.empty((2, QUEUE_LENGTH + room), np.int32)
    queued = count = 0
    for image in range(len(found_starts) - 1):
        own = truth_rows[truth_starts[image] : truth_starts[image + 1]]
        for index in range(len(own) - 1, -1, -1):
            objects[index], label = own[index], truth_classes[own[index]]
            first_of[label], count_of[label] = index, count_of[label] + 1
            box = _coco_box(truth_boxes, own[index])
            for side in range(5):
                columns[side, index] = box[side]
            columns[5, index] = crowd[own[index]]

        for row in found_rows[found_starts[image] : found_starts[image + 1]]:
            label = np.uint32(found_classes[np.uint32(row)])
            first, many = first_of[label], count_of[label]
            if many <= FEW:
                for lane in range(FEW):
                    at = np.uint64(queued + lane)
                    queue[0, at], queue[1, at] = row, objects[np.uint64(first + lane)]
                queued += many
            else:
                box = _coco_box(found_boxes, np.uint32(row))
                for start in range(first, first + many, BLOCK):
                    if floor > 0 and not _touches_any(box, columns, start):
                        continue
                    bits = _reaching(box, columns, start, floor)
                    bits &= (Word(1) << Word(min(first + many - start, BLOCK))) - Word(1)
                    while bits:
                        at, index = np.uint64(queued), start + trailing_zeros(bits)
                        queue[0, at], queue[1, at] = row, objects[np.uint64(index)]
                        queued, bits = queued + 1, bits & (bits - Word(1))
            if queued >= QUEUE_LENGTH:
                count = _keep_overlapping(
                    (found_boxes, truth_boxes), crowd, floor, queue, queued, out, count
                )
                queued = 0

        for target in own:
            count_of[truth_classes[target]] = 0
    return _keep_overlapping((found_boxes, truth_boxes), crowd, floor, queue, queued, out, count)


@kernel
def rank_pairs(ranked_rows: Array, row_count: int, pair_found: Array) -> tuple[Array, Array, Array]:
    """The positions of the detections that have pairs, where their pairs start, and those pairs.

    Putting the pairs in the order of matching once spares every pass its jumps through memory.
    """
    first_pair = np.empty(row_count, np.int32)
    first_pair.fill(-1)
    for pair in range(len(pair_found) - 1, -1, -1):
        first_pair[np.uint32(pair_found[pair])] = pair
    positions = np.empty(len(pair_found) + 1, np.int32)
    starts = np.empty(len(pair_found) + 1, np.int32)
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
        bits = unmatched & reached[pair] & ~taken[np.uint32(target)]
        counts = counted[np.uint32(target)]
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
