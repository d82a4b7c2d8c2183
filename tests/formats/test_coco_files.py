import json
import re

import numpy as np
import pytest

import detkit
from conftest import shared_cases
from detkit import InputError
from scenes import coco_scene, save

CORRECTIONS = {
    "xyxy_as_xywh": ["--box-format", "xyxy"],
    "normalised": ["--normalized"],
    "cat_off_by_one": ["--class-offset", "1"],
    "cat_80_vs_91": ["--class-map", "coco80"],
}
WARNED = {"150_objects", "empty_results", "ignored_object_missed"}


@pytest.mark.parametrize(("name", "case"), shared_cases("cases/eval.json"))
def test_cases(cli, shared, name, case):
    files = [shared / "cases/eval" / name / file for file in ("gt.json", "dt.json")]
    outcome = cli("eval", *files, "--json", *CORRECTIONS.get(name, []))
    if name in CORRECTIONS:
        assert outcome.json["metrics"]["AP"] == pytest.approx(case["AP_once_corrected"], abs=1e-12)
        message = cli("eval", *files).error
        assert re.search(case["error"], message)
        assert f"with {' '.join(CORRECTIONS[name])}. " in message
        assert cli("eval", *files, "--no-check-conventions", "--json").json["metrics"]["AP"] < 0.3
    elif "error" in case:
        message = outcome.error.partition("dt.json: ")[2]
        assert re.search(case["error"], message, re.IGNORECASE)
        assert name == "truncated" or re.search(r"record \d", message)
    else:
        for figure in case.keys() - {"warning"}:
            assert outcome.json["metrics"][figure] == pytest.approx(case[figure], abs=1e-12)
        warnings = " ".join(outcome.json["warnings"])
        if "warning" in case:
            assert re.search(case["warning"], warnings)
        assert bool(warnings) == ("warning" in case or name in WARNED)


