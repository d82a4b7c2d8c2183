"""The report: one HTML file in which to explore the errors of one model, or of several."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_ids
from detkit._core.errors import InputError, counted, warn
from detkit._core.files import PathLike
from detkit._core.text import printable
from detkit.analysis.bootstrap import confidence_interval
from detkit.analysis.comparison import Comparison, compare_results
from detkit.analysis.errors import error_breakdown
from detkit.analysis.gate import Gate
from detkit.evaluation.operating_points import ScoreThresholds
from detkit.evaluation.outcomes import KINDS, REASONS
from detkit.evaluation.result import Result
from detkit.geometry.boxes import SIZES
from detkit.report.comparison import verdict_of
from detkit.report.diagnosis import MEANINGS
from detkit.report.evaluation import Slices, of_result, weakest_classes
from detkit.report.html import check_report, write_html
from detkit.report.packing import packed
from detkit.report.page_data import IOU_STEPS, MOST_DETECTIONS, Numbering, PlacedResult, Selection
from detkit.report.page_photos import PhotoOptions, page_photos
from detkit.report.page_shapes import STEPS
from detkit.report.photos import BUDGET_MB, Photos
from detkit.report.pictures import COCO_SKELETON
from detkit.tables.ids import find_ids
from detkit.tables.image_names import as_truth_ids, names_or_ids
from detkit.tables.shapes import COLUMN_OF

MOST_MODELS = 8  # one for each color of the curves


class Model(NamedTuple):
    name: str
    result: Result
    data: dict[str, Any]
    """That of the result's document."""
    comparison: Comparison | None = None
    """With the first model."""
    gate: Gate | None = None


def write_report(
    result: Result | Mapping[str, Result],
    path: PathLike,
    iou_threshold: float = 0.5,
    score_threshold: ScoreThresholds = 0.25,
    *,
    photos: Photos | None = None,
    link_photos: bool = False,
    photo_budget: float = BUDGET_MB,
    slices: Slices | None = None,
    title: str = "Detection report",
) -> None:
    """Write one HTML file, which needs no network, in which every count leads to its pictures.

    Args:
        result: A result, or up to 8 by their models' names. Each is compared with the first.
        path: The file, which ends in .html.
        iou_threshold: The least IoU of a match.
        score_threshold: Only greater scores count. One number, a `Thresholds`, or a mapping from
            class id or name to threshold. A class with None or no entry is left out, unless "*" has
            one for it. The page opens with it.
        photos: A folder of the images, or a mapping from image id to pixels.
        link_photos: Point to the files, so that every image can be seen, in place of copying some.
        photo_budget: The megabytes that copies of photos may take.
        slices: Names, each with its image ids.
        title: The page's heading.

    Raises:
        InputError: If `path` is an input, no photo fits, or the results differ in their ground
            truth or protocol.
    """
    results = {"": result} if isinstance(result, Result) else result
    if not isinstance(results, Mapping) or not all(isinstance(r, Result) for r in results.values()):
        raise InputError("expected a Result, or a mapping from each model's name to its Result")
    options = PhotoOptions(photos, link_photos, photo_budget)
    inputs = [path for each in results.values() for path in each.inputs]
    check_page(Path(path), inputs, options, len(results))
    slices = slices and {name: list(images) for name, images in slices.items()}
    models: list[Model] = []
    for name, each in results.items():
        interval = confidence_interval(each) if len(results) == 1 else None
        data = of_result(each, iou_threshold, score_threshold, slices, interval).data
        comparison = None
        if models:
            comparison = compare_results(models[0].result, each, iou_threshold=iou_threshold)
        models.append(Model(str(name), each, data, comparison))
    warn(write_page(models, Path(path), title, options, slices))


def check_page(path: Path, inputs: Iterable[Path], photos: PhotoOptions, models: int = 1) -> None:
    check_report(path, inputs)
    photos.check()
    if not 1 <= models <= MOST_MODELS:
        raise InputError(f"a report takes 1 to {MOST_MODELS} models; got {models}")


