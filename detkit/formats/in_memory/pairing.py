"""Which image each entry of a list is. Order pairs two lists, and nothing else."""

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_ids
from detkit._core.errors import InputError, a_few, option
from detkit.formats.in_memory.source import ImageDicts
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import common_spelling, plain_id
from detkit.tables.image_names import stem_of

UNPLACED = (
    "the detections do not say which images they are on, and the order of the ground truth's "
    "images need not be theirs: give read_detections their {}"
)


def stated_ids(images: ImageDicts, image_ids: ArrayLike | None) -> Array | None:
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


def ids_of_pairs(
    targets: ImageDicts, outputs: ImageDicts, image_ids: ArrayLike | None
) -> Array | None:
    """Of two lists: the user's, else the targets', else the outputs'."""
    check_same_images(targets, outputs)
    ids = stated_ids(targets, image_ids)
    if ids is None and (ids := stated_ids(outputs, None)) is not None:
        _refuse_reordered(ids)
    return ids


def has_made_up_ids(table: GroundTruth | Detections) -> bool:
    """Whether its images' ids are just their places in a list."""
    return table.origin.image_list is not None and not table.origin.image_list.has_ids


def refuse_made_up_ids(truth: GroundTruth, found: Detections) -> None:
    """Places in a list say nothing of the other side's ids, which may well start at 1."""
    if has_made_up_ids(truth) == has_made_up_ids(found) or not len(found):
        return
    listed, outputs = truth.listed_images, found.origin.image_list
    if has_made_up_ids(truth):
        # Detections that no reader made, such as those of `postprocess`, number a batch from 0 too.
        were_read = outputs is not None or found.origin.has_source_ids
        has_names = truth.image_names is not None and any(truth.image_names.tolist())
        if were_read and len(listed) > 1 and not has_names:
            raise InputError(
                "the detections have image ids, but the ground truth is a list without any: give "
                f"read_truth or update its {option('image_ids')}, or each dict its image_id"
            )
    elif outputs and not set(map(plain_id, listed.tolist())) <= set(range(outputs.length)):
        raise InputError(UNPLACED.format(option("image_ids")))


def refuse_repeats(ids: Array) -> None:
    distinct, counts = np.unique(ids, return_counts=True)
    if (counts > 1).any():
        raise InputError(
            f"the list has image {a_few(distinct[counts > 1].tolist())} more than once. An "
            "Evaluator takes the repeats of a padded sampler, and counts them once"
        )


def _refuse_reordered(ids: Array) -> None:
    """Such ids may point into the list of targets, or be those of a shuffled batch."""
    keys, places = list(map(plain_id, ids.tolist())), list(range(len(ids)))
    if keys != places and set(keys) == set(places):
        raise InputError(
            f"the detections are of images {a_few(keys)}, but the ground truth has no ids, so its "
            "list may be in their order or in that of the ids: give read_truth or update its "
            f"{option('image_ids')}, or each dict its image_id"
        )


def check_same_images(targets: ImageDicts, outputs: ImageDicts) -> None:
    """Two lists are paired by position, so any ids or file names on both sides must agree."""
    _check_lengths(len(targets), len(outputs))
    for index, pair in enumerate(zip(targets.dicts, outputs.dicts, strict=True)):
        if all("image_id" in each for each in pair):
            ids = (as_ids(each["image_id"], "image_id").ravel().tolist() for each in pair)
            _check_same(index, *(", ".join(str(plain_id(key)) for key in own) for own in ids))
    _check_file_names(targets.file_names, outputs.file_names)


def ids_of_detections(
    images: ImageDicts, image_ids: ArrayLike | None, truth: GroundTruth | None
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
        if ids is not None:
            refuse_repeats(ids)
            _refuse_reordered(ids)
        own_names = None if truth.image_names is None else truth.image_names.tolist()
        _check_file_names(own_names, images.file_names)
        return listed
    if images.file_names:
        return None
    if len(listed) == len(images) == 1:
        return listed
    raise InputError(UNPLACED.format(option("image_ids")))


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
