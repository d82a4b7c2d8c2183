"""`detkit agree`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from detkit._core.arrays import is_text
from detkit._core.errors import naming_flags
from detkit.analysis.agreement import agreement
from detkit.cli.compare import ModelA, ModelB
from detkit.cli.console import step
from detkit.cli.inputs import DetectionOptions, Scoring, TruthOptions
from detkit.cli.options import Argument, Option
from detkit.cli.outputs import Output, with_images
from detkit.formats.unpaired import Unpaired, read_unpaired
from detkit.report.agreement import of_agreement


def run(
    a: Annotated[Path, Argument(help="Detections, or labels without scores: those that you have.")],
    b: Annotated[Path, Argument(help="The new ones, of the same images.")],
    *,
    score: Annotated[float, Option(help="Scores must be greater. Labels always count.")] = 0.25,
    iou: Annotated[float, Option(help="The least IoU of a kept pair.")] = 0.5,
    iou_type: Annotated[str | None, Option(help="What to compare: bbox, segm or obb.")] = None,
    output: Output,
    labels: TruthOptions,
    reading: DetectionOptions,
    model_a: ModelA,
    model_b: ModelB,
) -> None:
    """
    The options for ground truth apply to a side that is labels, and --names to one without names.

    \b
    Examples:
      detkit agree float.json int8.json
      detkit agree float.json int8.json --score 0.4 --iou 0.75 --json
      detkit agree alice.json bob/labels/ --names classes.txt -o labelers.md
    """
    shared = Scoring(**vars(reading), **vars(labels), iou_type=iou_type)
    own_a, own_b = shared.with_own(model_a), shared.with_own(model_b)
    files = [a, b, *own_a.files, *own_b.files]
    output.check(files)
    sides = []
    for path, own, suffix in ((a, own_a, "-a"), (b, own_b, "-b")):
        with naming_flags(suffix), step(f"Reading {path}"):
            sides.append(_side(path, own))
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


def _side(path: Path, options: Scoring) -> Unpaired:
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
