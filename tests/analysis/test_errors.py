import json

import numpy as np
import pytest

import detkit
from detkit import Detections, GroundTruth, InputError
from scenes import coco_scene, save, with_shapes

TIDE_NAMES = {
    "Cls": "class",
    "Loc": "localisation",
    "Both": "both",
    "Dupe": "duplicate",
    "Bkg": "background",
    "Miss": "missed",
}
SETTINGS = [
    *((name, "bbox") for name in ("coco", "voc07", "voc12", "lvis", "ultralytics")),
    ("coco", "segm"),
    ("coco", "keypoints"),
    ("dota", "obb"),
]


def scene(tmp_path, seed, protocol, iou_type):
    paths = save(tmp_path, *with_shapes(*coco_scene(seed), seed))
    truth = detkit.read_truth(paths[0])
    tables = truth, detkit.read_detections(paths[1], truth)
    if iou_type == "obb":
        tables = (
            each.replace_unchecked(
                polygons=each.xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
            )
            for each in tables
        )
    return detkit.evaluate(*tables, protocol, iou_type=iou_type, check_conventions=False)


def test_one_error_of_each_kind():
    def at(x, width=10):
        return [x, 0, x + width, 10]

    truth = GroundTruth(
        [at(0), at(20), at(40), at(60), at(80)], ["cat", "cat", "cat", "cat", "dog"]
    )
    rows = [
        (at(200), 0.95, "cat", "background"),
        (at(0), 0.9, "cat", ""),
        (at(0), 0.8, "cat", "duplicate"),
        (at(20), 0.7, "dog", "class"),
        (at(40, 3), 0.6, "cat", "localisation"),
        (at(60, 3), 0.55, "dog", "both"),
        (at(80), 0.4, "dog", ""),
    ]
    boxes, scores, classes, kinds = zip(*rows, strict=True)
    result = detkit.evaluate(
        truth, Detections(boxes, scores, classes), detkit.Protocol(interpolation="area")
    )
    errors = detkit.error_breakdown(result)
    assert tuple(errors.kinds) == kinds
    assert errors.counts == dict.fromkeys(TIDE_NAMES.values(), 1)
    assert np.flatnonzero(errors.missed).tolist() == [3]
    cat, dog = 1 / 8, 1 / 3
    assert errors.ap == pytest.approx((cat + dog) / 2)
    mended = {
        "class": (1 / 4, 1 / 2),
        "localisation": (1 / 4, dog),
        "both": (cat, 1 / 2),
        "duplicate": (cat, dog),
        "background": (1 / 4, dog),
        "missed": (1 / 6, dog),
        "false positives": (1 / 4, 1),
        "false negatives": (1 / 2, dog),
    }
    assert errors.costs == pytest.approx(
        {kind: np.mean(aps) - errors.ap for kind, aps in mended.items()}
    )
    assert errors.missing_labels().scores.tolist() == [0.95, 0.55]
    confusion = detkit.detection_confusion(result)
    assert confusion.table.tolist() == [[1, 1, 2], [0, 1, 0], [3, 1, 0]]
    assert confusion.mix_ups() == [("cat", "dog", 1)]


@pytest.mark.parametrize(("protocol", "iou_type"), SETTINGS)
@pytest.mark.parametrize(("seed", "iou"), [(0, 0.5), (1, 0.5), (2, 0.37)])
def test_everything_adds_up_to_the_counts(tmp_path, seed, iou, protocol, iou_type):
    result = scene(tmp_path, seed, protocol, iou_type)
    table = detkit.detection_confusion(result, iou, 0.3).table
    tp = table.diagonal()
    by_class = np.column_stack([tp, table.sum(0) - tp, table.sum(1) - tp])[:-1].tolist()
    assert [detkit.Counts(*row) for row in by_class] == list(
        result.counts_per_class(iou, 0.3).values()
    )

    errors = detkit.error_breakdown(result, iou)
    np.testing.assert_array_equal(errors.kinds != "", result.matching(iou, -1).fp)
    assert min(errors.costs.values()) > -1e-12
    if iou == 0.5:
        assert errors.ap == pytest.approx(result.metrics["AP50"])
    by_image = {key: result.for_images([key]).counts(iou, 0.3) for key in result.image_ids.tolist()}
    worst = sorted(by_image.items(), key=lambda each: -each[1].fp - each[1].fn)[:3]
    assert list(detkit.worst_images(result, iou, 0.3, count=3).items()) == worst


def test_without_tables_the_message_names_the_option(tmp_path):
    result, evaluator = detkit.evaluate(*save(tmp_path, *coco_scene(0))), detkit.Evaluator()
    evaluator.update(result.truth, result.found)
    assert detkit.worst_images(evaluator.compute()) == detkit.worst_images(result)
    for function in (detkit.error_breakdown, detkit.detection_confusion):
        with pytest.raises(InputError, match="keep_tables"):
            function(evaluator.compute())


@pytest.mark.peers
@pytest.mark.parametrize("model", ["base", "darknet53", "resnet50"])
def test_the_breakdown_agrees_with_tidecv(shared, model):
    tidecv = pytest.importorskip("tidecv")
    paths = [
        shared / "corpus/coco_val2017_yolact" / name
        for name in ("gt_boxes.json", f"yolact_{model}.json")
    ]
    dataset, results = (json.loads(path.read_text()) for path in paths)
    truth, found = tidecv.Data("truth"), tidecv.Data("found")
    for each in dataset["annotations"]:
        truth.add_ground_truth(each["image_id"], each["category_id"], each["bbox"])
    for each in results:
        found.add_detection(each["image_id"], each["category_id"], each["score"], each["bbox"])
    run = tidecv.TIDE().evaluate(truth, found)

    def mean_ap(data):  # its own mean counts a class without objects as 0
        return (
            np.mean([each.get_ap() for each in data.objs.values() if each.num_gt_positives]) / 100
        )

    its_rules = detkit.Protocol(recall_points=np.arange(101) / 100, cap_scope="image")
    errors = detkit.error_breakdown(detkit.evaluate(*paths, its_rules))
    assert errors.ap == pytest.approx(mean_ap(run.ap_data), abs=1e-9)
    assert errors.counts == {
        TIDE_NAMES[kind.short_name]: len(each) for kind, each in run.error_dict.items()
    }
    for kind in run.error_dict:
        mended = run.fix_errors(lambda error, kind=kind: isinstance(error, kind))
        assert errors.costs[TIDE_NAMES[kind.short_name]] == pytest.approx(
            mean_ap(mended) - errors.ap, abs=1e-9
        )
