"""`detkit tune`."""

from pathlib import Path
from typing import Annotated

import numpy as np

from detkit._core.arrays import Shape
from detkit._core.errors import InputError, blaming
from detkit.analysis.tuning import (
    USUAL_METHODS,
    USUAL_SIGMAS,
    USUAL_THRESHOLDS,
    check_tunable,
    tune_nms,
)
from detkit.cli import values
from detkit.cli.console import step
from detkit.cli.inputs import Seed, TruthPath
from detkit.cli.model_options import AgnosticNms, HeadOptions, MaxDetections, is_model, stated
from detkit.cli.models import load
from detkit.cli.options import NMS, Argument, Option
from detkit.cli.outputs import Output, with_images
from detkit.cli.scoring import Sources
from detkit.cli.tensors import Arrays, TensorReader, files_by_image
from detkit.formats.sidecars.image_lists import listed_ids
from detkit.formats.sidecars.names import read_class_names
from detkit.postprocessing.pipeline import DEFAULT_IOU, decode
from detkit.report.tuning import of_tuning
from detkit.tables import Detections, GroundTruth
from detkit.tables.class_maps import renumber
from detkit.tables.detections import DecodedDetections
from detkit.tables.ids import Id, as_class_names


def _listed(numbers: tuple[float, ...]) -> str:
    return ",".join(map(str, numbers))


def run(
    truth: TruthPath,
    candidates: Annotated[
        Path, Argument(help="A model; detections before NMS; or, with --head, raw outputs.")
    ],
    *,
    methods: Annotated[
        str | None, Option(help=f"The kinds of NMS to try. By default {','.join(USUAL_METHODS)}.")
    ] = None,
    nms_ious: Annotated[str, Option(help="The IoU thresholds of NMS to try.")] = _listed(
        USUAL_THRESHOLDS
    ),
    soft_sigmas: Annotated[str, Option(help="The sigmas of soft-gaussian to try.")] = _listed(
        USUAL_SIGMAS
    ),
    best: Annotated[str, Option(help="Choose by AP or by F1.")] = "AP",
    holdout: Annotated[
        float, Option(help="The share of images that only checks the choice.")
    ] = 0.5,
    seed: Seed = 0,
    min_score: Annotated[
        float, Option(help="Lower scores are dropped before NMS.", heading=NMS)
    ] = 0.001,
    agnostic_nms: AgnosticNms = False,
    max_detections: MaxDetections = "300",
    arrays: Arrays = None,
    output: Output,
    scoring: Sources,
) -> None:
    """
    \b
    Examples:
      detkit tune truth.json model.onnx --photos images/
      detkit tune truth.json candidates.json --methods greedy --nms-ious 0.5,0.6,0.7
      detkit tune truth.json outputs/ --head yolov8 --input-shape 640x640 --class-map coco80
    """
    output.check([truth, candidates, *scoring.files])
    objects, default_iou = scoring.truth(truth), DEFAULT_IOU
    if is_model(candidates):
        given = scoring.for_detector(scoring.normalized) | {"score_threshold": min_score}
        pipeline = load(candidates, given, for_scoring=False)._replace(suppresses=False)
        check_tunable(pipeline.decoder().uses_nms)
        if pipeline.tile:
            raise InputError("tiles are joined after NMS, so --tile leaves none to tune")
        objects, found = scoring.run_model(pipeline, objects)
        default_iou = pipeline.nms_iou
    elif scoring.head:
        objects, found = _decoded(candidates, objects, scoring, scoring.head, arrays, min_score)
    elif arrays or stated(scoring, HeadOptions):
        raise InputError("the options for raw outputs need --head")
    else:
        objects, found = scoring.subset(objects, scoring.read_detections(candidates, objects))
    output.check(with_images([*scoring.files, *objects.origin.inputs, *found.origin.inputs]))
    with step("Trying the settings"):
        tuning = tune_nms(
            objects,
            found,
            scoring.as_rules().for_tables(objects, found),
            check_conventions=scoring.check_conventions,
            methods=methods and methods.lower().replace(",", " ").split(),
            iou_thresholds=values.numbers(nms_ious, "--nms-ious"),
            default_iou=default_iou,
            soft_sigmas=values.numbers(soft_sigmas, "--soft-sigmas"),
            best=best,
            match_iou=scoring.iou,
            holdout=holdout,
            seed=seed,
            score_threshold=min_score,
            class_agnostic=agnostic_nms,
            max_detections=values.cap(max_detections, "--max-detections"),
        )
        document = of_tuning(tuning)
    output.finish(document)


def _decoded(
    folder: Path, truth: GroundTruth, scoring: Sources, name: str, arrays: str | None, score: float
) -> tuple[GroundTruth, Detections]:
    files, reading = files_by_image([folder]), TensorReader(scoring, arrays)
    ids, shapes = _images_of(files, truth, folder)
    if scoring.images is None:  # an image without an output was not run, rather than empty
        truth = truth.for_images(ids)
    head = reading.describe(name, scoring.normalized)
    by_id, resizes = (
        dict(zip(ids, files.values(), strict=True)),
        reading.resizes(name, head, shapes),
    )
    found = reading.run(decode, head, by_id, resizes, score_threshold=score)
    check_tunable(isinstance(found, DecodedDetections))
    classes = renumber(found.classes, scoring.class_offset, scoring.class_table)
    file = scoring.names_of_detections(truth)
    names = as_class_names(read_class_names(file) if file else None, classes)
    origin = found.origin._replace(inputs=tuple(files.values()))
    found = found.replace_unchecked(classes=classes, class_names=names, origin=origin)
    return scoring.subset(truth, found)


def _images_of(
    files: dict[Id, Path], truth: GroundTruth, folder: Path
) -> tuple[list[Id], list[Shape]]:
    """The truth's id for each file, and the size of its image."""
    with blaming(folder):
        ids = listed_ids([path.stem for path in files.values()], truth)
        shapes = truth.shapes_of(np.array(ids))
        if not shapes.all():
            raise InputError("raw outputs need the size of each image: give --image-sizes")
    return ids, [(height, width) for height, width in shapes.tolist()]
