"""Each caller's pattern runs on pycocotools and on detkit.compat, and must give the same."""

import copy
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pycocotools import coco, cocoeval

from conftest import shared_cases
from detkit import InputError, compat
from scenes import coco_scene, pycocotools, save, with_shapes

REFERENCE = SimpleNamespace(COCO=coco.COCO, COCOeval=cocoeval.COCOeval)


def finish(run):
    run.accumulate()
    run.summarize()
    return run.stats, *(run.eval[name] for name in ("precision", "recall", "scores", "counts"))


def start(library, paths, iou_type, kind=None):
    truth = library.COCO(paths[0])
    return (kind or library.COCOeval)(truth, truth.loadRes(paths[1]), iou_type)


def plain(library, paths, iou_type):
    run = start(library, paths, iou_type)
    run.evaluate()
    return finish(run)


def reading_the_details(library, paths, iou_type):
    run = start(library, paths, iou_type)
    run.evaluate()
    run.params.imgIds, ids = [], run.params.imgIds  # too late to matter
    entries, ious = run.evalImgs, {key: np.round(value, 9) for key, value in run.ious.items()}
    run.params.imgIds = ids
    return entries, ious, finish(run)


def by_batch(step):
    def pattern(library, paths, iou_type):
        truth = copy.deepcopy(library.COCO(paths[0]))
        run, results, parts = (
            library.COCOeval(truth, iouType=iou_type),
            json.loads(Path(paths[1]).read_text()),
            [],
        )
        images = sorted(truth.getImgIds())
        for batch in (images[:3], images[3:4], images[4:]):
            own = [each for each in results if each["image_id"] in batch and len(batch) > 1]
            run.cocoDt = library.COCO.loadRes(truth, own) if own else library.COCO()
            run.params.imgIds = list(np.unique(batch))
            part = np.asarray(step(run)).reshape(-1, len(run.params.areaRng), len(batch))
            parts.append(pickle.loads(pickle.dumps(part)))
        run.evalImgs = list(np.concatenate(parts, axis=2).flatten())
        run.params.imgIds = images
        run._paramsEval = copy.deepcopy(run.params)
        return finish(run)

    return pattern


def evaluate_whole(run):
    run.evaluate()
    return run.evalImgs


def evaluate_by_hand(run):
    settings = run.params
    assert settings.useSegm is None
    run._prepare()
    compare = run.computeOks if settings.iouType == "keypoints" else run.computeIoU
    run.ious = {
        (image, key): compare(image, key) for image in settings.imgIds for key in settings.catIds
    }
    places = [(i, k, a) for k in settings.catIds for a in settings.areaRng for i in settings.imgIds]
    return [run.evaluateImg(*place, settings.maxDets[-1]) for place in places]


def overriding_hooks(library, paths, iou_type):
    class Stricter(library.COCOeval):
        def computeIoU(self, image, key):
            ious = super().computeIoU(image, key)
            return ious * 0.9 if self._gts[image, key] and self._dts[image, key] else ious

        def computeOks(self, image, key):
            return np.square(super().computeOks(image, key))

    run = start(library, paths, iou_type, Stricter)
    run.evaluate()
    return finish(run)


def changing_params(library, paths, iou_type):
    class Subclass(library.COCO):
        def __init__(self, annotation_file=None):
            super().__init__(annotation_file=annotation_file)
            self.aliases = self.imgToAnns, self.catToImgs

    outcomes = []
    for kind, use_classes in [(library.COCO, 1), (library.COCO, 0), (Subclass, 1)]:
        if iou_type == "keypoints" and not use_classes:
            continue  # pycocotools gives 0 for these
        truth = kind(paths[0])
        run = library.COCOeval(truth, truth.loadRes(paths[1]), iou_type)
        run.params.catIds, run.params.imgIds = truth.getCatIds()[1:], truth.getImgIds()[2:]
        run.params.iouThrs, run.params.useCats = np.linspace(0.25, 0.75, 21), use_classes
        run.params.maxDets = [20] if iou_type == "keypoints" else [100, 300, 2]
        run.params.kpt_oks_sigmas = np.full(17, 0.05)
        run.evaluate()
        outcomes.append(finish(run))
    return outcomes


