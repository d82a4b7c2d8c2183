"""`detkit convert`."""

from pathlib import Path
from typing import Annotated

from detkit._core.errors import counted
from detkit._core.text import printable
from detkit.cli.console import Json, finish, step
from detkit.cli.inputs import TruthOptions
from detkit.cli.options import Argument, Option
from detkit.formats.write import write_truth


def run(
    source: Annotated[Path, Argument(help="Ground truth in any format that eval reads.")],
    target: Annotated[Path, Argument(help="A .json or .csv file, or a folder.")],
    *,
    to: Annotated[
        str | None, Option(help="coco, yolo, voc or csv; by default from the suffix.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Write over an existing target.")] = False,
    reading: TruthOptions,
    as_json: Json = False,
) -> None:
    """
    \b
    Examples:
      detkit convert Annotations/ instances.json
      detkit convert instances.json dataset/ --to yolo
    """
    truth = reading.read_truth(source)
    with step(f"Writing {target}"):
        losses = write_truth(truth, target, to, overwrite=force)
    images = len(truth.listed_images)
    data = {
        "read_as": truth.origin.description,
        "objects": len(truth),
        "images": images,
        "output": str(target),
        "warnings": [*truth.warnings, *losses],
    }
    text = printable(
        f"Read {counted(len(truth), 'object')} in {counted(images, 'image')} as "
        f"{truth.origin.description}, and wrote {target}"
    )
    finish(data, text, as_json)
