"""`detkit postprocess`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from detkit._core.arrays import Shape, as_fraction
from detkit._core.errors import InputError, blaming, check_choice, counted
from detkit._core.files import check_output
from detkit.cli import values
from detkit.cli.console import Json, finish, track
from detkit.formats import write_detections
from detkit.formats.arrays import read_arrays
from detkit.formats.class_maps import renumber
from detkit.formats.coco_results import as_records
from detkit.formats.image_sizes import read_image_sizes
from detkit.heads import NAMED, Detr, EndToEnd, Head, RtDetr, YoloV7Nms, named
from detkit.postprocessing import Resize, postprocess
from detkit.postprocessing.suppression import METHODS
from detkit.report.text import printable, table
from detkit.tables import Detections
from detkit.tables.ids import Id, plain_id

RESIZES: dict[str, Callable[[Shape, Shape], Resize]] = {
    "letterbox": Resize.letterbox,
    "top-left": partial(Resize.letterbox, centered=False),
    "stretch": Resize.stretch,
}
LETTERBOXED = ("yolov5", "yolov6", "yolov7", "yolov8", "end2end")
PREVIEW_ROWS = 20


def run(
    outputs: Annotated[
        list[Path], Argument(help=".npy or .npz files, one for each image, or folders of them.")
    ],
    head: Annotated[str, Option(help=f"The kind of output: {', '.join(NAMED)}.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write COCO results to this file.")
    ] = None,
    image_sizes: Annotated[
        Path | None, Option(help="A folder of the images, or a CSV of image, width and height.")
    ] = None,
    input_shape: Annotated[str | None, Option(help="The network's input, as HxW.")] = None,
    resize: Annotated[
        str | None, Option(help="letterbox, top-left or stretch; by default the head's usual.")
    ] = None,
    clip: Annotated[bool, Option(help="Clip boxes to the image.")] = True,
    score: Annotated[float, Option(help="Scores must be greater. Use 0.001 for AP.")] = 0.25,
    iou: Annotated[float, Option(help="NMS drops a box whose IoU is greater.")] = 0.45,
    multi_label: Annotated[
        bool, Option("--multi-label", help="A box may have several classes.")
    ] = False,
    class_agnostic: Annotated[
        bool, Option("--class-agnostic", help="Boxes of different classes suppress each other.")
    ] = False,
    classes: Annotated[str | None, Option(help="Keep only these classes, such as 0,2.")] = None,
    max_candidates: Annotated[str, Option(help="The cap before NMS: a number, or none.")] = "none",
    max_detections: Annotated[str, Option(help="The cap after NMS: a number, or none.")] = "300",
    class_map: Annotated[str | None, Option(help="coco80: map 0..79 to COCO's ids.")] = None,
    arrays: Annotated[
        str | None, Option(help="Which arrays of an .npz to use, such as p8,p16,p32.")
    ] = None,
    normalized: Annotated[
        bool, Option("--normalized", help="Head: boxes are fractions of the input.")
    ] = False,
    channels_last: Annotated[
        bool | None, Option("--channels-last/--channels-first", help="Head: the layout.")
    ] = None,
    num_classes: Annotated[int | None, Option(help="Head: the number of classes.")] = None,
    strides: Annotated[str | None, Option(help="Head: strides, such as 32,16.")] = None,
    anchors: Annotated[
        str | None,
        Option(help="Head: w,h,w,h,... for each level, with / between levels; or a .npy file."),
    ] = None,
    anchor_unit: Annotated[str | None, Option(help="Head: pixels or cells.")] = None,
    scale_x_y: Annotated[str | None, Option(help="Head: YOLOv4's scale_x_y.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", help="Head: any other option, such as keypoints=5,2.")
    ] = None,
    quantization: Annotated[
        str | None, Option(help="SCALE,ZERO_POINT of an integer output, with / between outputs.")
    ] = None,
    method: Annotated[str, Option(help=f"The kind of NMS: {', '.join(METHODS)}.")] = "greedy",
    sigma: Annotated[float, Option(help="For soft-gaussian.")] = 0.5,
    as_json: Json = False,
) -> None:
    """Turn raw output tensors into detections. A file's stem is its image's id or name.

    \b
    Examples:
      detkit postprocess bus.npy --head yolov8
      detkit postprocess outputs/ --head yolov8 --input-shape 640x640 --image-sizes images/ \\
          --score 0.001 --iou 0.7 --multi-label --class-map coco80 -o results.json
    """
    files = _files_by_image(outputs)
    if output:
        check_output(output, [*files.values(), *filter(None, [image_sizes])])
        if output.suffix.lower() != ".json":
            raise InputError(f"{output}: the output is COCO JSON, so its name must end in .json")
    description = _head(
        head,
        settings or [],
        input_shape=input_shape and values.shape(input_shape, "--input-shape"),
        normalized=normalized or None,
        channels_last=channels_last,
        num_classes=num_classes,
        strides=strides and values.numbers(strides, "--strides"),
        anchors=anchors and _anchors(anchors),
        anchor_unit=anchor_unit,
        scale_x_y=scale_x_y and values.numbers(scale_x_y, "--scale-x-y"),
    )
    rule = resize or (_usual_resize(head.lower()) if image_sizes else None)
    resizes = _resizes(
        files, image_sizes, description.input_shape, rule, isinstance(description, Detr | RtDetr)
    )
    detect = partial(
        postprocess,
        head=description,
        score_threshold=as_fraction(score, "--score"),
        iou_threshold=as_fraction(iou, "--iou"),
        multi_label=multi_label,
        class_agnostic=class_agnostic,
        classes=classes and values.numbers(classes, "--classes"),
        max_candidates=values.cap(max_candidates, "--max-candidates"),
        max_detections=values.cap(max_detections, "--max-detections"),
        clip=clip,
        quantization=quantization
        and [values.numbers(pair, "--quantization") or None for pair in quantization.split("/")],
        method=method,
        sigma=sigma,
    )
    parts = []
    for image_id, path in track(list(files.items()), "Post-processing"):
        with blaming(path):
            tensors = read_arrays(path, arrays.split(",") if arrays else None)
            try:
                parts.append(detect(tensors, resize=resizes.get(image_id), image_ids=[image_id]))
            except InputError as error:
                raise InputError(f"{error}{_advice(error, list(tensors), arrays)}") from None
    found = Detections.concatenate(parts)
    if class_map and _has_coco_ids(
        description, partial(detect, tensors, resize=resizes.get(image_id))
    ):
        raise InputError(
            "--class-map coco80 is for a model with classes 0 to 79, and this has others"
        )
    found = found._replace(classes=renumber(found.classes, None, class_map))

    warnings = []
    if not image_sizes:
        warnings.append("Without --image-sizes, the boxes are in the network's pixels, unclipped.")
    data: dict[str, Any] = {"images": len(files), "count": len(found), "warnings": warnings}
    text = f"{counted(len(found), 'detection')} in {counted(len(files), 'image')}"
    if output:
        write_detections(found, output, file_names={key: path.stem for key, path in files.items()})
        data["output"] = str(output)
        text += f", written to {printable(str(output))}"
    else:
        data["detections"] = as_records(found) if as_json else None
        text = f"{_preview(found)}\n{text}. Write them all to a file with -o."
    finish(data, text, as_json)


def _has_coco_ids(head: Head, detect: Callable[..., Detections]) -> bool:
    """Whether the model has a class 80, as those do that already use COCO's ids."""
    try:
        detect(classes=[80])
    except InputError:
        return False
    return not isinstance(head, EndToEnd | YoloV7Nms)  # finished rows accept any class


