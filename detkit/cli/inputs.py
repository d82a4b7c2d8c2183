"""The options that say how to read ground truth and detections, and by which rules to score."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from detkit._core.arrays import is_text
from detkit._core.errors import InputError, blaming, option
from detkit.cli import options, values
from detkit.cli.console import step
from detkit.cli.model_options import ModelOptions, NmsOptions, is_model, stated
from detkit.cli.options import Argument, Option
from detkit.evaluation.evaluate import evaluate_by
from detkit.evaluation.protocols import PROTOCOLS, Protocol, as_match_threshold
from detkit.evaluation.result import Result
from detkit.evaluation.rules import Rules
from detkit.formats.format import DETECTIONS, TRUTH
from detkit.formats.read import read_detections, read_truth
from detkit.formats.registry import format_names
from detkit.formats.sidecars.image_lists import read_image_list
from detkit.formats.sidecars.open_images import expanded
from detkit.tables import Detections, GroundTruth
from detkit.tables.class_maps import ClassMap

if TYPE_CHECKING:
    from detkit.models.pipeline import Pipeline

Tables = tuple[GroundTruth, Detections]
FILTERS = ("classes", "min_score", "max_detections")
TruthPath = Annotated[Path, Argument(help="Ground truth: a file, a folder or a data.yaml.")]
DetectionsPath = Annotated[
    Path, Argument(help="Detections, as a file or a folder; or an .onnx or .tflite model.")
]
Seed = Annotated[int, Option(min=0, help="The seed of the random choice of images.")]


@dataclass(frozen=True)
class TruthOptions:
    HEADING = options.TRUTH

    truth_format: Annotated[
        str | None,
        Option(help=f"The format, if it is not recognized: {', '.join(format_names(TRUTH))}."),
    ] = None
    truth_box_format: Annotated[
        str | None, Option(help="The ground truth's box format, if unusual: xyxy, xywh or cxcywh.")
    ] = None
    truth_swap_axes: Annotated[
        bool, Option("--truth-swap-axes", help="The ground truth's boxes have y before x.")
    ] = False
    truth_undo: Annotated[
        str | None, Option(help="A resize or scale that the labels are still in, such as scale:2.")
    ] = None
    names: Annotated[
        Path | None, Option(help="Class names: a data.yaml, or a file with one a line.")
    ] = None
    image_sizes: Annotated[
        Path | None, Option(help="A folder of the images, or a CSV of image, width and height.")
    ] = None
    split: Annotated[
        str | None,
        Option(help="Which part of the data set, or all. By default val, or the only one."),
    ] = None
    class_field: Annotated[
        str | None, Option(help="The ground truth's column or attribute that holds the class.")
    ] = None

    def read_truth(self, path: Path, iou_type: str | None = None) -> GroundTruth:
        with step(f"Reading {path}"):
            return read_truth(
                path,
                format=self.truth_format,
                names=self.names,
                image_sizes=self.image_sizes,
                box_format=self.truth_box_format,
                swap_axes=self.truth_swap_axes,
                undo=self.truth_undo,
                split=self.split,
                class_field=self.class_field,
                iou_type=iou_type,
            )


@dataclass(frozen=True)
class RuleOptions:
    HEADING = options.RULES

    protocol: Annotated[
        str | None,
        Option(help=f"The rules: {', '.join(PROTOCOLS)}. By default coco, or lvis for its files."),
    ] = None
    iou_type: Annotated[
        str | None, Option(help="What to compare: bbox, segm, boundary, keypoints, obb.")
    ] = None
    class_agnostic: Annotated[
        bool, Option("--class-agnostic", help="Score all classes as one.")
    ] = False
    sigmas: Annotated[
        str | None, Option(help="The OKS sigma of each keypoint, if they are not COCO's 17.")
    ] = None
    dilation_ratio: Annotated[
        float | None,
        Option(help="For boundary: the band's share of the diagonal. By default 0.02."),
    ] = None
    iou: Annotated[
        float, Option(help="The least IoU of a match: for the counts, and under VOC for AP.")
    ] = 0.5

    def as_rules(self) -> Rules:
        sigmas = self.sigmas and values.numbers(self.sigmas, "--sigmas")
        rules = Rules.of(
            self.protocol,
            iou_type=self.iou_type,
            class_agnostic=self.class_agnostic,
            sigmas=sigmas,
            dilation_ratio=self.dilation_ratio,
        )
        iou = as_match_threshold(self.iou)
        if rules.stated.rulebook.one_iou_threshold:
            return rules._replace(stated=Protocol.named(rules.stated, iou_thresholds=[iou]))
        return rules


@dataclass(frozen=True)
class DetectionOptions:
    HEADING = options.DETECTIONS

    detection_format: Annotated[
        str | None,
        Option(help=f"The format, if it is not recognized: {', '.join(format_names(DETECTIONS))}."),
    ] = None
    detection_names: Annotated[Path | None, Option(help="Names for the detections' classes.")] = (
        None
    )
    box_format: Annotated[
        str | None, Option(help="The detections' box format, if unusual: xyxy, xywh or cxcywh.")
    ] = None
    normalized: Annotated[
        bool, Option("--normalized", help="The detections' boxes are fractions of the image.")
    ] = False
    class_offset: Annotated[int | None, Option(help="Added to the detections' classes.")] = None
    class_map: Annotated[
        str | None,
        Option(help=values.CLASS_MAP_HELP),
    ] = None
    detection_class_field: Annotated[
        str | None, Option(help="The detections' column that holds the class.")
    ] = None
    join_images: Annotated[
        str | None, Option(help="Where both would fit: find the detections' images by id or name.")
    ] = None
    swap_axes: Annotated[
        bool, Option("--swap-axes", help="The detections' boxes have y before x.")
    ] = False
    undo: Annotated[
        str | None,
        Option(help="A resize or scale that the boxes are still in, such as letterbox:640."),
    ] = None

    @property
    def class_table(self) -> ClassMap | None:
        return self.class_map and values.class_map(self.class_map)


def for_one_model(side: str) -> type:
    """The options for detections and models again, with `-a` or `-b` after each flag."""

    def renamed(field: dataclasses.Field[Any]) -> tuple[str, Any, Any]:
        kind, about = get_args(field.type)
        name = field.name.replace("_", "-")
        flags = (about.flags or [f"--{name}/--no-{name}" if kind == bool | None else f"--{name}"])[
            0
        ]
        own = Option("/".join(f"{each}-{side}" for each in flags.split("/")), help="", hidden=True)
        return f"{field.name}_{side}", Annotated[kind, own], field.default

    groups = DetectionOptions, ModelOptions, NmsOptions
    fields = [renamed(each) for group in groups for each in dataclasses.fields(group)]
    return dataclasses.make_dataclass(f"Model{side.upper()}", fields, frozen=True)


@dataclass(frozen=True)
class Sources(ModelOptions, DetectionOptions, TruthOptions, RuleOptions):
    """All that `tune` shares with the other scoring commands."""

    HEADING = options.TRUTH

    photos: Annotated[
        Path | None, Option(help="The folder of the images, if the data set does not say.")
    ] = None
    images: Annotated[Path | None, Option(help="Score only the images listed in this file.")] = None
    hierarchy: Annotated[
        Path | None, Option(help="Open Images' JSON of classes: copy each box to those above it.")
    ] = None
    image_labels: Annotated[
        Path | None, Option(help="Open Images' CSV of the classes verified in each image.")
    ] = None
    check_conventions: Annotated[
        bool,
        Option(
            help="Stop if either side seems misread, or a model's recipe wrong.",
            heading=options.RULES,
        ),
    ] = True

    @property
    def files(self) -> list[Path]:
        given = self.names, self.image_sizes, self.images, self.detection_names, self.photos
        return [*filter(None, [*given, self.hierarchy, self.image_labels]), *self.anchor_files]

    def names_of_detections(self, truth: GroundTruth) -> Path | None:
        return self.detection_names or (self.names if is_text(truth.classes) else None)

    def refuse_model_options(self, path: Path | Detections) -> None:
        if unused := stated(self, ModelOptions, NmsOptions):
            flag = option("set" if unused[0] == "settings" else unused[0])
            raise InputError(f"{flag} is for a model, and {path} is none")

    def read_detections(self, source: Path | Detections, truth: GroundTruth) -> Detections:
        if is_file := isinstance(source, Path):
            self.refuse_model_options(source)
        with step(f"Reading {source}"):
            return read_detections(
                source,
                truth,
                format=self.detection_format,
                names=self.names_of_detections(truth),
                box_format=self.box_format,
                normalized=(is_file and self.normalized) or None,  # a model's head has taken it
                swap_axes=self.swap_axes,
                undo=self.undo,
                class_offset=self.class_offset,
                class_map=self.class_table,
                class_field=self.detection_class_field,
                join_images=self.join_images if is_file else "id",
                iou_type=self.as_rules().stated.iou_type,
            )

    def run_model(self, pipeline: "Pipeline", truth: GroundTruth) -> tuple[GroundTruth, Detections]:
        from detkit.cli.models import running
        from detkit.models.scoring import run_on

        def with_classes(found: Detections, evident: str | None) -> Detections:
            is_stated = self.class_map or self.class_offset is not None or self.detection_names
            own = self if is_stated else replace(self, class_map=evident)
            read = own.read_detections(found, truth)
            if pipeline.suppresses:
                return read
            return found.replace_unchecked(classes=read.classes, class_names=read.class_names)

        with running(pipeline) as predictions:
            return run_on(
                self.wanted(truth), self.photos, predictions, with_classes, self.check_conventions
            )

    def wanted(self, truth: GroundTruth) -> GroundTruth:
        return truth.for_images(read_image_list(self.images, truth)) if self.images else truth

    def subset(self, truth: GroundTruth, found: Detections) -> tuple[GroundTruth, Detections]:
        if self.images is None:
            return truth, found
        wanted = read_image_list(self.images, truth)
        return truth.for_images(wanted), found.for_images(wanted)

    def truth(self, path: Path) -> GroundTruth:
        truth = self.read_truth(path, self.as_rules().stated.iou_type)
        if truth.is_normalized and self.photos and not self.image_sizes:
            return replace(self, image_sizes=self.photos).truth(path)
        return expanded(truth, self.hierarchy, self.image_labels)


@dataclass(frozen=True)
class Scoring(NmsOptions, Sources):
    def for_side(self, own: Any, path: Path, runs_model: bool) -> "Scoring":
        """With `for_one_model`'s options. Beside a model, a file ignores how that is run."""
        shared = stated(self, ModelOptions, NmsOptions) if runs_model else []
        if not is_model(path) and (unfair := [name for name in shared if name in FILTERS]):
            flag = option(unfair[0])
            raise InputError(
                f"{flag} would filter only the model's detections, and not those in {path}. If "
                f"that is meant, write {flag}-a or {flag}-b"
            )
        given: dict[str, Any] = {
            each.name[:-2]: value
            for each in dataclasses.fields(own)
            if (value := getattr(own, each.name)) is not each.default
        }
        return replace(self, **(given if is_model(path) else dict.fromkeys(shared) | given))

    def load_model(self, path: Path, for_scoring: bool = True) -> "Pipeline":
        from detkit.cli.models import load

        return load(path, self.for_detector(self.normalized) | self.for_nms(), for_scoring)

    def prepare(self, truth: GroundTruth, path: Path) -> Callable[[], Tables]:
        """Read the file, or load the model. Only the function that it gives may take long."""
        if is_model(path):
            return partial(self.run_model, self.load_model(path), truth)
        return partial(self.subset, truth, self.read_detections(path, truth))

    def blank_result(self, truth: GroundTruth) -> Result:
        """Of no detections: to try the other options on, before a model runs for an hour."""
        return evaluate_by(self.as_rules(), self.wanted(truth), Detections([], []), False)

    def score(self, truth: GroundTruth, found: Detections, path: Path) -> Result:
        with step("Scoring"), blaming(path):
            return evaluate_by(self.as_rules(), truth, found, self.check_conventions)

    def result(self, truth: GroundTruth, path: Path) -> Result:
        return self.score(*self.prepare(truth, path)(), path)
