"""DOTA: a text file for each image, with four corners, a class and a difficult flag in each row."""

import numpy as np

from detkit.formats.annotations import Annotations, as_names
from detkit.formats.format import TRUTH, Format, Request, mostly
from detkit.formats.parsing.numbers import is_number
from detkit.formats.parsing.rows import Rows


def recognize(request: Request) -> bool:
    return mostly(
        len(words) > 8
        and all(map(is_number, words[:8]))
        and (len(words) < 11 or not is_number(words[8]))
        for words in request.words
    )


def read(request: Request) -> Annotations:
    rows = Rows(request.files, request.faults)
    rows.refuse(rows.widths < 9, "eight numbers, a class and perhaps a difficult flag")
    last = rows.last()
    has_flag = (rows.widths > 9) & ~np.isnan(last)
    rows.refuse(
        has_flag & ~np.isin(last, (0, 1, 2)),
        "0, 1 or 2 for difficult. The ground truth comes first",
    )
    record = Annotations(
        rows.file_of,
        as_names(rows.words(8, rows.widths - has_flag)),
        None,
        columns={"ignore": has_flag & (last != 0)},
        file_names=request.image_names(),
        lists_all_images=not request.is_whole_set,
        where=rows.where,
    )
    record.set_corners(rows.numbers(0, ["a corner"] * 8))
    return record


FORMAT = Format("dota", "DOTA", (TRUTH,), (".txt",), recognize, read, yields_to=("yolo", "mot"))
