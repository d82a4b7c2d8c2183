"""pycocotools' `COCO`. A file's dicts and indexes are built only when someone asks for them."""

import copy
import os
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO as Reference

from detkit._core.errors import InputError, a_few, blaming
from detkit._core.files import PathLike, check_input
from detkit.compat.results import Record, completed
from detkit.formats.coco_truth import read_coco_truth
from detkit.formats.json_records import paused_collector, read_json
from detkit.formats.reading_detections import detections_from
from detkit.geometry.ids import number_ids
from detkit.tables import Detections, GroundTruth
from detkit.tables.ids import plain_id

INDEXES = ("anns", "imgs", "cats", "imgToAnns", "catToImgs")


def _listed(values: Any) -> Any:
    return values if np.iterable(values) and not isinstance(values, str) else [values]


class COCO:
    _content: bytes | None = None
    """The file, for as long as `dataset` has not been touched."""
    _results_of: "COCO | None" = None
    _lists: Mapping[str, list[Record]] = MappingProxyType({})

    def __init__(self, annotation_file: PathLike | None = None) -> None:
        if annotation_file is None:
            self.dataset = {}
            return
        print("loading annotations into memory...")
        started = time.perf_counter()
        self._load(annotation_file)
        print(f"Done (t={time.perf_counter() - started:0.2f}s)")
        self.createIndex()

    def _load(self, path: PathLike) -> None:
        with blaming(path):
            check_input(Path(path))
        self._name, self._content = path, Path(path).read_bytes()

    @cached_property
    def dataset(self) -> Record:
        with blaming(self._name), paused_collector():
            if self._results_of is None:
                dataset: Record = read_json(self._content or b"", dict)
            else:
                dataset = COCO._with_results(
                    self._results_of, read_json(self._content or b"", list)
                )
        self._note_lists(dataset)
        for name in ("_content", "_table", "_results_of"):
            vars(self).pop(name, None)
        return dataset

    @cached_property
    def _table(self) -> Any:
        """The untouched file as a table; None if it is not one that can be scored as it stands."""
        try:
            if self._results_of is None:
                return read_coco_truth(self._content or b"", self._name, None)
            truth = self._results_of.table()
            found = detections_from(self._content or b"", self._name)
        except InputError:
            return None
        return found if isinstance(truth, GroundTruth) else None

    def table(self) -> GroundTruth | Detections | None:
        """The fast way to this data, while nothing in it can have been changed."""
        is_untouched = self._content is not None and "dataset" not in vars(self)
        return self._table if is_untouched and not vars(self).keys() & INDEXES else None

    def createIndex(self) -> None:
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

    def _indexed(self, key: str) -> list[Record]:
        if self._content is not None:
            self.dataset  # noqa: B018 - reading the file notes its lists
        return self._lists.get(key, [])

    @cached_property
    def anns(self) -> dict[Any, Record]:
        return {each["id"]: each for each in self._indexed("annotations")}

    @cached_property
    def imgs(self) -> dict[Any, Record]:
        return {each["id"]: each for each in self._indexed("images")}

    @cached_property
    def cats(self) -> dict[Any, Record]:
        return {each["id"]: each for each in self._indexed("categories")}

    @cached_property
    def imgToAnns(self) -> defaultdict[Any, list[Record]]:
        index = defaultdict(list)
        for each in self._indexed("annotations"):
            index[each["image_id"]].append(each)
        return index

    @cached_property
    def catToImgs(self) -> defaultdict[Any, list[Any]]:
        index = defaultdict(list)
        for each in self._indexed("annotations"):
            index[each["category_id"]].append(each["image_id"])
        return index

    def getAnnIds(
        self, imgIds: Any = (), catIds: Any = (), areaRng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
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
        images, classes = set(_listed(imgIds)), _listed(catIds)
        if not images and not len(classes):
            table = self.table()
            return (
                vars(table)["all_image_ids"].tolist()
                if isinstance(table, GroundTruth)
                else list(self.imgs)
            )
        for index, category in enumerate(classes):
            having = set(self.catToImgs.get(category, ()))
            images = having if index == 0 and not images else images & having
        return list(images)

    def loadAnns(self, ids: Any = ()) -> list[Record]:
        return [self.anns[each] for each in _listed(ids)]

    def loadCats(self, ids: Any = ()) -> list[Record]:
        return [self.cats[each] for each in _listed(ids)]

    def loadImgs(self, ids: Any = ()) -> list[Record]:
        return [self.imgs[each] for each in _listed(ids)]

    def loadRes(self, resFile: Any) -> "COCO":
        """From a path, a list of dicts or an (N, 7) array. The caller's dicts are not changed."""
        print("Loading and preparing results...")
        started, results = time.perf_counter(), COCO()
        if isinstance(resFile, str | os.PathLike):
            del results.dataset
            results._load(resFile)
            # A copy of an untouched file stays as it is, whatever happens to the original.
            is_untouched = isinstance(self, COCO) and self.table() is not None
            results._results_of = copy.copy(self) if is_untouched else self
            table = results.table() if is_untouched else None
            if table is None or not set(
                table.image_ids[number_ids(table.image_ids)[1]].tolist()
            ) <= set(self.getImgIds()):
                results.dataset  # noqa: B018 - reads the dicts now, and raises what is wrong
        else:
            records = (
                self.loadNumpyAnnotations(resFile) if isinstance(resFile, np.ndarray) else resFile
            )
            results.dataset = COCO._with_results(self, records)
        print(f"DONE (t={time.perf_counter() - started:0.2f}s)")
        results.createIndex()
        return results

    def _with_results(self, records: list[Record]) -> Record:
        if not isinstance(records, list):
            raise InputError("results must be a list of dicts")
        images, records = self.dataset.get("images", []), completed(records)
        own_ids = {each["id"] for each in images}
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
        if np.ndim(data) != 2 or data.shape[1] != 7:
            raise InputError("expected rows of image_id, x, y, width, height, score, category_id")
        return [
            {"image_id": int(image), "bbox": box, "score": score, "category_id": int(category)}
            for image, *box, score, category in data.tolist()
        ]

    def annToMask(self, ann: Record) -> Any:
        return rle.decode(self.annToRLE(ann))

    # These need only the indexes above, so pycocotools' own serve.
    annToRLE = Reference.annToRLE
    showAnns = Reference.showAnns
    download = Reference.download
    info = Reference.info
