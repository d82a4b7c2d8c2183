"""One split's labels as they are, faults included, which no table would hold."""

import posixpath
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from detkit._core.arrays import Array, as_ids
from detkit.checking.findings import Finding
from detkit.formats.annotations import Annotations
from detkit.formats.dataset import Dataset
from detkit.formats.faults import Place
from detkit.formats.sources import Entry, as_valid_text
from detkit.formats.stores import DISK
from detkit.geometry.boxes import convert_boxes
from detkit.geometry.ids import number_ids
from detkit.tables import GroundTruth
from detkit.tables.class_names import names_of
from detkit.tables.shapes import decoded


@dataclass
class Source:
    """The data set's files, and how findings name them."""

    root: Entry | None = None
    shown: str = ""
    """The root as the user wrote it."""

    _paths: dict[Entry, str] = field(default_factory=dict)

    def path_of(self, file: Entry) -> str:
        if file not in self._paths:
            path = file.path
            if self.root is not None and file.store is self.root.store:
                path = posixpath.join(self.shown, posixpath.relpath(path, self.root.path))
            self._paths[file] = as_valid_text(posixpath.normpath(path))
        return self._paths[file]

    def finding(self, kind: str, message: str, place: Place | str, **fields: Any) -> Finding:
        """The place must have its file, if there is one."""
        if isinstance(place, str):
            return Finding(kind, message, where=place, **fields)
        file = self.path_of(place.file) if place.file else None
        if place.unit:
            fields[place.unit.rpartition(" ")[2]] = place.number
        within = f"{place.unit} {place.number}" if place.unit else ""
        where = f"{file}: {within}" if file and within else file or within
        return Finding(kind, message, file=file, where=where, **fields)


@dataclass
class Part:
    split: str
    record: Annotations
    source: Source
    file: Entry | None = None
    """If the labels are in one file."""
    nearby: list[Entry] = field(default_factory=list)
    """Photos that may be its own, where the format does not say."""
    declares_photos: bool = False
    """Whether the data set says where its photos are, as a data.yaml does."""

    def __post_init__(self) -> None:
        record = self.record
        ids = [] if record.image_ids is None else record.image_ids.tolist()
        self.names = list(record.file_names or [""] * len(ids))
        if ids and not all(self.names):
            self.names = [name or str(key) for name, key in zip(self.names, ids, strict=True)]
        self.image_of = np.asarray(record.image_of, np.int64)
        self.shapes = np.zeros((len(self.names), 2), np.int64)
        """(height, width), 0 where unknown: as stated, or else the photo's."""
        if record.image_shapes is not None and self.names:
            self.shapes[:] = record.image_shapes
        self.photos: dict[int, Entry] = {}
        self.thumbnails: dict[int, Array] = {}
        classes = as_ids(record.classes, "classes")
        self.class_of, firsts = number_ids(classes)
        self.classes = classes[firsts]
        self.class_names = list(names_of(self.classes, record.class_names or {}).values())

    @classmethod
    def of_table(cls, truth: GroundTruth) -> "Part":
        data = Dataset(truth)
        record = Annotations(
            data.image_of,
            truth.classes,
            truth.xyxy,
            normalized=truth.is_normalized,
            polygons=truth.polygons,
            columns={"crowd": truth.crowd, "areas": truth.areas},
            file_names=data.file_names,
            image_shapes=None if truth.is_normalized else data.shapes,
            photos=[Entry(DISK, path) for path in truth.origin.photos],
            class_names=truth.class_names,
        )
        return cls("", record, Source())

    def add_image(self, photo: Entry) -> None:
        """One without labels. Its shape is added by `pad_shapes`."""
        self.photos[len(self.names)] = photo
        self.names.append(photo.name)

    def pad_shapes(self) -> None:
        self.shapes = np.pad(self.shapes, [(0, len(self.names) - len(self.shapes)), (0, 0)])

    @cached_property
    def is_sized(self) -> Array:
        """For each row, whether its image's size is known. Like `boxes`, it needs the photos."""
        is_known: Array = self.shapes.min(axis=1) > 0
        return is_known.take(self.image_of)

    @cached_property
    def limits(self) -> Array:
        """For each row, its image's width and height in the unit of `boxes`."""
        is_known = self.shapes.all(axis=1, keepdims=True)
        unknown = 1.0 if self.record.normalized else np.inf
        return np.where(is_known, self.shapes[:, ::-1], unknown).take(self.image_of, axis=0)

    @cached_property
    def in_pixels(self) -> Array:
        return self.is_sized | (not self.record.normalized)

    @cached_property
    def boxes(self) -> Array:
        """xyxy."""
        own = np.asarray(self.record.boxes, float).reshape(-1, 4)
        boxes = convert_boxes(own, self.record.box_format, "xyxy")
        return boxes * np.tile(self.limits, 2) if self.record.normalized else boxes

    @cached_property
    def corners(self) -> Array | None:
        """Of oriented boxes, in the unit of `boxes`."""
        corners: Array | None = decoded(self.record.polygons)
        is_scaled = corners is not None and self.record.normalized
        return corners * self.limits[:, None] if is_scaled else corners

    def at(self, place: Place | str, kind: str, message: str, **fields: Any) -> Finding:
        if isinstance(place, Place):
            place = place if place.file else Place(self.file, place.unit, place.number)
        elif self.file:
            fields["file"] = self.source.path_of(self.file)
            place = f"{fields['file']}: {place}"
        return self.source.finding(kind, message, place, split=self.split or None, **fields)

    def _of_image(self, image: int) -> dict[str, Any]:
        photo = self.photos.get(image)
        path = photo.path if photo and photo.store is DISK else None
        return {"image": self.names[image], "photo": path}

    def at_row(self, row: int, kind: str, message: str, **fields: Any) -> Finding:
        fields |= self._of_image(int(self.image_of[row]))
        fields |= {"class_name": self.class_names[self.class_of[row]]}
        box = tuple(self.boxes[row].tolist())
        return self.at(self.record.where(row), kind, message, box=box, **fields)

    def at_image(self, image: int, kind: str, message: str, **fields: Any) -> Finding:
        """At its labels."""
        find = self.record.image_place
        place = find(image) if find else f"image {self.names[image]!r}"
        return self.at(place, kind, message, **self._of_image(image), **fields)

    def at_photo(self, image: int, kind: str, message: str, **fields: Any) -> Finding:
        return self.at(Place(self.photos[image]), kind, message, **self._of_image(image), **fields)
