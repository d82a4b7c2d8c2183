"""PASCAL VOC and ImageNet XML, CVAT's XML, and LabelMe's JSON."""

import math
import re
from collections import Counter
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import msgspec
import numpy as np

from detkit._core.errors import InputError, blaming, counted
from detkit.formats.json_records import read_json
from detkit.formats.labels import Labels, Outline, as_size, ellipse, enclosing, rectangle
from detkit.formats.numbers import number
from detkit.formats.sources import File
from detkit.geometry.polygons import rectangles
from detkit.tables.image_names import image_keys, stem_of

MAX_DEPTH = 1000
CAPITAL_TAG = re.compile(rb"</[a-z]*[A-Z]")
VOC_CORNERS = ("xmin", "ymin", "xmax", "ymax")
TRUE_WORDS = {
    "1": True,
    "true": True,
    "yes": True,
    "0": False,
    "false": False,
    "no": False,
    "": False,
    "unspecified": False,
}


def parse_xml(content: bytes) -> Element:
    if b"<!ENTITY" in content or b"\0" in content[:4]:
        raise InputError("XML must be UTF-8 or the like, and must declare no entities")
    if (
        len(content) > 3 * MAX_DEPTH
        and content.count(b"<") > MAX_DEPTH
        and _depth(content) > MAX_DEPTH
    ):
        raise InputError(f"the XML is nested more than {MAX_DEPTH} deep")
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"not valid XML in UTF-8: {error}") from None
    if CAPITAL_TAG.search(content):
        for element in root.iter():
            element.tag = element.tag.lower()
    return root


def _depth(content: bytes) -> int:
    text = np.frombuffer(content, np.uint8)
    after, before = text[1:][text[:-1] == ord("<")], np.flatnonzero(text[1:] == ord(">"))
    steps = np.where(after == ord("/"), -1, ~np.isin(after, list(b"?!")))
    is_empty_tag = before[text[before] == ord("/")]
    tags = np.searchsorted(np.flatnonzero(text[:-1] == ord("<")), is_empty_tag) - 1
    steps[tags[tags >= 0]] = 0
    return int(np.cumsum(steps).max(initial=0))


def read_voc(files: list[File]) -> Labels:
    """An image goes by its XML file's name: the `filename` inside is often out of date."""
    labels = Labels("VOC XML", [file.stem for file in files], [], [], ignore=[])
    shapes, names, places = [], [], []
    for image, file in enumerate(files):
        with blaming(file.name):
            root = parse_xml(file.read())
            if root.tag != "annotation":
                raise InputError(f"expected <annotation>, not <{root.tag}>")
            name, size = (root.findtext("filename") or "").strip(), root.find("size")
            names.append(name if stem_of(name) == file.stem else file.stem)
            sides = [] if size is None else [size.findtext(side) for side in ("height", "width")]
            shapes.append(
                as_size(*(number(side, "size") for side in sides))
                if sides and all(sides)
                else (0, 0)
            )
            for index, element in enumerate(root.findall("object")):  # a <part> is no object
                try:
                    _add_voc_object(labels, element)
                except InputError as error:
                    raise InputError(f"object {index}, {error}") from None
                labels.image_of.append(image)
                places.append(index)
    labels.file_names, labels.shapes = names, shapes
    labels.where = lambda row: f"{files[labels.image_of[row]].name}: object {places[row]}"
    return labels


def _add_voc_object(labels: Labels, element: Element) -> None:
    name, box = (element.findtext("name") or "").strip(), element.find("bndbox")
    if not name or box is None:
        raise InputError(f"{'bndbox' if name else 'name'}: it is missing")
    difficult = (element.findtext("difficult") or "").strip().lower()
    if difficult not in TRUE_WORDS:
        raise InputError(f"difficult: expected 0 or 1, got {difficult!r}")
    labels.classes.append(name)
    labels.boxes.append([number(box.findtext(corner), corner) for corner in VOC_CORNERS])
    assert labels.ignore is not None
    labels.ignore.append(TRUE_WORDS[difficult])


