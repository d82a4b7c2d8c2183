"""The options that say how to read ground truth."""

from pathlib import Path
from typing import Annotated

from typer import Option

from detkit.formats.recognition import TRUTH_FORMATS

TruthFormat = Annotated[
    str | None, Option(help=f"If it is not recognised: {', '.join(TRUTH_FORMATS)}.")
]
TruthBoxFormat = Annotated[
    str | None, Option(help="Of the ground truth, if unusual: xyxy, xywh or cxcywh.")
]
Names = Annotated[Path | None, Option(help="Class names: a data.yaml, or a file with one a line.")]
ImageSizes = Annotated[
    Path | None, Option(help="A folder of the images, or a CSV of image, width and height.")
]
Split = Annotated[str, Option(help="Which part of a data.yaml.")]
