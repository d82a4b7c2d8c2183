"""`detkit predict`."""

from pathlib import Path
from typing import Annotated, Any

from detkit._core.errors import InputError, blaming, counted
from detkit.cli import gates, models, values
from detkit.cli.console import Json, finish, note
from detkit.cli.detections import (
    ClassMapText,
    ClassOffset,
    DetectionsOutput,
    ModelNames,
    Normalized,
    by_model_class,
    check_detections_output,
    delivered,
)
from detkit.cli.model_options import ModelOptions, NmsOptions
from detkit.cli.options import Argument, Option
from detkit.formats.read import read_detections
from detkit.formats.sidecars.names import read_class_names
from detkit.formats.sidecars.photos import photos_by_image, relative_names
from detkit.formats.sidecars.thresholds import read_thresholds
from detkit.formats.write import write_detections
from detkit.models.prediction import PredictionRun
from detkit.tables import Detections
from detkit.tables.class_maps import ClassMap, check_fits


def run(
    model: Annotated[Path, Argument(help="An .onnx or .tflite file.")],
    images: Annotated[list[Path], Argument(help="Images, or folders of them.")],
    *,
    output: DetectionsOutput = None,
    thresholds: gates.ThresholdsPath = None,
    validation: Annotated[
        bool, Option("--validation", help="Use eval's settings, for a file that is to be scored.")
    ] = False,
    class_offset: ClassOffset = None,
    class_map: ClassMapText = None,
    names: ModelNames = None,
    normalized: Normalized = False,
    as_json: Json = False,
    options: ModelOptions,
    nms: NmsOptions,
) -> None:
    """
    An image that cannot be read is named, the others are written, and the exit status is 2.

    \b
    Examples:
      detkit predict yolo11n.onnx photos/ -o found.csv
      detkit predict yolox.onnx photos/ --head yolox --validation --class-map coco80 -o found.json
      detkit predict aerial.onnx scene.tif --tile 640
    """
    files = photos_by_image(images)
    if output:
        inputs = [model, *files.values(), *options.anchor_files, names, thresholds]
        check_detections_output(output, filter(None, inputs))
    if thresholds and nms.min_score is not None:
        raise InputError("give --min-score or --thresholds, but not both")
    given = options.for_detector(normalized) | nms.for_nms()
    given |= {"class_names": read_class_names(names)} if names else {}
    pipeline = models.load(model, given, for_scoring=validation)
    mapping = values.class_map(class_map) if class_map else None
    with blaming(model):
        own = pipeline.decoder().classes
    check_fits(mapping, own, class_offset or 0)
    if thresholds:
        with blaming(thresholds):
            labels = pipeline.options.get("class_names")
            cuts = by_model_class(read_thresholds(thresholds), own, class_offset, mapping, labels)
        pipeline = pipeline._replace(options={**pipeline.options, "score_threshold": cuts})

    file_names = dict(zip(files, relative_names(list(files.values())), strict=True))
    with models.running(pipeline) as predictions:
        try:
            predictions.add(files)
            found = _renumbered(predictions.table(), class_offset, mapping)
            data, text = delivered(found, len(predictions.files), output, file_names, as_json)
        except BaseException:
            _rescue(predictions, output, file_names)
            raise
    unreadable = list(predictions.unreadable.values())
    data |= {"recipe": pipeline.description, "seconds_per_image": predictions.times}
    finish(data | {"unreadable": unreadable}, text, as_json)
    for line in unreadable:
        note(line)
    if unreadable:
        raise InputError(
            f"{counted(len(unreadable), 'image')} could not be read. The rest are done"
        )


def _renumbered(found: Detections, offset: int | None, class_map: ClassMap | None) -> Detections:
    if offset is None and class_map is None:
        return found
    return read_detections(found, class_offset=offset, class_map=class_map)


def _rescue(predictions: PredictionRun, output: Path | None, file_names: dict[Any, str]) -> None:
    """Keep what was finished, under a name that nothing will take for the whole."""
    if not output or not predictions.files:
        return
    names = (output.with_suffix(f".partial{number or ''}.json") for number in range(1000))
    if path := next((each for each in names if not each.exists()), None):
        write_detections(predictions.table(), path, file_names=file_names)
        done = counted(len(predictions.files), "finished image")
        note(f"The {done}, with the model's own classes, went to {path}")
