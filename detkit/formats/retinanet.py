"""Keras RetinaNet's CSV, which Roboflow exports too: `image,x1,y1,x2,y2,class`, with no header."""

import re

from detkit.formats.annotations import Annotations
from detkit.formats.format import TRUTH, Format, Request, mostly
from detkit.formats.named_columns import read_columns
from detkit.formats.parsing.csv_tables import find_header

HEADER = "filename,xmin,ymin,xmax,ymax,class"
ROW = re.compile(
    r'[^,]*\.[A-Za-z]{3,4}"?(?:,{5}|(?:,\s*-?[\d.]+){4},(?:[^,]*[^\d.,][^,]*|"[^"]*"))'
)


def recognize(request: Request) -> bool:
    return mostly(bool(ROW.fullmatch(line)) for line in request.lines)


def read(request: Request) -> Annotations:
    skipped = request.faults.skipped_lines.get("", ())
    table = find_header(f"{HEADER}\n{request.files[0].text()}", bool, skipped, added=1)
    assert table is not None
    return read_columns(table, True, None, request.split, [])


FORMAT = Format(
    "retinanet",
    "RetinaNet CSV",
    (TRUTH,),
    (".csv",),
    recognize,
    read,
    is_one_file=True,
    yields_to=("csv",),
)
