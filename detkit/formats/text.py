"""A text file for each image, with `class [score] x1 y1 x2 y2 [difficult]` in each row.

The words are counted from the right, so a class may have spaces.
"""

from itertools import takewhile

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations, as_classes
from detkit.formats.format import DETECTIONS, TRUTH, Format, Request, mostly
from detkit.formats.parsing.numbers import float_or_nan, is_number
from detkit.formats.parsing.rows import Rows
from detkit.geometry.boxes import LARGEST_FRACTION

CORNERS = ("x1", "y1", "x2", "y2")


def recognize(request: Request) -> bool:
    def fits(words: list[str]) -> bool:
        words = words[:-1] if words[-1].lower() == "difficult" else words
        numbers = len(list(takewhile(is_number, reversed(words))))
        return numbers - (not request.is_truth) in (4, 5, 6)[: 2 + request.is_truth] and len(
            words
        ) > 4 + (not request.is_truth)

    return mostly(map(fits, request.words))


def read(request: Request) -> Annotations:
    rows = Rows(request.files, request.faults)
    record = Annotations(rows.file_of, [], [], file_names=request.image_names(), where=rows.where)
    fields: tuple[str, ...] = CORNERS
    stops = rows.widths
    if request.is_truth:
        is_flagged, record.columns["ignore"] = _difficult(rows)
        record.lists_all_images, stops = not request.is_whole_set, stops - is_flagged
    else:
        fields = (*CORNERS, "score") if _ends_in_score(rows) else ("score", *CORNERS)
    rows.refuse(stops <= len(fields), f"class {' '.join(fields)}")
    values, labels = rows.numbers(stops - len(fields), fields), rows.words(0, stops - len(fields))
    _refuse_further_numbers(rows, labels, request)
    record.classes, record.numbers_may_be_names = as_classes(labels), True
    record.boxes = values[:, fields.index("x1") :][:, :4]
    record.scores = None if request.is_truth else values[:, fields.index("score")]
    return record


def _difficult(rows: Rows) -> tuple[Array, Array]:
    """Which rows end in a flag, and which flags are set. No box ends at y = 0 or 1 after five
    numbers, but a flag does."""
    last, is_word = rows.last(), np.zeros(len(rows), bool)
    if np.isnan(last).any():
        is_word = np.array(
            [each.lower() == "difficult" for each in rows.words(rows.widths - 1, rows.widths)]
        )
    is_digit = (rows.widths > 5) & np.isin(last, (0, 1)) & ~np.isnan(rows.last(5))
    return is_word | is_digit, is_word | (is_digit & (last == 1))


def _ends_in_score(rows: Rows) -> bool:
    """A box in pixels does not end within the first row of its image."""
    last, first = rows.last(), rows.last(5)
    is_box_first = (first > LARGEST_FRACTION).any() or (rows.last(2) > LARGEST_FRACTION).any()
    return bool(len(rows) and ((last >= 0) & (last <= 1)).all() and is_box_first)


def _refuse_further_numbers(rows: Rows, labels: list[str], request: Request) -> None:
    """A class may end in a number, as "Boeing 747" does, but then that number repeats."""
    ending = {
        label: float_or_nan(label.rpartition(" ")[2]) for label in set(labels) if " " in label
    }
    numbered = {label for label, number in ending.items() if not np.isnan(number)}
    if not numbered or request.is_format_stated:
        return
    if request.is_truth and (scored := {label for label in numbered if 0 < ending[label] < 1}):
        rows.refuse(
            np.array([each in scored for each in labels]), "no score: the ground truth comes first"
        )
    count = sum(each in numbered for each in labels)
    if count == len(labels) and 4 * len(numbered) > count:
        raise InputError(
            f"{rows.where(0)}: the rows have one number too many. If {labels[0]!r} is the name of "
            f"a class, pass {request.option('format', 'text')}"
        )


FORMAT = Format(
    "text",
    "text",
    (TRUTH, DETECTIONS),
    (".txt",),
    recognize,
    read,
    yields_to=("yolo", "per-class", "csv"),
)
