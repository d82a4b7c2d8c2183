"""Whatever is odd about the data, the settings or the indexes, pycocotools' numbers come out."""

import copy

import numpy as np
import pytest
from pycocotools import coco, cocoeval

from detkit import InputError, compat
from scenes import coco_scene, save, with_shapes

LIBRARIES = [(coco.COCO, cocoeval.COCOeval), (compat.COCO, compat.COCOeval)]
every_iou_type = pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])


def scene():
    return with_shapes(*coco_scene(2), 2)


def assert_alike(folder, data, iou_type, *, edit=None, settings=(), mixin=None, source="file"):
    paths, outcomes = [str(path) for path in save(folder, *data)], []
    for dataset_class, run_class in LIBRARIES:
        truth = dataset_class(paths[0])
        if source == "memory":
            truth.dataset = copy.deepcopy(data[0])
            truth.createIndex()
        found = truth.loadRes(paths[1] if source == "file" else copy.deepcopy(data[1]))
        if edit:
            edit(truth, found)
        run = (type("Own", (mixin, run_class), {}) if mixin else run_class)(truth, found, iou_type)
        vars(run.params).update(copy.deepcopy(dict(settings)))
        run.evaluate()
        run.accumulate()
        run.summarize()
        outcomes.append([run.stats, *(run.eval[key] for key in ("precision", "recall", "scores"))])
    np.testing.assert_equal(outcomes[1], outcomes[0])


SETTINGS = {
    "threshold 0": {"iouThrs": np.array([0, 0.5])},
    "thresholds past 1": {"iouThrs": np.arange(0.5, 1.1, 0.25)},
    "a threshold over 1": {"iouThrs": np.array([0.5, 1.05])},
    "thresholds in any order": {"iouThrs": np.array([0.75, 0.5, 0.5, 0.1])},
    "recalls in any order": {"recThrs": np.array([0.2, 0, 0.1, 0.9, 0.3])},
    "recalls past the ends": {"recThrs": np.array([-0.1, 0.5, 1, 1.1])},
    "a cap of 0": {"maxDets": [0, 20, 100]},
    "repeated caps": {"maxDets": [20, 100, 100]},
    "four caps": {"maxDets": (1000, 20, 100, 300)},
    "wide sigmas": {"kpt_oks_sigmas": np.full(17, 1.07)},
    "no classes": {"catIds": []},
    "no images": {"imgIds": []},
    "unknown classes": {"catIds": [1, 999]},
    "unknown images": {"imgIds": [1, 2, 3, 99999]},
    "own ranges": {"areaRng": [[50, 1e10], [0, 0], [-1, 900]], "areaRngLbl": ["all", "a", "large"]},
}


@every_iou_type
@pytest.mark.parametrize("name", SETTINGS)
def test_settings(tmp_path, name, iou_type):
    assert_alike(tmp_path, scene(), iou_type, settings=SETTINGS[name])


def moved(record):
    return record | {"bbox": [1, 1, 30, 30], "area": 900, "score": 0.5}


def replace_anns(data):
    data.anns = {key: moved(each) if key % 2 else each for key, each in data.anns.items()}


def relabel_in_anns(data):
    first = next(iter(data.anns.values()))
    for key in list(data.anns)[::3]:
        data.anns[key] = data.anns[key] | {
            name: first[name] for name in ("category_id", "image_id")
        }


def replace_lists(data):
    data.imgToAnns = {key: [moved(each) for each in own[1:]] for key, own in data.imgToAnns.items()}


def add_a_record(data):
    record = moved(next(iter(data.anns.values()))) | {"id": 10**6}
    data.anns[record["id"]] = record
    data.imgToAnns[record["image_id"]].append(record)


def replace_imgs(data):
    data.imgs = {key: each for key, each in data.imgs.items() if key % 2 or data.imgToAnns[key]}


def replace_dataset(data):
    old = copy.deepcopy(data).dataset
    data.dataset = old | {
        "annotations": old["annotations"][::2],
        "categories": old["categories"][1:],
    }