def assigning_data_sets(library, paths, iou_type):
    truth, found = library.COCO(), library.COCO()
    truth.dataset = library.COCO(paths[0]).dataset
    truth.createIndex()
    found.dataset = copy.deepcopy(truth.loadRes(paths[1]).dataset)
    found.createIndex()
    run, outcomes = library.COCOeval(truth, found, iouType=iou_type), []
    for key in truth.getCatIds():
        for record in found.dataset["annotations"]:
            record["area"] = record["area"] * 1.5
        run.params.catIds = [key]
        run.evaluate()
        outcomes.append(finish(run))
    return outcomes


def editing_behind_its_back(library, paths, iou_type):
    truth = library.COCO(paths[0])
    run = library.COCOeval(truth, truth.loadRes(paths[1]), iou_type)
    truth.dataset["annotations"] = truth.dataset["annotations"][:5]  # without createIndex
    run.evaluate()
    for record in truth.anns.values():
        record["area"], record["bbox"][0] = 1, 999
    return len(run.evalImgs), finish(run)


def looking_things_up(library, paths, iou_type):
    truth = library.COCO(paths[0])
    images, classes = truth.getImgIds(), truth.getCatIds()
    ids = truth.getAnnIds(imgIds=images[:5], catIds=classes[0], areaRng=[99, 1e5], iscrowd=False)
    rows = np.array([[images[0], 1, 2, 3, 4, 0.5, classes[0]]])
    return (
        truth.loadAnns(ids),
        [truth.annToMask(each) for each in truth.loadAnns(truth.getAnnIds(images[0]))],
        truth.loadCats(truth.getCatIds(catNms=[f"class {classes[1]}"])),
        truth.loadImgs(sorted(truth.getImgIds(catIds=classes[:2]))),
        truth.loadRes(rows).anns,
        {"info": {}} | truth.loadRes(paths[1]).dataset,  # pycocotools 2.0.8 has no info
    )


PATTERNS = {
    "plain": plain,
    "details": reading_the_details,
    "torchvision": by_batch(evaluate_whole),
    "DETR": by_batch(evaluate_by_hand),
    "detectron2": overriding_hooks,
    "mmdetection": changing_params,
    "torchmetrics": assigning_data_sets,
    "late edits": editing_behind_its_back,
    "lookups": looking_things_up,
}


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("seed", [0, 2])
def test_callers(tmp_path, capsys, seed, pattern, iou_type):
    paths = [str(path) for path in save(tmp_path, *with_shapes(*coco_scene(seed), seed))]
    outcomes = []
    for library in (REFERENCE, compat):
        figures = PATTERNS[pattern](library, paths, iou_type)
        outcomes.append(
            (figures, re.sub(r"t=[\d.]+", "", capsys.readouterr().out) * (pattern != "lookups"))
        )
    np.testing.assert_equal(outcomes[1], outcomes[0])


def test_the_plain_path_builds_no_dicts(tmp_path):
    run = start(compat, save(tmp_path, *coco_scene(0)), "bbox")
    run.evaluate()
    finish(run)
    built = vars(run).keys() | vars(run.cocoGt).keys() | vars(run.cocoDt).keys()
    assert not built & {"dataset", "anns", "imgToAnns", "evalImgs", "ious"}


CONVENTIONS = {"xyxy_as_xywh", "normalised", "cat_off_by_one", "cat_80_vs_91"}
AS_PYCOCOTOOLS = {"ignored_object_missed", "gt_cat_undeclared", *CONVENTIONS}


@pytest.mark.parametrize(("name", "case"), shared_cases("cases/eval.json"))
@pytest.mark.parametrize("pattern", [plain, reading_the_details])
def test_faults_are_put_right(shared, name, case, pattern):
    paths = [str(shared / "cases/eval" / name / file) for file in ("gt.json", "dt.json")]
    if "error" in case and name not in CONVENTIONS:
        with pytest.raises(InputError):
            pattern(compat, paths, "bbox")
        return
    outcome = pattern(compat, paths, "bbox")
    expected = plain(REFERENCE, paths, "bbox")[0][0] if name in AS_PYCOCOTOOLS else case["AP"]
    assert (outcome if pattern is plain else outcome[2])[0][0] == pytest.approx(expected, abs=1e-12)


