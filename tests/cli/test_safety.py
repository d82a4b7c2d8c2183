"""Exit statuses, outputs that would replace inputs, and awkward names and scores."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detkit
from detkit.cli.console import finish

BOX = [10, 10, 20, 20]


def write_pair(names=("a",), crowds=(0,), scores=(0.9,)):
    record = {"image_id": 1, "category_id": 1, "bbox": BOX}
    truth = {
        "images": [{"id": 1, "file_name": "1.png", "width": 40, "height": 40}],
        "categories": [{"id": key, "name": name} for key, name in enumerate(names, 1)],
        "annotations": [record | {"id": key, "iscrowd": is_} for key, is_ in enumerate(crowds, 1)],
    }
    Path("truth.json").write_text(json.dumps(truth))
    Path("found.json").write_text(json.dumps([record | {"score": each} for each in scores]))
    return "truth.json", "found.json"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("eval truth.json found.json --fail-under AP=0.5", 0),
        ("eval truth.json found.json --score 0.95 --fail-under recall=0.5", 1),
        ("eval missing.json found.json", 2),
        ("eval --unknown", 2),
        ("--help", 0),
    ],
)
def test_closed_pipes_leave_the_status_alone(arguments, status):
    write_pair()
    reading, closed = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "detkit", *arguments.split()]
    run = subprocess.run(command, stdout=closed, stderr=closed)
    os.close(closed)
    assert run.returncode == status


@pytest.mark.parametrize(
    ("error", "status"), [(KeyboardInterrupt, 130), (MemoryError, 3), (ZeroDivisionError, 3)]
)
def test_a_crash_is_not_a_failed_gate(cli, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.setattr("detkit.cli.evaluate.of_result", fail)
    assert cli("eval", *write_pair()).status == status


@pytest.mark.parametrize("command", ["eval", "errors", "thresholds", "tune", "compare"])
def test_no_output_replaces_a_file_that_only_the_reader_knows(cli, monkeypatch, command):
    truth, found = write_pair()
    table, sidecar = detkit.read_truth(truth), Path("classes.csv")
    sidecar.write_text("kept")
    table = table.replace_unchecked(origin=table.origin._replace(inputs=(sidecar,)))
    monkeypatch.setattr("detkit.cli.inputs.TruthOptions.read_truth", lambda *_: table)
    runs = [found, found] if command == "compare" else [found]
    assert "also an input" in cli(command, truth, *runs, "-o", sidecar).error
    assert sidecar.read_text() == "kept"


def test_no_output_replaces_a_photo_or_a_label_map(cli):
    Path("images").mkdir()
    Image.new("L", (40, 40)).save("images/1.png")
    for name in ("out.html", "out.png"):
        os.link("images/1.png", name)
    pair = write_pair()
    for arguments in (
        ["eval", *pair, "--photos", "images", "--report", "out.html"],
        ["eval-semantic", "images", "images", "--plot", "out.png"],
    ):
        assert "also an input" in cli(*arguments).error
    with pytest.raises(detkit.InputError, match="also an input"):
        detkit.write_report(detkit.evaluate(*pair), "out.html", photos="images")


def test_no_output_replaces_a_tensor(cli):
    Path("raw").mkdir()
    np.save("raw/1.npy", np.zeros((1, 84, 8400), np.float32))
    Path("out.csv").symlink_to("raw/1.npy")
    arguments = [write_pair()[0], "raw", "--head", "yolov8", "--input-shape", "640"]
    assert "also an input" in cli("tune", *arguments, "-o", "out.csv").error


def test_the_result_of_an_evaluator_knows_its_inputs():
    truth, found = write_pair()
    evaluator, truth = detkit.Evaluator(), detkit.read_truth(truth)
    evaluator.update(truth, detkit.read_detections(found, truth))
    Path("out.csv").symlink_to(found)
    with pytest.raises(detkit.InputError, match="also an input"):
        detkit.export(detkit.Evaluator().merge(evaluator).compute(), "out.csv")


def test_exported_names_stay_text():
    names = ["=1+1", " +A1", "\u00a0@a", "\n-a", "\x1b]0;title\x07", "\x9b2J"]
    result = detkit.evaluate(*write_pair(names))
    rows = csv.DictReader(detkit.summary(result, format="csv").splitlines(keepends=True))
    expected = [*(f"'{name}" for name in names[:4]), r"\x1b]0;title\x07", r"\x9b2J"]
    assert [row["name"] for row in rows][1:] == expected
    for name, cell in (("=1+1", r"\=1+1"), (" -A1", r" \-A1"), ("\x1b", r"\\x1b")):
        result = detkit.evaluate(*write_pair([name]))
        assert f"| {cell} |" in detkit.summary(result, format="markdown")


def test_json_holds_lone_surrogates_and_no_nan(capsys):
    finish({"NaN \udce9": [np.nan, np.inf, 0.1]}, "", as_json=True)
    assert json.loads(capsys.readouterr().out) == {"NaN \udce9": [None, None, 0.1]}


@pytest.mark.parametrize("scores", [(1e308, -1e308), (1.7e308,), (-1.7e308,)])
def test_the_largest_scores_can_be_drawn(cli, scores):
    outcome = cli("eval", *write_pair(scores=scores), "--report", "page.html")
    assert outcome.status == 0, outcome.err
    Path("scores.csv").write_text(f"label,score\n1,{scores[0]}\n0,{-scores[0]}\n")
    outcome = cli("roc", "scores.csv", "--plot", "roc.png")
    assert outcome.status == 0, outcome.err


def test_crowds_alone_are_refused_but_not_in_a_batch(cli):
    truth, found = write_pair(crowds=(1, 1))
    for command in ("eval", "tune"):
        assert "is a crowd (iscrowd=1)" in cli(command, truth, found).error
    evaluator, truth = detkit.Evaluator(keep_tables=True), detkit.read_truth(truth)
    evaluator.update(truth, detkit.read_detections(found, truth))
    assert np.isnan(evaluator.compute().for_images([1]).metrics["AP"])


def test_summaries_count_crowds(cli):
    pair = write_pair(crowds=(0, 1, 1))
    assert cli("eval", *pair, "--json").json["ignored_objects"] == 2
    assert "3 objects (crowds or ignored: 2)" in cli("eval", *pair, "--report", "page.html").out
    assert "(crowds or ignored: 2)" in Path("page.html").read_text("utf-8")
