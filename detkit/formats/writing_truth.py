"""Write ground truth as COCO, YOLO, VOC or CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec
import numpy as np

from detkit._core.arrays import Array, is_text
from detkit._core.collector import paused_collector
from detkit._core.errors import InputError, a_few, blaming, check_choice
from detkit._core.files import PathLike, atomic_write, check_output
from detkit.formats.coco_records import SHAPE_KEYS
from detkit.formats.coco_results import shape_fields
from detkit.formats.csv_tables import as_text_cell
from detkit.formats.markup import VOC_CORNERS
from detkit.geometry.boxes import box_areas, convert_boxes
from detkit.tables import GroundTruth
from detkit.tables.class_names import names_of
from detkit.tables.ids import common_spelling, find_ids
from detkit.tables.image_names import stem_of

HOLDS = {
    "coco": {
        "crowds",
        "difficult marks",
        "masks",
        "keypoints",
        "oriented boxes",
        "areas",
        "class ids",
    },
    "yolo": {"keypoints", "oriented boxes"},
    "voc": {"difficult marks"},
    "csv": {"crowds", "difficult marks"},
}
Files = Iterator[tuple[str, bytes]]


@paused_collector()
def write_truth(
    truth: GroundTruth,
    path: PathLike,
    format: str | None = None,
    *,
    overwrite: bool = False,
) -> list[str]:
    """Write "coco" or "csv" to a file, or "yolo" or "voc" to a folder; a suffix can stand for the
    format. Gives a sentence for each thing that the format cannot hold. What the table was
    read from is never written."""
    target = Path(path)
    format = (format or {".json": "coco", ".csv": "csv"}.get(target.suffix.lower(), "")).lower()
    check_choice("the format (--to)", format, HOLDS)
    if truth.is_normalized and format != "yolo":
        raise InputError(f"{format} holds pixels, so the images' sizes are needed (--image-sizes)")
    data = _Data(truth)
    files = dict(WRITERS[format](data))  # all is made before anything is written
    with blaming(path):
        is_taken = any(target.iterdir()) if target.is_dir() else target.exists()
        if is_taken and not overwrite:
            raise InputError("it exists already: to write over it, pass --force (overwrite=True)")
        paths = [target / name if name else target for name in files]
        home = target.resolve()
        for each in paths:
            real = each.resolve()
            if not real.is_relative_to(home):
                raise InputError(f"{each} is a link that leads out of the target")
            if any(real.is_relative_to(source) for source in truth.origin.inputs):
                raise InputError("it is, or lies in, the source: write somewhere else")
        _refuse_leftovers(paths, target)
        for folder in sorted({each.parent for each in paths if each != target}):
            folder.mkdir(parents=True, exist_ok=True)
    for each in paths:
        check_output(each)
    for each, content in zip(paths, files.values(), strict=True):
        with atomic_write(each) as file:
            file.write(content)
    return [
        f"{format.upper()} cannot hold the {what}."
        for what in data.extras()
        if what not in HOLDS[format]
    ] + data.notes


def _refuse_leftovers(paths: list[Path], target: Path) -> None:
    """Older labels would be read as part of the new data set, and under its class names."""
    kinds = {(each.parent, each.suffix) for each in paths if each != target}
    present = {each for folder, suffix in kinds for each in folder.glob(f"*{suffix}")}
    if leftovers := sorted(each.name for each in present.difference(paths)):
        raise InputError(f"it holds other labels, {a_few(leftovers)}: move them away first")


class _Data:
    """A table with its images and classes listed, and every row's place in both lists."""

    def __init__(self, truth: GroundTruth) -> None:
        self.notes: list[str] = []
        self.images = (
            np.unique(truth.image_ids) if truth.all_image_ids is None else truth.all_image_ids
        )
        self.truth, self.shapes = truth, truth.shapes_of(self.images).tolist()
        given = [""] * len(self.images) if truth.image_names is None else truth.image_names.tolist()
        self.file_names = [
            name or str(key) for key, name in zip(self.images.tolist(), given, strict=True)
        ]
        self.classes = np.union1d(
            *common_spelling([np.array(list(truth.class_names or ())), truth.classes], "classes")
        )
        self.names = list(names_of(self.classes, truth.class_names or {}).values())
        self.image_of = find_ids(truth.image_ids, self.images, "images")
        self.class_of = find_ids(truth.classes, self.classes, "classes")

    def extras(self) -> list[str]:
        truth = self.truth
        has = {
            "crowds": truth.crowd.any(),
            "difficult marks": truth.ignore.any(),
            "masks": truth.masks is not None,
            "keypoints": truth.keypoints is not None,
            "oriented boxes": truth.polygons is not None,
            "areas": truth.areas is not None
            and not np.allclose(truth.areas, box_areas(truth.xywh)),
            "class ids": not is_text(self.classes)
            and self.classes.tolist() != list(range(len(self.classes))),
            "lists of absent classes": truth.absent_classes is not None,
        }
        return [what for what, present in has.items() if present]

    def by_image(self) -> list[Array]:
        order = np.argsort(self.image_of, kind="stable")
        return np.split(order, np.searchsorted(self.image_of[order], range(1, len(self.images))))[
            : len(self.images)
        ]

    def stems(self) -> list[str]:
        """Names that are safe for a file: they have no folder, and differ in more than case."""
        stems = [
            re.sub(r'^\.|[\x00-\x1f<>:"|?*]', "_", stem_of(name)) or "_" for name in self.file_names
        ]
        seen: dict[str, str] = {}
        for stem, name in zip(stems, self.file_names, strict=True):
            if stem.casefold() in seen:
                raise InputError(
                    f"images {seen[stem.casefold()]!r} and {name!r} would share one file"
                )
            seen[stem.casefold()] = name
        return stems

    def distinct_names(self) -> list[str]:
        """For formats that know a class only by its name."""
        if len(set(self.names)) == len(self.names):
            return self.names
        self.notes.append("Classes that share a name have their id added to it.")
        return [
            f"{name} ({key})" if self.names.count(name) > 1 else name
            for key, name in zip(self.classes.tolist(), self.names, strict=True)
        ]


