"""What there is to say of a check of the labels."""

from collections import Counter
from typing import Any

from detkit._core.errors import a_few, counted
from detkit.checking.findings import KINDS, Finding, LabelCheck
from detkit.report.documents import MOST_LISTED, Document, Sheet

MOST_CLASSES = 20
FEW_OBJECTS = 10


def of_check(check: LabelCheck, top: int | None = MOST_LISTED) -> Document:
    """With `top` of None, every finding and class is listed."""
    blocks: list[str | Sheet] = [verdict(check)]
    for kind, findings in by_kind(check).items():
        rows = [(each.where, each.message) for each in findings[:top]]
        more = len(findings) - len(rows)
        title = f"{kind} ({len(findings):,}): {KINDS[kind]}"
        footnote = f"and {more:,} more, which the JSON and the exports list" if more else ""
        blocks.append(Sheet(["Where", "Fault"], rows, title, footnote, left=2))
    blocks += [*balance(check, top and max(top, MOST_CLASSES)), *rare_classes(check)]
    data = {
        "read_as": check.read_as,
        "counts": check.counts,
        "findings": list(map(_as_dict, check.findings)),
        "splits": [each._asdict() for each in check.splits],
        "warnings": check.warnings,
    }
    return Document(blocks, list(map(_as_record, check.findings)), data)


def by_kind(check: LabelCheck) -> dict[str, list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in check.findings:
        groups.setdefault(finding.kind, []).append(finding)
    return groups


def verdict(check: LabelCheck) -> str:
    objects, images, photos = (
        sum(getattr(split, name) for split in check.splits)
        for name in ("objects", "images", "photos")
    )
    found = counted(len(check.findings), "finding") if check.findings else "No findings"
    return (
        f"{found} in {counted(objects, 'object')} on {counted(images, 'image')}, read as "
        f"{check.read_as}, with {counted(photos, 'photo')} decoded."
    )


def _totals(check: LabelCheck) -> Counter[str]:
    totals: Counter[str] = Counter()
    for split in check.splits:
        totals.update(split.classes)
    return totals


def balance(check: LabelCheck, most_classes: int | None = None) -> list[Sheet]:
    """Each table has a column for each split."""
    if not (splits := check.splits):
        return []
    names = [each.name or ("no split" if len(splits) > 1 else "all") for each in splits]

    def sheet(title: str, columns: list[dict[str, Any]], keys: list[str] | None = None) -> Sheet:
        rows = [[key, *(each.get(key, 0) for each in columns)] for key in keys or columns[0]]
        return Sheet([title, *names], rows)

    classes = [name for name, _ in _totals(check).most_common()]
    by_class = sheet("Objects by class", [each.classes for each in splits], classes[:most_classes])
    if more := len(classes) - len(by_class.rows):
        by_class = by_class._replace(footnote=f"and {counted(more, 'rarer class')}")
    totals = [
        {"images": each.images, "photos decoded": each.photos, "objects": each.objects}
        for each in splits
    ]
    return [
        sheet("Totals", totals),
        sheet("Images by their objects", [each.objects_per_image for each in splits]),
        sheet("Objects by size", [each.sizes for each in splits]),
        by_class,
    ]


def rare_classes(check: LabelCheck) -> list[str]:
    totals = _totals(check)
    groups = {
        "without objects": [name for name, count in totals.items() if not count],
        f"with under {FEW_OBJECTS} objects": [
            name for name, count in totals.items() if 0 < count < FEW_OBJECTS
        ],
    }
    for split in check.splits:
        groups[f"absent from {split.name}"] = [
            name
            for name, count in totals.items()
            if count and split.name and split.objects and not split.classes.get(name)
        ]
    return [
        f"{counted(len(names), 'class')} {what}: {a_few(names)}."
        for what, names in groups.items()
        if names
    ]


def _as_dict(finding: Finding) -> dict[str, Any]:
    return finding._asdict() | {"other": finding.other and _as_dict(finding.other)}


def _as_record(finding: Finding) -> dict[str, Any]:
    fields = finding._asdict() | {"other": finding.other and finding.other.where}
    corners = fields.pop("box") or [None] * 4
    return fields | dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True))
