"""Optimal LRP as a document."""

import math

from detkit._core.errors import counted
from detkit.analysis.lrp import Lrp
from detkit.report.documents import Document, Sheet

COMPONENTS = "oLRP", "oLRP_loc", "oLRP_FP", "oLRP_FN"


def of_lrp(lrp: Lrp) -> Document:
    """Its records are also a table of score thresholds, as `--thresholds` reads them."""
    names = lrp.thresholds.class_names
    records = [
        {"id": key, "name": names[key], "threshold": lrp.thresholds[key], **own}
        for key, own in lrp.per_class.items()
    ]
    rows = [
        [names[key], str(lrp.thresholds[key]).lower(), *(own[name] for name in COMPONENTS)]
        for key, own in lrp.per_class.items()
        if not math.isnan(own["oLRP"])
    ]
    footnote = "A score must be greater than its class's threshold."
    if hidden := len(records) - len(rows):
        footnote += f" Not shown: {counted(hidden, 'class')} without objects."
    title = f"Optimal LRP at IoU >= {lrp.iou_threshold:g}. Lower is better."
    blocks: list[str | Sheet] = [
        Sheet(list(lrp.metrics), [list(lrp.metrics.values())], title, left=0),
        Sheet(["class", "threshold", *COMPONENTS], rows, footnote=footnote),
    ]
    data = {"iou_threshold": lrp.iou_threshold, "metrics": lrp.metrics, "classes": records}
    return Document(blocks, records, data | {"warnings": lrp.warnings})
