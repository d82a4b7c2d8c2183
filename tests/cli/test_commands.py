import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask

from detkit.benchmark import peers
from scenes import coco_scene, save


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Two tensors that each find the one object of a 200 x 100 image, and the ground truth."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outputs").mkdir()
    output = np.zeros((1, 6, 336), np.float32)
    output[0, :, 5] = 64, 64, 32, 32, 0.9, 0
    np.save("outputs/000007.npy", output)
    np.savez("outputs/8.npz", out=output)
    (tmp_path / "sizes.csv").write_text("image,width,height\n000007.jpg,200,100\n8.jpg,200,100\n")
    objects = [{"image_id": id, "category_id": 1, "bbox": [75, 25, 50, 50]} for id in (7, 8)]
    save(tmp_path, {"images": [{"id": 7}, {"id": 8}], "annotations": objects}, [])
    return tmp_path


POSTPROCESS = ["postprocess", "outputs", "--head", "yolov8", "--class-map", "coco80"]


def scored(cli, sizes):
    outcome = cli(
        *POSTPROCESS, "--input-shape", "128x128", "--image-sizes", sizes, "-o", "out.json"
    )
    assert "2 detections in 2 images" in outcome.out, outcome.err
    return cli("eval", "truth.json", "out.json", "--json", "--iou", "0.99").json["counts"]["tp"]


@pytest.mark.parametrize(
    "table",
    [
        "image,width,height\n7,200,100\n8,200,100",
        "\ufeffSizes of val\r\n\r\nFile Name;Height (px);WIDTH\r\n"
        "val/000007.JPG;100,0;200\r\n;;\r\n8.png;100;200\r\n",
        "id\tfile_name\tw\th\n7\tleft.jpg\t200\t100\n8\tright.jpg\t200.0\t100\n",
    ],
)
def test_what_postprocess_writes_eval_reads(cli, project, table):
    (project / "sizes.csv").write_bytes(table.encode())
    assert scored(cli, "sizes.csv") == 2


def test_sizes_come_from_images_as_they_are_displayed(cli, project):
    Image.new("RGB", (200, 100)).save("7.PNG")
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (100, 200)).save("8.jpg", exif=turned)
    assert scored(cli, ".") == 2


def test_postprocess_prints_without_an_output(cli, project):
    data = cli(*POSTPROCESS, "--json").json
    assert data["detections"][0]["bbox"] == [48, 48, 32, 32]
    assert "network's pixels" in data["warnings"][0]
    assert "48.000" in cli(*POSTPROCESS).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "outputs/8.npz"], "also an input"),
        (["-o", "absent/out.json"], "does not exist"),
        (["--image-sizes", "sizes.csv"], "--input-shape"),
        (["--image-sizes", "outputs", "--input-shape", "128"], "no size for image '000007'"),
        (["--input-shape", "big"], "HEIGHTxWIDTH"),
        (["--anchors", "1,2"], "does not apply"),
        (["--arrays", "p8"], "no array 'p8'"),
        (["truth.json"], "not a whole .npy"),
        (["absent.npy"], "no such file"),
        (["--min-score", "nan"], "--min-score"),
    ],
)
def test_postprocess_names_bad_input(cli, project, options, message):
    assert message in cli(*POSTPROCESS, *options).error


def test_a_pickle_is_never_loaded(cli, project):
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    np.savez("outputs/8.npz", out=np.array([Trap()]))
    assert "8.npz" in cli(*POSTPROCESS).error
    assert not (project / "sprung").exists()


def test_eval_states_its_thresholds_and_keeps_names_as_text(cli, tmp_path):
    dataset, results = coco_scene(0)
    dataset["categories"][0]["name"] = "[red]\x1b[2J"
    paths = save(tmp_path, dataset, results)
    text = cli("eval", *paths).out
    assert "IoU >= 0.5 and score > 0.25" in text
    assert "[red]\\x1b[2J" in text
    data = cli("eval", *paths, "--json").json
    assert list(data["counts"]) == ["tp", "fp", "fn", "precision", "recall", "f1"]
    assert [each["AP"] for each in data["classes"]].count(None) == 1
    assert "comes first" in cli("eval", *paths[::-1]).error


