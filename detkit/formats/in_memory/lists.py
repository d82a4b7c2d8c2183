"""A list with an entry for each image, as the readers' record."""

from dataclasses import replace

import numpy as np

from detkit.formats.annotations import Annotations
from detkit.formats.in_memory.pairing import (
    has_made_up_ids,
    ids_of_detections,
    refuse_repeats,
    stated_ids,
)
from detkit.formats.in_memory.source import ImageDicts, ReadOptions
from detkit.formats.in_memory.stacking import SHAPE_KEYS, Stack
from detkit.formats.in_memory.tables import record_of
from detkit.tables.origin import ImageList, Origin
from detkit.tables.shapes import column_for


def read_list(images: ImageDicts, options: ReadOptions) -> tuple[Annotations, Origin]:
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
        refuse_repeats(ids)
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
        image_list = ImageList(len(images), _has_real_ids(images, options), is_padded=False)
        record, origin = record_of(found), found.origin._replace(image_list=image_list)
        record.image_of, record.image_ids = found.image_ids, ids
        record.file_names = images.file_names if ids is None else None
    if defers_masks:
        record.masks = stack.deferred_masks()
    return record, origin


def _has_real_ids(outputs: ImageDicts, options: ReadOptions) -> bool:
    """Detections that are read with their ground truth take its ids."""
    if options.truth is not None:
        return not has_made_up_ids(options.truth)
    return bool(outputs.file_names) or stated_ids(outputs, options.image_ids) is not None