class _Drawing:
    """Collects the shapes of a drawing tool. Lines and points have no area, and are no objects."""

    def __init__(self, kind: str) -> None:
        self.labels = Labels(kind)
        self.outlines: list[Outline] = []
        self.skipped: Counter[str] = Counter()
        self.has_bitmaps = False

    def add(self, image: int, label: str, outline: Outline) -> None:
        self.labels.image_of.append(image)
        self.labels.classes.append(label)
        self.labels.boxes.append(enclosing([value for polygon in outline for value in polygon]))
        self.outlines.append(outline)

    def finished(self) -> Labels:
        self.labels.outlines = None if self.has_bitmaps else self.outlines
        if self.outlines and all(len(each) == 1 and len(each[0]) == 8 for each in self.outlines):
            self.labels.polygons = np.reshape(self.outlines, (-1, 4, 2))
        if self.skipped:
            kinds = ", ".join(counted(count, kind) for kind, count in self.skipped.items())
            self.labels.warnings.append(f"Left out, as they enclose nothing: {kinds}.")
        return self.labels


def read_cvat(root: Element) -> Labels:
    if root.find("track") is not None:
        raise InputError("this is CVAT's format for video: export 'CVAT for images' instead")
    drawing, images, shapes = _Drawing("CVAT XML"), root.findall("image"), []
    for index, image in enumerate(images):
        with blaming(f"image {image.get('name')!r}"):
            shapes.append(
                as_size(*(number(image.get(side, "0"), side) for side in ("height", "width")))
            )
            for element in image:
                if (polygon := _cvat_polygon(element)) is None:
                    drawing.skipped[element.tag] += 1
                elif not (label := element.get("label")):
                    raise InputError(f"{element.tag}, label: it is missing")
                else:
                    drawing.add(index, label, [polygon])
                    drawing.has_bitmaps |= element.tag == "mask"
    labels = drawing.finished()
    labels.file_names = [image.get("name") or image.get("id") or "" for image in images]
    labels.images, labels.shapes = image_keys(labels.file_names), shapes
    listed = (each.text or "" for each in root.iterfind("meta/*/labels/label/name"))
    labels.class_names = {name: name for name in [*listed, *labels.classes]}
    return labels


def _cvat_polygon(element: Element) -> list[float] | None:
    def numbers(*names: str) -> list[float]:
        return [number(element.get(name), f"{element.tag}, {name}") for name in names]

    angle = math.radians(number(element.get("rotation", "0"), "rotation"))
    if element.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        turned = np.array([[(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, angle]])
        return rectangles(turned).ravel().tolist() if angle else rectangle(x1, y1, x2, y2)
    if element.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return ellipse(x, y, across, down, angle)
    if element.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return rectangle(left, top, left + width, top + height)
    if element.tag != "polygon":
        return None
    points = [
        number(text, "polygon, points")
        for text in element.get("points", "").replace(";", ",").split(",")
    ]
    if len(points) % 2:
        raise InputError("polygon, points: expected pairs of numbers")
    return points


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None


class _Page(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_height: float | None = None
    image_width: float | None = None


def read_labelme(files: list[File]) -> Labels:
    """Shapes of one label and group are one object."""
    drawing, shapes, names = _Drawing("LabelMe"), [], []
    for image, file in enumerate(files):
        with blaming(file.name):
            page = read_json(file.read(), _Page)
            shapes.append(as_size(page.image_height or 0, page.image_width or 0))
            names.append(
                page.image_path if stem_of(page.image_path or "") == file.stem else file.stem
            )
            objects: dict[Any, Outline] = {}
            for index, shape in enumerate(page.shapes):
                if polygon := _labelme_polygon(shape, index):
                    key = (
                        (shape.label, index, None)
                        if shape.group_id is None
                        else (shape.label, None, shape.group_id)
                    )
                    objects.setdefault(key, []).append(polygon)
                    drawing.has_bitmaps |= shape.shape_type == "mask"
                else:
                    drawing.skipped[str(shape.shape_type)] += 1
        for (label, *_), outline in objects.items():
            drawing.add(image, label, outline)
    labels = drawing.finished()
    labels.images, labels.shapes, labels.file_names = [file.stem for file in files], shapes, names
    return labels


def _labelme_polygon(shape: _Shape, index: int) -> list[float] | None:
    flat = [value for point in shape.points for value in point]
    if shape.shape_type in ("line", "linestrip", "point", "points"):
        return None
    if len(flat) < 4 or not all(abs(value) < 1e9 for value in flat):
        raise InputError(f"shapes record {index}, points: expected two or more finite points")
    if shape.shape_type in ("rectangle", "mask"):  # drawn from any corner
        return rectangle(*enclosing(flat))
    if shape.shape_type == "circle":
        radius = math.dist(shape.points[0], shape.points[1])
        return ellipse(flat[0], flat[1], radius, radius)
    return flat
