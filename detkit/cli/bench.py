"""`detkit bench`."""

from pathlib import Path
from typing import Annotated

from detkit._core.arrays import as_fraction, as_number
from detkit._core.errors import InputError, counted
from detkit._core.text import printable
from detkit.benchmark import nms_race
from detkit.benchmark.scenes import nms_scene
from detkit.cli import values
from detkit.cli.console import Json, finish, note
from detkit.cli.options import Argument, Option
from detkit.plots.figures import check_plot, save_figure

MAX_BOXES = 1_000_000  # the peers that compare all pairs already take minutes here


def run(
    candidates: Annotated[
        list[Path] | None,
        Argument(help="Your own boxes before NMS: .npy, .npz or COCO results. Else generated."),
    ] = None,
    boxes: Annotated[str, Option(help="The sizes of the generated scenes.")] = "100,1000,10000",
    num_classes: Annotated[
        int, Option(min=1, max=MAX_BOXES, help="The number of classes in generated scenes.")
    ] = 1,
    sparse: Annotated[
        bool,
        Option("--sparse", help="Spread generated scenes over a large image, as in aerial work."),
    ] = False,
    seed: Annotated[int, Option(min=0, help="Another seed gives other scenes.")] = 0,
    agnostic_nms: Annotated[
        bool, Option("--agnostic-nms", help="Ignore the classes in your own candidates.")
    ] = False,
    nms_iou: Annotated[float, Option(help="NMS drops a box whose IoU is greater.")] = 0.5,
    seconds: Annotated[
        float, Option(min=0.001, max=600, help="Time spent on each library and scene.")
    ] = 0.3,
    plot: Annotated[Path | None, Option(help="Draw the times to this .png, .svg or .pdf.")] = None,
    as_json: Json = False,
) -> None:
    """
    It looks for torchvision, OpenCV, onnxruntime (with onnx), powerboxes and lsnms.

    \b
    Examples:
      detkit bench nms --plot nms.png
      detkit bench nms --boxes 100000 --sparse
      detkit bench nms candidates.npz --nms-iou 0.7
    """
    iou, seconds = as_fraction(nms_iou, "--nms-iou"), as_number(seconds, "--seconds")
    if plot:
        check_plot(plot, candidates or ())
    if candidates and (num_classes > 1 or sparse):
        raise InputError(
            "--num-classes and --sparse describe generated scenes, not your candidates"
        )
    scenes = {}
    for path in candidates or ():
        images = nms_race.read_candidates(path, agnostic_nms)
        size = counted(sum(len(image.scores) for image in images), "box")
        scenes[f"{path}: {size} in {counted(len(images), 'image')}"] = images
    for count in [] if candidates else _sizes(boxes):
        kind = ("sparse, " if sparse else "") + counted(num_classes, "class")
        scenes[f"{counted(count, 'generated box')}, {kind}"] = [
            nms_scene(count, num_classes, sparse, seed)
        ]

    heats: list[nms_race.Heat] = []
    for name, images in scenes.items():
        note(f"Timing {len(heats) + 1} of {len(scenes)}: {name}")
        heats.append(nms_race.run_heat(name, images, iou, seconds))
    text = f"Greedy NMS at IoU > {iou:g}\n\n{nms_race.as_text(heats)}\n"
    if plot:
        save_figure(nms_race.as_figure(heats), plot)
    text += (
        f"The plot is in {printable(str(plot))}." if plot else "For a plot, add --plot FILE.png."
    )
    finish({"iou_threshold": iou, "scenes": heats}, text, as_json)


def _sizes(text: str) -> list[int]:
    sizes = values.numbers(text, "--boxes")
    if not sizes or not all(1 <= size <= MAX_BOXES and size.is_integer() for size in sizes):
        raise InputError(f"--boxes must be whole numbers from 1 to {MAX_BOXES}; got {text!r}")
    return [int(size) for size in sizes]
