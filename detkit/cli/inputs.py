"""The options that say how to read ground truth and detections, and by which rules to score."""

import dataclasses
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, get_args

from detkit._core.arrays import is_text
from detkit._core.errors import blaming
from detkit.cli import values
from detkit.cli.console import step
from detkit.cli.options import Argument, Option
from detkit.evaluation.evaluate import evaluate_by
from detkit.evaluation.protocols import PROTOCOLS, Protocol, as_match_threshold
from detkit.evaluation.result import Result
from detkit.evaluation.rules import Rules
from detkit.formats.format import DETECTIONS, TRUTH
from detkit.formats.read import read_detections, read_truth
from detkit.formats.registry import format_names
from detkit.formats.sidecars.image_lists import read_image_list
from detkit.tables import Detections, GroundTruth
from detkit.tables.class_maps import ClassMap

TruthPath = Annotated[Path, Argument(help="Ground truth: a file, a folder or a data.yaml.")]
DetectionsPath = Annotated[Path, Argument(help="Detections: a file or a folder.")]
Score = Annotated[float, Option(help="For the counts: scores must be greater.")]
Seed = Annotated[int, Option(min=0, help="For the random choice of images.")]


@dataclass(frozen=True)
class TruthOptions:
    truth_format: Annotated[
        str | None, Option(help=f"If it is not recognized: {', '.join(format_names(TRUTH))}.")
    ] = None
    truth_box_format: Annotated[
        str | None, Option(help="Of the ground truth, if unusual: xyxy, xywh or cxcywh.")
    ] = None
    truth_swap_axes: Annotated[
        bool, Option("--truth-swap-axes", help="The ground truth's boxes have y before x.")
    ] = False
    truth_undo: Annotated[str | None, Option(help="As --undo, for the ground truth.")] = None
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
    protocol: Annotated[
        str | None,
        Option(help=f"The rules: {', '.join(PROTOCOLS)}. By default coco, or lvis for its files."),
    ] = None
    iou_type: Annotated[str | None, Option(help="What to compare: bbox, segm, keypoints, obb.")] = (
        None
    )
    class_agnostic: Annotated[
        bool, Option("--class-agnostic", help="Treat all classes as one.")
    ] = False
    sigmas: Annotated[str | None, Option(help="One for each keypoint, if not COCO's 17.")] = None
    iou: Annotated[
        float, Option(help="The least IoU of a match: for the counts, and under VOC for AP.")
    ] = 0.5

    def as_rules(self) -> Rules:
        sigmas = self.sigmas and values.numbers(self.sigmas, "--sigmas")
        rules = Rules.of(
            self.protocol, iou_type=self.iou_type, class_agnostic=self.class_agnostic, sigmas=sigmas
        )
        iou = as_match_threshold(self.iou)
        if rules.stated.rulebook.one_iou_threshold:
            return rules._replace(stated=Protocol.named(rules.stated, iou_thresholds=[iou]))
        return rules


@dataclass(frozen=True)
class DetectionOptions:
    detection_format: Annotated[
        str | None, Option(help=f"If it is not recognized: {', '.join(format_names(DETECTIONS))}.")
    ] = None
    detection_names: Annotated[Path | None, Option(help="Names for the detections' classes.")] = (
        None
    )
    box_format: Annotated[
        str | None, Option(help="Of the detections, if unusual: xyxy, xywh or cxcywh.")
    ] = None
    normalized: Annotated[
        bool, Option("--normalized", help="The detections' boxes are fractions of the image.")
    ] = False
    class_offset: Annotated[int | None, Option(help="Added to the detections' classes.")] = None
    class_map: Annotated[
        str | None,
        Option(help="Then coco80: from 0..79 to COCO's ids; coco91: back; or OLD:NEW,OLD:NEW."),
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
        str | None, Option(help="A resize or scale that they are still in, such as letterbox:640.")
    ] = None

    @property
    def class_table(self) -> ClassMap | None:
        return self.class_map and values.class_map(self.class_map)


def for_one_model(side: str) -> type:
    """The same options, with `-a` or `-b` after each flag."""

    def renamed(field: dataclasses.Field[Any]) -> tuple[str, Any, Any]:
        flag = f"--{field.name.replace('_', '-')}"
        about = Option(f"{flag}-{side}", help=f"{flag}, for model {side} alone.")
        return f"{field.name}_{side}", Annotated[get_args(field.type)[0], about], field.default

    fields = map(renamed, dataclasses.fields(DetectionOptions))
    return dataclasses.make_dataclass(f"Model{side.upper()}", fields, frozen=True)


@dataclass(frozen=True)
class Scoring(DetectionOptions, TruthOptions, RuleOptions):
    images: Annotated[Path | None, Option(help="Score only the images listed in this file.")] = None
    check_conventions: Annotated[bool, Option(help="Stop if either side seems misread.")] = True

    @property
    def files(self) -> list[Path]:
        return list(filter(None, (self.names, self.image_sizes, self.images, self.detection_names)))

    def with_own(self, options: Any) -> "Scoring":
        """With those of `for_one_model`'s options that were given."""
        own = {name[:-2]: value for name, value in vars(options).items()}
        return replace(
            self,
            **{
                name: value
                for name, value in own.items()
                if value is not None and value is not False
            },
        )

    def names_of_detections(self, truth: GroundTruth) -> Path | None:
        return self.detection_names or (self.names if is_text(truth.classes) else None)

    def read_detections(self, path: Path, truth: GroundTruth) -> Detections:
        with step(f"Reading {path}"):
            return read_detections(
                path,
                truth,
                format=self.detection_format,
                names=self.names_of_detections(truth),
                box_format=self.box_format,
                normalized=self.normalized or None,
                swap_axes=self.swap_axes,
                undo=self.undo,
                class_offset=self.class_offset,
                class_map=self.class_table,
                class_field=self.detection_class_field,
                join_images=self.join_images,
                iou_type=self.as_rules().stated.iou_type,
            )

    def subset(self, truth: GroundTruth, found: Detections) -> tuple[GroundTruth, Detections]:
        if self.images is None:
            return truth, found
        wanted = read_image_list(self.images, truth)
        return truth.for_images(wanted), found.for_images(wanted)

    def truth(self, path: Path) -> GroundTruth:
        return self.read_truth(path, self.as_rules().stated.iou_type)

    def result(self, truth: GroundTruth, path: Path) -> Result:
        tables = self.subset(truth, self.read_detections(path, truth))
        with step("Scoring"), blaming(path):
            return evaluate_by(self.as_rules(), *tables, self.check_conventions)
