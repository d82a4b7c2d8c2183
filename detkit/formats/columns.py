"""Tables with named columns: CSV files, data frames and dicts of columns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from detkit._core.arrays import Array, as_array, as_floats, check_finite
from detkit._core.errors import InputError
from detkit.formats.csv_tables import CsvTable, places_in, read_csv
from detkit.formats.labels import Labels, as_classes, as_size
from detkit.formats.markup import TRUE_WORDS
from detkit.geometry.boxes import LARGEST_FRACTION
from detkit.tables.image_names import image_keys

COLUMNS = {
    "image": (
        "filename",
        "file",
        "image",
        "imagename",
        "imagepath",
        "path",
        "imageid",
        "frame",
        "img",
    ),
    "class": (
        "class",
        "classname",
        "label",
        "labelname",
        "category",
        "categoryname",
        "name",
        "categoryid",
        "classid",
        "cls",
        "classes",
        "labels",
    ),
    "score": ("score", "confidence", "conf", "probability", "prob", "scores"),
    "x1": ("xmin", "x1", "left", "xtl", "x", "bboxx", "bboxleft"),
    "y1": ("ymin", "y1", "top", "ytl", "y", "bboxy", "bboxtop"),
    "x2": ("xmax", "x2", "right", "xbr"),
    "y2": ("ymax", "y2", "bottom", "ybr"),
    "cx": ("cx", "xc", "xcenter", "xcentre", "centerx", "centrex"),
    "cy": ("cy", "yc", "ycenter", "ycentre", "centery", "centrey"),
    "w": ("bboxwidth", "boxwidth", "bboxw", "w", "width"),
    "h": ("bboxheight", "boxheight", "bboxh", "h", "height"),
    "image width": ("imagewidth", "imgwidth", "width"),
    "image height": ("imageheight", "imgheight", "height"),
    "crowd": ("iscrowd", "isgroupof", "crowd"),
    "ignore": ("difficult", "ignore"),
}
OPTIONAL = COLUMNS.keys() - {"image", "class"}
BOX_COLUMNS = {
    "xyxy": ("x1", "y1", "x2", "y2"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "xywh": ("x1", "y1", "w", "h"),
}


def read_csv_labels(path: Path, has_scores: bool) -> Labels:
    """A row with an image and nothing else lists an image without objects."""
    whole = read_csv(path, COLUMNS, OPTIONAL)
    box_format = _box_format(whole.places)
    box_places = [whole.places[name] for name in (*BOX_COLUMNS[box_format], "class")]
    is_object = [
        any(row[place].strip() for place in box_places if place < len(row)) for _, row in whole.rows
    ]
    table = CsvTable(
        [row for row, flag in zip(whole.rows, is_object, strict=True) if flag],
        whole.places,
        whole.header,
    )
    labels = _on_images("CSV", whole.texts("image"), np.array(is_object, bool))
    labels.where = lambda row: f"line {table.rows[row][0]}"
    labels.classes, labels.box_format = as_classes(table.texts("class")), box_format
    labels.boxes = np.column_stack([table.numbers(name) for name in BOX_COLUMNS[box_format]])
    if has_scores:
        labels.scores = table.numbers(_score_column(table.places))
    else:
        labels.crowd, labels.ignore = (_flags(table, name) for name in ("crowd", "ignore"))
    is_open_images = whole.header[whole.places["class"]].strip().lower() == "labelname"
    labels.normalized = bool(
        labels.boxes.size
        and labels.boxes.max() <= LARGEST_FRACTION
        and (is_open_images or not has_scores)
    )
    if _has_image_sizes(whole.places, box_format):
        sizes = zip(
            whole.texts("image"),
            whole.numbers("image height"),
            whole.numbers("image width"),
            strict=True,
        )
        labels.shapes = [as_size(*size) for size in {name: size for name, *size in sizes}.values()]
    return labels


def _flags(table: CsvTable, column: str) -> list[bool] | None:
    if column not in table.places:
        return None
    cells = [
        cell.lower().removesuffix(".0").replace("-1", "0")
        for cell in table.texts(column, may_be_empty=True)
    ]
    for (line, _), cell in zip(table.rows, cells, strict=True):
        if cell not in TRUE_WORDS:
            raise InputError(f"line {line}, {column}: expected 0 or 1, got {cell!r}")
    return [TRUE_WORDS[cell] for cell in cells]


def labels_of_columns(frame: Any) -> Labels:
    """Detections from anything that gives a column by its name."""
    headings = list(frame.keys() if isinstance(frame, Mapping) else frame.columns)
    places = places_in([str(heading) for heading in headings], COLUMNS)
    if missing := [name for name in COLUMNS if name not in OPTIONAL and name not in places]:
        raise InputError(f"expected a column for: {', '.join(missing)}; there are {headings}")
    box_format = _box_format(places)
    needed = ("image", "class", _score_column(places), *BOX_COLUMNS[box_format])
    images, classes, *numbers = (as_array(frame[headings[places[name]]], name) for name in needed)
    if len({np.shape(column) for column in (images, classes, *numbers)}) > 1 or images.ndim != 1:
        raise InputError("the columns must be flat, and of one length")
    labels = _on_images(
        "columns",
        [str(each).removesuffix(".0") for each in images.tolist()],
        np.ones(len(images), bool),
    )
    labels.classes = as_classes([str(each) for each in classes.tolist()])
    labels.box_format = box_format
    labels.scores = as_floats(numbers[0], "score")
    labels.boxes = np.column_stack([as_floats(each, "box") for each in numbers[1:]])
    check_finite(labels.scores, "score")
    return labels


def _on_images(kind: str, names: list[str], is_object: Array) -> Labels:
    places: dict[str, int] = {}
    image_of = np.array([places.setdefault(name, len(places)) for name in names], int)
    return Labels(
        kind,
        image_keys(list(places)),
        list(places),
        image_of=image_of[is_object],
        is_format_fixed=False,
    )


def _box_format(places: Mapping[str, int]) -> str:
    for box_format, names in BOX_COLUMNS.items():
        if all(name in places for name in names):
            return box_format
    raise InputError(
        "expected columns for the box: xmin, ymin, xmax, ymax; or x, y, w, h; or cx, cy, w, h"
    )


def _score_column(places: Mapping[str, int]) -> str:
    if "score" not in places:
        raise InputError("detections need a column for the score")
    return "score"


def _has_image_sizes(places: Mapping[str, int], box_format: str) -> bool:
    """`width` and `height` are the image's, unless the box needs them."""
    of_box = {places[name] for name in BOX_COLUMNS[box_format]}
    return all(
        name in places and places[name] not in of_box for name in ("image width", "image height")
    )
