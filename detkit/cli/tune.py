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
from detkit.cli.inputs import Scoring, Seed, TruthPath
from detkit.cli.options import Argument, Option
from detkit.cli.outputs import Output, with_images
from detkit.cli.tensors import HeadOptions, files_by_image
from detkit.formats.sidecars.image_lists import listed_ids
from detkit.formats.sidecars.names import read_class_names
from detkit.postprocessing.pipeline import decode
from detkit.report.decisions import of_tuning
from detkit.tables import GroundTruth
from detkit.tables.class_maps import renumber
from detkit.tables.ids import Id, as_class_names


def _listed(numbers: tuple[float, ...]) -> str:
    return ",".join(map(str, numbers))


def run(
    truth: TruthPath,
    candidates: Annotated[
        Path, Argument(help="Detections before NMS; or, with --head, a folder of raw outputs.")
    ],
    *,
    methods: Annotated[str | None, Option(help=f"By default {','.join(USUAL_METHODS)}.")] = None,
    iou_thresholds: Annotated[str, Option(help="Those of NMS to try.")] = _listed(USUAL_THRESHOLDS),
    soft_sigmas: Annotated[str, Option(help="Those to try for soft-gaussian.")] = _listed(
        USUAL_SIGMAS
    ),
    best: Annotated[str, Option(help="Choose by AP or by F1.")] = "AP",
    holdout: Annotated[
        float, Option(help="The share of images that only checks the choice.")
    ] = 0.5,
    seed: Seed = 0,
    score: Annotated[float, Option(help="Candidates' scores must be greater.")] = 0.001,
    agnostic_nms: Annotated[
        bool, Option("--agnostic-nms", help="Boxes of different classes suppress each other.")
    ] = False,
    max_detections: Annotated[str, Option(help="The cap after NMS: a number, or none.")] = "300",
    head: Annotated[str | None, Option(help="For raw outputs, as in postprocess.")] = None,
    output: Output,
    scoring: Scoring,
    reading: HeadOptions,
) -> None:
    """
    \b
    Examples:
      detkit tune truth.json candidates.json --methods greedy --iou-thresholds 0.5,0.6,0.7
      detkit tune truth.json outputs/ --head yolov8 --input-shape 640x640 --class-map coco80
    """
    output.check([truth, candidates, *scoring.files])
    objects = scoring.truth(truth)
    if head is None:
        if reading != HeadOptions():
            raise InputError("the options for raw outputs need --head")
        found = scoring.read_detections(candidates, objects)
        read = list(found.origin.inputs)
    else:
        files = files_by_image([candidates])
        read = [*files.values(), *reading.files]
        ids, shapes = _images_of(files, objects, candidates)
        if scoring.images is None:  # an image without an output was not run, rather than empty
            objects = objects.for_images(ids)
        description = reading.describe(head, scoring.normalized)
        check_tunable(description)
        resizes = reading.resizes(head, description, shapes)
        found = reading.run(
            decode,
            description,
            dict(zip(ids, files.values(), strict=True)),
            resizes,
            score_threshold=score,
        )
        classes = renumber(found.classes, scoring.class_offset, scoring.class_table)
        file = scoring.names_of_detections(objects)
        names = as_class_names(read_class_names(file) if file else None, classes)
        found = found.replace_unchecked(classes=classes, class_names=names)
    output.check(with_images([*scoring.files, *objects.origin.inputs, *read]))
    with step("Trying the settings"):
        tuning = tune_nms(
            *scoring.subset(objects, found),
            scoring.as_rules().for_tables(objects, found),
            check_conventions=scoring.check_conventions,
            methods=methods and methods.lower().replace(",", " ").split(),
            iou_thresholds=values.numbers(iou_thresholds, "--iou-thresholds"),
            soft_sigmas=values.numbers(soft_sigmas, "--soft-sigmas"),
            best=best,
            match_iou=scoring.iou,
            holdout=holdout,
            seed=seed,
            score_threshold=score,
            class_agnostic=agnostic_nms,
            max_detections=values.cap(max_detections, "--max-detections"),
        )
        document = of_tuning(tuning)
    output.finish(document)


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
