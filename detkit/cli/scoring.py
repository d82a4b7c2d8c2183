"""From a command's paths and options to its tables and its result."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from detkit._core.arrays import is_text
from detkit._core.errors import InputError, blaming, option
from detkit.cli import options
from detkit.cli.console import step
from detkit.cli.inputs import DetectionOptions, RuleOptions, TruthOptions
from detkit.cli.model_options import ModelOptions, NmsOptions, is_model, stated
from detkit.cli.options import Option
from detkit.cli.outputs import Output, with_images
from detkit.evaluation.evaluate import evaluate_by
from detkit.evaluation.result import Result
from detkit.formats.read import read_detections
from detkit.formats.sidecars.image_lists import read_image_list
from detkit.formats.sidecars.open_images import expanded
from detkit.tables import Detections, GroundTruth

if TYPE_CHECKING:
    from detkit.models.pipeline import Pipeline

Tables = tuple[GroundTruth, Detections]
FILTERS = ("classes", "min_score", "max_detections")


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

    def result_for(self, output: Output, truth: Path, path: Path, *others: Path | None) -> Result:
        """The result, once it is sure that the output replaces none of these files."""
        inputs = [truth, path, *self.files, *filter(None, others)]
        output.check(inputs)
        result = self.result(self.truth(truth), path)
        output.check(with_images([*inputs, *result.inputs]))
        return result
