import json
from pathlib import Path

import numpy as np
import pytest

import detkit
from detkit import Detections, GroundTruth, InputError
from scenes import coco_scene, save, with_shapes

pytestmark = pytest.mark.usefixtures("here")


def boxes(*lefts):
    return [[left, 0, left + 10, 10] for left in lefts]


def totals(found):
    data = found if isinstance(found, dict) else vars(found)
    return data["kept"], data["lost"], data["new"]


def labels(ids=(1, 2, 3), classes=(1, 2), files=("x.jpg", "y.jpg", "z.jpg")):
    """Three images of four boxes, each in a place of its own."""
    return GroundTruth(
        boxes(*range(0, 240, 20)),
        list(classes) * 6,
        np.repeat(ids, 4),
        all_image_ids=ids,
        image_names=files,
        image_shapes=(50, 400),
        class_names=dict(zip(classes, ["cat", "dog"], strict=True)),
    )


def detected(truth, **changes):
    found = Detections(truth.xyxy, np.full(len(truth), 0.9), truth.classes, truth.image_ids)
    return found.replace(**changes)


def test_each_lost_and_new_box_has_its_cause():
    a = Detections(boxes(0, 20, 40, 60, 80, 100, 0), [0.9] * 5 + [0.2, 0.9], 0, [1] * 6 + [2])
    b = Detections(
        boxes(1, 20, 40, 66, 100, 120, 0),
        [0.8, 0.25, 0.9, 0.9, 0.3, 0.9, 0.9],
        [0, 0, 1, 0, 0, 0, 0],
        [1] * 6 + [3],
    )
    a = a.replace(class_names=["cat", "dog"])
    found = detkit.agreement(a, b)
    assert totals(found) == (1, 5, 5)
    assert (found.mean_iou, found.score_shift) == pytest.approx((9 / 11, -0.1))
    assert found.rows_a.outcome.tolist() == [
        *("kept", "score", "class", "moved", "absent", "below", "image")
    ]
    assert found.rows_a.partner.tolist() == [0, 1, 2, 3, -1, 4, -1]
    assert set(found.lost_by_cause.values()) == set(found.new_by_cause.values()) == {1}
    assert found.class_changes == [("cat", "dog", 1)]
    assert (found.only_in_a, found.only_in_b) == (["2"], ["3"])
    assert [totals(each) for each in found.per_class.values()] == [(1, 5, 4), (0, 0, 1)]
    assert found.worst_images[0] == (1, "1", 1, 4, 4)
    assert "b has nothing on 1 image of a" in detkit.summary(found)


@pytest.mark.parametrize("seed", range(20))
def test_against_pairing_by_hand(seed):
    rng = np.random.default_rng(seed)
    a, b = (
        Detections(
            rng.uniform([0, 0, 12, 12], [8, 8, 20, 20], (40, 4)),
            rng.random(40),
            *rng.integers(3, size=(2, 40)),
        )
        for _ in range(2)
    )
    ious = detkit.box_iou(b.xyxy, a.xyxy) * np.outer(b.scores > 0.25, a.scores > 0.25)
    ious *= (b.classes[:, None] == a.classes) & (b.image_ids[:, None] == a.image_ids)
    kept = []
    for row in np.argsort(-ious.max(axis=1)):
        if ious[row].max() >= 0.5:
            kept.append(ious[row].max())
            ious[:, ious[row].argmax()] = 0
    found = detkit.agreement(a, detkit.read_detections(b, class_offset=0))
    assert totals(found) == (
        len(kept),
        *((each.scores > 0.25).sum() - len(kept) for each in (a, b)),
    )
    assert found.mean_iou == pytest.approx(np.mean(kept))


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_a_file_agrees_with_itself(tmp_path, iou_type):
    for path in save(tmp_path, *with_shapes(*coco_scene(1), 0)):
        found = detkit.agreement(path, path, iou_type=iou_type)
        assert found.kept > 0
        assert (found.lost, found.new) == (0, 0)


def test_flat_boxes_and_empty_tables():
    flat = Detections([[640, 5, 640, 9]], [0.9])
    assert totals(detkit.agreement(flat, flat)) == (1, 0, 0)
    assert totals(detkit.agreement(flat, flat[:0])) == (0, 1, 0)
    assert totals(detkit.agreement(flat[:0], flat)) == (0, 0, 1)
    assert "0 kept" in detkit.summary(detkit.agreement(flat[:0], flat[:0]))


@pytest.mark.parametrize(
    ("format", "path"), [("coco", "b.json"), ("yolo", "b"), ("voc", "b"), ("csv", "b.csv")]
)
def test_two_labelers_are_joined_by_names(cli, format, path):
    detkit.write_truth(labels(), "a.json")
    detkit.write_truth(labels(ids=(3, 1, 2), classes=(2, 1))[1:], path, format)
    data = cli("agree", "a.json", path, "--json").json
    assert (totals(data), data["score_shift"]) == ((11, 1, 0), None)
    assert data["worst_images"][0]["name"] == "x.jpg"
    assert totals(cli("agree", path, "a.json", "--json").json) == (11, 0, 1)


