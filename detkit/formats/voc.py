"""PASCAL VOC and ImageNet: an XML file for each image."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from detkit._core.errors import InputError, a_few
from detkit.formats.annotations import Annotations, as_names, as_size
from detkit.formats.dataset import Dataset
from detkit.formats.faults import Place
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
    files, names, faults = request.files, request.image_names(), request.faults
    shapes = [(0, 0)] * len(files)
    objects: list[tuple[Any, ...]] = []
    for image, file in enumerate(files):
        with faults.guard(Place(file)):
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
            try:
                if is_known:
                    shapes[image] = as_size(*(number(side, "size") for side in sides))
            except InputError as error:
                if not faults.reads_on:
                    raise
                faults.report("size", Place(file), str(error))
            for index, element in enumerate(root.iter("object")):  # a <part> is no object
                try:
                    objects.append((image, index, *_object(element)))
                except InputError as error:
                    if not faults.reads_on:
                        raise InputError(f"object {index}, {error}") from None
                    faults.report("malformed", Place(file, "object", index), str(error))
    image_of, places, labels, boxes, flags, degrees = list(zip(*objects, strict=True)) or [()] * 6
    record = Annotations(
        image_of,
        as_names(labels),
        boxes,
        columns={"ignore": np.array(flags, bool)},
        file_names=names,
        image_shapes=shapes,
        options={"box_format": "xyxy"},
        where=lambda row: Place(files[image_of[row]], "object", places[row]),
        image_place=lambda image: Place(files[image]),
    )
    record.rotate(np.array(degrees))
    return record


def _keep_image_set(request: Request) -> None:
    """The devkit's splits are lists in ImageSets/Main, beside the folder of labels."""
    split = request.split
    if (split.wanted is None and not split.in_turn) or split.is_all:
        return
    lists = (request.folder.parent / "ImageSets/Main").files()
    sets = {file.stem: file for file in lists if file.suffix == ".txt" and split_in(file.stem)}
    if not sets:
        return
    # A class has its own lists, such as cat_val.txt, which count only when named in full.
    present = [name for name in sets if "_" not in name or name == request.split.wanted] or list(
        sets
    )
    if split.in_turn:
        if split.chosen:  # its folders divide it already
            return
        if {"train", "val"} <= set(present):  # which trainval only joins
            present = [name for name in present if name != "trainval"]
        listed = {stem_of(each) for name in present for each in names_in(sets[name])}
        unlisted = [file for file in request.files if file.stem not in listed]
        if split.choose([*present, ""] if unlisted else present) == [""]:
            request.files = unlisted
            return
    listing = sets[split.chosen[0] if split.in_turn else split.choose(present)[0]]
    stems = Counter(map(stem_of, names_in(listing)))
    for stem, count in stems.items():
        if count > 1 and request.faults.reads_on:
            request.faults.report("id", Place(listing), f"the image {stem!r} is listed twice")
    request.files = [file for file in request.files if file.stem in stems]
    request.consulted.append(listing)
    if missing := sorted(stems.keys() - {file.stem for file in request.files}):
        problem = f"{listing.name} lists images without an XML file: {a_few(missing)}"
        if not request.faults.reads_on:
            raise InputError(problem)
        request.faults.report("no-labels", Place(listing), problem)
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
