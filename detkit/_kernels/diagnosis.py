"""How well a sample of detections sits on the objects, under many readings of their numbers."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._kernels.jit import helper, kernel

LOOSE, TIGHT = 0.6, 0.9
"""A detection's fit rises from 0 to 1 between these IoUs. Chance rarely gives more than the
first."""


class Boxes(NamedTuple):
    corners: Array
    """(layout, box, 4)."""
    starts: Array
    """Of each image's boxes."""


@kernel
def best_rows(
    rows: Array, starts: Array, scores: Array, images: Array, ends: Array, out: Array
) -> None:
    """For each of the images, as many of its best rows as `ends` has room for, best first."""
    for place in range(len(images)):
        first, stop, filled = ends[place], ends[place + 1], ends[place]
        for row in rows[starts[images[place]] : starts[images[place] + 1]]:
            if filled == stop and scores[row] <= scores[out[stop - 1]]:
                continue
            at = min(filled, stop - 1)
            while at > first and scores[out[at - 1]] < scores[row]:
                out[at], at = out[at - 1], at - 1
            out[at], filled = row, min(filled + 1, stop)


@helper
def _closest(box: Array, affine: Array, objects: Array) -> tuple[int, float]:
    x1, x2 = box[0] * affine[0] + affine[2], box[2] * affine[0] + affine[2]
    y1, y2 = box[1] * affine[1] + affine[3], box[3] * affine[1] + affine[3]
    best, best_iou, area = -1, 0.0, (x2 - x1) * (y2 - y1)
    for row in range(len(objects)):
        width = min(x2, objects[row, 2]) - max(x1, objects[row, 0])
        height = min(y2, objects[row, 3]) - max(y1, objects[row, 1])
        if min(width, height) > 0:
            own = (objects[row, 2] - objects[row, 0]) * (objects[row, 3] - objects[row, 1])
            iou = width * height / (area + own - width * height)
            if iou > best_iou:
                best, best_iou = row, iou
    return best, best_iou


@kernel
def fit_readings(
    found: Boxes,
    truth: Boxes,
    layouts: Array,
    affines: Array,
    shift: int,
    fits: Array,
    partners: Array,
) -> None:
    """`fits[reading, image]` sums the fit of the image's detections, in `layouts[reading]` of each
    side and moved by `affines[reading, image]`, to the objects of the image `shift` further on.

    `partners` gets each detection's object under the last reading, or -1.
    """
    image_count = len(truth.starts) - 1
    for reading in range(len(fits)):
        boxes, objects = found.corners[layouts[reading, 0]], truth.corners[layouts[reading, 1]]
        for image in range(fits.shape[1]):
            other, total = (image + shift) % image_count, 0.0
            own = objects[truth.starts[other] : truth.starts[other + 1]]
            for row in range(found.starts[image], found.starts[image + 1]):
                best, iou = _closest(boxes[row], affines[reading, image], own)
                total += min(max(iou - LOOSE, 0.0) / (TIGHT - LOOSE), 1.0)
                partners[row] = truth.starts[other] + best if iou >= 0.5 else -1
            fits[reading, image] = total


@kernel
def repeated_rows(boxes: Array, classes: Array, rows: Array, starts: Array, out: Array) -> None:
    """Marks each object that equals an earlier one of its image. `rows` go by image and class."""
    lefts = np.empty(len(rows))
    for image in range(len(starts) - 1):
        first = starts[image]  # of the class
        for place in range(starts[image], starts[image + 1]):
            row, is_repeat = np.uint32(rows[place]), False
            first = first if classes[rows[first]] == classes[row] else place
            lefts[place] = left = boxes[row, 0]
            # Looking back only so far keeps a crowded image from costing its square.
            for earlier in range(np.uint32(max(first, place - 256)), np.uint32(place)):
                if lefts[earlier] == left:
                    box, other = boxes[row], boxes[rows[earlier]]
                    is_repeat |= box[1] == other[1] and box[2] == other[2] and box[3] == other[3]
            out[row] = is_repeat
