"""Run a model on the images of some ground truth."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from detkit._core.advice import by_interface
from detkit._core.arrays import ArrayLike, as_ids
from detkit._core.errors import InputError, a_few, blaming, counted, option
from detkit._core.files import PathLike
from detkit.evaluation.join import join
from detkit.formats.read import read_truth
from detkit.formats.sidecars.photos import find_photos
from detkit.formats.sidecars.sizes import image_shape
from detkit.formats.sources import entry_of
from detkit.models.pipeline import Pipeline
from detkit.models.prediction import PredictionRun
from detkit.models.recipe_check import check_recipe, first_sample
from detkit.tables import Detections, GroundTruth
from detkit.tables.class_maps import NAMED_MAPS
from detkit.tables.ids import Id
from detkit.tables.image_names import names_or_ids

WithClasses: TypeAlias = Callable[[Detections, str | None], Detections]
"""Gives the model's classes the truth's numbers, by this map unless the user has stated one."""


def truth_in_pixels(
    truth: GroundTruth | PathLike, folder: Path | None, iou_type: str | None
) -> GroundTruth:
    """Labels in fractions take their sizes from the photos."""
    table = truth if isinstance(truth, GroundTruth) else read_truth(truth, iou_type=iou_type)
    if table.is_normalized and folder and table is not truth:
        return read_truth(truth, image_sizes=folder, iou_type=iou_type)
    return table


def run_on(
    truth: GroundTruth,
    folder: Path | None,
    predictions: PredictionRun,
    with_classes: WithClasses,
    checks_recipe: bool,
) -> tuple[GroundTruth, Detections]:
    """The ground truth of the images that could be read, and the detections on them.

    Whatever can be known to be wrong stops it before the long run.
    """
    pipeline = predictions.pipeline
    files = photos_of(truth, folder)
    _check_sizes(truth, files, pipeline.recipe.exif)
    class_map = _evident_class_map(pipeline, truth)

    def as_truth(found: Detections) -> Detections:
        return with_classes(found, class_map)

    if (kept := pipeline.options.get("classes")) is not None:
        truth = _of_classes(truth, kept, pipeline, as_truth)
    if checks_recipe and (sample := first_sample(truth, files)):
        # Its detections are kept, unless they are candidates before NMS.
        tried = (
            predictions
            if pipeline.suppresses
            else PredictionRun(pipeline._replace(suppresses=True))
        )
        tried.add(sample)
        check_recipe(tried, truth, files, as_truth)
    done = predictions.files.keys() | predictions.unreadable.keys()
    predictions.add({key: path for key, path in files.items() if key not in done})
    found = as_truth(predictions.table())
    return truth.for_images(predictions.files) if predictions.unreadable else truth, found


def _of_classes(
    truth: GroundTruth,
    kept: ArrayLike,
    pipeline: Pipeline,
    as_truth: Callable[[Detections], Detections],
) -> GroundTruth:
    """Objects of the classes that the model is told to leave out are not its misses."""
    classes = as_ids(kept, "classes").ravel()
    one_of_each = Detections(
        np.tile([0, 0, 9, 9], (len(classes), 1)),
        np.ones(len(classes)),
        classes,
        truth.listed_images[:1].repeat(len(classes)),
        class_names=pipeline.options.get("class_names"),
    )
    joined = join(truth, as_truth(one_of_each), is_whole=False)
    is_kept = np.isin(joined.truth.classes, joined.found.classes)
    note = f"Not scored: {counted(int((~is_kept).sum()), 'object')} of the classes left out."
    origin = truth.origin._replace(warnings=(*truth.warnings, note))
    return truth.listing(truth.listed_images)[is_kept].replace_unchecked(origin=origin)


def photos_of(truth: GroundTruth, folder: Path | None) -> dict[Id, Path]:
    """A file for each of its images."""
    if folder is None and not truth.origin.photos:
        raise InputError(f"a model needs the images: give {option('photos')}, their folder")
    ids = truth.listed_images
    names = dict(zip(ids.tolist(), names_or_ids(truth, ids), strict=True))
    files = find_photos(folder or list(map(Path, truth.origin.photos)), names)
    if lacking := [name for key, name in names.items() if key not in files]:
        raise InputError(
            f"{folder or 'the data set'} has no photo, or several, for {len(lacking):,} of "
            f"{counted(len(names), 'image')}: {a_few(lacking, 3)}. To score only some images, "
            f"list them with {by_interface('for_images', '--images')}"
        )
    return files


def _check_sizes(truth: GroundTruth, files: Mapping[Id, Path], exif: bool) -> None:
    """Boxes on a photo of another size than the labels' would all be a little off."""
    if truth.is_normalized:
        raise InputError(
            f"the ground truth is in fractions of its images: read it with {option('image_sizes')}"
        )
    for path, stated in zip(files.values(), truth.shapes_of(truth.listed_images), strict=True):
        try:
            shape = image_shape(entry_of(path), exif) if stated.all() else None
        except InputError:
            continue  # it is named when its turn comes
        if shape and shape != tuple(stated):
            is_turned = image_shape(entry_of(path), not exif) == tuple(stated)
            with blaming(path):
                raise InputError(
                    f"the photo is {shape[1]} x {shape[0]}, but its labels are for {stated[1]} x "
                    f"{stated[0]}. "
                    + (
                        f"They fit it with {option('exif', not exif)}"
                        if is_turned
                        else "Use the photos that were labeled"
                    )
                )


def _evident_class_map(pipeline: Pipeline, truth: GroundTruth) -> str | None:
    """80 classes without names fit COCO's 80 ids in only one way."""
    coco = NAMED_MAPS["coco80"]
    if pipeline.options.get("class_names") or pipeline.options.get("class_map"):
        return None
    if set(truth.class_names or np.unique(truth.classes).tolist()) != set(coco.values()):
        return None
    return "coco80" if pipeline.decoder().classes == range(len(coco)) else None
