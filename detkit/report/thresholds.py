"""Score thresholds as a document."""

from detkit._core.errors import counted
from detkit.analysis.thresholds import NO_OBJECTS, Thresholds
from detkit.formats.sidecars.thresholds import ANY_CLASS
from detkit.report.documents import Document, Sheet
from detkit.report.evaluation import COUNT_HEADINGS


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
