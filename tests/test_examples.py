"""Run the programs in docs/examples."""

import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from conftest import ROOT
from toy_models import save_model

pytestmark = [pytest.mark.peers, pytest.mark.slow]


def run_example(name, *arguments, needs=()):
    for module in needs:
        pytest.importorskip(module)
    command = [sys.executable, ROOT / "docs/examples" / name, *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_onnx_model(tmp_path):
    save_model(tmp_path / "model.onnx")
    photo = np.zeros((64, 128, 3), np.uint8)
    photo[32:, 64:96, 2] = 255
    Image.fromarray(photo).save(tmp_path / "photo.png")

    paths = [tmp_path / name for name in ("model.onnx", "photo.png", "drawn.png")]
    printed = run_example("onnx_model.py", *paths, needs=["onnxruntime"])
    assert printed == "class 1 at [64, 32, 96, 64], score 1.00\n"
    assert Image.open(paths[2]).size == (128, 64)


def test_detr_on_photos(shared):
    folder = shared / "corpus/photos_coco"
    arguments = folder / "instances.json", folder / "images", "--limit", 3
    printed = run_example(
        "detr_on_photos.py", *arguments, needs=["torchvision", "transformers", "timm"]
    )
    assert printed.startswith("3 images")
    assert float(re.search(r"ARl\n *([\d.]+)", printed)[1]) > 0.3


def figures_in(text):
    return [float(each) for each in re.findall(r"\d+\.\d+", text)]


def test_unet(tmp_path):
    accuracy, _, *by_class = figures_in(
        run_example("unet.py", "--steps", 80, "--images", 90, needs=["torch"])
    )
    assert accuracy > 0.95
    assert by_class[-2] < 0.5

    for folder in ("ImageSets/Segmentation", "JPEGImages", "SegmentationClass"):
        (tmp_path / folder).mkdir(parents=True)
    for split in ("train", "val"):
        (tmp_path / f"ImageSets/Segmentation/{split}.txt").write_text("a\n")
    Image.new("RGB", (50, 40)).save(tmp_path / "JPEGImages/a.jpg")
    Image.fromarray(np.uint8([[20, 255]])).convert("P").save(tmp_path / "SegmentationClass/a.png")
    assert re.search(
        r"class 20: .* 100.00%", run_example("unet.py", "--steps", 2, "--voc", tmp_path)
    )


def test_pixel_forest():
    assert figures_in(run_example("pixel_forest.py", "--images", 8, needs=["torch"]))[0] > 0.9


def test_siamese():
    assert min(figures_in(run_example("siamese.py", "--steps", 100, needs=["torch"]))[1:]) > 0.8


def test_reject():
    answers = np.array(re.findall(r"([\d.]+)%", run_example("reject.py")), float).reshape(2, 3, 2)
    assert (np.diff(answers[..., 0]) < 0).all()
    assert (np.diff(answers[..., 1]) > 0).all()
