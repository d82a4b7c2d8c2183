"""Panoptic quality of a whole data set."""

import os
from pathlib import Path
from typing import Any

from detkit._core.errors import InputError, a_few, blaming, counted, warn
from detkit._core.files import PathLike
from detkit._core.threads import Progress, thread_map
from detkit.formats.label_maps.panoptic import (
    PanopticFile,
    read_panoptic,
    refuse_shared_maps,
    renumber_classes,
)
from detkit.formats.label_maps.runs import read_segment_ids
from detkit.panoptic.classes import Classes, ClassIds
from detkit.panoptic.evaluator import PanopticEvaluator
from detkit.panoptic.matching import ZERO_LISTED, ImageSums, Segmentation, match_image
from detkit.panoptic.result import PanopticResult, result_of
from detkit.tables.ids import Id

IMAGES_AT_ONCE = 128  # a step of the progress bar


def evaluate_panoptic(
    truth: Any,
    predicted: Any,
    *,
    things: ClassIds | None = None,
    stuff: ClassIds | None = None,
    allow_unknown_categories: bool = False,
    truth_folder: PathLike | None = None,
    predicted_folder: PathLike | None = None,
    progress: Progress = iter,
) -> PanopticResult:
    """Panoptic quality, by the rules of COCO's panopticapi.

    Args:
        truth: The path of COCO's panoptic JSON, or images as `PanopticEvaluator.update` takes them.
        predicted: A path if `truth` is one, and else images.
        things: For arrays: the ids of the classes that have instances, or their names by id.
        stuff: For arrays: the same for the other classes.
        allow_unknown_categories: In predicted (category, instance) arrays, take any other category
            for void.
        truth_folder: The PNGs of `X.json`, if they are neither in `X/` nor beside it.
        predicted_folder: The same for the predictions.
        progress: Wraps the batches of files to show progress, as `tqdm` does.

    Returns:
        PQ, SQ and RQ: in all, of things, of stuff and by class.

    Raises:
        InputError: If an image has no prediction or one of another size, a class is unknown, or a
            prediction's map and its `segments_info` have different ids.
    """
    are_paths = [isinstance(each, str | os.PathLike) for each in (truth, predicted)]
    if any(are_paths) and not all(are_paths):
        raise InputError("give both sides as paths of JSON files, or both as arrays")
    if not any(are_paths):
        if truth_folder or predicted_folder:
            raise InputError("truth_folder and predicted_folder go with the paths of JSON files")
        evaluator = PanopticEvaluator(
            () if things is None else things,
            () if stuff is None else stuff,
            allow_unknown_categories=allow_unknown_categories,
        )
        evaluator.update(truth, predicted)
        return evaluator.compute()
    if things is not None or stuff is not None or allow_unknown_categories:
        raise InputError(
            "things, stuff and allow_unknown_categories are for arrays: a file has its categories"
        )
    true = read_panoptic(Path(truth), truth_folder, is_truth=True)
    found = read_panoptic(Path(predicted), predicted_folder, is_truth=False)
    if predicted_folder is None:
        refuse_shared_maps(true, found)
    result = _evaluate_files(true, found, progress)
    warn(result.warnings)
    return result


def _evaluate_files(
    truth: PanopticFile, predicted: PanopticFile, progress: Progress
) -> PanopticResult:
    with blaming(truth.path):
        classes = Classes.of_categories(truth.categories)
    with blaming(predicted.path):
        renumber_classes(predicted, truth)
    if missing := [key for key in truth.annotations if key not in predicted.annotations]:
        raise InputError(f"{predicted.path}: there is no prediction for image {a_few(missing)}")
    notes = []
    if extra := [key for key in predicted.annotations if key not in truth.annotations]:
        notes.append(
            f"Predictions were left out for {counted(len(extra), 'image')} without ground truth: "
            f"{a_few(extra)}."
        )

    def match(image_id: Id) -> ImageSums:
        true, found = _load(truth, image_id), _load(predicted, image_id)
        with blaming(f"image {image_id!r} ({truth.annotations[image_id].file_name})"):
            if any(each.id == 0 for each in true.segments):
                raise InputError("a true segment has id 0, which is void: number them from 1")
            image = match_image(image_id, true, found, classes)
        if any(each.id == 0 for each in found.segments):
            image.faults.append(ZERO_LISTED)
        return image

    image_ids, images = list(truth.annotations), []
    for start in progress(range(0, len(image_ids), IMAGES_AT_ONCE)):
        images += thread_map(match, image_ids[start : start + IMAGES_AT_ONCE])
    return result_of(images, classes, notes, (truth.path, predicted.path))


def _load(file: PanopticFile, image_id: Id) -> Segmentation:
    annotation = file.annotations[image_id]
    runs = read_segment_ids(file.folder / annotation.file_name)
    return Segmentation(runs, annotation.segments_info)
