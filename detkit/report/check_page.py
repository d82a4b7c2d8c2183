"""The page of a check: each finding with a crop of its photo, and the balance of the splits."""

import math
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from detkit._core.files import PathLike
from detkit.checking.findings import KINDS, Box, Finding, LabelCheck
from detkit.report.check import balance, by_kind, rare_classes, verdict
from detkit.report.html import check_report, write_html
from detkit.report.photos import BUDGET_MB, Photo, gather

MOST_PICTURED, MOST_LISTED = 24, 1000  # of each kind
LEAST_CROP = 64  # pixels


class View(NamedTuple):
    """A part of a photo. Its rectangles are x, y, width, height."""

    photo: int
    window: Box
    boxes: list[Box]
    label: str


def write_check_report(check: LabelCheck, path: PathLike) -> None:
    """Write a check as one page that needs no network.

    Args:
        check: What `check` gave.
        path: An .html file.

    Raises:
        InputError: If the path cannot be written, or is one of the inputs.
    """
    check_report(Path(path), check.inputs)
    groups = by_kind(check)
    pictured = [
        [each for each in own[:MOST_LISTED] if each.photo][:MOST_PICTURED]
        for kind, own in groups.items()
        if kind != "unreadable"
    ]
    # In turns, so that every kind has pictures before the budget runs out.
    turns = [each for turn in zip_longest(*pictured) for each in turn if each]
    paths = (own.photo for each in turns for own in (each, each.other) if own and own.photo)
    places = {path: place for place, path in enumerate(dict.fromkeys(paths))}
    gathered = gather({place: Path(path) for path, place in places.items()}, BUDGET_MB)
    photos = {place: photo for place, photo in gathered.items() if photo.url}
    views = {id(each): _views(each, places, photos) for each in turns}
    sections = [
        {
            "kind": kind,
            "meaning": KINDS[kind],
            "count": len(own),
            "cards": [(each, views[id(each)]) for each in own if views.get(id(each))],
            "rest": [each for each in own[:MOST_LISTED] if not views.get(id(each))],
        }
        for kind, own in groups.items()
    ]
    write_html(
        path,
        "check.html",
        "Check of the labels",
        verdict=verdict(check),
        warnings=check.warnings,
        sections=sections,
        photos=photos,
        sheets=balance(check),
        remarks=rare_classes(check),
    )


def _views(finding: Finding, places: dict[str, int], photos: dict[int, Photo]) -> list[View]:
    both = [finding, finding.other] if finding.other else [finding]
    views = []
    for own in both if finding.kind == "leak" else both[:1]:
        if (place := places.get(own.photo or "", -1)) not in photos:
            return []
        boxes = [each.box for each in both if each.box and all(map(math.isfinite, each.box))]
        rectangles = [
            (min(x1, x2), min(y1, y2), max(abs(x2 - x1), 0.1), max(abs(y2 - y1), 0.1))
            for x1, y1, x2, y2 in boxes
        ]
        height, width = photos[place].shape
        window = _around(rectangles[0], width, height) if boxes else (0, 0, width, height)
        label = own.split if finding.kind == "leak" else own.class_name
        views.append(View(place, window, rectangles, label or own.image or ""))
    return views


def _around(rectangle: Box, image_width: int, image_height: int) -> Box:
    """A square with some context. For a box beyond the photo, it holds both."""
    x, y, width, height = rectangle
    if x >= image_width or y >= image_height or x + width <= 0 or y + height <= 0:
        right, bottom = max(x + width, image_width), max(y + height, image_height)
        x, y = min(x, 0), min(y, 0)
        width, height = right - x, bottom - y
    side = max(1.4 * max(width, height), LEAST_CROP)
    return x + (width - side) / 2, y + (height - side) / 2, side, side