def test_caps_without_100_and_unchanged_input():
    boxes = [[20 * index, 0, 10, 10] for index in range(150)]
    records = [{"image_id": 1, "category_id": 1, "bbox": box, "score": 1} for box in boxes]
    truth = compat.COCO()
    truth.dataset = {"images": [{"id": 1}], "categories": [{"id": 1}], "annotations": records}
    truth.createIndex()
    before = copy.deepcopy(records)
    run = compat.COCOeval(truth, truth.loadRes(records), "bbox")
    run.params.maxDets = [1, 10, 300]
    run.evaluate()
    assert len(run.evalImgs) == 4
    assert (finish(run)[0][0], records) == (1, before)
    run.params.maxDets = [1, 10, 1000]
    with pytest.raises(InputError, match="evaluate again"):
        run.accumulate()


@pytest.mark.peers
@pytest.mark.slow
def test_torchmetrics_after_install():
    pytest.importorskip("torchmetrics")
    code = """
import sys, torch, detkit.compat
if sys.argv[1] == "detkit":
    detkit.compat.install()
from torchmetrics.detection import MeanAveragePrecision
torch.manual_seed(0)
metric = MeanAveragePrecision(iou_type=("bbox", "segm"), class_metrics=True)
for _ in range(5):
    boxes = torch.rand(6, 2).repeat(1, 2) * 50 + torch.tensor([0, 0, 30, 30])
    masks, scores, labels = torch.rand(6, 20, 20) > 0.3, torch.rand(6), torch.randint(3, (6,))
    found = dict(boxes=boxes + torch.randn(6, 4) * 2, masks=masks ^ (torch.rand(6, 20, 20) > 0.85))
    truth = dict(boxes=boxes, labels=labels, masks=masks)
    metric.update([found | dict(labels=labels, scores=scores)], [truth])
print({name: value.tolist() for name, value in metric.compute().items()})
print(metric._coco_backend.cocoeval.__module__)
"""
    theirs, ours = (
        subprocess.check_output([sys.executable, "-c", code, name], text=True).splitlines()
        for name in ("pycocotools", "detkit")
    )
    assert ours == [theirs[0], "detkit.compat.cocoeval"]


@pytest.mark.parametrize("form", ["dicts", "NumPy numbers", "array"])
@pytest.mark.parametrize("is_touched", [False, True])
def test_results_in_memory_are_scored_as_they_were_loaded(tmp_path, form, is_touched):
    dataset, results = coco_scene(1)
    paths = save(tmp_path, dataset, results)
    if form == "NumPy numbers":
        results = [each | {"image_id": np.int64(each["image_id"]), "tags": {1}} for each in results]
    rows = np.array([[e["image_id"], *e["bbox"], e["score"], e["category_id"]] for e in results])
    truth = compat.COCO(paths[0])
    assert not is_touched or truth.anns
    found, first = truth.loadRes(rows if form == "array" else results), list(results[0]["bbox"])
    rows[:], results[0]["bbox"][0] = 0, -99
    assert found.table() is not None
    run = compat.COCOeval(truth, found, "bbox")
    run.evaluate()
    run.accumulate()
    np.testing.assert_array_equal(run.eval["precision"], pycocotools(*paths).eval["precision"])
    assert pickle.loads(pickle.dumps(found)).anns[1]["bbox"] == first
    assert form != "NumPy numbers" or found.anns[1]["tags"] == {1}


@pytest.mark.parametrize("as_array", [False, True])
def test_a_float32_box_has_its_area_in_float32(tmp_path, as_array):
    record = {
        "id": 1,
        "image_id": 1,
        "category_id": 1,
        "bbox": [0, 0, 9, 9],
        "area": 81,
        "iscrowd": 0,
    }
    dataset = {
        "info": {},
        "images": [{"id": 1}],
        "categories": [{"id": 1}],
        "annotations": [record],
    }
    rows = np.float32([[1, 50, 50, 32.000004, 31.999998, 0.9, 1], [1, 0, 0, 9, 9, 0.5, 1]])
    for library in (REFERENCE, compat):
        truth = library.COCO(str(save(tmp_path, dataset, [])[0]))
        dicts = [
            {"image_id": 1, "category_id": 1, "bbox": list(row[1:5]), "score": row[5]}
            for row in rows
        ]
        run = library.COCOeval(truth, truth.loadRes(rows if as_array else dicts), "bbox")
        run.evaluate()
        run.accumulate()
        run.summarize()
        assert run.stats[3] == pytest.approx(0.5)
