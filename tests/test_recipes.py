"""Run the recipes for Lightning and for Ultralytics."""

import runpy
import shutil

import pytest

import detkit
from conftest import ROOT
from test_examples import figures_in, run_example

pytestmark = [pytest.mark.peers, pytest.mark.slow, pytest.mark.usefixtures("here")]


def test_lightning_on_two_processes_with_seven_images(monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    printed = run_example("lightning_validation.py", needs=["lightning", "torchvision"])
    from torchmetrics.detection import MeanAveragePrecision

    recipe = runpy.run_path(ROOT / "docs/examples/lightning_validation.py")
    images, targets = recipe["collate"](map(recipe["sample"], [*range(7), 0]))
    outputs = recipe["detect"](images)
    alone, padded = detkit.Evaluator(), MeanAveragePrecision()
    alone.update(targets[:7], outputs[:7])
    padded.update(outputs, targets)
    expected = [alone.compute().metrics["AP"], padded.compute()["map"].item()]
    assert figures_in(printed) == expected
    assert abs(expected[0] - expected[1]) > 0.001


def test_after_ultralytics_val(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_AUTOINSTALL", "false")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    folder = shared / "corpus/photos_coco"
    truth = detkit.read_truth(folder / "instances.json")
    detkit.write_truth(truth[~truth.crowd], "photos", "yolo")
    shutil.copytree(folder / "images", "photos/images", dirs_exist_ok=True)
    printed = run_example(
        "after_ultralytics_val.py",
        shared / "models/yolo11n_onnx/yolo11n_int8.onnx",
        tmp_path / "photos/data.yaml",
        needs=["ultralytics", "onnxruntime"],
    )
    own, *from_file = (figures_in(line)[-1] for line in printed.splitlines()[-4:])
    assert own > 0.3
    assert from_file[0] == pytest.approx(own, abs=2e-4)
    assert from_file[0] - from_file[1] > 0.001
