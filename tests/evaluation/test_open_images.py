import csv
import json
import re

import numpy as np
import pytest

import detkit
from detkit import Detections, GroundTruth, InputError, box_iou

BOXES = "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n"
LABELS = "ImageID,LabelName,Confidence\n"


@pytest.mark.parametrize("folder", ["openimages_rules", "openimages_val_1000"])
@pytest.mark.parametrize("case", ["challenge", "no_hierarchy"])
def test_the_official_metrics(shared, cli, folder, case):
    folder = shared / "corpus" / folder
    expected = json.loads((folder / "expected.json").read_text())["cases"][case]
    options = ["--image-labels", folder / "labels.csv", "--json"]
    options += ["--hierarchy", folder / "hierarchy.json"] if case == "challenge" else []
    data = cli("eval", folder / "boxes.csv", folder / "SYNTHETIC_detections.csv", *options).json
    assert data["metrics"]["AP"] == pytest.approx(expected["mAP"], abs=1e-12)
    by_class = {each["id"]: each["AP"] for each in data["classes"] if each["AP"] is not None}
    official = {key: ap for key, ap in expected["per_class_AP"].items() if ap is not None}
    assert by_class == pytest.approx(official, abs=1e-12)


def naive_counts(truth, found, threshold):
    """The rules, a detection at a time."""
    taken, tp, fp = set(), 0, 0
    for row in np.argsort(-found.scores):
        image, label, box = found.image_ids[row], found.classes[row], found.xyxy[[row]]
        own = (truth.image_ids == image) & (truth.classes == label)
        if (
            not (own.any() or label in truth.verified_classes[image])
            or min(found.xywh[row, 2:]) <= 0
        ):
            continue
        single = box_iou(truth.xyxy, box)[:, 0] * (own & ~truth.crowd)
        group = box_iou(truth.xyxy, box, kind="ioa")[:, 0] * (own & truth.crowd)
        if single.max() >= threshold and single.argmax() not in taken:
            best = single.argmax()
        elif group.max() >= threshold:
            best = group.argmax()
        else:
            fp += 1
            continue
        tp += best not in taken
        taken.add(best)
    return detkit.Counts(tp, fp, len(truth) - tp)


