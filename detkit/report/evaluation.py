"""An evaluation as a document."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from detkit._core.errors import blaming, counted
from detkit._core.text import cell
from detkit.analysis.bootstrap import NO_INTERVAL
from detkit.evaluation.operating_points import (
    ScoreThresholds,
    left_out_warnings,
    resolved,
)
from detkit.evaluation.result import Result, state_of
from detkit.report.documents import Document, Sheet
from detkit.tables.ids import Id

COUNT_HEADINGS = ("TP", "FP", "FN", "precision", "recall", "F1")
WEAKEST_LISTED = 3
Slices = Mapping[str, Iterable[Id]]
"""Named sets of images."""


def of_result(
    result: Result,
    iou_threshold: float = 0.5,
    score_threshold: ScoreThresholds = 0.25,
    slices: Slices | None = None,
    interval: tuple[float, float] | None = None,
) -> Document:
    data = _as_data(result, iou_threshold, score_threshold)
    counts, best, metrics = data["counts"], data["best_f1"], result.metrics
    images, objects, detections = (
        counted(data[f"{noun}s"], noun) for noun in ("image", "object", "detection")
    )
    if data["ignored_objects"]:
        objects += f" (crowds or ignored: {data['ignored_objects']:,})"
    blocks: list[str | Sheet] = [f"{images}, {objects}, {detections}"]
    if all(result.sources):
        blocks.append(
            f"Ground truth: {result.sources[0]}. Detections: {result.sources[1]}. They join "
            f"{counted(data['joined']['images'], 'image')} and "
            f"{counted(data['joined']['classes'], 'class')} of the ground truth."
        )
    tip = f"The best F1 is {cell(best['f1'])}, at score > {best['score_threshold']}."
    point = f"At IoU >= {iou_threshold:g} and score > {data['score_threshold']:g}:"
    blocks.append(
        Sheet(COUNT_HEADINGS, [list(counts.values())], point, tip if best["tp"] else "", 0)
    )
    spread = ""
    if interval == NO_INTERVAL:
        spread = "There are too few images of these classes for an interval of AP."
        data |= {"interval": None, "interval_note": spread}
    elif interval:
        spread = f"The 95% interval of AP is {cell(interval[0])} to {cell(interval[1])}."
        data["interval"] = interval
    protocol = f"Protocol {data['protocol']}, {data['iou_type']}:"
    blocks.append(Sheet(list(metrics), [list(metrics.values())], protocol, spread, 0))

    shown = [name for name in ("AP", "AP50") if name in metrics]
    rows = [
        [each["name"], *(each[name] for name in (*shown, *counts))]
        for each in data["classes"]
        if each["tp"] + each["fp"] + each["fn"]
    ]
    hidden = len(data["classes"]) - len(rows)
    footnote = f"Not shown: {counted(hidden, 'class')} with nothing to count." if hidden else ""
    blocks.append(Sheet(["class", *shown, *COUNT_HEADINGS], rows, footnote=footnote))
    records = [{"id": None, "name": "(all)", **metrics, **counts}, *data["classes"]]
    if slices:
        data["slices"] = [
            _of_slice(result, *each, iou_threshold, score_threshold) for each in slices.items()
        ]
        blocks.append(_slices_sheet(data))
        records += [
            {key: each.get(key) for key in records[0]} | {"name": f"(slice {each['name']})"}
            for each in data["slices"]
        ]
    return Document(blocks, records, data)


def weakest_classes(result: Result) -> list[Id]:
    """Those whose AP is most surely below the mean. One object proves little, so each class gets
    the most that its AP could be: Wilson's 95% bound, as for a share of that many objects."""
    values = np.array([each["AP"] for each in result.per_class.values()])
    slack = 1.96**2 / state_of(result).matches.object_counts[0].clip(1)
    spread = np.sqrt(slack * (values * (1 - values)).clip(0) + slack**2 / 4)
    bounds = (values + slack / 2 + spread) / (1 + slack)
    order = np.argsort(bounds, kind="stable")[:WEAKEST_LISTED]
    return [result.classes[place] for place in order if bounds[place] < result.metrics["AP"]]


def _slices_sheet(data: dict[str, Any]) -> Sheet:
    shown = [name for name in ("images", "AP", "AP50") if name in data["slices"][0]]
    rows = [[each[name] for name in ("name", *shown, *data["counts"])] for each in data["slices"]]
    return Sheet(["slice", *shown, *COUNT_HEADINGS], rows)


def _of_slice(
    result: Result, name: str, images: Iterable[Id], iou: float, score: ScoreThresholds
) -> dict[str, Any]:
    with blaming(f"slice {name!r}"):
        part = result.for_images(images)
    return {
        "name": name,
        "images": len(part.image_ids),
        **part.metrics,
        **part.counts(iou, score).as_dict(),
    }


def _as_data(
    result: Result, iou_threshold: float, score_threshold: ScoreThresholds
) -> dict[str, Any]:
    per_class = result.counts_per_class(iou_threshold, score_threshold)
    best_threshold, best_counts = result.best_f1(iou_threshold)
    warnings, ranking = list(result.warnings), state_of(result).matches.ranking
    score_threshold = resolved(state_of(result), score_threshold)
    if isinstance(score_threshold, dict):
        warnings += left_out_warnings(state_of(result), score_threshold)
    elif result.detection_count and (top := ranking.scores.max()) <= score_threshold:
        warnings.append(f"No score is above {score_threshold:g}: the highest is {top:.4g}.")
    return {
        "protocol": result.protocol.name,
        "iou_type": result.protocol.iou_type,
        "class_agnostic": result.protocol.class_agnostic,
        "images": len(result.image_ids),
        "objects": result.object_count,
        "ignored_objects": int(np.count_nonzero(~state_of(result).matches.truth_counted[0])),
        "detections": result.detection_count,
        "read_as": dict(zip(("truth", "detections"), result.sources, strict=True)),
        "joined": {
            "images": int(state_of(result).has_detections.sum()),
            "classes": int(np.count_nonzero(np.diff(ranking.class_starts)))
            - len(result.unlisted_classes),
        },
        "iou_threshold": iou_threshold,
        "score_threshold": score_threshold,
        "metrics": result.metrics,
        "counts": result.counts(iou_threshold, score_threshold).as_dict(),
        "best_f1": {"score_threshold": best_threshold, **best_counts.as_dict()},
        "classes": [
            {
                "id": key,
                "name": result.class_names[key],
                **result.per_class[key],
                **counts.as_dict(),
            }
            for key, counts in per_class.items()
        ],
        "warnings": warnings,
    }
