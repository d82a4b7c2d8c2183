"""A model with its recipe and its head: from an image to detections."""

import copy
import dataclasses
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from detkit._core.arrays import Array, ArrayLike, as_array, as_count, as_shape
from detkit._core.errors import InputError, blaming, check_choice, option, warn
from detkit._core.files import PathLike
from detkit.evaluation.evaluate import evaluate_by
from detkit.evaluation.rules import Rules
from detkit.formats.read import read_detections
from detkit.formats.sidecars.photos import photos_by_image, pixels_of, read_photo
from detkit.heads import NAMED, Head, named
from detkit.models import loading, scoring
from detkit.models.families import check_one_family, family_of
from detkit.models.pipeline import Pipeline, takes_nms
from detkit.models.prediction import PredictionRun
from detkit.models.recipes import Recipe
from detkit.models.runtimes import open_model
from detkit.postprocessing.pipeline import postprocess
from detkit.tables import Detections, GroundTruth

if TYPE_CHECKING:
    from detkit.evaluation.protocols import Protocol
    from detkit.evaluation.result import Result

RECIPE_OPTIONS = {each.name for each in dataclasses.fields(Recipe)}
POSTPROCESS_OPTIONS = inspect.signature(postprocess).parameters.keys() - {
    *("outputs", "head", "resize", "image_ids")
}
PIPELINE_OPTIONS = {"batch_size", "tile", "overlap"}
VALIDATION_SCORE = 0.001


class Detector:
    """A model, with the recipe that feeds it and the head that reads it.

    Each option defaults to what the head's family does in its own code. `str(detector)` says what
    is used.

    Args:
        run: Any function from an input tensor to the outputs. It is only called on the thread that
            calls the detector.
        head: How to read the outputs: a `detkit.heads` object, or its name.
        **options: Any field of `Recipe`; any option of `postprocess`, such as `score_threshold` or
            `class_names`; any option of a head that is given by name; `batch_size`, the images in
            each tensor; `tile` and `overlap`, as `detect_tiled` takes them.

    Raises:
        InputError: If an option is unknown, or `input_shape` is needed and not given.
    """

    def __init__(self, run: Callable[[Array], Any], head: Head | str, **options: Any) -> None:
        if not callable(run):
            raise InputError("run must be a function; for a model file, use Detector.load")
        self._run, self._head, self._options = run, head, options
        self._file: Path | None = None
        self._metadata = ""
        self._pipeline = self._assembled({})

    @classmethod
    def load(
        cls,
        path: PathLike,
        head: Head | str | None = None,
        *,
        providers: Sequence[Any] | str | None = None,
        **options: Any,
    ) -> Self:
        """A detector for an ONNX or TFLite file.

        Args:
            path: The model. ONNX needs onnxruntime, and TFLite needs ai-edge-litert.
            head: Needed only where the file has neither Ultralytics' nor TFLite's metadata.
            providers: onnxruntime's, best first, such as "cuda". By default the CPU.
            **options: As for `Detector`. They override what the file declares.

        Returns:
            The detector.

        Raises:
            InputError: If the file cannot be run, or does not say enough about itself.
        """
        with blaming(path):
            runtime = open_model(Path(path), providers)
            head, options, metadata = loading.settle(Path(path), runtime, head, options)
            detector = cls(runtime, head, **options)
        detector._file, detector._metadata = Path(path), metadata
        return detector

    def _assembled(self, defaults: Mapping[str, Any]) -> Pipeline:
        name, family = family_of(self._head)
        options = {**family.deployed, **defaults, **self._options}
        parts, after, own = (
            {key: options.pop(key) for key in group & options.keys()}
            for group in (RECIPE_OPTIONS, POSTPROCESS_OPTIONS, PIPELINE_OPTIONS)
        )
        head = _head_with(self._head, options, own.get("batch_size"))
        if isinstance(self._head, Head) and not {"resize", "scale"} <= parts.keys():
            check_one_family(self._head)
        usual = family.recipe.for_input(parts.get("input_shape", head.input_shape))
        recipe = dataclasses.replace(usual, **parts)
        if recipe.resize == "pad" and recipe.input_shape:
            raise InputError("the resize 'pad' is for a model that takes any size")
        if recipe.resize != "pad" and not recipe.input_shape:
            raise InputError(f"the size of the model's input is open: give {option('input_shape')}")
        batch_size = as_count(own.get("batch_size", 1), "batch_size", least=1)
        if batch_size > 1 and not recipe.input_shape:
            raise InputError(f"a batch needs one size for all images: give {option('input_shape')}")
        tile = own.get("tile") and as_shape(own["tile"], "tile")
        overlap = own.get("overlap", 0.2)
        pipeline = Pipeline(self._run, name, head, recipe, after, batch_size, tile, overlap)
        is_stated = "iou_threshold" in self._options
        if is_stated and not takes_nms(head) and not pipeline.decoder().uses_nms:
            raise InputError(
                f"these outputs take no NMS, so {option('iou_threshold', flag='nms-iou')} would "
                "change nothing. If NMS is in the graph, set its threshold in the export"
            )
        return pipeline

    @property
    def recipe(self) -> Recipe:
        """How an image becomes the model's input."""
        return self._pipeline.recipe

    @property
    def head(self) -> Head:
        """How the outputs are read."""
        return self._pipeline.head

    @property
    def class_names(self) -> Any:
        """The class names that were given, or that the file holds; None without either."""
        return self._options.get("class_names")

    def replace(self, **options: Any) -> Self:
        """Make a detector for the same model, with other options.

        Args:
            **options: New values for any of `Detector`'s options.

        Returns:
            The new detector. This one is unchanged.

        Raises:
            InputError: If an option is unknown.
        """
        other = copy.copy(self)
        vars(other).pop("_validation", None)
        other._options = self._options | options
        other._pipeline = other._assembled({})
        return other

    def __repr__(self) -> str:
        return f"<Detector {self}>"

    def __str__(self) -> str:
        return pipeline_of(self).description

    def __call__(self, image: ArrayLike | PathLike, **options: Any) -> Detections:
        """Detections in the image's own pixels, best score first.

        Args:
            image: A path, a Pillow image, or a uint8 RGB or gray array. In a list of those, each
                has its index as its image id. With `tile`, anything that can be sliced.
            **options: Any of `Detector`'s, for this call alone.

        Returns:
            The detections; by default those with a score above 0.25.

        Raises:
            InputError: If the image cannot be read, or the outputs do not fit the head.
        """
        pipeline = self.replace(**options)._pipeline if options else self._pipeline
        given = image if isinstance(image, list) else [image]
        images = [_pixels(each, pipeline) for each in given]
        return pipeline.detect(images, range(len(images)))

    def predict(self, images: PathLike | Iterable[PathLike], **options: Any) -> Detections:
        """Detections on files, which are decoded on threads ahead of the model.

        An unreadable file is left out, and named in a `DetkitWarning` and the table's `warnings`.

        Args:
            images: An image or a folder of images, or several of those.
            **options: Any of `Detector`'s, for this call alone.

        Returns:
            The detections. An image's id is its file's stem, as a number if all stems are.

        Raises:
            InputError: If there is no readable image.
        """
        paths = [images] if isinstance(images, str | os.PathLike) else images
        predictions = PredictionRun(pipeline_of(self.replace(**options)))
        predictions.add(photos_by_image(list(map(Path, paths))))
        found = predictions.table()
        warn(found.warnings)
        return found

    def evaluate(
        self,
        truth: GroundTruth | PathLike,
        photos: PathLike | None = None,
        protocol: "Protocol | str | None" = None,
        *,
        iou_type: str | None = None,
        check_conventions: bool = True,
    ) -> "Result":
        """Run the model on the ground truth's images, with validation settings, and compute mAP.

        Args:
            truth: The ground truth: a `GroundTruth`, or a path that `read_truth` takes.
            photos: The folder of the images; by default where the data set says they are.
            protocol: A `Protocol`, or its name: "coco", "voc07", "voc12", "dota", "lvis",
                "lvis-fixed", "openimages", "ultralytics" or "ultralytics-8.4.277". By default
                "coco", unless the ground truth has the fields of LVIS or Open Images.
            iou_type: What is compared: "bbox", "segm" (masks), "boundary", "keypoints" or "obb"
                (oriented boxes). By default the protocol's, or "obb" if both sides have oriented
                boxes.
            check_conventions: Refuse a systematic mistake in the boxes or classes, such as a wrong
                box format, with an error that says how to read them. It also checks the recipe.

        Returns:
            The result. Its `found` are the detections.

        Raises:
            InputError: If a photo is missing or has another size than its labels, or if another
                scale, channel order or resize does far better.
        """
        rules, folder = Rules.of(protocol, iou_type=iou_type), Path(photos) if photos else None
        truth = scoring.truth_in_pixels(truth, folder, rules.stated.iou_type)
        predictions = PredictionRun(pipeline_of(self, for_scoring=True))

        def with_classes(found: Detections, class_map: str | None) -> Detections:
            return read_detections(found, truth, class_map=class_map, join_images="id")

        tables = scoring.run_on(truth, folder, predictions, with_classes, check_conventions)
        result = evaluate_by(rules, *tables, check_conventions)
        warn(result.warnings)
        return result

    @cached_property
    def _validation(self) -> Pipeline:
        changes = family_of(self._head).family.validated
        return self._assembled({"score_threshold": VALIDATION_SCORE, **changes})