def _coco(data: _Data) -> Files:
    truth = data.truth
    image_ids, class_ids = (
        list(range(1, len(ids) + 1)) if is_text(ids) else ids.tolist()
        for ids in (data.images, data.classes)
    )
    boxes, shapes = truth.xywh, shape_fields(truth)
    areas = box_areas(boxes) if truth.areas is None else truth.areas
    columns = data.image_of, data.class_of, boxes, areas, truth.crowd.astype(int)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    annotations = [
        {
            "id": row + 1,
            "image_id": image_ids[image],
            "category_id": class_ids[label],
            "bbox": box,
            "area": area,
            "iscrowd": crowd,
        }
        for row, (image, label, box, area, crowd) in enumerate(rows)
    ]
    for row in np.flatnonzero(truth.ignore):
        annotations[row]["ignore"] = 1
    for name, values in shapes.items():
        for annotation, value in zip(annotations, values, strict=True):
            annotation[SHAPE_KEYS[name]] = value
            if name == "keypoints":
                annotation["num_keypoints"] = sum(each > 0 for each in value[2::3])
    images = [
        {"id": key, "file_name": name} | ({"height": height, "width": width} if height else {})
        for key, name, (height, width) in zip(image_ids, data.file_names, data.shapes, strict=True)
    ]
    categories = [
        {"id": key, "name": name} for key, name in zip(class_ids, data.names, strict=True)
    ]
    yield (
        "",
        msgspec.json.encode(
            {"info": {}, "images": images, "categories": categories, "annotations": annotations}
        ),
    )


