"""Panoptic quality as a document."""

import math

from detkit._core.errors import counted
from detkit.panoptic.result import GROUPS, QUALITIES, PanopticResult
from detkit.report.documents import Document, Sheet

COLUMNS = "name", "kind", *QUALITIES, "tp", "fp", "fn"


def of_panoptic(result: PanopticResult) -> Document:
    records = [
        {
            "id": key,
            "name": result.class_names[key],
            "kind": "thing" if result.is_thing[key] else "stuff",
            **own,
        }
        for key, own in result.per_class.items()
    ]
    scored = [key for key, own in result.per_class.items() if not math.isnan(own["PQ"])]
    things = sum(result.is_thing[key] for key in scored)
    sizes = dict(zip(GROUPS, (len(scored), things, len(scored) - things), strict=True))
    groups = [
        [group, *(result.metrics[name + ending] for name in QUALITIES), sizes[group]]
        for group, ending in GROUPS.items()
    ]
    rows = [[each[name] for name in COLUMNS] for each in records if each["id"] in scored]
    footnote = ""
    if absent := len(records) - len(rows):
        footnote = f"Left out of the means: {counted(absent, 'class')} with no TP, FP or FN."
    images = len(result.image_ids)
    blocks: list[str | Sheet] = [
        Sheet(
            ["", *QUALITIES, "classes"], groups, f"Panoptic quality of {counted(images, 'image')}"
        ),
        Sheet(["class", "kind", *QUALITIES, "TP", "FP", "FN"], rows, footnote=footnote, left=2),
    ]
    data = {"images": images, "metrics": result.metrics, "class_counts": sizes, "classes": records}
    return Document(blocks, records, data | {"warnings": result.warnings})