def test_written_results_score_to_the_same_bits(tmp_path):
    result = detkit.evaluate(*save(tmp_path, *coco_scene(3)))
    found = result.found[np.arange(25_000) % len(result.found)]
    found = detkit.Detections(
        found.xyxy.astype("f4"), found.scores.astype("f4"), found.classes, found.image_ids
    )
    detkit.write_detections(found, tmp_path / "out.json")
    again = detkit.read_detections(tmp_path / "out.json")
    np.testing.assert_array_equal(again.xywh, found.xywh)
    np.testing.assert_equal(
        detkit.evaluate(result.truth, again).metrics, detkit.evaluate(result.truth, found).metrics
    )
    detkit.write_detections(found[:0], tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == []


@pytest.mark.parametrize("extra", [{}, {"note": "}, {"}, {"parts": [{}, {}]}, {"loss": np.nan}])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_long_files_are_read_whole_whatever_they_hold(tmp_path, extra, encoding):
    records = [
        {"image_id": row, **extra, "category_id": 1, "bbox": [row, 1.5, 2, 3], "score": 1}
        for row in range(6000)
    ]
    records[-1]["image_id"] = "5999"
    (tmp_path / "found.json").write_text(json.dumps(records, indent=1), encoding)
    found = detkit.read_detections(tmp_path / "found.json")
    assert found.image_ids.tolist() == found.boxes[:, 0].tolist() == list(range(6000))


def test_file_names_outrank_ids(tmp_path):
    images = [{"id": 1, "file_name": "val\\2.JPG"}, {"id": 2, "file_name": "a.b.png"}]
    record = {"category_id": 1, "bbox": [0, 0, 1, 1], "score": 1}
    for naming, expected in [({"image_id": 2, "file_name": "2"}, 1), ({"image_id": "a.b"}, 2)]:
        paths = save(tmp_path, {"images": images, "annotations": []}, [record | naming])
        assert detkit.evaluate(*paths).found.image_ids.tolist() == [expected]


def test_annotations_on_unlisted_images_are_left_out_with_a_warning(tmp_path):
    dataset, _ = coco_scene(0)
    dataset["annotations"][0]["image_id"] = -1
    result = detkit.evaluate(*save(tmp_path, dataset, []))
    assert len(result.truth) == len(dataset["annotations"]) - 1
    assert "1 annotation on images" in result.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("[]", "results file"),
        ("{}", "unknown format"),
        ("{oops}", "not valid JSON"),
        ('{"annotations": [{"image_id": 1', "cut off"),
        ('{"info": ' + "[" * 100_000, "nested too deeply"),
        ('{"annotations": [{"image_id": 1.5}]}', "annotations record 0, image_id"),
        ('{"annotations": [{"image_id": 1, "category_id": 1, "bbox": [5, 5, -1, 1]}]}', "negative"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_named(tmp_path, content, message):
    (tmp_path / "truth.json").write_text(content)
    with pytest.raises(InputError, match=f"truth.json: .*{message}"):
        detkit.read_truth(tmp_path / "truth.json")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "out.json").write_text("precious")
    monkeypatch.setattr("detkit.formats.coco.writing.as_results", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        detkit.write_detections(detkit.Detections([[0, 0, 1, 1]], [1]), tmp_path / "out.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_one_unknown_file_name_does_not_switch_the_join_to_ids(tmp_path):
    images = [{"id": id, "file_name": f"{id + 1}.jpg"} for id in range(3)]
    record = {"category_id": 1, "bbox": [0, 0, 1, 1], "score": 1}
    results = [record | {"image_id": id, "file_name": str(id)} for id in range(3)]
    with pytest.raises(InputError, match="record 0, file_name"):
        detkit.evaluate(*save(tmp_path, {"images": images, "annotations": []}, results))


def test_results_with_their_own_categories_are_joined_by_name(tmp_path):
    record = {"image_id": 1, "bbox": [0, 0, 1, 1], "score": 1, "iscrowd": 0.0}
    sides = [
        {"annotations": [record | {"category_id": id}], "categories": [{"id": id, "name": "cat"}]}
        for id in (1, 0)
    ]
    assert detkit.evaluate(*save(tmp_path, *sides)).counts().tp == 1


@pytest.mark.parametrize("form", ["{space}[{record}]", "[{space}{record}]"])
def test_any_amount_of_white_space_before_the_first_record(tmp_path, form):
    record = '{"image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2], "score": 0.5}'
    (path := tmp_path / "found.json").write_text(form.format(space=" " * 700_000, record=record))
    assert detkit.read_detections(path).xywh.tolist() == [[1, 1, 2, 2]]


@pytest.mark.parametrize(
    "last",
    [
        {"keypoints": [1, 2.5, 2, 1e-300, 5, 0]},
        {"keypoints": []},
        {},
        {"keypoints": [1, 2, 3]},
        {"keypoints": [1, 2, 2, 4, "5", 0]},
        {"keypoints": [1, 2, 2, 4, 1e300, 0]},
        {"keypoints": [1, 2, 2, 4, float("nan"), 0]},
    ],
)
def test_poses_read_at_once_are_those_read_later(tmp_path, last):
    record = {"image_id": 1, "category_id": 1, "score": 0.5, "bbox": [0, 0, 9, 9]}
    poses = np.random.default_rng(0).uniform(0, 99, (50, 6)).tolist()
    path = tmp_path / "poses.json"
    path.write_text(json.dumps([*(record | {"keypoints": each} for each in poses), record | last]))

    def outcome(**options):
        try:
            return detkit.read_detections(path, **options).keypoints.reshape(-1, 6).tolist()
        except InputError as error:
            return str(error).rpartition("poses.json: ")[2]

    at_once = outcome(iou_type="keypoints")
    assert at_once == outcome()
    assert isinstance(at_once, str) or at_once[:-1] == poses


def test_ground_truth_from_arrays_is_written_whole(tmp_path):
    images = np.arange(4500) % 2 + 7
    truth = detkit.GroundTruth([[0, 0, 2, 3]] * 4500, images, images, image_shapes=(4, 5))
    detkit.write_truth(truth, tmp_path / "truth.json")
    written = json.loads((tmp_path / "truth.json").read_text())
    assert written["images"][0] == {"id": 7, "file_name": "7", "height": 4, "width": 5}
    rows = [(each["id"], each["image_id"]) for each in written["annotations"]]
    assert rows == list(enumerate(images.tolist(), start=1))
