"""The options that say how to read files of raw outputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError, blaming, check_choice
from detkit.cli import values
from detkit.cli.console import track
from detkit.cli.options import Option
from detkit.formats.parsing.arrays import read_arrays
from detkit.heads import Detr, Head, RtDetr, named
from detkit.postprocessing.batch import Batch, BatchSizeError
from detkit.postprocessing.decoding.selection import Selection
from detkit.postprocessing.resize import Resize
from detkit.tables import Detections
from detkit.tables.ids import Id, plain_id

RESIZES: dict[str, Callable[[Shape, Shape], Resize]] = {
    "letterbox": Resize.letterbox,
    "top-left": partial(Resize.letterbox, centered=False),
    "stretch": Resize.stretch,
}
LETTERBOXED = ("yolov5", "yolov6", "yolov7", "yolov8", "end2end")


@dataclass(frozen=True)
class HeadOptions:
    input_shape: Annotated[str | None, Option(help="The network's input, as HxW.")] = None
    resize: Annotated[
        str | None, Option(help="letterbox, top-left or stretch; by default the head's usual.")
    ] = None
    clip: Annotated[bool, Option(help="Clip boxes to the image.")] = True
    multi_label: Annotated[
        bool, Option("--multi-label", help="A box may have several classes.")
    ] = False
    classes: Annotated[str | None, Option(help="Keep only these classes, such as 0,2.")] = None
    arrays: Annotated[
        str | None, Option(help="Which arrays of an .npz to use, such as p8,p16,p32.")
    ] = None
    channels_last: Annotated[
        bool | None, Option("--channels-last/--channels-first", help="Head: the layout.")
    ] = None
    num_classes: Annotated[int | None, Option(help="Head: the number of classes.")] = None
    strides: Annotated[str | None, Option(help="Head: strides, such as 32,16.")] = None
    anchors: Annotated[
        str | None,
        Option(help="Head: w,h,w,h,... for each level, with / between levels; or a .npy file."),
    ] = None
    anchor_unit: Annotated[str | None, Option(help="Head: pixels or cells.")] = None
    scale_x_y: Annotated[str | None, Option(help="Head: YOLOv4's scale_x_y.")] = None
    settings: Annotated[
        list[str] | None, Option("--set", help="Head: any other option, such as keypoints=5,2.")
    ] = None
    quantization: Annotated[
        str | None, Option(help="SCALE,ZERO_POINT of an integer output, with / between outputs.")
    ] = None

    @property
    def files(self) -> list[Path]:
        return [Path(self.anchors)] if self.anchors and _is_array_file(self.anchors) else []

    def describe(self, name: str, normalized: bool) -> Head:
        options = {
            "input_shape": self.input_shape and values.shape(self.input_shape, "--input-shape"),
            "normalized": normalized or None,
            "channels_last": self.channels_last,
            "num_classes": self.num_classes,
            "strides": self.strides and values.numbers(self.strides, "--strides"),
            "anchors": self.anchors and _anchors(self.anchors),
            "anchor_unit": self.anchor_unit,
            "scale_x_y": self.scale_x_y and values.numbers(self.scale_x_y, "--scale-x-y"),
        }
        given = {option: value for option, value in options.items() if value is not None}
        return named(name, **given | dict(map(values.setting, self.settings or ())))

    def resizes(self, name: str, head: Head, shapes: list[Shape] | None) -> list[Resize] | None:
        if shapes is None:
            if self.resize:
                raise InputError("--resize needs --image-sizes")
            return None
        check_choice("--resize", rule := self.resize or _usual_resize(name.lower()), RESIZES)
        if head.input_shape is None and not isinstance(head, Detr | RtDetr):  # theirs are fractions
            raise InputError(
                "mapping boxes to the images needs --input-shape, the size that the network was "
                "given"
            )
        fitted = {shape: RESIZES[rule](shape, head.input_shape or shape) for shape in set(shapes)}
        return [fitted[shape] for shape in shapes]

    @property
    def scales(self) -> list[list[float] | None] | None:
        pairs = self.quantization.split("/") if self.quantization else []
        return [values.numbers(pair, "--quantization") or None for pair in pairs] or None

    def class_range(self, head: Head, path: Path, resize: Resize | None) -> range | None:
        """The model's class numbers; None where its rows name their own."""
        with self._advising(path) as tensors:
            return (
                Batch(tensors, head, Selection.of(1.0, False, None), resize, self.scales)
                .decoders[0]
                .classes
            )

    def run(
        self,
        detect: Callable[..., Detections],
        head: Head,
        files: dict[Id, Path],
        resizes: list[Resize] | None,
        **options: Any,
    ) -> Detections:
        """`postprocess` or `decode`, on each file."""
        options |= {
            "multi_label": self.multi_label,
            "classes": self.classes and values.numbers(self.classes, "--classes"),
            "clip": self.clip,
            "quantization": self.scales,
        }
        parts = []
        for index, (image, path) in enumerate(track(list(files.items()), "Decoding")):
            with self._advising(path) as tensors:
                resize = resizes[index] if resizes else None
                parts.append(detect(tensors, head, resize=resize, image_ids=[image], **options))
        return Detections.concatenate(parts)

    @contextmanager
    def _advising(self, path: Path) -> Iterator[dict[str, Array]]:
        """The file's arrays. An error from the library gets what it means for a file."""
        with blaming(path):
            tensors = read_arrays(path, self.arrays.split(",") if self.arrays else None)
            try:
                yield tensors
            except BatchSizeError as error:
                raise InputError(f"{error}. Save each image in a file of its own") from None
            except InputError as error:
                if len(tensors) == 1 or self.arrays:
                    raise
                raise InputError(
                    f"{error}. The file holds {', '.join(tensors)}: pick the model's outputs "
                    "with --arrays"
                ) from None


def files_by_image(paths: list[Path]) -> dict[Id, Path]:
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


def _is_array_file(text: str) -> bool:
    return text.lower().endswith((".npy", ".npz"))


def _anchors(text: str) -> Any:
    if _is_array_file(text):
        with blaming(text):
            return next(iter(read_arrays(Path(text)).values()), None)
    return [values.numbers(level, "--anchors") for level in text.split("/")]


def _usual_resize(head: str) -> str:
    """What that family's own code does."""
    if head == "yolox":
        return "top-left"
    return "letterbox" if head.startswith(LETTERBOXED) else "stretch"
