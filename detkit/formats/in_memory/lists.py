"""A list with an entry for each image, as the readers' record."""

from dataclasses import replace

import numpy as np

from detkit._core.errors import InputError, a_few
from detkit.formats.annotations import Annotations
from detkit.formats.in_memory.pairing import ids_of_detections, stated_ids
from detkit.formats.in_memory.source import Images, Options
from detkit.formats.in_memory.stacking import SHAPE_KEYS, Stack
from detkit.formats.in_memory.tables import record_of
from detkit.tables.origin import Origin
from detkit.tables.shapes import column_for


def read_list(images: Images, options: Options) -> tuple[Annotations, Origin]:
    if options.is_truth:
        ids = stated_ids(images, options.image_ids)
    else:
        truth = options.truth
        ids = ids_of_detections(images, options.image_ids, truth)
        if truth is None or ids is None:
            images = images.in_pixels(None, is_padded=False)
        else:
            image_list = truth.origin.image_list
            images = images.in_pixels(
                truth.shapes_of(ids), bool(image_list and image_list.is_padded)
            )
    if ids is not None:
        distinct, counts = np.unique(ids, return_counts=True)
        if (counts > 1).any():
            raise InputError(
                f"the list has image {a_few(distinct[counts > 1].tolist())} more than once. An "
                "Evaluator takes the repeats of a padded sampler, and counts them once"
            )
    if options.box_format:
        images = replace(images, box_format=options.box_format)
    stack, places = Stack(images, options.side, "xyxy"), np.arange(len(images))
    compared = column_for(options.iou_type or "bbox")
    shapes = [
        key for key in SHAPE_KEYS if key == compared or (stack.mentions(key) and stack.has(key))
    ]
    defers_masks = "masks" in shapes and compared != "masks" and stack.mentions("boxes")
    if defers_masks:
        shapes.remove("masks")

    if options.is_truth:
        objects = stack.as_truth(places if ids is None else ids, ids is not None, shapes)
        record, origin = record_of(objects), objects.origin
    else:
        found = stack.as_detections(places, shapes)
        record, origin = record_of(found), found.origin
        record.image_of, record.image_ids = found.image_ids, ids
        record.file_names = images.file_names if ids is None else None
    if defers_masks:
        record.masks = stack.deferred_masks()
    return record, origin