def scene(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(3, size=(300, 2)) * 10
    boxes = np.hstack([corners, corners + rng.integers(6, size=(300, 2)) * 10]).astype(float)
    classes, images = rng.integers(4, size=300), rng.integers(12, size=300)
    truth = GroundTruth(
        boxes[:60] + np.array([0, 0, 10, 10]),
        classes[:60],
        images[:60],
        crowd=rng.random(60) < 0.3,
        all_image_ids=range(12),
        verified_classes={image: rng.integers(4, size=1) for image in range(12)},
    )
    return truth, Detections(boxes[60:], rng.random(240), classes[60:], images[60:])


@pytest.mark.parametrize("seed", range(10))
def test_matching_follows_the_rules(seed):
    truth, found = scene(seed)
    protocol = detkit.Protocol.named("openimages", iou_thresholds=[0.5, 0.7])
    result = detkit.evaluate(truth, found, protocol, check_conventions=False)
    for threshold in (0.3, 0.5, 0.7):
        expected, outcomes = (
            naive_counts(truth, found, threshold),
            result.rows(threshold, 0)["outcome"],
        )
        assert result.counts(threshold, 0) == expected
        assert [(outcomes == each).sum() for each in ("tp", "fp", "fn")] == [
            expected.tp,
            expected.fp,
            result.matching(threshold, 0).fn.sum(),
        ]


@pytest.mark.parametrize("keep_tables", [False, True])
def test_batches_intervals_and_the_report(tmp_path, keep_tables):
    truth, found = scene(0)
    result = detkit.evaluate(truth, found, check_conventions=False)
    evaluator = detkit.Evaluator(keep_tables=keep_tables, check_conventions=False)
    for images in (range(5, 12), range(5)):
        evaluator.update(truth.for_images(images), found.for_images(images))
    assert (result.protocol.name, evaluator.compute().metrics) == ("openimages", result.metrics)
    low, high = detkit.confidence_interval(result, draws=20)
    assert low < result.metrics["AP"] < high
    assert detkit.compare_results(result, evaluator.compute(), draws=20).difference == 0
    detkit.write_report(result, tmp_path / "a.html")


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(
    ("boxes", "labels", "message"),
    [
        ("a,cat,0,1,0,1,0\na,animal,0,1,0,1,0", "a,cat,1", "already have a copy"),
        ("a,dog,0,1,0,1,0", "a,cat,1", "hierarchy lacks 1 class of the labels: 'dog'"),
        ("a,cat,0,1,0,1,0", "a,dog,1", "labels.csv: the hierarchy lacks"),
        ("a,cat,0,1,0,1,0", "a,cat,0.7", "line 2: the confidence is 0.7"),
        ("a,cat,0,1,0,1,0", "b,cat,1", "none of the ground truth's images"),
    ],
)
def test_files_that_do_not_fit_together(tmp_path, boxes, labels, message):
    animal = {"LabelName": "animal", "Subcategory": [{"LabelName": "cat"}]}
    (tmp_path / "tree.json").write_text(json.dumps({"LabelName": "", "Subcategory": [animal]}))
    (tmp_path / "boxes.csv").write_text(BOXES + boxes)
    (tmp_path / "labels.csv").write_text(LABELS + labels)
    with pytest.raises(InputError, match=message):
        detkit.read_truth("boxes.csv", hierarchy="tree.json", image_labels="labels.csv")


def test_a_box_with_several_classes_is_no_wrong_order_of_classes():
    count = 60
    boxes, images = np.tile([10, 10, 60, 60], (2 * count, 1)), np.arange(count).repeat(2)
    truth = GroundTruth(boxes, np.tile([0, 2, 1, 3], count // 2), images)
    found = Detections(boxes[:count], np.ones(count), np.tile([2, 3], count // 2), range(count))
    result = detkit.evaluate(truth, found, "openimages")
    assert result.metrics["AP"] == 0.5
    assert [text[:30] for text in result.warnings] == ["There are no image-level label"]


def test_only_these_rules_leave_out_an_image_without_labels(tmp_path):
    truth = GroundTruth([[0, 0, 9, 9]], all_image_ids=[0], verified_classes={0: [0]})
    found = Detections([[0, 0, 9, 9]] * 2, [0.5, 0.9], image_ids=[0, 1])
    detkit.write_detections(found, tmp_path / "found.json")
    for source in (found, tmp_path / "found.json"):
        result = detkit.evaluate(truth, source)
        assert (result.metrics["AP"], result.warnings[0][:23]) == (1, "Not scored: 1 detection")
        with pytest.raises(InputError, match="1 image that the ground truth lacks"):
            detkit.evaluate(truth, source, "coco")


def test_a_hierarchy_alone_brings_these_rules(tmp_path):
    (tmp_path / "tree.json").write_text('{"LabelName": "", "Subcategory": [{"LabelName": "cat"}]}')
    truth = detkit.read_truth(GroundTruth([[0, 0, 9, 9]], "cat"), hierarchy=tmp_path / "tree.json")
    result = detkit.evaluate(truth, Detections([[0, 0, 9, 9]], [1], "cat"))
    assert (result.protocol.name, "no image-level" in result.warnings[0]) == ("openimages", True)


def test_display_names_on_either_side(shared, cli, tmp_path):
    folder = shared / "corpus/openimages_val_1000"
    names = dict(csv.reader((folder / "class_names.csv").read_text("utf-8").splitlines()))
    for name in ("SYNTHETIC_detections.csv", "labels.csv"):
        text = re.sub(
            r"/m/\w+", lambda match: names.get(match[0], "?"), (folder / name).read_text()
        )
        (tmp_path / name).write_text(text, "utf-8")
    boxes, named = folder / "boxes.csv", tmp_path / "SYNTHETIC_detections.csv"
    options = "--hierarchy", folder / "hierarchy.json", "--image-labels", folder / "labels.csv"
    for found in (folder / named.name, named):
        data = cli(
            "eval", boxes, found, *options, "--names", folder / "class_names.csv", "--json"
        ).json
        assert data["metrics"]["AP"] == pytest.approx(0.6092153334333693)
        assert {"Airplane", "Vehicle"} <= {each["name"] for each in data["classes"]}
    truth = detkit.read_truth(boxes, names=folder / "class_names.csv")
    assert detkit.evaluate(truth, folder / named.name, "openimages").metrics["AP"] > 0.7
    error = cli("eval", boxes, named, *options).error
    assert ("number their classes otherwise" in error, "Read them with" in error) == (True, False)
    error = cli("eval", boxes, named, "--image-labels", tmp_path / "labels.csv").error
    assert "none of the boxes' classes" in error


@pytest.mark.usefixtures("here")
def test_labels_of_many_more_images_than_the_boxes_get_a_warning(tmp_path):
    (tmp_path / "boxes.csv").write_text(BOXES + "a,cat,0,1,0,1,0")
    (tmp_path / "labels.csv").write_text(LABELS + "a,cat,1\nb,cat,1\nc,cat,0")
    (warning,) = detkit.read_truth("boxes.csv", image_labels="labels.csv").warnings
    assert warning.startswith("In 1 of 2 images with a class")
