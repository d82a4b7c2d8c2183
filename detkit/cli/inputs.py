"""The options that say how to read ground truth and detections, and by which rules to score."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from detkit.cli import options, values
from detkit.cli.console import step
from detkit.cli.options import Argument, Option
from detkit.evaluation.protocols import PROTOCOLS, Protocol, as_match_threshold
from detkit.evaluation.rules import Rules
from detkit.formats.format import DETECTIONS, TRUTH
from detkit.formats.read import read_truth
from detkit.formats.registry import format_names
from detkit.tables import GroundTruth
from detkit.tables.class_maps import ClassMap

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
