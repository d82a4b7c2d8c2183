"""VisDrone: `left,top,width,height,score,category,truncation,occlusion` in a file for each image;
for video, after a frame and a track, in a file for each sequence."""

import numpy as np

from detkit.formats.annotations import Annotations
from detkit.formats.format import DETECTIONS, TRUTH, Format, Request, mostly
from detkit.formats.frames import frames_of
from detkit.formats.parsing.numbers import comma_numbers
from detkit.formats.parsing.rows import Rows
from detkit.tables.ids import Id

FIELDS = ("left", "top", "width", "height", "score", "category", "truncation", "occlusion")
VIDEO = 2  # columns before those
NAMES: dict[Id, str] = dict(
    enumerate(
        (
            *("ignored region", "pedestrian", "people", "bicycle", "car", "van", "truck"),
            *("tricycle", "awning-tricycle", "bus", "motor", "others"),
        )
    )
)
REGION, OTHERS = 0, 11


def recognize(request: Request) -> bool:
    rows = list(map(comma_numbers, request.lines))
    fits = mostly(
        len(row) in (8, 8 + VIDEO)
        and row[-3] in NAMES
        and row[-2] in (-1, 0, 1, 2)
        and row[-1] in (-1, 0, 1, 2, 3)
        for row in rows
    )
    if not fits or len(rows[0]) == 8:
        return fits
    # MOT's rows are as wide, and end in three times -1 or 0.
    is_of_visdrone = request.truth is not None and request.truth.origin.format == "visdrone"
    return is_of_visdrone or (request.is_truth and any(row[-3:-2] > [0] for row in rows))


def read(request: Request) -> Annotations:
    rows = Rows(request.files, request.faults, commas=True)
    start = VIDEO if len(rows) and np.median(rows.widths) > len(FIELDS) else 0
    rows.refuse(rows.widths != start + len(FIELDS), ", ".join(("frame", "track")[:start] + FIELDS))
    values = rows.numbers(start, FIELDS)
    scores, classes = values[:, 4], values[:, 5]
    rows.refuse(~np.isin(classes, list(NAMES)), f"a category from 0 to {OTHERS}")
    record = Annotations(
        rows.file_of,
        classes.astype(np.int64),
        values[:, :4],
        "xywh",
        file_names=request.image_names(),
        class_names=NAMES.copy(),
        where=rows.where,
    )
    if start:
        sequences = [file.stem for file in request.files]
        record.file_names, record.image_of = frames_of(rows, sequences, 1, digits=7)
        record.are_frames = True
    if request.is_truth:
        rows.refuse(
            (scores != 0) & (scores != 1), "a score of 0 or 1. The ground truth comes first"
        )
        # The toolkit lets a box with score 0 absorb any number of detections.
        record.columns = {
            "any_class": classes == REGION,
            "crowd": (scores == 0) | (classes == OTHERS),
        }
        record.photos = () if start else request.photos_beside("images")
    else:
        record.scores = scores
    return record


FORMAT = Format("visdrone", "VisDrone", (TRUTH, DETECTIONS), (".txt",), recognize, read)
