"""An agreement as a document."""

import math
from dataclasses import fields
from typing import Any

from detkit._core.errors import counted
from detkit.analysis.agreement import Agreement, AgreementCounts
from detkit.report.documents import MOST_LISTED, Document, Sheet

MEANINGS = {
    "score": "has it, with a score under the threshold",
    "class": "has it in another class",
    "moved": "has it nearby, with too small an IoU",
    "image": "has nothing on that image",
    "absent": "has no such box",
}


def _of_counts(each: AgreementCounts) -> dict[str, Any]:
    return {own.name: getattr(each, own.name) for own in fields(AgreementCounts)}


def _headline(found: Agreement) -> str:
    point = f"At IoU >= {found.iou_threshold:g}"
    if any(found.has_scores):
        point += f" and score > {found.score_threshold:g}"
    text = f"{point}: {found.kept:,} kept, {found.lost:,} lost and {found.new:,} new in b."
    if not found.kept:
        return text
    share = math.floor(1000 * found.kept / (found.kept + found.lost)) / 10  # 100% means all
    text += f" b keeps {share:g}% of a's boxes, at a mean IoU of {found.mean_iou:.3f}"
    if all(found.has_scores):
        text += f" and a mean score shift of {found.score_shift:+.3f}"
    return f"{text}."


def _sources(found: Agreement) -> str:
    a, b = (
        ("detections" if has_scores else "labels without scores") + (source and f" ({source})")
        for has_scores, source in zip(found.has_scores, found.sources, strict=True)
    )
    return (
        f"a: {a}. b: {b}. {counted(found.image_count, 'image')}, joined by "
        f"{found.joined_by['images']}; classes joined by {found.joined_by['classes']}."
    )


def _listing(header: list[str], rows: list[Any], title: str, left: int = 1) -> list[Sheet]:
    hidden = len(rows) - MOST_LISTED
    footnote = f"Not shown: {hidden:,} more." if hidden > 0 else ""
    return [Sheet(header, rows[:MOST_LISTED], title, footnote, left)] if rows else []


def of_agreement(found: Agreement) -> Document:
    classes = [
        {"id": key, "name": found.class_names[key], **_of_counts(each)}
        for key, each in found.per_class.items()
    ]
    causes = [
        [meaning, found.lost_by_cause[cause], found.new_by_cause[cause]]
        for cause, meaning in MEANINGS.items()
        if found.lost_by_cause[cause] or found.new_by_cause[cause]
    ]
    headings = ["class", "kept", "lost", "new", "mean IoU"]
    headings += ["score shift"] if all(found.has_scores) else []
    ranked = sorted(classes, key=lambda each: (-each["lost"] - each["new"], -each["kept"]))
    blocks: list[str | Sheet] = [
        _headline(found),
        _sources(found),
        *_listing(["the other side", "lost", "new"], causes, "Why boxes are lost or new:"),
        *_listing(
            headings,
            [list(each.values())[1 : len(headings) + 1] for each in ranked],
            "By class, the most changed first:",
        ),
        *_listing(["in a", "in b", "times"], found.class_changes, "Changes of class:", left=2),
        *_listing(
            ["image", "kept", "lost", "new"],
            [each[1:] for each in found.worst_images],
            "The images that differ most:",
        ),
    ]
    data = {
        **_of_counts(found),
        "lost_by_cause": found.lost_by_cause,
        "new_by_cause": found.new_by_cause,
        "iou_threshold": found.iou_threshold,
        "score_threshold": found.score_threshold,
        "images": found.image_count,
        "only_in_a": found.only_in_a,
        "only_in_b": found.only_in_b,
        "read_as": dict(zip("ab", found.sources, strict=True)),
        "has_scores": dict(zip("ab", found.has_scores, strict=True)),
        "joined_by": found.joined_by,
        "classes": classes,
        "class_changes": [{"a": a, "b": b, "count": n} for a, b, n in found.class_changes],
        "worst_images": [each._asdict() for each in found.worst_images],
        "warnings": found.warnings,
    }
    return Document(blocks, [{"id": None, "name": "(all)", **_of_counts(found)}, *classes], data)