def test_yolo_results_need_sizes_only_against_pixels(cli):
    Path("run").mkdir()
    Path("run/x.txt").write_text("0 0.0125 0.1 0.025 0.2 0.9\n")
    Path("names.txt").write_text("cat\ndog\n")
    Path("sizes.csv").write_text("image,width,height\nx.jpg,400,50\n")
    detkit.write_truth(labels(), "a.json")
    record = {"image_id": "x", "category_id": 0, "bbox": [0, 0, 10, 10], "score": 0.5}
    Path("b.json").write_text(json.dumps([record]))
    assert totals(cli("agree", "run", "run", "--json").json) == (1, 0, 0)
    assert totals(cli("agree", "a.json", "run", "--names", "names.txt", "--json").json) == (
        1,
        11,
        0,
    )
    assert "--image-sizes" in cli("agree", "run", "b.json").error
    data = cli("agree", "run", "b.json", "--image-sizes", "sizes.csv", "--json").json
    assert (totals(data), data["score_shift"]) == ((1, 0, 0), pytest.approx(-0.4))


def test_results_with_file_names_are_joined_by_them(cli):
    for name, ids in (("a.json", (1, 2)), ("b.json", (2, 1))):
        rows = [
            {"image_id": key, "file_name": file, "category_id": 0, "bbox": box, "score": 0.9}
            for key, file, box in zip(ids, ("x.jpg", "y.jpg"), boxes(0, 50), strict=True)
        ]
        Path(name).write_text(json.dumps(rows))
    assert totals(cli("agree", "a.json", "b.json", "--json", "-o", "out.csv").json) == (2, 0, 0)
    assert Path("out.csv").read_text().splitlines()[1] == ",(all),2,0,0,1.0,0.0"
    assert totals(cli("agree", "a.json", "b.json", "--join-images", "id", "--json").json) == (
        0,
        2,
        2,
    )


@pytest.mark.parametrize("stems", [("x", "y", "z"), (7, 8, 9), ("002", "003", "001")])
def test_a_models_table_finds_its_images_by_stem_and_its_classes_by_name(stems):
    truth = labels(files=[f"val/{stem:0>3}.jpg" if stem == 7 else f"{stem}.jpg" for stem in stems])
    found = detected(
        truth, image_ids=np.repeat(stems, 4), classes=[1, 0] * 6, class_names=["Dog", "Cat"]
    )
    assert totals(detkit.agreement(truth, found)) == (12, 0, 0)
    assert totals(detkit.agreement(found, truth)) == (12, 0, 0)


def test_nothing_is_joined_by_guessing(cli):
    truth = labels(files=("2.jpg", "3.jpg", "1.jpg"))
    found = detected(truth)
    with pytest.raises(InputError, match="join_images='id' or"):
        detkit.agreement(truth, found)
    assert detkit.agreement(labels(), found).kept == 12
    assert detkit.agreement(truth, found, join_images="id").kept == 12
    with pytest.raises(InputError, match="no image in common"):
        detkit.agreement(truth, labels())
    with pytest.raises(InputError, match="several images are called"):
        detkit.agreement(labels(files=("p/x.jpg", "q/x.jpg", "z.jpg")), labels())
    with pytest.raises(InputError, match="those of a are numbers"):
        detkit.agreement(found, found.replace(classes="cat"))
    with pytest.raises(InputError, match="of b seem to be fractions"):
        detkit.agreement(found, found.replace(boxes=found.boxes / 400))
    assert "another class for '2'" in detkit.summary(
        detkit.agreement(found, found.replace(classes=1))
    )
    detkit.write_detections(found, "a.json")
    detkit.write_detections(found.replace(classes=found.classes + 1), "b.json")
    assert "number their classes differently" in cli("agree", "a.json", "b.json").error
    assert cli("agree", "a.json", "b.json", "--class-offset-b", -1, "--json").json["kept"] == 12
    assert cli("agree", "a.json", "b.json", "--class-offset-b", 0, "--json").json["kept"] == 0
    assert cli("agree", "a.json", "missing.json").error.count("missing.json") == 1


@pytest.mark.parametrize("other", ["coco_v2.json", "cvat.xml", "labelme", "voc", "yolo"])
def test_real_exports_of_one_data_set_agree(shared, cli, other):
    folder = shared / "corpus/multiformat_voc100/gt"
    names = "--names", folder / "yolo.names"
    data = cli("agree", folder / "coco_cvat.json", folder / other, *names, "--json").json
    assert totals(data) == (273, 0, 0)
