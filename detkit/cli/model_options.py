"""The options that say how to run a model, and how to read its outputs.

Every scoring command has them, so this module imports nothing that only a model needs.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from detkit._core.errors import blaming
from detkit.cli import values
from detkit.cli.options import HEAD, MODEL, NMS, Option

MODEL_SUFFIXES = (".onnx", ".ort", ".tflite", ".pt", ".pth", ".engine", ".safetensors")
"""With those that cannot be run, which then get an error that says so."""

AgnosticNms = Annotated[
    bool,
    Option("--agnostic-nms", help="Boxes of different classes suppress each other.", heading=NMS),
]
MaxDetections = Annotated[str, Option(help="The cap after NMS: a number, or none.", heading=NMS)]


def is_model(path: Path) -> bool:
    return path.suffix.lower() in MODEL_SUFFIXES and not path.is_dir()


@dataclass(frozen=True)
class HeadOptions:
    HEADING = HEAD

    input_shape: Annotated[
        str | None, Option(help="The size of the network's input, as HEIGHTxWIDTH.")
    ] = None
    resize: Annotated[
        str | None,
        Option(
            help="How images are fitted to the input: letterbox, top-left, stretch, warp or pad. "
            "By default the head's usual way."
        ),
    ] = None
    clip: Annotated[bool | None, Option(help="Clip boxes to the image.")] = None
    multi_label: Annotated[bool | None, Option(help="A box may have several classes.")] = None
    classes: Annotated[
        str | None, Option(help="Keep only these of the model's classes, such as 0,2.")
    ] = None
    channels_last: Annotated[
        bool | None,
        Option("--channels-last/--channels-first", help="Where the channels are in a raw output."),
    ] = None
    num_classes: Annotated[int | None, Option(help="The number of classes that the model has.")] = (
        None
    )
    strides: Annotated[str | None, Option(help="The stride of each level, such as 32,16.")] = None
    anchors: Annotated[
        str | None,
        Option(help="The anchors: w,h,w,h,... with / between levels, or a .npy file."),
    ] = None
    anchor_unit: Annotated[str | None, Option(help="The unit of the anchors: pixels or cells.")] = (
        None
    )
    scale_x_y: Annotated[
        str | None, Option(help="YOLOv4's scale_x_y, for all levels or for each.")
    ] = None
    settings: Annotated[
        list[str] | None,
        Option("--set", help="Any other option of the head, such as keypoints=5,2."),
    ] = None
    quantization: Annotated[
        str | None, Option(help="SCALE,ZERO_POINT of an integer output, with / between outputs.")
    ] = None

    @property
    def anchor_files(self) -> list[Path]:
        return [Path(self.anchors)] if self.anchors and _is_array_file(self.anchors) else []

    def for_head(self, normalized: bool) -> dict[str, Any]:
        """The keywords of the head that were given."""
        options = _given(
            input_shape=self.input_shape and values.shape(self.input_shape, "--input-shape"),
            normalized=normalized or None,
            channels_last=self.channels_last,
            num_classes=self.num_classes,
            strides=self.strides and values.numbers(self.strides, "--strides"),
            anchors=self.anchors and _anchors(self.anchors),
            anchor_unit=self.anchor_unit,
            scale_x_y=self.scale_x_y and values.numbers(self.scale_x_y, "--scale-x-y"),
        )
        return options | dict(map(values.setting, self.settings or ()))

    def for_decoding(self) -> dict[str, Any]:
        """The keywords of `decode` that were given."""
        pairs = self.quantization.split("/") if self.quantization else []
        return _given(
            multi_label=self.multi_label,
            classes=self.classes and values.numbers(self.classes, "--classes"),
            clip=self.clip,
            quantization=[values.numbers(pair, "--quantization") or None for pair in pairs] or None,
        )


@dataclass(frozen=True)
class ModelOptions(HeadOptions):
    HEADING = MODEL

    head: Annotated[
        str | None, Option(help="For a model without metadata: its kind, such as yolov8 or yolox.")
    ] = None
    channel_order: Annotated[
        str | None, Option(help="The channels of the input: rgb, bgr or gray.")
    ] = None
    scale: Annotated[
        str | None, Option(help="The input is (pixel * scale - mean) / std. Such as 1/255.")
    ] = None
    mean: Annotated[
        str | None, Option(help="The mean to subtract: one number, or one a channel.")
    ] = None
    std: Annotated[
        str | None, Option(help="The std to divide by: one number, or one a channel.")
    ] = None
    fill: Annotated[str | None, Option(help="The pixel value of the padding.")] = None
    exif: Annotated[
        bool | None, Option(help="Turn photos as their EXIF tag says. On by default.")
    ] = None
    provider: Annotated[
        list[str] | None,
        Option(help="An onnxruntime provider, such as cuda. Repeat it for a fallback."),
    ] = None
    batch_size: Annotated[
        int | None, Option(min=1, max=1024, help="Images or tiles in each call of the model.")
    ] = None
    tile: Annotated[str | None, Option(help="Detect on tiles of this size, and join them.")] = None
    overlap: Annotated[
        float | None, Option(help="How much of a tile's side its neighbor covers. By default 0.2.")
    ] = None

    def for_detector(self, normalized: bool) -> dict[str, Any]:
        """The keywords of `Detector.load` that were given."""
        numbers = {name: getattr(self, name) for name in ("scale", "mean", "std", "fill")}
        own = _given(
            head=self.head,
            resize=self.resize,
            channel_order=self.channel_order,
            exif=self.exif,
            providers=self.provider,
            batch_size=self.batch_size,
            tile=self.tile and values.shape(self.tile, "--tile"),
            overlap=self.overlap,
            **{name: text and values.ratios(text, f"--{name}") for name, text in numbers.items()},
        )
        return self.for_decoding() | own | self.for_head(normalized)


@dataclass(frozen=True)
class NmsOptions:
    HEADING = NMS

    min_score: Annotated[
        float | None,
        Option(
            help="A model's lower scores are dropped before NMS. By default 0.001 for scoring, and "
            "0.25 in predict."
        ),
    ] = None
    nms_iou: Annotated[
        float | None, Option(help="A model's NMS drops a box whose IoU is greater.")
    ] = None
    max_detections: Annotated[
        str | None, Option(help="A model's cap after NMS: a number, or none.")
    ] = None

    def for_nms(self) -> dict[str, Any]:
        """The keywords of `postprocess` that were given."""
        options = _given(score_threshold=self.min_score, iou_threshold=self.nms_iou)
        if self.max_detections:
            options["max_detections"] = values.cap(self.max_detections, "--max-detections")
        return options


def stated(options: object, *groups: type) -> list[str]:
    """The fields of these groups that the user has set."""
    names = (each.name for group in groups for each in fields(group))
    return [name for name in names if getattr(options, name, None) is not None]


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _is_array_file(text: str) -> bool:
    return text.lower().endswith((".npy", ".npz"))


def _anchors(text: str) -> Any:
    if _is_array_file(text):
        from detkit.formats.parsing.arrays import read_arrays

        with blaming(text):
            return next(iter(read_arrays(Path(text)).values()), None)
    return [values.numbers(level, "--anchors") for level in text.split("/")]
