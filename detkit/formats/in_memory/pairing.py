"""Which image each entry of a list is. Order pairs two lists, and nothing else."""

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_ids
from detkit._core.errors import InputError, option
from detkit.formats.in_memory.source import Images
from detkit.tables import GroundTruth
from detkit.tables.ids import common_spelling, plain_id
from detkit.tables.image_names import stem_of


def stated_ids(images: Images, image_ids: ArrayLike | None) -> Array | None:
    """The user's, or else the images' own; None if they have none."""
    if image_ids is None:
        stated = [each["image_id"] for each in images.dicts if "image_id" in each]
        if not stated:
            return None
        image_ids = np.concatenate(
            common_spelling((as_ids(each, "image_id").ravel() for each in stated), "image_id")
        )
    ids = as_ids(image_ids, "image_ids").ravel()
    if len(ids) != len(images):
        raise InputError(f"there are {len(images)} images, but {len(ids)} image ids")
    return ids


def check_same_images(targets: Images, outputs: Images) -> None:
    """Two lists are paired by position, so any ids or file names on both sides must agree."""
    _check_lengths(len(targets), len(outputs))
    for index, pair in enumerate(zip(targets.dicts, outputs.dicts, strict=True)):
        if all("image_id" in each for each in pair):
            ids = (as_ids(each["image_id"], "image_id").ravel().tolist() for each in pair)
            _check_same(index, *(", ".join(str(plain_id(key)) for key in own) for own in ids))
    _check_file_names(targets.file_names, outputs.file_names)


def ids_of_detections(
    images: Images, image_ids: ArrayLike | None, truth: GroundTruth | None
) -> Array | None:
    """None where their file names are to say which images they are on."""
    image_list = None if truth is None else truth.origin.image_list
    ids = stated_ids(images, image_ids)
    if truth is None:
        return np.arange(len(images)) if ids is None and not images.file_names else ids
    listed = truth.listed_images
    is_list = image_list is not None and image_list.length == len(listed)
    if ids is not None and (image_list is None or image_list.has_ids or image_ids is not None):
        return ids
    if is_list:
        _check_lengths(len(listed), len(images))
        own_names = None if truth.image_names is None else truth.image_names.tolist()
        _check_file_names(own_names, images.file_names)
        return listed
    if images.file_names:
        return None
    if len(listed) == len(images) == 1:
        return listed
    raise InputError(
        "the detections do not say which images they are on, and the order of the ground truth's "
        f"images need not be theirs: give read_detections their {option('image_ids')}"
    )


def _check_lengths(target_count: int, output_count: int) -> None:
    if target_count != output_count:
        raise InputError(
            "the two lists must have an entry for each image, and so the same length; got "
            f"{target_count} in the ground truth, and {output_count} in the detections"
        )


def _check_file_names(targets: list[str] | None, outputs: list[str] | None) -> None:
    if targets and outputs and all(targets):
        for index, (target, output) in enumerate(zip(targets, outputs, strict=True)):
            _check_same(index, stem_of(target), stem_of(output))


def _check_same(index: int, target: str, output: str) -> None:
    if target != output:
        raise InputError(
            f"image {index} of the batch is {target} in the ground truth, but {output} in the "
            "detections"
        )
