"""keras-yolo3's list, which Roboflow exports too: an image, then `x1,y1,x2,y2,class` for each
box."""

import re

import numpy as np

from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations
from detkit.formats.format import TRUTH, Format, Request, mostly
from detkit.tables.ids import as_class_names

BOX = r"(?:-?\d+(?:\.\d+)?,){4}\d{1,9}"
LINE = re.compile(rf"([^,]*?\.[A-Za-z]{{3,4}})((?:\s+{BOX})*)")


def recognize(request: Request) -> bool:
    matches = [LINE.fullmatch(line) for line in request.lines]
    return mostly(map(bool, matches)) and any(match and match[2] for match in matches)


def read(request: Request) -> Annotations:
    names: list[str] = []
    rows, lines = [], []
    for number, line in enumerate(request.files[0].text().splitlines(), 1):
        if not line.strip():
            continue
        if not (match := LINE.fullmatch(line.strip())):
            raise InputError(
                f"line {number}: expected an image, then x1,y1,x2,y2,class for each box"
            )
        rows += [[len(names), *map(float, box.split(","))] for box in match[2].split()]
        names.append(match[1])
        lines.append(number)
    values, declared = np.array(rows).reshape(-1, 6), request.class_names()
    image_of, classes = values[:, 0].astype(int), values[:, 5].astype(np.int64)
    return Annotations(
        image_of,
        classes,
        values[:, 1:5],
        file_names=names,
        photos=request.photos_beside(),
        class_names=as_class_names(declared.classes, classes[:0]) if declared else None,
        where=lambda row: f"line {lines[image_of[row]]}",
    )


FORMAT = Format("keras", "Keras YOLO list", (TRUTH,), (".txt",), recognize, read, is_one_file=True)
