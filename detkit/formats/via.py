"""The VGG Image Annotator, versions 1 and 2: an export as JSON or CSV, or a project."""

from typing import Any

import msgspec

from detkit._core.errors import InputError, a_few, blaming, option
from detkit.formats.annotations import Annotations
from detkit.formats.drawing import Drawing, ellipse, rectangle
from detkit.formats.format import TRUTH, Format, Request
from detkit.formats.named_columns import CLASS_HEADINGS
from detkit.formats.parsing.csv_tables import heading_key, read_csv
from detkit.formats.parsing.json_documents import as_kind, parse_json
from detkit.formats.sources import Entry

CSV_COLUMNS = {
    "file": ("filename",),
    "shape": ("regionshapeattributes",),
    "attributes": ("regionattributes",),
}
ONE_CLASS = "object"


class Shape(msgspec.Struct):
    name: str
    x: float = float("nan")
    y: float = float("nan")
    width: float = float("nan")
    height: float = float("nan")
    cx: float = float("nan")
    cy: float = float("nan")
    r: float = float("nan")
    rx: float = float("nan")
    ry: float = float("nan")
    theta: float = 0
    all_points_x: list[float] = []
    all_points_y: list[float] = []


class Region(msgspec.Struct):
    shape_attributes: Shape
    region_attributes: dict[str, Any] = {}


class Page(msgspec.Struct):
    filename: str
    regions: list[Region] | dict[str, Region] = []


def recognize(request: Request) -> bool:
    is_json = request.has_keys("filename", "regions") or request.has_keys("_via_settings")
    return is_json or "region_shape_attributes" in request.start[:1000].lower()


def read(request: Request) -> Annotations:
    pages = [page for file in request.files for page in _pages(file)]
    regions = [
        list(each.regions.values()) if isinstance(each.regions, dict) else each.regions
        for each in pages
    ]
    field, drawing = _class_field([each for own in regions for each in own], request), Drawing()
    for page, own in zip(pages, regions, strict=True):
        drawing.add_image(page.filename)
        with blaming(f"image {page.filename!r}"):
            for region in own:
                if (polygon := _polygon(region.shape_attributes)) is None:
                    drawing.skip(region.shape_attributes.name)
                else:
                    drawing.add(ONE_CLASS if field is None else _label(region, field), polygon)
    return drawing.finished(photos=request.photos_beside())


def _pages(file: Entry) -> list[Page]:
    if file.text().lstrip().startswith(("{", "[")):
        document = parse_json(file.read(), dict[str, Any] | list[Any])
        pages = (
            document.get("_via_img_metadata", document) if isinstance(document, dict) else document
        )
        return as_kind(list(pages.values()) if isinstance(pages, dict) else pages, list[Page])  # type: ignore[no-any-return]
    table, by_name = read_csv(file, CSV_COLUMNS), dict[str, list[Region]]()
    for row, (name, shape, attributes) in enumerate(
        zip(*map(table.texts, CSV_COLUMNS), strict=True)
    ):
        with blaming(table.where(row)):
            own = by_name.setdefault(name, [])
            if shape != "{}":
                own.append(
                    Region(parse_json(shape.encode(), Shape), parse_json(attributes.encode(), dict))
                )
    return [Page(name, regions) for name, regions in by_name.items()]


def _class_field(regions: list[Region], request: Request) -> str | None:
    """Users name the attributes themselves. Without any, all regions are of one class."""
    fields = list(
        dict.fromkeys(
            key
            for each in regions
            for key, value in each.region_attributes.items()
            if value not in ("", {})
        )
    )
    if request.class_field is not None:
        usual = [key for key in fields if key == request.class_field]
    else:
        usual = (
            fields
            if len(fields) < 2
            else [key for key in fields if heading_key(key) in CLASS_HEADINGS]
        )
    if len(usual) != 1 and (fields or request.class_field):
        raise InputError(
            f"its regions have the attributes {a_few(fields)}: say which is the class with "
            f"{option('class_field')}"
        )
    request.remarks.append(f"classes from {usual[0]!r}" if usual else "one class")
    return usual[0] if usual else None


def _label(region: Region, field: str) -> str:
    value = region.region_attributes.get(field, "")
    if isinstance(value, dict):  # check boxes
        if len(ticked := [key for key, is_ticked in value.items() if is_ticked]) != 1:
            raise InputError(f"a region must have one {field!r}, and has {ticked}")
        return str(ticked[0])
    return "" if value is None else str(value)


def _polygon(shape: Shape) -> list[float] | None:
    if shape.name == "rect":
        return rectangle(shape.x, shape.y, shape.x + shape.width, shape.y + shape.height)
    if shape.name == "circle":
        return ellipse(shape.cx, shape.cy, shape.r, shape.r)
    if shape.name == "ellipse":
        return ellipse(shape.cx, shape.cy, shape.rx, shape.ry, shape.theta)
    if shape.name != "polygon":
        return None
    if len(shape.all_points_x) != len(shape.all_points_y):
        raise InputError("a polygon's all_points_x and all_points_y differ in length")
    return [
        value
        for point in zip(shape.all_points_x, shape.all_points_y, strict=True)
        for value in point
    ]


FORMAT = Format("via", "VIA", (TRUTH,), (".json", ".csv"), recognize, read)