def pipeline_of(detector: Detector, for_scoring: bool = False) -> Pipeline:
    """For detkit's own commands. What the user stated also holds for scoring."""
    pipeline = detector._validation if for_scoring else detector._pipeline
    return pipeline._replace(file=detector._file, metadata=detector._metadata)


def _pixels(image: Any, pipeline: Pipeline) -> Any:
    exif = pipeline.recipe.exif
    if isinstance(image, str | os.PathLike):
        with blaming(image):
            return read_photo(Path(image), exif=exif, for_display=False)
    if hasattr(image, "getexif"):
        return pixels_of(image, exif=exif, for_display=False)
    if pipeline.tile:  # it may be too large to load whole
        return image
    pixels = as_array(image, "image")
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise InputError(f"image must be (height, width[, 3]); got shape {pixels.shape}")
    return pixels


def _head_with(head: Head | str, options: Mapping[str, Any], batch_size: int | None) -> Head:
    if not isinstance(head, Head):
        check_choice("head", head := str(head).lower(), NAMED)
    kind = type(head) if isinstance(head, Head) else NAMED[head][0]
    own = {each.name for each in dataclasses.fields(kind)}
    if unknown := sorted(options.keys() - own):
        known = sorted(own | RECIPE_OPTIONS | POSTPROCESS_OPTIONS | PIPELINE_OPTIONS)
        raise InputError(f"there is no option {unknown[0]} for this head, only {', '.join(known)}")
    if batch_size and "batch_size" in own:
        options = {**options, "batch_size": batch_size}
    if isinstance(head, Head):
        return dataclasses.replace(head, **options) if options else head
    return named(head, **options)
