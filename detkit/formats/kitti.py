"""KITTI: a text file for each image, or for tracking one for each sequence. Only the 2D box
counts."""

import numpy as np

from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations, as_names
from detkit.formats.format import DETECTIONS, TRUTH, Format, Request, mostly
from detkit.formats.frames import frames_of
from detkit.formats.parsing.numbers import is_number
from detkit.formats.parsing.rows import Rows

COLUMNS = 15  # type, truncated, occluded, alpha, the box, and seven of the solid; then a score
TRACKING = 2  # before those: the frame and the track
FIELDS = ("left", "top", "right", "bottom")


def _start(words: list[str]) -> int | None:
    """Where the type is, if this is one of KITTI's rows."""
    for start in (0, TRACKING):
        if len(words) - start in (COLUMNS, COLUMNS + 1) and not is_number(words[start]):
            return start if all(map(is_number, words[:start] + words[start + 1 :])) else None
    return None


def recognize(request: Request) -> bool:
    return mostly(_start(words) is not None for words in request.words)


def read(request: Request) -> Annotations:
    rows = Rows(request.files, request.faults)
    start = TRACKING if mostly(_start(words) == TRACKING for words in request.words) else 0
    width = start + COLUMNS + (not request.is_truth)
    if len(rows) and (rows.widths == width - 1).all() and not request.is_truth:
        raise InputError("these rows have no scores. The ground truth comes first")
    # Some tools write a sixteenth number in labels too, but then always the same.
    has_filler = (rows.widths == width + 1) & request.is_truth & (rows.last() == rows.last()[:1])
    rows.refuse((rows.widths != width) & ~has_filler, f"{width} columns, as {request.side} has")
    record = Annotations(
        rows.file_of,
        classes := as_names(rows.words(start, start + 1)),
        rows.numbers(start + 4, FIELDS),
        file_names=request.image_names(),
        options={"box_format": "xyxy"},
        where=rows.where,
    )
    if start == TRACKING:
        sequences = [file.stem for file in request.files]
        lengths = [len((request.folder.parent / f"image_02/{each}").files()) for each in sequences]
        record.file_names, record.image_of = frames_of(rows, sequences, 0, lengths)
        record.are_frames = True
    if not request.is_truth:
        record.scores = rows.numbers(width - 1, ["score"])[:, 0]
    elif len(rows):
        record.columns["any_class"] = np.isin(
            classes, [each for each in set(classes.tolist()) if each.lower() == "dontcare"]
        )
        record.photos = () if start else request.photos_beside("image_2")
    return record


FORMAT = Format(
    "kitti",
    "KITTI",
    (TRUTH, DETECTIONS),
    (".txt",),
    recognize,
    read,
    companion_folders={"calib": "label", "planes": "label"},
)
