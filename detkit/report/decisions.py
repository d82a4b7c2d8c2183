"""Thresholds, comparisons and tunings as documents."""

import math
from typing import Any

from detkit._core.errors import a_few, counted
from detkit._core.text import duration
from detkit.analysis.comparison import TOO_FEW, Comparison, Difference
from detkit.analysis.gate import Gate
from detkit.analysis.rates import RATES
from detkit.analysis.sweep import NmsTrial
from detkit.analysis.thresholds import NO_OBJECTS, Thresholds
from detkit.analysis.tuning import Tuning
from detkit.formats.sidecars.thresholds import ANY_CLASS
from detkit.report.documents import Document, Sheet
from detkit.report.evaluation import COUNT_HEADINGS

MOST_LISTED = 10


def of_thresholds(thresholds: Thresholds) -> Document:
    records = [
        {
            "id": key,
            "name": thresholds.class_names[key],
            "threshold": threshold,
            **thresholds.counts[key].as_dict(),
            "note": thresholds.notes.get(key, ""),
            "reachable": thresholds.reachable.get(key),
        }
        for key, threshold in thresholds.items()
    ]
    rows = [
        [
            name,
            "none" if threshold is None else str(threshold),
            *counts,
            note if reachable is None else f"{note}; can reach {reachable:g}",
        ]
        for _, name, threshold, *counts, note, reachable in map(dict.values, records)
        if any(counts[:3]) and note != NO_OBJECTS
    ]
    hidden = len(records) - len(rows)
    title = (
        f"Thresholds for {thresholds.goal}. A score must be greater. The counts are on these "
        "images."
    )
    footnote = f"Not shown: {counted(hidden, 'class')} without objects." if hidden else ""
    blocks: list[str | Sheet] = [
        Sheet(["class", "threshold", *COUNT_HEADINGS, "note"], rows, title, footnote)
    ]
    if not thresholds.per_class:
        one = "none" if thresholds.overall is None else thresholds.overall
        blocks.insert(
            0,
            f"The threshold for all classes: {one}. The goal holds for them pooled, not for each.",
        )
    data = {
        "goal": thresholds.goal,
        "overall": thresholds.overall,
        "thresholds": {str(key): value for key, value in thresholds.items()},
        "classes": records,
        "warnings": thresholds.warnings,
    }
    if records and not thresholds.per_class:
        for_all = {"id": ANY_CLASS, "name": "(all)", "threshold": thresholds.overall}
        records = [dict.fromkeys(records[0]) | for_all, *records]
    return Document(blocks, records, data)


def _of_difference(each: Difference) -> dict[str, Any]:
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
        {"id": key, "name": names[key], **_of_difference(each)}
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
    overall = _of_difference(comparison)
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


def _of_trial(trial: NmsTrial) -> dict[str, Any]:
    setting = dict.fromkeys(("method", "iou_threshold", "sigma")) | trial.setting.options
    return setting | {
        "AP": trial.ap,
        "f1": trial.f1,
        "score_threshold": trial.score_threshold,
        "seconds": trial.seconds,
    }


def _recommendation(tuning: Tuning) -> str:
    best, recommended = tuning.best.setting, tuning.recommended.setting
    if recommended != tuning.default:
        return f"Use {recommended}."
    if best == recommended:
        return f"Keep the default, {recommended}: it is the best setting."
    return f"Keep the default, {recommended}: the held-out images do not clearly favor {best}."


def of_tuning(tuning: Tuning) -> Document:
    def sheet(title: str, trials: list[NmsTrial], footnote: str = "") -> Sheet:
        rows = [
            [
                f"{each.setting}{' *' if each.setting == tuning.best.setting else ''}",
                f"{each.ap:.4f}",
                each.f1,
                each.score_threshold,
                duration(each.seconds),
            ]
            for each in trials
        ]
        return Sheet(["setting", "AP", "F1", "at score >", "NMS per image"], rows, title, footnote)

    choosing, others = (counted(count, "image") for count in tuning.image_counts)
    blocks: list[str | Sheet] = [
        _recommendation(tuning),
        sheet(f"On the {choosing} of the tuning split (* is the best):", tuning.trials),
    ]
    marked = [("choosing", trial) for trial in tuning.trials]
    marked += [
        ("held out", each)
        for each in dict.fromkeys([tuning.default_held_out, tuning.held_out])
        if each
    ]
    records = [
        {
            "images": images,
            **_of_trial(trial),
            "is_best": trial.setting == tuning.best.setting,
            "is_recommended": trial.setting == tuning.recommended.setting,
        }
        for images, trial in marked
    ]
    data = {
        "images": dict(zip(("choosing", "held_out"), tuning.image_counts, strict=True)),
        "trials": list(map(_of_trial, tuning.trials)),
        "best": _of_trial(tuning.best),
        "recommended": _of_trial(tuning.recommended),
        "warnings": tuning.warnings,
    }
    if tuning.held_out and tuning.default_held_out and (gain := tuning.gain):
        both = [tuning.default_held_out, tuning.held_out]
        verdict = "is more than chance" if gain.significant else "could be chance"
        footnote = (
            f"Against the default, AP changes by {in_words(gain, gain.confidence)}, which "
            f"{verdict}."
        )
        if both[0].setting == both[1].setting:
            both, footnote = both[:1], "That is the default."
        blocks.append(sheet(f"On the {others} held out:", both, footnote))
        data |= {
            "held_out": _of_trial(tuning.held_out),
            "default_held_out": _of_trial(tuning.default_held_out),
            "gain": _of_difference(gain),
        }
    else:
        blocks.append("No objects were held out, so the best setting's metrics are too high.")
    return Document(blocks, records, data)
