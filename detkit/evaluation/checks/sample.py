"""A bounded sample of images, with their objects and their most confident detections."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT64, Array
from detkit._kernels.diagnosis import best_rows
from detkit.evaluation.join import Join
from detkit.tables.ids import Id, common_spelling
from detkit.tables.origin import Origin

MOST_DETECTIONS = 24  # of an image: its best say enough
MOST_PAIRS = 1200  # of an image, each of which is measured under hundreds of readings


class Rows(NamedTuple):
    """One side's, by image."""

    boxes: Array
    classes: Array
    """As they were joined."""
    counts: Array
    box_format: str
    origin: Origin

    @property
    def starts(self) -> Array:
        return np.append(0, self.counts.cumsum())


class Sample(NamedTuple):
    truth: Rows
    found: Rows
    image_shapes: Array
    own_classes: Array
    """The detections', as their table has them."""
    own_names: dict[Id, str] | None

    @property
    def image_count(self) -> int:
        return len(self.image_shapes)


def sample_of(joined: Join, most_images: int, preferred: Array | None = None) -> Sample:
    """Spread over the images that have both sides; half of them among those `preferred`."""
    objects, detections = np.diff(joined.truth.image_starts), np.diff(joined.found.image_starts)
    has_both = (objects > 0) & (detections > 0)
    images = _spread(np.flatnonzero(has_both), most_images)
    if preferred is not None and len(images) < has_both.sum():
        images = np.union1d(images[::2], _spread(preferred[has_both[preferred]], most_images // 2))
    objects = objects[images].astype(np.int64)
    affordable = (MOST_PAIRS // objects).clip(MOST_DETECTIONS // 4, MOST_DETECTIONS)
    counts = np.minimum(np.minimum(objects + 1, detections[images]), affordable)
    truth, found, ends = joined.truth_table, joined.found_table, np.append(0, counts.cumsum())
    rows = np.empty(ends[-1], np.int32)
    best_rows(joined.found.by_image, joined.found.image_starts, found.scores, images, ends, rows)
    firsts = joined.truth.image_starts[images] - (objects.cumsum() - objects)
    truth_rows = joined.truth.by_image[firsts.repeat(objects) + np.arange(objects.sum())]
    sides = (
        Rows(
            table.boxes.take(own, axis=0).astype(FLOAT64, copy=False),
            joined.classes[side.classes[own]],
            sizes,
            table.box_format,
            table.origin,
        )
        for table, side, own, sizes in (
            (truth, joined.truth, truth_rows, objects),
            (found, joined.found, rows, counts),
        )
    )
    shapes = truth.shapes_of(joined.images[images])
    return Sample(next(sides), next(sides), shapes, found.classes[rows], found.class_names)


def _spread(images: Array, most: int) -> Array:
    return images[:: max(len(images) - 1, 0) // max(most, 1) + 1].copy()


def part_of(sample: Sample, is_kept: Array) -> Sample:
    """`is_kept` is by image."""

    def part(rows: Rows) -> Rows:
        own = is_kept.repeat(rows.counts)
        return rows._replace(
            boxes=rows.boxes[own], classes=rows.classes[own], counts=rows.counts[is_kept]
        )

    return sample._replace(
        truth=part(sample.truth),
        found=part(sample.found),
        image_shapes=sample.image_shapes[is_kept],
        own_classes=sample.own_classes[is_kept.repeat(sample.found.counts)],
    )


def concatenate(samples: Sequence[Sample]) -> Sample:
    """Of those that were read like the first."""

    def form(each: Sample) -> object:
        return [(side.box_format, side.origin.options) for side in (each.truth, each.found)]

    def joined(parts: Sequence[Rows]) -> Rows:
        return parts[0]._replace(
            boxes=np.concatenate([each.boxes for each in parts]),
            classes=np.concatenate(common_spelling([each.classes for each in parts], "classes")),
            counts=np.concatenate([each.counts for each in parts]),
        )

    truths, founds, shapes, classes, names = zip(
        *(each for each in samples if form(each) == form(samples[0])), strict=True
    )
    own_classes = np.concatenate(common_spelling(classes, "classes"))
    own_names = {key: name for each in names for key, name in (each or {}).items()}
    return Sample(
        joined(truths), joined(founds), np.concatenate(shapes), own_classes, own_names or None
    )
