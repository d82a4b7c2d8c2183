"""pycocotools' `COCOeval`.

Left alone, it matches whole tables at once. Its per-image steps run only if one of them is
overridden, if the input is of a kind that tables do not allow, or when someone asks for what they
make: `evalImgs`, `ious`, `_gts` and `_dts`.
"""

import copy
import dataclasses
import time
from collections import defaultdict
from datetime import datetime
from typing import Any

import numpy as np
from pycocotools import mask as rle

from detkit._core.collector import paused_collector
from detkit._core.errors import InputError
from detkit.compat.accumulation import arrays_of, at_recalls, matches_of, summary_lines
from detkit.compat.params import Params, as_protocol, fits_a_protocol, limits, snapshot
from detkit.compat.results import Record
from detkit.compat.selection import (
    area_of,
    check_finite,
    frozen,
    has_hidden_keypoints,
    is_ignored,
    is_malformed,
    overrides,
    records_of,
    tables_of,
)
from detkit.evaluation.join import join
from detkit.evaluation.matches import Matches
from detkit.evaluation.matching import match_matrix, match_tables
from detkit.geometry.keypoints import oks_of_pairs

HOOKS = ("_prepare", "computeIoU", "computeOks", "evaluateImg")
DETAILS = ("_gts", "_dts", "ious", "evalImgs")


