"""What there is to say of likely faults in the labels."""

from detkit._core.errors import counted, option
from detkit._core.text import coordinate
from detkit.analysis.label_issues import LabelIssues
from detkit.analysis.label_suspects import KINDS
from detkit.report.documents import MOST_LISTED, Document, Sheet, records_of

MEANINGS = {
    "missing": "a confident detection has no label",
    "wrong class": "the model sees another class there",
    "badly drawn": "the model puts the object elsewhere",
    "spurious": "the model sees nothing, though it finds most such objects",
}
CORNERS = ("x1", "y1", "x2", "y2")


def of_label_issues(issues: LabelIssues, count: int = MOST_LISTED) -> Document:
    records = records_of(issues.rows())
    counts = {kind: int((issues.kinds == kind).sum()) for kind in KINDS}
    data = {
        "iou_threshold": issues.iou_threshold,
        "min_suspicion": issues.min_suspicion,
        "counts": counts,
        "issues": records,
        "warnings": issues.result.warnings,
    }
    found = counted(len(issues), "likely label issue")
    title = f"{found} with a suspicion >= {issues.min_suspicion:g}."
    more = f"For more, try {option('min_suspicion', 0)}." if issues.min_suspicion else ""
    if not records and not issues.result.curve(issues.iou_threshold).tp.any():
        return Document(["The model matches no label, so it cannot judge them."], records, data)
    if not records:
        return Document([f"{title} {more}".strip()], records, data)
    listed = [
        [
            each["kind"],
            each["file_name"] or str(each["image_id"]),
            each["class"],
            each["suggested_class"],
            _box([each[f"suggested_{key}" if each["truth_row"] < 0 else key] for key in CORNERS]),
            each["score"],
        ]
        for each in records[:count]
    ]
    kinds = [[kind, MEANINGS[kind], counts[kind]] for kind in KINDS]
    header = ["kind", "image", "labeled", "detected", "x1 y1 x2 y2", "suspicion"]
    advice = f"Look at each before you change it: the model may be the one that is wrong. {more}"
    blocks: list[str | Sheet] = [
        Sheet(["kind", "meaning", "count"], kinds, title, left=2),
        Sheet(header, listed, "The most suspect:", advice.strip(), left=5),
    ]
    return Document(blocks, records, data)


def _box(corners: list[float]) -> str:
    return " ".join(map(coordinate, corners))
