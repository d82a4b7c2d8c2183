"""`detkit convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from detkit._core.errors import counted
from detkit.cli import inputs
from detkit.cli.console import Json, finish, step
from detkit.formats import read_truth, write_truth
from detkit.report.text import printable


def run(
    source: Annotated[Path, Argument(help="Ground truth in any format that eval reads.")],
    target: Annotated[Path, Argument(help="A .json or .csv file, or a folder.")],
    to: Annotated[
        str | None, Option(help="coco, yolo, voc or csv; by default from the suffix.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Write over an existing target.")] = False,
    truth_format: inputs.TruthFormat = None,
    truth_box_format: inputs.TruthBoxFormat = None,
    names: inputs.Names = None,
    image_sizes: inputs.ImageSizes = None,
    split: inputs.Split = "val",
    as_json: Json = False,
) -> None:
    """Convert ground truth to COCO, YOLO, VOC or CSV.

    \b
    Examples:
      detkit convert Annotations/ instances.json
      detkit convert instances.json dataset/ --to yolo
    """
    with step(f"Reading {source}"):
        truth = read_truth(
            source,
            format=truth_format,
            names=names,
            image_sizes=image_sizes,
            box_format=truth_box_format,
            split=split,
        )
    with step(f"Writing {target}"):
        losses = write_truth(truth, target, to, overwrite=force)
    images = len(vars(truth)["all_image_ids"])
    data = {
        "read_as": truth.source,
        "objects": len(truth),
        "images": images,
        "output": str(target),
        "warnings": [*truth.warnings, *losses],
    }
    text = (
        f"Read {counted(len(truth), 'object')} in {counted(images, 'image')} as {truth.source}, "
        f"and wrote {printable(str(target))}"
    )
    finish(data, text, as_json)