def _advice(error: InputError, names: list[str], chosen: str | None) -> str:
    """What an error from the library means for a file."""
    if "image_ids has 1" in str(error):
        return ". Save each image in a file of its own"
    if len(names) > 1 and not chosen:
        return f". The file holds {', '.join(names)}: pick the model's outputs with --arrays"
    return ""


def _files_by_image(paths: list[Path]) -> dict[Id, Path]:
    files = []
    for path in paths:
        with blaming(path):
            listed = sorted(path.glob("[!.]*.[nN][pP][yYzZ]")) if path.is_dir() else [path]
            if not listed:
                raise InputError("the folder has no .npy or .npz files")
        files += listed
    ids = [plain_id(file.stem) for file in files]
    if not all(isinstance(image_id, int) for image_id in ids):
        ids = [file.stem for file in files]
    by_image: dict[Id, Path] = {}
    for image_id, file in zip(ids, files, strict=True):
        if by_image.setdefault(image_id, file) != file:
            raise InputError(f"{by_image[image_id]} and {file} are both image {image_id!r}")
    return by_image


def _head(name: str, settings: list[str], **options: Any) -> Head:
    given = {option: value for option, value in options.items() if value is not None}
    return named(name, **given | dict(map(values.setting, settings)))


def _anchors(text: str) -> Any:
    if text.lower().endswith((".npy", ".npz")):
        with blaming(text):
            return next(iter(read_arrays(Path(text)).values()), None)
    return [values.numbers(level, "--anchors") for level in text.split("/")]


def _usual_resize(head: str) -> str:
    """What that family's own code does."""
    if head == "yolox":
        return "top-left"
    return "letterbox" if head.startswith(LETTERBOXED) else "stretch"


def _resizes(
    files: dict[Id, Path],
    sizes: Path | None,
    input_shape: Shape | None,
    rule: str | None,
    boxes_are_fractions: bool,
) -> dict[Id, Resize]:
    if sizes is None:
        if rule:
            raise InputError("--resize needs --image-sizes")
        return {}
    check_choice("--resize", rule, RESIZES)
    if input_shape is None and not boxes_are_fractions:
        raise InputError("--image-sizes needs --input-shape, the size that the network was given")
    shapes = read_image_sizes(sizes, [path.stem for path in files.values()])
    fitted = {shape: RESIZES[str(rule)](shape, input_shape or shape) for shape in set(shapes)}
    return {key: fitted[shape] for key, shape in zip(files, shapes, strict=True)}


def _preview(found: Detections) -> str:
    first = found[:PREVIEW_ROWS]
    columns = first.image_ids.astype(str), first.classes, first.scores, *first.xyxy.T
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return table(["image", "class", "score", "x1", "y1", "x2", "y2"], rows)
