"""Trained model files, against the results of their own pipelines."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from detkit import Detector

pytestmark = pytest.mark.peers
HEADS = {"yolox": "yolox", "nanodet": "nanodet", "yunet": "yunet"}  # the others have metadata
FLOAT_MODELS = {
    "yolox_nano": 0.25,
    "nanodet_m_416": 0.35,
    "yunet_n_640_640": 0.6,
    "yunet_n_dynamic": 0.6,
}


def opened(shared, name):
    folder = shared / "models" / name
    file = folder / json.loads((folder / "meta.json").read_text())["file"]
    pytest.importorskip("onnxruntime" if file.suffix == ".onnx" else "ai_edge_litert")
    return file, HEADS.get(name.split("_")[0]), json.loads((folder / "expected.json").read_text())


def scoring(shared, *models):
    photos = shared / "corpus/photos_coco"
    return photos / "instances.json", *models, "--photos", photos / "images"


@pytest.mark.parametrize(
    "name",
    [
        *("yolo11n_onnx", "yolo11n_onnx_nms", "ssd_mobilenet_v1", "yolox_nano", "yolox_nano_int8"),
        *("yolo11n_full_integer", "yolo11n_full_integer_old_metadata", "nanodet_m_416"),
    ],
)
def test_ap_is_that_of_the_models_own_pipeline(shared, cli, name):
    file, head, expected = opened(shared, name)
    outcome = cli("eval", *scoring(shared, file), *(["--head", head] if head else []), "--json")
    reference = next(expected[key] for key in ("ap", "ap_val", "ap_predict") if key in expected)
    assert outcome.json["metrics"]["AP"] == pytest.approx(reference["AP"], abs=0.005)


@pytest.mark.parametrize(("name", "score"), FLOAT_MODELS.items())
def test_float_models_give_their_listed_detections(shared, name, score):
    file, head, expected = opened(shared, name)
    detector = Detector.load(file, head, score_threshold=score)
    for photo, rows in expected["detections"]["photos"].items():
        found = detector(shared / "corpus/photos_coco/images" / photo)
        assert found.classes.tolist() == [row["class"] for row in rows]
        np.testing.assert_allclose(found.xyxy, [row["xyxy"] for row in rows], atol=1, rtol=0)


def test_the_gate_fails_a_poor_quantization(shared, cli):
    good, poor = (opened(shared, name)[0] for name in ("yolox_nano", "yolox_nano_int8"))
    gate = "--head", "yolox", "--max-drop", 0.02
    assert cli("compare", *scoring(shared, good, poor), *gate).status == 1
    assert cli("compare", *scoring(shared, good, good), *gate).status == 0


@pytest.mark.usefixtures("here")
def test_thresholds_chosen_for_a_model_give_their_counts_in_predict(shared, cli):
    truth, model, _, photos = arguments = scoring(shared, opened(shared, "yolox_nano")[0])
    cli("thresholds", *arguments, "--head", "yolox", "-o", "cuts.csv")
    with Path("cuts.csv").open() as file:
        rows = list(csv.DictReader(file))
    options = "--head", "yolox", "--class-map", "coco80", "--thresholds", "cuts.csv"
    cli("predict", model, photos, *options, "-o", "found.json")
    counts = cli("eval", truth, "found.json", "--score", 0, "--json").json["counts"]
    for name in ("tp", "fp"):
        assert counts[name] == sum(int(row[name]) for row in rows) > 0


def test_only_a_far_worse_recipe_is_named(shared, cli):
    command = "eval", *scoring(shared, opened(shared, "yolox_nano")[0]), "--head", "yolox"
    assert "with --scale 1. Pass that" in cli(*command, "--scale", "1/255").error
    assert cli(*command, "--channel-order", "rgb", "--resize", "letterbox").status == 0