def replace_dataset_and_index(data):
    replace_dataset(data)
    data.createIndex()


def empty_cats(data):
    data.cats = {}


EDITS = [
    replace_anns,
    relabel_in_anns,
    replace_lists,
    add_a_record,
    replace_imgs,
    replace_dataset,
    replace_dataset_and_index,
    empty_cats,
]


@pytest.mark.parametrize("iou_type", ["bbox", "keypoints"])
@pytest.mark.parametrize("side", [0, 1], ids=["truth", "results"])
@pytest.mark.parametrize("edit", EDITS)
def test_edited_indexes(tmp_path, edit, side, iou_type):
    assert_alike(tmp_path, scene(), iou_type, edit=lambda *sides: edit(sides[side]))


def test_results_must_be_on_the_images_of_imgs(tmp_path):
    truth = compat.COCO(save(tmp_path, *scene())[0])
    result = {"category_id": 1, "bbox": [0, 0, 5, 5], "score": 1}
    former, truth.imgs = truth.getImgIds()[0], {777: {"id": 777}}
    assert len(truth.loadRes([result | {"image_id": 777}]).anns) == 1
    with pytest.raises(InputError, match="do not correspond"):
        truth.loadRes([result | {"image_id": former}])


def test_an_annotation_gone_from_anns_alone_is_named(tmp_path):
    paths = save(tmp_path, *scene())
    truth = compat.COCO(paths[0])
    key, _ = truth.anns.popitem()
    with pytest.raises(InputError, match=f"annotation {key}, which anns lacks"):
        compat.COCOeval(truth, truth.loadRes(paths[1]), "bbox").evaluate()


FIELDS = [
    ("segm", "annotations", {"bbox": None}),
    ("segm", "annotations", {"bbox": []}),
    ("segm", "annotations", {"bbox": [5, 5, -3, 4]}),
    ("segm", "annotations", {"segmentation": [[1, 1, 30, 1, 30, 30], [4, 4, 9, 9]]}),
    ("segm", "annotations", {"segmentation": [[1, 1, 30, 1, 30, 30], [4, 4]]}),
    ("segm", "annotations", {"segmentation": [[1, 1, 30, 1, 30, 30, 7]]}),
    ("segm", "annotations", {"segmentation": [[-50, -50, 3000, 1, 30, 3000]]}),
    ("segm", "results", {"segmentation": [[1, 1, 30, 1, 30, 30]]}),
    ("segm", "results", {"bbox": [5, 5, 30, 30, 45]}),
    ("bbox", "annotations", {"segmentation": None, "keypoints": None}),
    ("bbox", "annotations", {"segmentation": []}),
    ("bbox", "annotations", {"bbox": [5, 5, 0, 0], "area": 0}),
    ("bbox", "annotations", {"area": -1}),
    ("bbox", "annotations", {"bbox": [50, 5, -30, 40]}),
    ("bbox", "annotations", {"bbox": [50, 50, -30, -40], "area": 1200}),
    ("bbox", "annotations", {"area": 2e9}),
    ("bbox", "annotations", {"rotation": 30, "attributes": {"rotation": 30}}),
    ("bbox", "results", {"rotation": 30}),
    ("segm", "annotations", {"area": -1}),
    ("keypoints", "annotations", {"keypoints": [9, 9, -1] * 17, "num_keypoints": 17}),
    ("keypoints", "results", {"keypoints": [9, 9, 0] * 17}),
    ("keypoints", "results", {"keypoints": [9, 9, -3.5] * 17}),
    ("bbox", "annotations", {"iscrowd": True}),
    ("bbox", "annotations", {"iscrowd": 2}),
    ("bbox", "annotations", {"image_id": 99999}),
    ("bbox", "annotations", {"category_id": -1}),
    ("bbox", "annotations", {"category_id": None}),
    ("bbox", "annotations", {"score": 0.3, "ignore": 1}),
    ("bbox", "results", {"segmentation": None, "keypoints": None}),
    ("bbox", "results", {"score": -7}),
    ("bbox", "results", {"category_id": -1}),
    ("bbox", "results", {"category_id": 1.0}),
    ("bbox", "results", {"bbox": [5, 5, 0, 0]}),
    ("bbox", "results", {"area": 1, "iscrowd": 1, "id": 3}),
    ("bbox", "images", {"width": None, "height": 0, "file_name": ""}),
    ("bbox", "categories", {"name": None}),
    ("bbox", "categories", {"name": "twice"}),
    ("keypoints", "annotations", {"keypoints": [0] * 51, "num_keypoints": 3}),
    ("keypoints", "annotations", {"num_keypoints": 0}),
    ("keypoints", "annotations", {"area": 0}),
]


