"""An evaluation as text, and as data for JSON."""

from typing import Any

import numpy as np

from detkit._core.errors import counted
from detkit.evaluation import Result
from detkit.report.text import cell, printable, table

COUNT_HEADINGS = ("TP", "FP", "FN", "precision", "recall", "F1")


def as_data(result: Result, iou_threshold: float, score_threshold: float) -> dict[str, Any]:
    per_class = result.counts_per_class(iou_threshold, score_threshold)
    best_threshold, best_counts = result.best_f1(iou_threshold)
    warnings, ranking = list(result.warnings), result._matches.ranking
    if result.detection_count and (top := ranking.scores.max()) <= score_threshold:
        warnings.append(f"No score is above {score_threshold:g}: the highest is {top:.4g}.")
    return {
        "protocol": result.protocol.name,
        "iou_type": result.protocol.iou_type,
        "class_agnostic": result.protocol.class_agnostic,
        "images": len(result.image_ids),
        "objects": result.object_count,
        "detections": result.detection_count,
        "read_as": dict(zip(("truth", "detections"), result.sources, strict=True)),
        "joined": {
            "images": int(np.count_nonzero(np.bincount(ranking.images))),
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


def as_text(data: dict[str, Any]) -> str:
    """All of `as_data` but the warnings."""
    sizes = ", ".join(counted(data[f"{noun}s"], noun) for noun in ("image", "object", "detection"))
    if all(data["read_as"].values()):
        sizes += (
            f"\nGround truth: {data['read_as']['truth']}. Detections: "
            f"{data['read_as']['detections']}.\n"
            f"The detections join {counted(data['joined']['images'], 'image')} and "
            f"{counted(data['joined']['classes'], 'class')} of the ground truth."
        )
    counts, best = data["counts"], data["best_f1"]
    thresholds = f"IoU >= {data['iou_threshold']:g} and score > {data['score_threshold']:g}"
    at_point = f"At {thresholds}:\n{table(COUNT_HEADINGS, [list(counts.values())], left=0)}"
    if best["tp"]:
        at_point += f"\nThe best F1 is {cell(best['f1'])}, at score > {best['score_threshold']}."
    figures = table(list(data["metrics"]), [list(data["metrics"].values())], left=0)

    shown = [name for name in ("AP", "AP50") if name in data["metrics"]]
    rows = [
        [each["name"], *(each[name] for name in (*shown, *counts))]
        for each in data["classes"]
        if each["tp"] + each["fp"] + each["fn"]
    ]
    classes = table(["class", *shown, *COUNT_HEADINGS], rows)
    if hidden := len(data["classes"]) - len(rows):
        classes += f"\nNot shown: {counted(hidden, 'class')} with nothing to count."
    return "\n\n".join(
        [sizes, at_point, f"Protocol {data['protocol']}, {data['iou_type']}:\n{figures}", classes]
    )


def summary(result: Result, iou_threshold: float = 0.5, score_threshold: float = 0.25) -> str:
    """What `detkit eval` prints: counts, the protocol's figures, each class, and any warnings."""
    data = as_data(result, iou_threshold, score_threshold)
    return "\n".join([as_text(data), *(f"Warning: {printable(each)}" for each in data["warnings"])])