def test_the_demo_really_runs_the_pipeline(cli):
    assert "generated" in cli("demo").out
    first, second = (cli("demo", "--json", "--seed", seed).json for seed in (0, 1))
    assert first["candidates"] > first["detections"] > first["counts"]["tp"] > 0
    assert 0.3 < first["metrics"]["AP"] < 0.9
    assert first["metrics"] != second["metrics"]


@pytest.mark.peers
def test_bench_reports_a_library_that_keeps_other_boxes(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(
        peers.ADAPTERS, "keeps all", lambda scene, _: lambda: range(len(scene.boxes))
    )
    monkeypatch.setitem(peers.ADAPTERS, "missing", lambda *_: __import__("no_such_library"))
    options = [
        "--boxes",
        "200",
        "--num-classes",
        "3",
        "--seconds",
        "0.001",
        "--plot",
        tmp_path / "a.png",
    ]
    (scene,) = cli("bench", "nms", *options, "--json").json["scenes"]
    entries = {entry["library"]: entry for entry in scene["entries"]}
    assert entries.pop("keeps all")["differing"] == 200 - entries["detkit"]["kept"] > 0
    assert "NumPy baseline" in entries
    assert not any(entry["differing"] for entry in entries.values())
    assert all("not installed" in why for why in scene["absent"].values())
    assert Image.open(tmp_path / "a.png").width > 500


def test_bench_takes_the_users_candidates(cli, tmp_path):
    rows = np.array([[0, 0, 9, 9, 0.9, 0], [0, 0, 9, 8, 0.8, 0], [0, 0, 9, 9, 0.7, 1]])
    np.save(tmp_path / "a.npy", rows)
    np.savez(tmp_path / "b.npz", boxes=rows[:, :4], scores=rows[:, 4], offsets=[0, 1, 3])
    records = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.5}] * 2
    (tmp_path / "c.json").write_text(json.dumps(records))
    data = cli("bench", "nms", *sorted(tmp_path.iterdir()), "--seconds", "0.001", "--json").json
    assert [scene["entries"][0]["kept"] for scene in data["scenes"]] == [2, 2, 1]


def test_help_loads_neither_numba_nor_matplotlib():
    command = [sys.executable, "-X", "importtime", "-m", "detkit", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "detkit.cli" in run.stderr
    assert "numba" not in run.stderr
    assert "matplotlib" not in run.stderr


def test_postprocess_writes_masks_and_takes_any_head_option(cli, project):
    rows, prototypes = np.zeros((1, 7, 336), np.int8), np.ones((1, 2, 32, 32), np.float32)
    rows[0, :, 5] = 64, 64, 32, 32, 1, 1, 0
    np.savez("7.npz", rows, prototypes)
    head = [
        "--head",
        "yolov8",
        "--set",
        "masks=2",
        "--quantization",
        "1,0/",
        "--input-shape",
        "128",
    ]
    (record,) = cli("postprocess", "7.npz", *head, "--image-sizes", "sizes.csv", "--json").json[
        "detections"
    ]
    assert record["segmentation"]["size"] == [100, 200]
    assert mask.toBbox(record["segmentation"]).tolist() == record["bbox"] == [75, 25, 50, 50]


def test_a_model_with_coco_ids_is_not_mapped_again(cli, project):
    np.savez("7.npz", np.eye(92)[None, :3] * 9, np.full((1, 3, 4), 0.5))
    command = ["postprocess", "7.npz", "--head", "detr", "--image-sizes", "sizes.csv"]
    assert cli(*command, "--json").json["detections"][0]["bbox"] == [50, 25, 100, 50]
    assert "0 to 79" in cli(*command, "--class-map", "coco80").error


def test_an_empty_path_is_not_the_current_folder(cli):
    assert "the path is empty" in cli("postprocess", "", "--head", "yolov8").error


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no full device")
def test_a_failed_write_is_not_a_failed_gate():
    with Path("/dev/full").open("w") as full:
        run = subprocess.run(
            [sys.executable, "-m", "detkit", "demo"], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (run.returncode, run.stderr.splitlines()[-1]) == (
        2,
        "Error: standard output: No space left on device",
    )