class COCOeval:
    """pycocotools' `COCOeval`. Call `evaluate`, `accumulate` and `summarize` in turn for mAP.

    Args:
        cocoGt: The ground truth, as a `COCO`.
        cocoDt: The detections, as `COCO.loadRes` gives them.
        iouType: What is compared: "segm", "bbox" or "keypoints".

    Attributes:
        params: The settings, as a `Params`. Change them before `evaluate`.
        ious: After `evaluate`, the IoUs by (image id, category id).
        evalImgs: After `evaluate`, the matches of each category, area range and image.
        eval: After `accumulate`, the arrays "precision", "recall" and "scores".
        stats: After `summarize`, the printed metrics. The first is mAP.
    """

    _matches: Matches | None = None
    _evaluated: "COCOeval | None" = None
    """A copy as of the last `evaluate`, from which the details can still be made."""

    def __init__(self, cocoGt: Any = None, cocoDt: Any = None, iouType: str = "segm") -> None:
        self.cocoGt, self.cocoDt, self.params = cocoGt, cocoDt, Params(iouType)
        self._gts: Any = defaultdict(list)
        self._dts: Any = defaultdict(list)
        self.evalImgs: Any = defaultdict(list)
        self.ious: Any = {}
        self.eval: dict[str, Any] = {}
        self._paramsEval: Any = {}
        self.stats: Any = []
        if cocoGt is not None:
            self.params.imgIds = sorted(cocoGt.getImgIds())
            self.params.catIds = sorted(cocoGt.getCatIds())

    def __getattr__(self, name: str) -> Any:
        source = self._evaluated
        if name not in DETAILS or source is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if "_gts" not in vars(source):
            source._prepare()
        if name in ("ious", "evalImgs") and "ious" not in vars(source):
            source._compare_images()
        if name == "evalImgs":
            source._match_images()
        return vars(self).setdefault(name, getattr(source, name))

    def evaluate(self) -> None:
        """Match the detections to the ground truth on each image."""
        started, params = time.perf_counter(), self.params
        print("Running per image evaluation...")
        if params.useSegm is not None:
            params.iouType = "segm" if params.useSegm == 1 else "bbox"
            print(f"useSegm (deprecated) is not None. Running {params.iouType} evaluation")
        print(f"Evaluate annotation type *{params.iouType}*")
        if self.cocoGt is None or self.cocoDt is None:
            raise InputError("evaluate needs both cocoGt and cocoDt")
        params.imgIds, params.maxDets = np.unique(params.imgIds).tolist(), sorted(params.maxDets)
        if params.useCats:
            params.catIds = np.unique(params.catIds).tolist()

        self._matches = self._evaluated = None
        if not self._match_tables():
            self._prepare()
            self._compare_images()
            self._match_images()
        self._paramsEval = snapshot(params)
        print(f"DONE (t={time.perf_counter() - started:0.2f}s).")

    def _match_tables(self) -> bool:
        """False if only the per-image steps can give pycocotools' numbers."""
        params = self.params
        if overrides(self, OWN_HOOKS) or not fits_a_protocol(params):
            return False
        with paused_collector():
            truth, found = (frozen(coco, params) for coco in (self.cocoGt, self.cocoDt))
            if has_hidden_keypoints(truth, params):
                return False
            try:
                tables = tables_of(truth, found, params)
            except InputError:
                if any(map(is_malformed, records_of(truth, params))):
                    return False
                raise
            joined = join(*tables, is_whole=False)
        self._matches, self.eval = match_tables(joined, as_protocol(params)[0]), {}
        for name in DETAILS:
            vars(self).pop(name, None)
        self._evaluated = copy.copy(self)
        vars(self._evaluated).update(params=snapshot(params), cocoGt=truth, cocoDt=found)
        return True

    def _classes(self) -> list[Any]:
        return self.params.catIds if self.params.useCats else [-1]

    def _compare_images(self) -> None:
        compare = self.computeOks if self.params.iouType == "keypoints" else self.computeIoU
        self.ious = {
            (image, key): compare(image, key)
            for image in self.params.imgIds
            for key in self._classes()
        }

    def _match_images(self) -> None:
        params = self.params
        self.evalImgs = [
            self.evaluateImg(image, key, area_range, params.maxDets[-1])
            for key in self._classes()
            for area_range in params.areaRng
            for image in params.imgIds
        ]

    def _prepare(self) -> None:
        """Group copies of the annotations by image and class."""
        iou_type, self._gts, self._dts = self.params.iouType, defaultdict(list), defaultdict(list)
        for coco, groups in ((self.cocoGt, self._gts), (self.cocoDt, self._dts)):
            for original in records_of(coco, self.params):
                check_finite(original, iou_type)
                record = {"iscrowd": 0, **original, "area": area_of(original)}
                if iou_type == "segm":
                    record["segmentation"] = coco.annToRLE(original)
                if groups is self._gts:
                    record["ignore"] = is_ignored(original, iou_type)
                else:  # a false positive of negative size must not vanish
                    record["area"] = abs(record["area"])
                groups[record["image_id"], record["category_id"]].append(record)
        self.evalImgs, self.eval, self._matches = defaultdict(list), {}, None

    def _group(self, imgId: Any, catId: Any, cap: int) -> tuple[list[Record], list[Record]]:
        """One image and class: its objects, and its best detections in order."""
        if self.params.useCats:
            objects, results = self._gts.get((imgId, catId), []), self._dts.get((imgId, catId), [])
        else:
            objects, results = (
                [each for key in self.params.catIds for each in groups.get((imgId, key), ())]
                for groups in (self._gts, self._dts)
            )
        return objects, results and sorted(results, key=lambda each: -each["score"])[:cap]

    def computeIoU(self, imgId: Any, catId: Any) -> Any:
        """The (detections, objects) IoUs of one image and category."""
        objects, results = self._group(imgId, catId, self.params.maxDets[-1])
        if not objects or not results:
            return []
        key = {"segm": "segmentation", "bbox": "bbox"}[self.params.iouType]
        crowds = [int(each["iscrowd"]) for each in objects]
        ious = rle.iou([each[key] for each in results], [each[key] for each in objects], crowds)
        if key == "segmentation" and np.less(ious, 0).any():
            raise InputError(f"image {imgId!r} has masks of different sizes")
        return ious

    def computeOks(self, imgId: Any, catId: Any) -> Any:
        """The (detections, objects) keypoint similarities (OKS) of one image and category."""
        objects, results = self._group(imgId, catId, self.params.maxDets[-1])
        if not objects or not results:
            return []
        found, truth = (
            np.reshape([each["keypoints"] for each in side], (len(side), -1, 3))
            for side in (results, objects)
        )
        boxes, areas = (
            np.array([each[key] for each in objects], float) for key in ("bbox", "area")
        )
        first, second = np.indices((len(results), len(objects)), np.int32).reshape(2, -1)
        sigmas = list(self.params.kpt_oks_sigmas)
        return oks_of_pairs(found, truth, boxes, areas, sigmas, (first, second)).reshape(
            len(results), -1
        )

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> Record | None:
        """The matches of one image, category, area range and cap; None if it has no boxes."""
        objects, results = self._group(imgId, catId, maxDet)
        if not objects and not results:
            return None
        low, high = limits(aRng)
        for each in objects:
            each["_ignore"] = int(each["ignore"] or not low <= each["area"] <= high)
        order = sorted(range(len(objects)), key=lambda index: objects[index]["_ignore"])
        objects, thresholds = [objects[index] for index in order], self.params.iouThrs
        ignores = np.array([each["_ignore"] for each in objects])
        entry = {
            "image_id": imgId,
            "category_id": catId,
            "aRng": aRng,
            "maxDet": maxDet,
            "dtIds": [each["id"] for each in results],
            "gtIds": [each.get("id", -1) for each in objects],
            "dtMatches": np.zeros((len(thresholds), len(results))),
            "gtMatches": np.zeros((len(thresholds), len(objects))),
            "dtScores": [each["score"] for each in results],
            "gtIgnore": ignores,
            "dtIgnore": np.array(
                [[not low <= each["area"] <= high for each in results]], bool
            ).repeat(len(thresholds), axis=0),
        }
        if objects and results and len(similarities := self.ious[imgId, catId]):
            crowd = np.array([each["iscrowd"] for each in objects], bool)
            partners = match_matrix(
                np.asarray(similarities)[: len(results), order],
                ignores == 0,
                crowd,
                list(thresholds),
            )
            _note_partners(entry, partners)
        return entry

    def accumulate(self, p: Params | None = None) -> None:
        """Compute precision and recall from the matches, into `eval`."""
        print("Accumulating evaluation results...")
        started, params, done = time.perf_counter(), p or self.params, self._paramsEval
        is_untouched = self._matches is not None and "evalImgs" not in vars(self)
        if not done or not (is_untouched or len(self.evalImgs) or isinstance(self.evalImgs, list)):
            raise InputError("Please run evaluate() first")
        protocol, ranges = as_protocol(params)
        if is_untouched and self._matches and _same_settings(params, done):
            matches = dataclasses.replace(self._matches, protocol=protocol)
            sources = [(matches, index) for index in ranges]
        else:
            sources = [(matches_of(by_class, protocol), 0) for by_class in self._entries(params)]
        arrays = at_recalls(arrays_of(sources, params.maxDets), params.recThrs)
        params.catIds = params.catIds if params.useCats else [-1]
        date = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
        self.eval = {
            "params": params,
            "counts": list(arrays["precision"].shape),
            "date": date,
            **arrays,
        }
        print(f"DONE (t={time.perf_counter() - started:0.2f}s).")

    def _entries(self, params: Params) -> Any:
        """`evalImgs` by area range, class and image, for those that `params` names."""
        done = self._paramsEval
        axes: Any = [
            (done.catIds, params.catIds) if done.useCats else ([-1], [-1]),
            (map(limits, done.areaRng), map(limits, params.areaRng)),
            (done.imgIds, params.imgIds),
        ]
        places = [
            ({key: index for index, key in enumerate(had)}, list(wanted)) for had, wanted in axes
        ]
        shape = [len(done.catIds) if done.useCats else 1, len(done.areaRng), len(done.imgIds)]
        if (
            len(self.evalImgs) != np.prod(shape)
            or any(key not in had for had, wanted in places for key in wanted)
            or max(params.maxDets) > max(done.maxDets)
            or not np.array_equal(params.iouThrs, done.iouThrs)
        ):
            raise InputError("these params ask for more than was evaluated: evaluate again")
        entries = np.empty(len(self.evalImgs), object)
        entries[:] = self.evalImgs
        picked = np.ix_(*([had[key] for key in wanted] for had, wanted in places))
        return entries.reshape(shape)[picked].swapaxes(0, 1)

    def summarize(self) -> None:
        """Print mAP and the other metrics, and keep them in `stats`."""
        if not self.eval:
            raise InputError("Please run accumulate() first")
        lines = summary_lines(self.eval, self.params)
        print("\n".join(text for text, _ in lines))
        self.stats = np.array([value for _, value in lines])


OWN_HOOKS = {name: vars(COCOeval)[name] for name in HOOKS}


def _same_settings(params: Params, done: Params) -> bool:
    names = ["imgIds", "areaRng", "iouThrs", "maxDets", "useCats"]
    names += ["catIds"] if done.useCats else []
    return all(np.array_equal(getattr(params, name), getattr(done, name)) for name in names)


def _note_partners(entry: Record, partners: Any) -> None:
    levels, results = np.nonzero(partners >= 0)
    objects = partners[levels, results]
    found_ids, truth_ids = (
        np.array([-1 if isinstance(each, str) else each for each in entry[key]], float)
        for key in ("dtIds", "gtIds")
    )
    entry["dtMatches"][levels, results] = truth_ids[objects]
    entry["gtMatches"][levels, objects] = found_ids[results]
    entry["dtIgnore"][levels, results] = entry["gtIgnore"][objects]
    if not truth_ids.all():  # in dtMatches, an id of 0 would read as no match
        entry["dtMatchesIdZero"] = (partners >= 0) & (entry["dtMatches"] == 0)
