"""The forms in which training code holds a panoptic segmentation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detkit._core.arrays import Array, as_array
from detkit._core.errors import InputError
from detkit.formats.label_maps.panoptic import Segment
from detkit.formats.label_maps.runs import runs_of
from detkit.formats.parsing.json_documents import as_kind
from detkit.panoptic.classes import Classes
from detkit.panoptic.matching import Segmentation

FORMS = (
    "an image must be (ids, segments_info), a dict with 'segmentation' and 'segments_info' or "
    "with 'panoptic_seg', or an array of (category, instance) with shape (height, width, 2)"
)


def images_of(batch: Any) -> list[Any]:
    """A batch's images. One image with its `segments_info` is a batch of one."""
    if isinstance(batch, Mapping) or _has_segments(batch):
        return [batch]
    if isinstance(batch, list | tuple):
        return list(batch)
    array = as_array(batch, "a batch")
    if array.ndim < 4:  # torchmetrics would take each row of one image for a cloud of points
        raise InputError(
            "a batch must be a list of images, or an array of shape (images, height, width, 2); "
            f"got {type(batch).__name__} {array.shape}. For one image pass [image], and for "
            f"clouds of points list(batch). In a list, {FORMS}"
        )
    return list(array)


def as_segmentation(image: Any, classes: Classes, *, unknown_is_void: bool) -> Segmentation:
    if isinstance(image, Mapping):
        image = image.get("panoptic_seg", (image.get("segmentation"), image.get("segments_info")))
        if not _has_segments(image):
            raise InputError(FORMS)
    if not _has_segments(image):
        return _from_pairs(as_array(image, "an image"), classes, unknown_is_void)
    runs = runs_of(as_array(image[0], "the ids")[..., None])
    segments = as_kind([_as_record(each) for each in image[1]], list[Segment])
    _check_unfused(image[1], segments)
    for segment, record in zip(segments, image[1], strict=True):
        if "isthing" in record and segment.category_id in classes.rows:
            _check_kind(segment, bool(record["isthing"]), classes)
    if all("was_fused" in record for record in image[1]):  # listed once for each of its parts
        segments = list({each.id: each for each in segments}.values())
    return Segmentation(runs._replace(values=runs.values.ravel()), segments)


def _check_unfused(records: list[Mapping[str, Any]], segments: list[Segment]) -> None:
    """After it fuses a segment, transformers counts on from that one's id, and so reuses ids."""
    classes_by_id: dict[int, int] = {}
    for segment, record in zip(segments, records, strict=True):
        is_reused = segment.id in classes_by_id and "was_fused" in record
        if is_reused and not (
            record["was_fused"] and classes_by_id[segment.id] == segment.category_id
        ):
            raise InputError(
                f"two segments have id {segment.id}, so the map cannot tell them apart. "
                "transformers reuses ids after fusing: pass it label_ids_to_fuse=set(), and then "
                "give each stuff class's segments one id"
            )
        classes_by_id[segment.id] = segment.category_id


def _check_kind(segment: Segment, is_thing: bool, classes: Classes) -> None:
    """detectron2's Panoptic FPN numbers things and stuff separately, so their ids collide."""
    if is_thing != classes.is_thing[classes.rows[segment.category_id]]:
        raise InputError(
            f"segment {segment.id} has isthing={is_thing}, but its class {segment.category_id} is "
            f"{'stuff' if is_thing else 'a thing'}. If the model numbers things and stuff "
            "separately, map both to the data set's ids"
        )


def _has_segments(image: Any) -> bool:
    return (
        isinstance(image, list | tuple)
        and len(image) == 2
        and isinstance(image[1], list | tuple)
        and all(isinstance(each, Mapping) for each in image[1])
    )


def _as_record(segment: Mapping[str, Any]) -> dict[str, Any]:
    """With COCO's keys, and Python's numbers in place of NumPy's and torch's."""
    named = {"category_id": segment["label_id"], **segment} if "label_id" in segment else segment
    return {
        key: named[key].item() if hasattr(named[key], "item") else named[key]
        for key in Segment.__struct_fields__
        if key in named
    }


def _from_pairs(pairs: Array, classes: Classes, unknown_is_void: bool) -> Segmentation:
    """As in torchmetrics, all of a stuff class is one segment."""
    if pairs.ndim < 2 or pairs.shape[-1] != 2:
        raise InputError(f"{FORMS}; got shape {pairs.shape}")
    runs = runs_of(pairs)
    categories, instances = runs.values.T
    is_known = np.isin(categories, list(classes.rows))
    if not unknown_is_void and not is_known.all():
        raise InputError(
            f"category {categories[~is_known][0]} is neither a thing nor stuff. If it means "
            "void, pass allow_unknown_categories=True"
        )
    things = [key for key, row in classes.rows.items() if classes.is_thing[row]]
    instances = np.where(np.isin(categories, things), instances, 0)
    # Ranks are small, so two of them make one number.
    names, category_ranks = np.unique(categories[is_known], return_inverse=True)
    instance_ranks = np.unique(instances[is_known], return_inverse=True)[1]
    ids = np.zeros(len(categories), np.int64)
    ids[is_known] = (category_ranks + 1) << 32 | instance_ranks
    segments = [
        Segment(key, int(names[(key >> 32) - 1])) for key in np.unique(ids[is_known]).tolist()
    ]
    return Segmentation(runs._replace(values=ids), segments)
