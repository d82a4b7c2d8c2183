"""The results of the VOC and DOTA devkits: a text file for each class, with an image, a score, and
a box or four corners in each row."""

import re

import numpy as np

from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations, as_classes, factorize
from detkit.formats.format import DETECTIONS, Format, Request
from detkit.formats.parsing.rows import Rows
from detkit.tables.image_names import stem_of

NAME = re.compile(r"(?:comp\d+(?:_[-\w]+?)?_det_[^_]+_|det_[^_]+_|task[12]_)(.+)", re.IGNORECASE)


def recognize(request: Request) -> bool:
    """By the devkits' names for the files, or by rows that start with an image of the truth."""
    if not request.words or len(request.words[0]) < 6:
        return False
    stems, truth = [file.stem for file in request.files], request.truth
    images = (
        set()
        if truth is None or truth.image_names is None
        else set(map(stem_of, truth.image_names.tolist()))
    )
    if images.issuperset(stems):
        return False
    starts_with_image = images.isdisjoint(stems) and stem_of(request.words[0][0]) in images
    return starts_with_image or all(map(NAME.fullmatch, stems))


def read(request: Request) -> Annotations:
    rows = Rows(request.files)
    count = 9 if len(rows) and np.median(rows.widths) >= 10 else 5
    rows.refuse(rows.widths <= count, f"an image, a score and {count - 1} numbers")
    values = rows.numbers(rows.widths - count, ["score", *["a corner"] * (count - 1)])
    labels = [
        match[1] if (match := NAME.fullmatch(file.stem)) else file.stem for file in request.files
    ]
    if len(set(labels)) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        raise InputError(f"two files are of the class {twice!r}: keep those of one run")
    names, image_of = factorize(rows.words(0, rows.widths - count))
    record = Annotations(
        image_of,
        as_classes(labels)[rows.file_of],
        values[:, 1:5],
        scores=values[:, 0],
        file_names=names,
        numbers_may_be_names=True,
        is_ranked=True,
        where=rows.where,
    )
    if count == 9:
        record.set_corners(values[:, 1:].copy())
    return record


FORMAT = Format("per-class", "a file for each class", (DETECTIONS,), (".txt",), recognize, read)