@pytest.mark.parametrize("source", ["file", "memory"])
@pytest.mark.parametrize(("iou_type", "part", "fields"), FIELDS, ids=lambda each: str(each)[:40])
def test_fields(tmp_path, iou_type, part, fields, source):
    dataset, results = scene()
    for record in dataset.get(part, results)[::2]:
        record.update(copy.deepcopy(fields))
    assert_alike(tmp_path, (dataset, results), iou_type, source=source)


@pytest.mark.parametrize("source", ["file", "memory"])
@pytest.mark.parametrize("spelling", ["{:06}", "{}", "frame {}"])
def test_image_ids_as_text(tmp_path, spelling, source):
    dataset, results = scene()
    for records, key in [(dataset["images"], "id"), (dataset["annotations"] + results, "image_id")]:
        for record in records:
            record[key] = spelling.format(record[key])
    assert_alike(tmp_path, (dataset, results), "bbox", source=source)


@pytest.mark.parametrize("source", ["file", "memory"])
@pytest.mark.parametrize("part", ["annotations", "categories"])
def test_an_empty_list(tmp_path, part, source):
    dataset, results = scene()
    assert_alike(tmp_path, (dataset | {part: []}, results), "bbox", source=source)


@pytest.mark.parametrize("source", ["file", "memory"])
@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
def test_results_without_boxes(tmp_path, iou_type, source):
    dataset, results = scene()
    kept = ("image_id", "category_id", "score", "segmentation" if iou_type == "segm" else iou_type)
    results = [{key: each[key] for key in kept} for each in results]
    assert_alike(tmp_path, (dataset, results), iou_type, source=source)


def test_masks_are_drawn_at_the_sizes_in_imgs(tmp_path):
    def shrink(*sides):
        for side in sides:
            side.imgs = {key: each | {"height": 40, "width": 50} for key, each in side.imgs.items()}

    dataset, results = coco_scene(2)
    for record in dataset["annotations"]:
        x, y, width, height = record["bbox"]
        record["segmentation"] = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    assert_alike(tmp_path, (dataset, results), "segm", edit=shrink)


def test_a_nan_box_is_refused_on_the_per_image_path_too(tmp_path):
    paths = save(tmp_path, *scene())
    truth = compat.COCO(paths[0])
    truth.dataset["annotations"][0]["bbox"][0] = float("nan")
    run = compat.COCOeval(truth, truth.loadRes(paths[1]), "bbox")
    run.params.iouThrs = np.array([0.0])
    with pytest.raises(InputError, match="finite"):
        run.evaluate()


class ByAngle:
    """As detectron2 scores rotated boxes: five values to a box, and an IoU of its own."""

    def computeIoU(self, image, key):
        results = sorted(self._dts[image, key], key=lambda each: -each["score"])[:100]
        found, truth = (
            [each["bbox"][4] for each in side] for side in (results, self._gts[image, key])
        )
        return np.cos(np.radians(np.subtract.outer(found, truth))) ** 2


@pytest.mark.parametrize("source", ["file", "memory"])
@pytest.mark.parametrize("extra", [{}, {"note": 1}])
def test_rotated_boxes(tmp_path, extra, source):
    dataset, results = coco_scene(2)
    for index, record in enumerate(dataset["annotations"] + results):
        record.update(extra, bbox=[*record["bbox"], index * 37 % 180])
    assert_alike(tmp_path, (dataset, results), "bbox", mixin=ByAngle, source=source)
