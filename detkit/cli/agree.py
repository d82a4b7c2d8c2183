"""`detkit agree`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from detkit._core.arrays import is_text
from detkit._core.errors import InputError, naming_flags
from detkit.analysis.agreement import agreement
from detkit.cli.console import step
from detkit.cli.inputs import DetectionOptions, TruthOptions
from detkit.cli.model_options import ModelOptions, NmsOptions, is_model
from detkit.cli.options import Argument, Option
from detkit.cli.outputs import Output, with_images
from detkit.cli.scoring import Scoring
from detkit.cli.sides import ModelA, ModelB
from detkit.formats.sidecars.photos import photos_by_image, relative_names
from detkit.formats.unpaired import Unpaired, read_unpaired
from detkit.report.agreement import of_agreement
from detkit.tables import GroundTruth
from detkit.tables.ids import Id

if TYPE_CHECKING:
    from detkit.models.pipeline import Pipeline

LOWEST_SCORE = 0.01


def run(
    a: Annotated[
        Path, Argument(help="What you have: a model, detections, or labels without scores.")
    ],
    b: Annotated[Path, Argument(help="The new ones, of the same images.")],
    *,
    score: Annotated[float, Option(help="Scores must be greater. Labels always count.")] = 0.25,
    iou: Annotated[float, Option(help="The least IoU of a kept pair.")] = 0.5,
    iou_type: Annotated[str | None, Option(help="What to compare: bbox, segm or obb.")] = None,
    photos: Annotated[Path | None, Option(help="For a model: the folder of the images.")] = None,
    output: Output,
    labels: TruthOptions,
    reading: DetectionOptions,
    running: ModelOptions,
    nms: NmsOptions,
    model_a: ModelA,
    model_b: ModelB,
) -> None:
    """
    The options for ground truth apply to a side that is labels, and --names to one without names.
    Add -a or -b to any option for detections or models, and it holds for that side alone.

    \b
    Examples:
      detkit agree float.onnx int8.onnx --photos images/
      detkit agree float.json int8.json --score 0.4 --iou 0.75 --json
      detkit agree alice.json bob/labels/ --names classes.txt -o labelers.md
    """
    given = vars(reading) | vars(labels) | vars(running) | vars(nms)
    shared = Scoring(**given, iou_type=iou_type, photos=photos)
    runs_model = is_model(a) or is_model(b)
    own_a, own_b = shared.for_side(model_a, a, runs_model), shared.for_side(model_b, b, runs_model)
    files = [a, b, *own_a.files, *own_b.files]
    output.check(files)
    runs, sides = {}, []
    for path, own, suffix in ((a, own_a, "-a"), (b, own_b, "-b")):
        with naming_flags(suffix):
            runs[suffix] = _prepare(path, own, score)
    for suffix, finish in runs.items():
        with naming_flags(suffix):
            sides.append(finish())
    output.check(
        with_images([*files, *(each for side in sides for each in side.found.origin.inputs)])
    )
    with step("Pairing the boxes"):
        found = agreement(
            sides[0],
            sides[1],
            iou,
            score,
            iou_type=iou_type,
            join_images=own_a.join_images or own_b.join_images,
        )
    output.finish(of_agreement(found))


def _prepare(path: Path, options: Scoring, score: float) -> Callable[[], Unpaired]:
    """Read the file, or load the model. Only the function that it gives may take long."""
    if not is_model(path):
        side = _side(path, options)
        return lambda: side
    if options.photos is None:
        raise InputError("a model needs the images: give --photos, their folder")
    files = photos_by_image([options.photos])
    # As it is deployed, but with lower scores too: they tell a box that faded from one that went.
    floor = min(score, LOWEST_SCORE) if options.min_score is None else options.min_score
    pipeline = replace(options, min_score=floor).load_model(path, for_scoring=False)
    return partial(_of_model, pipeline, files, options)


def _of_model(pipeline: "Pipeline", files: dict[Id, Path], options: Scoring) -> Unpaired:
    from detkit.cli.models import running

    with running(pipeline) as predictions:
        predictions.add(files)
        found = predictions.table()
    names = relative_names(list(predictions.files.values()))
    images = GroundTruth([], image_names=dict(zip(predictions.files, names, strict=True)))
    own = options.detection_names or (None if found.class_names else options.names)
    return Unpaired(
        replace(options, detection_names=own).read_detections(found, images), images, True
    )


def _side(path: Path, options: Scoring) -> Unpaired:
    options.refuse_model_options(path)
    for_labels = {
        "format": options.truth_format,
        "box_format": options.truth_box_format,
        "swap_axes": options.truth_swap_axes,
        "undo": options.truth_undo,
        "split": options.split,
        "class_field": options.class_field,
    }
    side = read_unpaired(
        path,
        options.image_sizes,
        {name: value for name, value in for_labels.items() if value},
        format=options.detection_format,
        names=options.detection_names,
        box_format=options.box_format,
        normalized=options.normalized or None,
        swap_axes=options.swap_axes,
        undo=options.undo,
        class_offset=options.class_offset,
        class_map=options.class_table,
        class_field=options.detection_class_field,
        iou_type=options.iou_type,
    )
    if options.names and not side.found.class_names and not is_text(side.found.classes):
        return _side(path, replace(options, detection_names=options.names, names=None))
    return side
