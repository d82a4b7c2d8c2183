"""pycocotools' `COCO`. A file's dicts and indexes are built only when someone asks for them."""

import copy
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any

import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO as Reference

from detkit._core.collector import paused_collector
from detkit._core.errors import InputError, a_few, blaming
from detkit._core.files import PathLike
from detkit.compat.results import Record, completed
from detkit.compat.snapshots import detections_of, records_of_rows, snapshot_of, truth_of
from detkit.formats.parsing.json_documents import parse_json
from detkit.formats.parsing.json_scanner import Text, text_of
from detkit.formats.sources import entry_of
from detkit.geometry.ids import number_ids
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import plain_id

INDEXES = ("anns", "imgs", "cats", "imgToAnns", "catToImgs")


def _listed(values: Any) -> Any:
    return values if np.iterable(values) and not isinstance(values, str) else [values]


def _content_of(path: PathLike) -> Text:
    with blaming(path):
        return text_of(entry_of(path))


def _parsed(path: PathLike, content: Text, kind: type) -> Any:
    with blaming(path):
        return parse_json(content.content(), kind)


class COCO:
    """pycocotools' `COCO`: a data set or a set of results, with its indexes.

    Args:
        annotation_file: A COCO JSON file. Without one, set `dataset` and call `createIndex`.
    """

    _parse: Callable[[], Record] | None = None
    """Makes `dataset`, for as long as that has not been touched."""
    _tabulate: Callable[[], GroundTruth | Detections] | None = None
    _lists: Mapping[str, list[Record]] = MappingProxyType({})

    def __init__(self, annotation_file: PathLike | None = None) -> None:
        if annotation_file is None:
            self.dataset = {}
            return
        print("loading annotations into memory...")
        started = time.perf_counter()
        content = _content_of(annotation_file)
        self._parse = partial(_parsed, annotation_file, content, dict)
        self._tabulate = partial(truth_of, content, annotation_file)
        print(f"Done (t={time.perf_counter() - started:0.2f}s)")
        self.createIndex()

    @cached_property
    def dataset(self) -> Record:
        """The file's content, as dicts and lists."""
        with paused_collector():
            dataset = self._parse() if self._parse else {}
        self._note_lists(dataset)
        return dataset

    @cached_property
    def _table(self) -> GroundTruth | Detections | None:
        """None if the data cannot be scored as it stands."""
        try:
            return self._tabulate() if self._tabulate else None
        except InputError:
            return None

    def table(self) -> GroundTruth | Detections | None:
        """The fast way to this data, while nothing in it can have been changed."""
        return None if vars(self).keys() & {"dataset", *INDEXES} else self._table

    def createIndex(self) -> None:
        """Build the indexes from `dataset`."""
        print("creating index...")
        for name in INDEXES:
            vars(self).pop(name, None)
        if "dataset" in vars(self):
            self._note_lists(self.dataset)
        print("index created!")

    def _note_lists(self, dataset: Record) -> None:
        """The indexes are built later, but must be of the data set as it is now."""
        self._lists = {
            key: list(dataset.get(key, ())) for key in ("annotations", "images", "categories")
        }
        for name in ("_parse", "_tabulate", "_table", "_repeated_ids"):
            vars(self).pop(name, None)

    def _indexed(self, key: str) -> list[Record]:
        if self._parse is not None and "dataset" in vars(self):
            self._note_lists(self._parse())  # until createIndex, a new data set changes no index
        elif self._parse is not None:
            self.dataset  # noqa: B018 - reading the file notes its lists
        return self._lists.get(key, [])

    def holding(self, records: list[Record]) -> "COCO":
        """A copy with these annotations, and the same images."""
        other = copy.copy(self)
        for name in INDEXES:
            vars(other).pop(name, None)
        other.dataset = {"annotations": records}
        other._note_lists(other.dataset)
        other.imgs = dict(self.imgs)
        return other

    def as_in_anns(self, records: list[Record]) -> list[Record]:
        """What `anns` now holds for each. Those that it never held, for want of an id of their
        own, stand for themselves."""
        anns, repeated = self.anns, self._repeated_ids
        try:
            return [
                anns[each["id"]]
                if "id" in each and repeated.get(each["id"], each) is each
                else each
                for each in records
            ]
        except KeyError as error:
            raise InputError(f"imgToAnns lists annotation {error}, which anns lacks") from None

    @cached_property
    def _repeated_ids(self) -> dict[Any, Record]:
        """Each id that annotations share, and the last of them, which is the one in `anns`."""
        records = self._indexed("annotations")
        counts = Counter([each.get("id") for each in records])
        if len(counts) == len(records):
            return {}
        return {each.get("id"): each for each in records if counts[each.get("id")] > 1}

    @cached_property
    def anns(self) -> dict[Any, Record]:
        """The annotations by id."""
        return {each["id"]: each for each in self._indexed("annotations") if "id" in each}

    @cached_property
    def imgs(self) -> dict[Any, Record]:
        """The images by id."""
        return {each["id"]: each for each in self._indexed("images")}

    @cached_property
    def cats(self) -> dict[Any, Record]:
        """The categories by id."""
        return {each["id"]: each for each in self._indexed("categories")}

    @cached_property
    def imgToAnns(self) -> defaultdict[Any, list[Record]]:
        """The annotations of each image, by image id."""
        index = defaultdict(list)
        for each in self._indexed("annotations"):
            index[each["image_id"]].append(each)
        return index

    @cached_property
    def catToImgs(self) -> defaultdict[Any, list[Any]]:
        """The image id of each annotation, by category id."""
        index = defaultdict(list)
        for each in self._indexed("annotations"):
            index[each["category_id"]].append(each["image_id"])
        return index

    def getAnnIds(
        self, imgIds: Any = (), catIds: Any = (), areaRng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
        """The ids of the annotations that pass all the given filters."""
        images, classes = _listed(imgIds), set(_listed(catIds))
        records = self.dataset.get("annotations", ())
        if len(images):
            records = [each for image in images for each in self.imgToAnns.get(image, ())]
        return [
            each["id"]
            for each in records
            if (not classes or each["category_id"] in classes)
            and (not len(areaRng) or areaRng[0] < each["area"] < areaRng[1])
            and (iscrowd is None or each.get("iscrowd", 0) == iscrowd)
        ]

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        """The ids of the categories that pass all the given filters."""
        wanted = {"name": _listed(catNms), "supercategory": _listed(supNms), "id": _listed(catIds)}
        wanted = {key: set(values) for key, values in wanted.items() if len(values)}
        if not wanted and isinstance(table := self.table(), GroundTruth):
            return list(table.class_names or ())
        categories = self.dataset.get("categories", ())
        return [
            each["id"]
            for each in categories
            if all(each[key] in values for key, values in wanted.items())
        ]

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> list[Any]:
        """The ids of the images, among those given, that have all the given categories."""
        images, classes = set(_listed(imgIds)), _listed(catIds)
        if not images and not len(classes):
            table = self.table()
            return (
                table.listed_images.tolist() if isinstance(table, GroundTruth) else list(self.imgs)
            )
        for index, category in enumerate(classes):
            having = set(self.catToImgs.get(category, ()))
            images = having if index == 0 and not images else images & having
        return list(images)

    def loadAnns(self, ids: Any = ()) -> list[Record]:
        """The annotations with these ids."""
        return [self.anns[each] for each in _listed(ids)]

    def loadCats(self, ids: Any = ()) -> list[Record]:
        """The categories with these ids."""
        return [self.cats[each] for each in _listed(ids)]

    def loadImgs(self, ids: Any = ()) -> list[Record]:
        """The images with these ids."""
        return [self.imgs[each] for each in _listed(ids)]

    def loadRes(self, resFile: Any) -> "COCO":
        """Results from a path, a list of dicts or an (N, 7) array. The dicts are not changed."""
        print("Loading and preparing results...")
        started, results = time.perf_counter(), COCO()
        del results.dataset
        truth = COCO._as_now(self)
        if isinstance(resFile, str | os.PathLike):
            content = _content_of(resFile)
            records: Callable[[], Any] = partial(_parsed, resFile, content, list)
            results._tabulate = partial(detections_of, content, resFile)
        elif snapshot := snapshot_of(resFile):
            results._table, records = snapshot
        elif isinstance(resFile, np.ndarray):
            records = partial(self.loadNumpyAnnotations, resFile)
        else:
            records = partial(copy.copy, resFile)
        results._parse = partial(truth._with_results, records)
        table = results.table()
        if table is None or not set(truth.getImgIds()).issuperset(
            table.image_ids[number_ids(table.image_ids)[1]].tolist()
        ):
            results.dataset  # noqa: B018 - makes the dicts now, and raises what is wrong
        print(f"DONE (t={time.perf_counter() - started:0.2f}s)")
        results.createIndex()
        return results

    def _as_now(self) -> "COCO":
        """Its images and classes, whatever happens to it later. It may be pycocotools' own."""
        if isinstance(self, COCO) and self.table() is not None:
            return copy.copy(self)
        stand_in = COCO()
        stand_in.dataset = {
            key: copy.copy(self.dataset.get(key, [])) for key in ("info", "images", "categories")
        }
        stand_in.imgs = {key: {} for key in self.getImgIds()}
        return stand_in

    def _with_results(self, read: Callable[[], Any]) -> Record:
        if not isinstance(records := read(), list):
            raise InputError("results must be a list of dicts")
        images, records = self.dataset.get("images", []), completed(records)
        own_ids = set(self.getImgIds())
        if strays := {each["image_id"] for each in records} - own_ids:
            respelled = {plain_id(each): each for each in own_ids}
            if unknown := [each for each in strays if plain_id(each) not in respelled]:
                raise InputError(
                    f"Results do not correspond to current coco set: no image {a_few(unknown)}"
                )
            for each in records:
                each["image_id"] = respelled[plain_id(each["image_id"])]
        if records and "caption" in records[0]:
            described = {each["image_id"] for each in records}
            images = [each for each in images if each["id"] in described]
        return {
            "info": dict(self.dataset.get("info") or {}),
            "images": list(images),
            "categories": [dict(each) for each in self.dataset.get("categories", ())],
            "annotations": records,
        }

    def loadNumpyAnnotations(self, data: Any) -> list[Record]:
        """Result dicts from (N, 7) rows: image id, x, y, width, height, score and category id."""
        return records_of_rows(data)

    def annToMask(self, ann: Record) -> Any:
        """An annotation's mask, as a (height, width) array of 0 and 1."""
        return rle.decode(self.annToRLE(ann))

    # These need only the indexes above, so pycocotools' own serve.
    annToRLE = Reference.annToRLE
    """An annotation's mask, as RLE."""
    showAnns = Reference.showAnns
    """Draw annotations on the current Matplotlib axes."""
    download = Reference.download
    """Download images from their "coco_url"."""
    info = Reference.info
    """Print the data set's "info"."""
