"""All that there is to say of a result's errors."""

import math
from typing import Any

import numpy as np

from detkit._core.arrays import Array, as_ids
from detkit._core.counts import Counts
from detkit._core.errors import counted
from detkit._core.text import cell, coordinate
from detkit.analysis.confusion import DetectionConfusion, detection_confusion, worst_images
from detkit.analysis.errors import ErrorBreakdown, error_breakdown
from detkit.evaluation.operating_points import ScoreThresholds, passing, resolved
from detkit.evaluation.outcomes import REASONS, misses_of, outcomes_of
from detkit.evaluation.result import Result, state_of
from detkit.report.documents import MOST_LISTED, Document, Sheet
from detkit.report.evaluation import COUNT_HEADINGS
from detkit.tables.ids import Id
from detkit.tables.image_names import names_or_ids

CONFIDENT = 0.5
MEANINGS = {
    "class": "on an object of another class",
    "localisation": "near an object of the same class, but not near enough",
    "both": "near an object of another class",
    "duplicate": "on an object that was already found",
    "background": "near no object",
    "missed": "objects unfound, with no error above to explain it",
    "false positives": "all of them",
    "false negatives": "all of them",
    "wrong class": "taken for another class",
    "badly placed": "with a box that overlaps too little, or matched a neighbor",
    "low score": "found only below the threshold",
    "not seen": "with no matching box at any score",
}


def of_errors(errors: ErrorBreakdown) -> Document:
    records = [
        {"error": kind, "count": errors.counts.get(kind), "cost": cost}
        for kind, cost in errors.costs.items()
    ]
    rows = [
        [kind, MEANINGS[kind], errors.counts.get(kind, math.nan), cost]
        for kind, cost in errors.costs.items()
    ]
    title = (
        f"AP at IoU {errors.iou_threshold:g} is {cell(errors.ap)}. The errors at all scores, and "
        "the AP gained by fixing each kind alone:"
    )
    data = {"iou_threshold": errors.iou_threshold, "AP": errors.ap, "errors": records}
    return Document(
        [Sheet(["error", "meaning", "count", "AP cost"], rows, title, left=2)], records, data
    )


def of_confusion(confusion: DetectionConfusion) -> Document:
    mix_ups, names = confusion.mix_ups(), [*confusion.names, "(background)"]
    point = f"at IoU >= {confusion.iou_threshold:g} and score > {confusion.score_threshold:g}"
    block: str | Sheet = f"No classes are mixed up {point}."
    if mix_ups:
        block = Sheet(
            ["true class", "taken for", "times"],
            mix_ups[:MOST_LISTED],
            f"The commonest mix-ups {point}:",
            left=2,
        )
    records = [
        {"true": names[row], "detected": names[column], "count": int(confusion.table[row, column])}
        for row, column in zip(*confusion.table.nonzero(), strict=True)
    ]
    return Document([block], records, {"confusion": records})


def of_diagnosis(
    result: Result, iou: float, score: ScoreThresholds, count: int, confident: float
) -> Document:
    """It lists `count` images and suspects: false positives with a score above `confident`."""
    breakdown = error_breakdown(result, iou)
    errors, confusion = of_errors(breakdown), of_confusion(detection_confusion(result, iou, score))
    worst = _of_images(result, worst_images(result, iou, score, count=count))
    suspects = _of_detections(result, breakdown.missing_label_rows(confident))
    point = _of_operating_point(result, iou, score)
    blocks = [*point.blocks, *confusion.blocks]
    if worst:
        listed = [list(each.values())[1:] for each in worst]
        blocks.append(
            Sheet(["image", "TP", "FP", "FN"], listed, "The images with the most errors there:")
        )
    blocks += errors.blocks
    if suspects:
        title = (
            f"Perhaps a missing label: {counted(len(suspects), 'false positive')} with a "
            f"score > {confident:g} that no labeled object explains. The most confident:"
        )
        listed = [
            [each["name"], each["class"], each["score"], *map(coordinate, each["xyxy"])]
            for each in suspects[:count]
        ]
        header = ["image", "class", "score", "x1", "y1", "x2", "y2"]
        advice = "`detkit label-issues` ranks these, and other faults in the labels."
        blocks.append(Sheet(header, listed, title, advice, left=2))
    lists = {"worst_images": worst, "missing_labels": suspects, "warnings": result.warnings}
    return Document(blocks, errors.records, errors.data | point.data | confusion.data | lists)


def _of_images(result: Result, counts: dict[Id, Counts]) -> list[dict[str, Any]]:
    names = names_or_ids(result.truth, as_ids(list(counts), "image_ids"))
    return [
        {"image_id": key, "name": name, "tp": each.tp, "fp": each.fp, "fn": each.fn}
        for (key, each), name in zip(counts.items(), names, strict=True)
    ]


def _of_detections(result: Result, rows: Array) -> list[dict[str, Any]]:
    joined, names = state_of(result).joined, list(result.class_names.values())
    images = joined.images[joined.found.images[rows]]
    columns = (
        images.tolist(),
        names_or_ids(result.truth, images),
        joined.found.classes[rows].tolist(),
        result.found.scores[rows].tolist(),
        result.found.xyxy[rows].tolist(),
    )
    return [
        {"image_id": image, "name": name, "class": names[label], "score": score, "xyxy": box}
        for image, name, label, score, box in zip(*columns, strict=True)
    ]


def _of_operating_point(result: Result, iou: float, score: ScoreThresholds) -> Document:
    """Why objects are missed at these thresholds, and the counts by size."""
    state = state_of(result)
    passes = state.matches.ranking.by_row(passing(state, score))
    reasons = misses_of(state, outcomes_of(state, iou), iou, passes).reasons
    counts = np.bincount(reasons + 1, minlength=len(REASONS) + 1)[1:].tolist()
    misses, sizes = dict(zip(REASONS, counts, strict=True)), result.counts_per_size(iou, score)
    title = (
        f"At IoU >= {iou:g} and score > {resolved(state, score):g}, "
        f"{counted(sum(counts), 'object')} missed, by the first reason that fits:"
    )
    rows = [[reason, MEANINGS[reason], count] for reason, count in misses.items()]
    blocks: list[str | Sheet] = [Sheet(["reason", "meaning", "objects"], rows, title, left=2)]
    by_size = {name: each.as_dict() for name, each in sizes.items()}
    if by_size:
        rows = [[name, *each.values()] for name, each in by_size.items()]
        title = "By size. Small is under 32 x 32 pixels, and large from 96 x 96:"
        blocks.append(Sheet(["size", *COUNT_HEADINGS], rows, title))
    return Document(blocks, [], {"misses": misses, "sizes": by_size})
