"""Notice detections that are written in another convention than the one they were read in."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array, is_text
from detkit._core.errors import InputError, option
from detkit.evaluation.join import Join, Side, join
from detkit.evaluation.matches import Matches
from detkit.evaluation.matching import match_tables
from detkit.evaluation.protocols import Protocol
from detkit.formats.sidecars.class_maps import NAMED_MAPS
from detkit.geometry.boxes import BOX_FORMATS, LARGEST_FRACTION
from detkit.tables import Detections, GroundTruth

HEALTHY_RECALL = 0.6  # above this no other reading can be far better, so none is tried
SAMPLE_IMAGES, SAMPLE_OBJECTS = 100, 700
PLAIN_BOXES = Protocol(iou_thresholds=[0.5], area_ranges={})


class Reading(NamedTuple):
    cause: str = ""
    options: dict[str, object] = {}  # noqa: RUF012 - never changed
    column: Array | None = None


def check_conventions(joined: Join, matches: Matches) -> None:
    """Raise if another reading finds far more objects. A merely bad model has no such reading."""
    objects = matches.object_counts[0].sum()
    hits = np.count_nonzero(matches.true_bits[0, 0])
    if not len(joined.found_table) or hits >= HEALTHY_RECALL * objects:
        return
    truth, found = _sample(joined)
    if not len(truth) or not len(found):
        return
    scores: dict[int, Any] = {}
    readings = list(product(_box_readings(truth, found), _class_readings(joined, found)))
    for index, (boxes, classes) in enumerate(readings):
        changed = found.replace_unchecked(
            boxes=boxes.column,
            classes=classes.column,
            box_format=boxes.options.get("box_format", found.box_format),
        )
        scores[index] = np.count_nonzero(
            match_tables(join(truth, changed), PLAIN_BOXES).true_bits[0, 0]
        )
    best = max(scores, key=scores.__getitem__)
    if scores[best] >= 1.5 * scores[0] and scores[best] - scores[0] >= max(3, 0.15 * len(truth)):
        raise InputError(_advice(readings[best], scores[0], scores[best], len(truth)))
    if _are_fractions(truth, found) and not scores[best]:
        raise InputError(
            "the detections' boxes look normalized, and the ground truth's are in pixels. Give it "
            f"the images' sizes, and read them with {option('normalized', True)}"
        )


def _sample(joined: Join) -> tuple[GroundTruth, Detections]:
    """Boxes alone, on images spread over those that have both sides."""
    has_both = np.flatnonzero(
        np.diff(joined.truth.image_starts) * np.diff(joined.found.image_starts).astype(np.int64)
    )
    objects = np.diff(joined.truth.image_starts)[has_both].sum()
    images = has_both[:: max(len(has_both) // SAMPLE_IMAGES, objects // SAMPLE_OBJECTS) + 1]

    def rows_of(side: Side) -> Array:
        parts = (
            side.by_image[side.image_starts[image] : side.image_starts[image + 1]]
            for image in images
        )
        return np.concatenate([np.empty(0, np.int32), *parts])

    truth, found = (
        table.boxes_only()[rows].replace_unchecked(
            image_ids=side.images[rows].astype(np.int64),
            classes=joined.classes[side.classes[rows]],
            class_names=None,
        )
        for table, side in ((joined.truth_table, joined.truth), (joined.found_table, joined.found))
        for rows in [rows_of(side)]
    )
    shapes = np.array(joined.truth_table.shapes_of(joined.images[images]))
    return truth.replace_unchecked(
        all_image_ids=images, image_shapes=shapes, image_names=None
    ), found  # type: ignore[return-value]


def _are_fractions(truth: GroundTruth, found: Detections) -> bool:
    return bool(
        "normalized" not in found.origin.options
        and found.boxes.max() <= LARGEST_FRACTION
        and truth.boxes.max() > 4
    )


def _box_readings(truth: GroundTruth, found: Detections) -> Iterator[Reading]:
    """The present one first."""
    scalings = [Reading(column=found.boxes)]
    if _are_fractions(truth, found):
        pixels = found.boxes * np.tile(truth.shapes_of(found.image_ids)[:, ::-1], 2)
        scalings.append(
            Reading("be normalized to fractions of the image", {"normalized": True}, pixels)
        )
    for scaling in scalings:
        yield scaling
        for other in [] if "box_format" in found.origin.options else BOX_FORMATS:
            if other != found.box_format:
                cause = " and ".join(
                    filter(None, [scaling.cause, f"have boxes in {other}, not {found.box_format}"])
                )
                yield Reading(cause, scaling.options | {"box_format": other}, scaling.column)


def _class_readings(joined: Join, found: Detections) -> Iterator[Reading]:
    classes = found.classes
    yield Reading(column=classes)
    if (
        found.origin.options.keys() & {"class_map", "class_offset"}
        or is_text(classes)
        or is_text(joined.found_table.classes)
        or joined.found_table.class_names
    ):
        return
    for offset in (1, -1):
        yield Reading(
            "have class ids that are off by one", {"class_offset": offset}, classes + offset
        )
    for name, offset, cause in [
        ("coco80", 0, "number COCO's classes 0 to 79, not 1 to 90"),
        ("coco80", -1, "number COCO's classes 1 to 80, not 1 to 90"),
        ("coco91", 0, "number COCO's classes 1 to 90, not 0 to 79"),
    ]:
        mapped = [NAMED_MAPS[name].get(each + offset) for each in classes.tolist()]
        if None not in mapped:
            yield Reading(
                cause,
                ({"class_offset": offset} if offset else {}) | {"class_map": name},
                np.array(mapped),
            )


def _advice(readings: tuple[Reading, Reading], now: int, then: int, objects: int) -> str:
    options = readings[0].options | readings[1].options
    advice = " ".join(option(name, value) for name, value in options.items())
    return (
        f"the detections seem to {' and '.join(each.cause for each in readings if each.cause)}: "
        f"as read they find {now} of {objects} sampled objects, and that way {then}. Read them "
        f"with {advice}. To score them as they are, use {option('check_conventions', False)}"
    )
