"""A comparison of models as a document."""

import math
from typing import Any

from detkit._core.errors import a_few, counted
from detkit.analysis.comparison import TOO_FEW, Comparison, Difference
from detkit.analysis.gate import Gate
from detkit.analysis.rates import RATES
from detkit.report.documents import MOST_LISTED, Document, Sheet


def of_difference(each: Difference) -> dict[str, Any]:
    low, high = each.interval
    return {
        "a": each.a,
        "b": each.b,
        "difference": each.difference,
        "low": low,
        "high": high,
        "significant": each.significant,
        "verdict": each.verdict,
    }


def in_words(each: Difference, confidence: float) -> str:
    low, high = each.interval
    if each.verdict == TOO_FEW:
        return f"{each.difference:+.4f} (on too few images for an interval)"
    return f"{each.difference:+.4f} ({confidence * 100:g}% interval {low:+.4f} to {high:+.4f})"


def verdict_of(comparison: Comparison, gate: Gate | None, models: tuple[str, str]) -> list[str]:
    a, b = models
    verdict = f"These images cannot tell {a} and {b} apart"
    if comparison.significant:
        verdict = f"{b} is {comparison.verdict} than {a}"
    metric = comparison.metric
    if metric in RATES:
        metric += f" at IoU >= {comparison.iou_threshold:g} and {_cuts(comparison, models)}"
    change = (
        f"{verdict}: {metric} goes from {comparison.a:.4f} to {comparison.b:.4f}, by "
        f"{in_words(comparison, comparison.confidence)}."
    )
    return [change] if gate is None else [change, f"Gate {gate.verdict}: {gate.reason}."]


def _cuts(comparison: Comparison, models: tuple[str, str]) -> str:
    a, b = (f"{each:g}" for each in comparison.score_thresholds)
    return f"score > {a}" if a == b else f"score > {a} for {models[0]} and {b} for {models[1]}"


def of_comparisons(documents: dict[str, Document]) -> Document:
    """Of several models, by name, each against the same one."""
    warnings = (text for each in documents.values() for text in each.data["warnings"])
    return Document(
        [block for each in documents.values() for block in each.blocks],
        [{"model": name, **record} for name, each in documents.items() for record in each.records],
        {
            "comparisons": [{"model": name, **each.data} for name, each in documents.items()],
            "warnings": list(dict.fromkeys(warnings)),
        },
    )


def of_comparison(
    comparison: Comparison, gate: Gate | None = None, models: tuple[str, str] = ("a", "b")
) -> Document:
    names, metric = comparison.class_names, comparison.metric
    classes = [
        {"id": key, "name": names[key], **of_difference(each)}
        for key, each in comparison.per_class.items()
    ]
    ranked = sorted(
        classes,
        key=lambda each: (
            not each["significant"],
            each["verdict"] == TOO_FEW,
            0 if math.isnan(each["difference"]) else -abs(each["difference"]),
        ),
    )
    count = max(MOST_LISTED, sum(each["significant"] for each in classes))
    columns = ["name", "a", "b", "difference", "low", "high", "verdict"]
    blocks: list[str | Sheet] = [
        *verdict_of(comparison, gate, models),
        Sheet(
            ["class", *models, *columns[3:]],
            [[each[column] for column in columns] for each in ranked[:count]],
            f"By class, with intervals that hold for all {len(classes):,} at once:",
            f"Not shown: {len(ranked) - count:,} more, with no clear change."
            if len(ranked) > count
            else "",
        ),
    ]
    cuts = _cuts(comparison, models)
    for word, changes in (("better", comparison.better_images), ("worse", comparison.worse_images)):
        title = f"{counted(len(changes), 'image')} got {word}, in FP + FN at {cuts}"
        rows = [[str(image), *errors] for image, *errors in changes[: MOST_LISTED // 2]]
        blocks.append(Sheet(["image", *models], rows, f"{title}:") if rows else f"{title}.")
    overall = of_difference(comparison)
    data = {
        "metric": metric,
        "confidence": comparison.confidence,
        **overall,
        "interval": comparison.interval,
        "classes": classes,
        "images": comparison.image_count,
        "iou_threshold": comparison.iou_threshold,
        "score_thresholds": comparison.score_thresholds,
        "better_images": [each._asdict() for each in comparison.better_images],
        "worse_images": [each._asdict() for each in comparison.worse_images],
        "warnings": comparison.warnings,
    }
    if gate is not None:
        data["gate"] = {"passed": gate.passed, **vars(gate)}
        fallen = [each["name"] for each in classes if each["high"] < -gate.max_drop]
        if gate.passed and fallen:
            note = (
                f"The gate is for the whole set. {metric} clearly drops by more in {a_few(fallen)}."
            )
            data["warnings"] = [*comparison.warnings, note]
    return Document(blocks, [{"id": None, "name": "(all)", **overall}, *classes], data)