def write_page(
    models: Sequence[Model],
    path: Path,
    title: str,
    photos: PhotoOptions,
    slices: Slices | None = None,
    options: str = "",
) -> list[str]:
    """`options` are the command's, as they were typed. It gives its warnings about the photos."""
    first, numbering = models[0], Numbering.of([each.result for each in models])
    iou, truth = first.data["iou_threshold"], first.result.truth
    selections, turns = [], np.full(len(numbering.images), math.inf)
    for model, *places in zip(models, numbering.image_places, numbering.class_places, strict=True):
        score = model.data["score_threshold"]
        placed = PlacedResult(model.result, places[0], places[1], iou)
        selections.append(Selection.of(placed, score, MOST_DETECTIONS // len(models)))
        np.minimum.at(turns, placed.images, selections[-1].photo_turns(score))
    names = names_or_ids(truth, numbering.images)
    shown = page_photos(
        truth, numbering.images, names, np.argsort(turns, kind="stable"), photos, path
    )
    objects = selections[0].placed.object_columns(shown.scales)
    columns = [each.columns(shown.scales) for each in selections]
    score = first.data["score_threshold"]
    content = {
        "iouThreshold": iou,
        "shapes": COLUMN_OF.get(first.result.protocol.iou_type),
        "threshold": None if isinstance(score, Mapping) else _bounded(score),
        "kinds": KINDS,
        "reasons": REASONS,
        "sizes": SIZES,
        "meanings": MEANINGS,
        "steps": {"pixel": STEPS, "iou": IOU_STEPS},
        "skeleton": COCO_SKELETON,
        "classes": numbering.class_names,
        "imageNames": list(map(printable, names)),
        "photos": shown.urls,
        "annotationIds": selections[0].placed.annotation_ids(),
        "slices": [
            {"name": printable(str(name)), "images": _places(first.result, numbering, images)}
            for name, images in (slices or {}).items()
        ],
        "images": packed({"height": shown.shapes[:, 0], "width": shown.shapes[:, 1]}),
        "objects": packed(objects),
        "models": [
            _of_model(model, selection, numbering)
            | {name: packed(table) for name, table in tables.items()}
            for model, selection, tables in zip(models, selections, columns, strict=True)
        ],
    }
    notes = [shown.note, *_left_out(models, selections, objects, columns)]
    write_html(
        path,
        "report.html",
        title,
        content=content,
        models=models,
        verdicts=[
            verdict_of(each.comparison, each.gate, (first.name, each.name))
            for each in models
            if each.comparison
        ],
        warnings=[*_warnings(models), *shown.warnings],
        notes=notes,
        options=options,
        links_photos=photos.link,
    )
    return shown.warnings


def _bounded(score: float) -> float:
    """JSON has no infinity."""
    return float(np.nan_to_num(score))


def _places(result: Result, numbering: Numbering, images: Any) -> list[int]:
    ids = as_truth_ids(np.unique(as_ids(list(images), "image_ids")), result.truth)
    places: list[int] = find_ids(ids, numbering.images, "image_ids").tolist()
    return places


def _of_model(model: Model, selection: Selection, numbering: Numbering) -> dict[str, Any]:
    """What no score threshold changes."""
    result, data = model.result, model.data
    place_of = dict(zip(result.classes, selection.placed.classes.tolist(), strict=True))

    def by_class(values: Mapping[Any, Any]) -> list[Any]:
        listed: list[Any] = [None] * len(numbering.classes)
        for key, value in values.items():
            listed[place_of[key]] = _or_none(value)
        return listed

    cuts, changes = data["score_threshold"], model.comparison.per_class if model.comparison else {}
    return {
        "name": printable(model.name),
        "AP": _or_none(result.metrics["AP"]),
        "interval": data.get("interval"),
        "classMetrics": {
            name: by_class({key: each[name] for key, each in result.per_class.items()})
            for name in ("AP", "AP50")
            if name in result.metrics
        },
        "classVerdicts": by_class({key: each.verdict for key, each in changes.items()}),
        "classThresholds": by_class(cuts) if isinstance(cuts, Mapping) else None,
        "weakest": [place_of[key] for key in weakest_classes(result)],
        "costs": {
            kind: _or_none(cost)
            for kind, cost in error_breakdown(result, selection.placed.iou).costs.items()
        },
        "sliceAP": [_or_none(each["AP"]) for each in data.get("slices", ())],
        "issueKinds": np.unique(selection.issues.kinds).tolist(),
        "floor": selection.floor,
    }


def _or_none(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else _bounded(value)
    return value


def _warnings(models: Sequence[Model]) -> list[str]:
    """A warning that is not about all the models names its own."""
    own = [[*each.data["warnings"], *getattr(each.comparison, "warnings", ())] for each in models]
    shared = set.intersection(*(set(each.data["warnings"]) for each in models))
    named: dict[str, str] = {}
    for model, warnings in zip(models, own, strict=True):
        for text in warnings:
            named.setdefault(text, text if text in shared else f"{model.name}: {text}")
    return list(named.values())


def _left_out(
    models: Sequence[Model],
    selections: Sequence[Selection],
    objects: dict[str, Array],
    columns: Sequence[dict[str, dict[str, Array]]],
) -> list[str]:
    notes = [
        f"To stay small, this page leaves out {model.result.detection_count - len(each.rows):,} "
        f"detections{model.name and ' of '}{model.name}, with scores up to {each.floor:.4g}. Its "
        "threshold and curves stop there. AP counts them."
        for model, each in zip(models, selections, strict=True)
        if each.floor is not None
    ]
    tables = [objects, *(each["detections"] for each in columns)]
    if bare := sum(int((each["shapeLength"] == 0).sum()) for each in tables if "shape" in each):
        notes.append(
            f"To stay small, this page draws {counted(bare, 'shape')} as boxes: the detections "
            "with the lowest scores, and the last objects."
        )
    return notes
