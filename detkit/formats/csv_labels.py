"""CSV with a header: Open Images, Roboflow's for TensorFlow, and users' own."""

from collections.abc import Iterator, Mapping

from detkit._core.errors import InputError
from detkit._core.text import spreadsheet_text
from detkit.formats.annotations import Annotations
from detkit.formats.dataset import Dataset
from detkit.formats.format import DETECTIONS, TRUTH, Format, Request
from detkit.formats.named_columns import COLUMNS, box_layout, detection_columns, read_columns
from detkit.formats.parsing.csv_tables import (
    csv_bytes,
    find_header,
    has_header,
    places_in,
)
from detkit.tables import Detections
from detkit.tables.ids import Id

HEADER = (
    "filename",
    "width",
    "height",
    "class",
    "xmin",
    "ymin",
    "xmax",
    "ymax",
    "iscrowd",
    "difficult",
)


def _names_a_box(header: list[str]) -> bool:
    return box_layout(places_in(header, COLUMNS)) is not None


def _names_part_of_a_box(header: list[str]) -> bool:
    return len(places_in(header, COLUMNS).keys() & {"x1", "y1", "x2", "y2", "cx", "cy"}) > 1


def recognize(request: Request) -> bool:
    return not request.start.startswith(("{", "[", "<")) and has_header(
        request.start, _names_part_of_a_box
    )


def read(request: Request) -> Annotations:
    text = request.files[0].text()
    skipped = request.faults.skipped_lines.get("", ())
    tables = (find_header(text, fits, skipped) for fits in (_names_a_box, _names_part_of_a_box))
    table = next((each for each in tables if each is not None), None)
    if table is None:
        raise InputError(
            "no header names the box: xmin, ymin, xmax, ymax; or x, y, w, h; or cx, cy, w, h"
        )
    return read_columns(
        table, request.is_truth, request.class_field, request.split, request.remarks
    )


def write_truth(data: Dataset) -> Iterator[tuple[str, bytes]]:
    truth, names = data.truth, list(map(spreadsheet_text, data.distinct_names()))
    data.refuse_repeats(data.file_names, "would become one, as CSV knows an image by its name")
    corners = [
        [int(each) if each.is_integer() else each for each in box] for box in truth.xyxy.tolist()
    ]
    lines: list[list[object]] = [list(HEADER)]
    for name, (height, width), rows in zip(
        data.file_names, data.shapes, data.by_image(), strict=True
    ):
        objects: list[list[object]] = [
            [
                names[data.class_of[row]],
                *corners[row],
                int(truth.crowd[row]),
                int(truth.ignore[row]),
            ]
            for row in rows.tolist()
        ]
        lines += ([spreadsheet_text(name), width, height, *each] for each in objects or [[""] * 7])
    yield "", "\ufeff".encode() + csv_bytes(lines)  # spreadsheets need the mark to read accents


def write_detections(found: Detections, file_names: Mapping[Id, str]) -> Iterator[bytes]:
    columns = detection_columns(found, file_names)
    for name, values in columns.items():
        columns[name] = (
            list(map(spreadsheet_text, values)) if values and isinstance(values[0], str) else values
        )
    yield csv_bytes([list(columns)])
    yield csv_bytes(zip(*columns.values(), strict=True))


FORMAT = Format(
    "csv",
    "CSV",
    (TRUTH, DETECTIONS),
    (".csv", ".tsv"),
    recognize,
    read,
    is_one_file=True,
    write_truth=write_truth,
    write_detections=write_detections,
    holds=frozenset({"crowds", "difficult marks"}),
)
