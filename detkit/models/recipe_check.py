"""Stop at a recipe under which a model does far worse than under another.

On a few dozen images a wrong recipe often beats the right one by a little, so only a large gap
counts, and it must hold on a second, larger sample.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from detkit._core.advice import by_interface
from detkit._core.arrays import Array
from detkit._core.errors import InputError, counted, option
from detkit.evaluation.checks.advice import way_out
from detkit.evaluation.evaluate import score
from detkit.evaluation.join import join
from detkit.evaluation.protocols import Protocol
from detkit.geometry.nms import nms
from detkit.models.prediction import PredictionRun
from detkit.models.recipes import NORMALIZATIONS, Recipe, spelled
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import Id

FIRST_IMAGES, SECOND_IMAGES = 8, 32
FEWEST_OBJECTS = 8  # fewer prove nothing
FACTOR, GAP = 2.0, 0.15  # in AP50; two sound recipes differ by up to 1.2 times and 0.05
CLASS_FACTOR = 10  # a gain in AP50 from merging the classes that leaves nearly none right
AT_HALF = Protocol.named("coco", iou_thresholds=[0.5])
MEASURES = ("AP50", "AP50 with all classes as one")


def first_sample(truth: GroundTruth, files: Mapping[Id, Path]) -> dict[Id, Path]:
    return _sample(truth, files, FIRST_IMAGES)


def _sample(truth: GroundTruth, files: Mapping[Id, Path], count: int) -> dict[Id, Path]:
    """Images with objects, from all over the data set."""
    labeled = np.unique(truth.image_ids[~(truth.crowd | truth.ignore)])
    places = np.linspace(0, len(labeled) - 1, min(count, len(labeled))).astype(int)
    return {key: files[key] for key in labeled[places].tolist() if key in files}


def check_recipe(
    tried: PredictionRun,
    truth: GroundTruth,
    files: Mapping[Id, Path],
    as_truth: Callable[[Detections], Detections],
) -> None:
    """`tried` holds the detections on the first sample."""
    pipeline, recipe = tried.pipeline, tried.pipeline.recipe
    if not tried.files:
        return
    complaints: list[str] = []

    def fit_with(changes: Mapping[str, Any], sample: Mapping[Id, Path]) -> Array:
        other = PredictionRun(pipeline._replace(recipe=replace(recipe, **changes)))
        try:
            other.add(sample)
            return _fit(truth.for_images(other.files), as_truth(other.table()))
        except InputError as error:  # the input cannot hold such values, or the outputs are odd
            complaints.append(f" With {_as_options(changes, recipe)}: {error}.")
            return np.zeros(len(MEASURES))

    now = _fit(truth.for_images(tried.files), as_truth(tried.table()))
    if FACTOR * now.min() >= 1:
        return
    fits = [(fit_with(each, tried.files), each) for each in _alternatives(recipe)]
    promising = [(fit.sum(), each) for fit, each in fits if _is_far_better(fit, now).any()]
    sample = _sample(truth, files, SECOND_IMAGES)
    if len(truth.for_images(sample)) < FEWEST_OBJECTS:
        return
    if not promising:
        if not len(tried.table()) and complaints:
            raise InputError(
                f"the model finds nothing on {counted(len(tried.files), 'image')} with objects, "
                f"so its head or recipe seems wrong ({recipe}).{complaints[0]} {way_out()}"
            )
        if _has_other_classes(now) and _has_other_classes(now := fit_with({}, sample)):
            raise InputError(
                f"the model's classes seem to be in another order. On "
                f"{counted(len(sample), 'image')}, AP50 is {now[0]:.2f}, and {now[1]:.2f} with all "
                f"classes as one. Give their names with "
                f"{option('class_names', flag='detection-names')}, or {option('class_map')}. "
                f"{way_out()}"
            )
        return
    _, changes = max(promising, key=lambda each: each[0])
    now, then = fit_with({}, sample), fit_with(changes, sample)
    if (is_better := _is_far_better(then, now)).any():
        measure = int(is_better.argmax())
        raise InputError(
            f"the recipe seems wrong. On {counted(len(sample), 'image')}, {MEASURES[measure]} is "
            f"{now[measure]:.2f} with it ({recipe}), and {then[measure]:.2f} with "
            f"{_as_options(changes, recipe)}. Pass that, and check the rest against the model's "
            f"training code. {way_out()}"
        )


def _has_other_classes(fit: Array) -> bool:
    return bool(fit[1] > max(CLASS_FACTOR * fit[0], GAP))


def _is_far_better(fit: Array, than: Array) -> Array:
    return (fit > FACTOR * than) & (fit > than + GAP)


def _fit(truth: GroundTruth, found: Detections) -> Array:
    """`MEASURES`. The second still tells where the classes are misread too."""
    truth, found = truth.boxes_only(), found.boxes_only()
    distinct = found[nms(found.xyxy, found.scores, 0.7, classes=found.image_ids)]
    joins = join(truth, found, is_whole=False), join(truth, distinct, True, is_whole=False)
    return np.nan_to_num([score(each, AT_HALF).metrics["AP"] for each in joins])


def _alternatives(recipe: Recipe) -> Iterator[dict[str, Any]]:
    """Each differs in one respect. Fixing the worst of several mistakes already shows."""
    changes: list[Mapping[str, Any]] = [*NORMALIZATIONS.values()]
    if recipe.channel_order != "gray":
        changes += [{"channel_order": each} for each in ("rgb", "bgr")]
    if recipe.input_shape:
        changes += [{"resize": each} for each in ("letterbox", "top-left", "stretch")]
    yield from (dict(each) for each in changes if replace(recipe, **each) != recipe)


def _as_options(changes: Mapping[str, Any], recipe: Recipe) -> str:
    new = {name: value for name, value in changes.items() if value != getattr(recipe, name)}
    return by_interface(
        ", ".join(
            option(name, value).replace(repr(1 / 255), "1/255") for name, value in new.items()
        ),
        " ".join(option(name, spelled(value)) for name, value in new.items()),
    )