def _yolo(data: _Data) -> Files:
    import yaml

    truth = data.truth
    sizes = (
        np.ones((len(truth), 2))
        if truth.is_normalized
        else truth.shapes_of(truth.image_ids)[:, ::-1]
    )
    if not sizes.all():
        raise InputError("YOLO holds fractions, so the images' sizes are needed (--image-sizes)")
    boxes = truth.xywh
    values = convert_boxes(boxes, "xywh", "cxcywh") / np.tile(sizes, 2)
    settings: dict[str, Any] = {
        "train": "images",
        "val": "images",
        "names": dict(enumerate(data.names)),
    }
    if truth.keypoints is not None:
        points = truth.keypoints / np.pad(sizes, [(0, 0), (0, 1)], constant_values=1)[:, None]
        values, settings["kpt_shape"] = (
            np.hstack([values, points.reshape(len(truth), -1)]),
            list(points.shape[1:]),
        )
    elif truth.polygons is not None:
        values = (truth.polygons / sizes[:, None]).reshape(len(truth), -1)
    if truth.crowd.any():
        data.notes.append("Crowds are left out, as Ultralytics' own converter does.")
    for stem, rows in zip(data.stems(), data.by_image(), strict=True):
        lines = (
            " ".join(
                [
                    str(data.class_of[row]),
                    *(f"{each:.12f}".rstrip("0").rstrip(".") or "0" for each in values[row]),
                ]
            )
            for row in rows[~truth.crowd[rows]]
        )
        yield f"labels/{stem}.txt", "".join(f"{line}\n" for line in lines).encode()
    yield "data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).encode()


def _voc(data: _Data) -> Files:
    def add(parent: ElementTree.Element, **texts: object) -> ElementTree.Element:
        for tag, text in texts.items():
            ElementTree.SubElement(parent, tag).text = re.sub(r"[\x00-\x1f]", " ", str(text))
        return parent

    truth, names, corners = data.truth, data.distinct_names(), data.truth.xyxy.tolist()
    if truth.crowd.any():
        data.notes.append("Crowds are marked difficult.")
    for stem, name, (height, width), rows in zip(
        data.stems(), data.file_names, data.shapes, data.by_image(), strict=True
    ):
        root = add(ElementTree.Element("annotation"), filename=name)
        add(ElementTree.SubElement(root, "size"), width=width, height=height, depth=3)
        for row in rows:
            element = add(
                ElementTree.SubElement(root, "object"),
                name=names[data.class_of[row]],
                difficult=int(truth.ignore[row] | truth.crowd[row]),
            )
            add(
                ElementTree.SubElement(element, "bndbox"),
                **dict(zip(VOC_CORNERS, map(_short, corners[row]), strict=True)),
            )
        ElementTree.indent(root)
        yield f"{stem}.xml", ElementTree.tostring(root, "utf-8") + b"\n"


def _csv(data: _Data) -> Files:
    truth = data.truth
    names = data.distinct_names()
    corners = data.truth.xyxy.tolist()
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["filename", "width", "height", "class", *VOC_CORNERS, "iscrowd", "difficult"])
    for name, (height, width), rows in zip(
        data.file_names, data.shapes, data.by_image(), strict=True
    ):
        objects = [
            [
                as_text_cell(names[data.class_of[row]]),
                *map(_short, corners[row]),
                int(truth.crowd[row]),
                int(truth.ignore[row]),
            ]
            for row in rows
        ]
        writer.writerows(
            [as_text_cell(name), width, height, *each] for each in objects or [[""] * 7]
        )
    yield "", text.getvalue().encode("utf-8-sig")  # spreadsheets need the mark to read accents


def _short(value: float) -> float:
    return int(value) if value.is_integer() else value


WRITERS: dict[str, Callable[[_Data], Files]] = {
    "coco": _coco,
    "yolo": _yolo,
    "voc": _voc,
    "csv": _csv,
}
