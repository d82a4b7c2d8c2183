"""PASCAL VOC and ImageNet: an XML file for each image."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from detkit._core.errors import InputError, a_few, blaming
from detkit.formats.annotations import Annotations, as_names, as_size
from detkit.formats.dataset import Dataset
from detkit.formats.format import TRUTH, Format, Request
from detkit.formats.parsing.numbers import as_flag, number
from detkit.formats.parsing.xml import parse_xml
from detkit.formats.sidecars.image_lists import names_in
from detkit.formats.splits import split_in
from detkit.tables.image_names import stem_of

CORNERS = ("xmin", "ymin", "xmax", "ymax")
NOT_IN_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def recognize(request: Request) -> bool:
    return request.root_tag == "annotation"


def read(request: Request) -> Annotations:
    """An image goes by its XML file's name: the `filename` inside is often out of date."""
    _keep_image_set(request)
    files, names, shapes = request.files, request.image_names(), []
    objects: list[tuple[Any, ...]] = []
    for image, file in enumerate(files):
        with blaming(file.name):
            root = parse_xml(file.read())
            if root.tag != "annotation":
                raise InputError(f"expected <annotation>, not <{root.tag}>")
            stated, size = (root.findtext("filename") or "").strip(), root.find("size")
            if stated != file.stem and stem_of(stated) == file.stem:
                names[image] += (
                    stated[stated.rfind(".") :] if not stated.endswith(file.stem) else ""
                )
            sides = [] if size is None else [size.findtext(side) for side in ("height", "width")]
            is_known = sides and all(side and side.strip() for side in sides)
            shapes.append(
                as_size(*(number(side, "size") for side in sides)) if is_known else (0, 0)
            )
            for index, element in enumerate(root.iter("object")):  # a <part> is no object
                try:
                    objects.append((image, index, *_object(element)))
                except InputError as error:
                    raise InputError(f"object {index}, {error}") from None
    image_of, places, labels, boxes, flags, degrees = list(zip(*objects, strict=True)) or [()] * 6
    record = Annotations(
        image_of,
        as_names(labels),
        boxes,
        columns={"ignore": np.array(flags, bool)},
        file_names=names,
        image_shapes=shapes,
        options={"box_format": "xyxy"},
        where=lambda row: f"{files[image_of[row]].name}: object {places[row]}",
    )
    record.rotate(np.array(degrees))
    return record


def _keep_image_set(request: Request) -> None:
    """The devkit's splits are lists in ImageSets/Main, beside the folder of labels."""
    if request.split.wanted is None or request.split.is_all:
        return
    lists = (request.folder.parent / "ImageSets/Main").files()
    sets = {file.stem: file for file in lists if file.suffix == ".txt" and split_in(file.stem)}
    if not sets:
        return
    # A class has its own lists, such as cat_val.txt, which count only when named in full.
    present = [name for name in sets if "_" not in name or name == request.split.wanted] or list(
        sets
    )
    listing = sets[request.split.choose(present)[0]]
    stems = dict.fromkeys(map(stem_of, names_in(listing)))
    request.files = [file for file in request.files if file.stem in stems]
    request.consulted.append(listing)
    if missing := sorted(stems.keys() - {file.stem for file in request.files}):
        raise InputError(f"{listing.name} lists images without an XML file: {a_few(missing)}")
    if not stems:
        raise InputError(f"{listing.name} lists no image")


def _object(element: Any) -> tuple[str, tuple[float, ...], bool, float]:
    name, box = (element.findtext("name") or "").strip(), element.find("bndbox")
    if not name or box is None:
        raise InputError(f"{'bndbox' if name else 'name'}: it is missing")
    if len(element.findall("bndbox")) > 1:
        raise InputError("bndbox: there are several")
    degrees = 0.0
    if (attributes := element.find("attributes")) is not None:
        for attribute in attributes:
            if attribute.findtext("name") == "rotation":  # CVAT's
                degrees = number(attribute.findtext("value"), "rotation")
    corners = tuple(map(number, map(box.findtext, CORNERS), CORNERS))
    return name, corners, as_flag(element.findtext("difficult"), "difficult"), degrees


def write_truth(data: Dataset) -> Iterator[tuple[str, bytes]]:
    """With the tags and the whole numbers that the devkit's readers, and their copies, ask for."""
    from xml.etree import ElementTree

    def add(parent: ElementTree.Element, **texts: object) -> ElementTree.Element:
        for tag, text in texts.items():
            ElementTree.SubElement(parent, tag).text = NOT_IN_XML.sub(" ", str(text))
        return parent

    truth, names = data.truth, data.distinct_names()
    corners = truth.xyxy.round().astype(np.int64)
    if np.abs(corners - truth.xyxy).max(initial=0) > 1e-6:
        data.losses.append("Corners are rounded to whole pixels.")
    if truth.crowd.any():
        data.losses.append("Crowds are marked difficult.")
    images = zip(data.label_paths(), data.file_names, data.shapes, data.by_image(), strict=True)
    for path, name, (height, width), rows in images:
        root = add(ElementTree.Element("annotation"), folder="JPEGImages", filename=name)
        add(ElementTree.SubElement(root, "size"), width=width, height=height, depth=3)
        add(root, segmented=0)
        for row in rows.tolist():
            element = add(
                ElementTree.SubElement(root, "object"),
                name=names[data.class_of[row]],
                pose="Unspecified",
                truncated=0,
                difficult=int(truth.ignore[row] | truth.crowd[row]),
            )
            add(
                ElementTree.SubElement(element, "bndbox"),
                **dict(zip(CORNERS, corners[row], strict=True)),
            )
        ElementTree.indent(root)
        yield f"{path}.xml", ElementTree.tostring(root, "utf-8") + b"\n"


FORMAT = Format(
    "voc",
    "VOC XML",
    (TRUTH,),
    (".xml",),
    recognize,
    read,
    companion_stems=("labelmap",),
    companion_folders={"imagesets": ""},
    write_truth=write_truth,
    holds=frozenset({"difficult marks"}),
)
