"""The options that say how to read ground truth and detections, and by which rules to score."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from detkit._core.arrays import is_text
from detkit._core.errors import blaming
from detkit.cli import values
from detkit.cli.console import step
from detkit.cli.options import Argument, Option
from detkit.evaluation.evaluate import evaluate
from detkit.evaluation.protocols import PROTOCOLS, Protocol, as_match_threshold
from detkit.evaluation.result import Result
from detkit.formats.format import DETECTIONS, TRUTH
from detkit.formats.read import read_detections, read_truth
from detkit.formats.registry import format_names
from detkit.formats.sidecars.image_lists import read_image_list
from detkit.tables import Detections, GroundTruth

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
                split=self.split,
                class_field=self.class_field,
                iou_type=iou_type,
            )


@dataclass(frozen=True)
class Rules:
    protocol: Annotated[str, Option(help=f"The rules: {', '.join(PROTOCOLS)}.")] = "coco"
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

    def as_protocol(self) -> Protocol:
        iou = as_match_threshold(self.iou)
        sigmas = self.sigmas and values.numbers(self.sigmas, "--sigmas")
        rules = Protocol.named(
            self.protocol, iou_type=self.iou_type, class_agnostic=self.class_agnostic, sigmas=sigmas
        )
        if rules.rulebook.one_iou_threshold:
            return Protocol.named(rules, iou_thresholds=[iou])
        return rules


@dataclass(frozen=True)
class Scoring(TruthOptions, Rules):
    images: Annotated[Path | None, Option(help="Score only the images listed in this file.")] = None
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
        str | None, Option(help="Then coco80: from 0..79 to COCO's ids; coco91: back.")
    ] = None
    detection_class_field: Annotated[
        str | None, Option(help="The detections' column that holds the class.")
    ] = None
    join_images: Annotated[
        str | None, Option(help="Where both would fit: find the detections' images by id or name.")
    ] = None
    check_conventions: Annotated[bool, Option(help="Stop if the detections seem misread.")] = True

    @property
    def files(self) -> list[Path]:
        return list(filter(None, (self.names, self.image_sizes, self.images, self.detection_names)))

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
                class_offset=self.class_offset,
                class_map=self.class_map,
                class_field=self.detection_class_field,
                join_images=self.join_images,
                iou_type=self.as_protocol().iou_type,
            )

    def subset(self, truth: GroundTruth, found: Detections) -> tuple[GroundTruth, Detections]:
        if self.images is None:
            return truth, found
        wanted = read_image_list(self.images, truth)
        return truth.for_images(wanted), found.for_images(wanted)

    def results(self, truth_path: Path, *paths: Path) -> list[Result]:
        protocol = self.as_protocol()
        truth, results = self.read_truth(truth_path, protocol.iou_type), []
        for path in paths:
            tables = self.subset(truth, self.read_detections(path, truth))
            with step("Scoring"), blaming(path):
                results.append(
                    evaluate(*tables, protocol, check_conventions=self.check_conventions)
                )
        return results
