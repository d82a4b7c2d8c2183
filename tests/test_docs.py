"""Run every example in the docs, beside small stand-ins for the files that they name."""

import inspect
import json
import re
import shlex
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detkit
from conftest import ROOT
from detkit.cli.commands import COMMANDS
from scenes import save
from toy_models import save_model, save_photos

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODELS_PAGE = ROOT / "docs/models.md"


def examples(page):
    return re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("outputs", "images"):
        (tmp_path / folder).mkdir()
    output = np.zeros((1, 84, 8400), np.float32)
    output[0, :5, 100] = 120, 200, 40, 40, 0.9
    np.save("outputs/139.npy", output)
    Image.new("RGB", (640, 480)).save("images/139.jpg")
    record = {"image_id": 139, "category_id": 1, "bbox": [100, 100, 40, 40]}
    image = {"id": 139, "file_name": "139.jpg", "width": 640, "height": 480}
    paths = save(tmp_path, {"images": [image], "annotations": [record]}, [record | {"score": 0.9}])
    for path, name in zip(paths, ("instances_val.json", "results.json"), strict=True):
        path.rename(name)
    outline = {"segmentation": [[100, 100, 140, 100, 140, 140]]}
    Path("masks_val.json").write_text(
        json.dumps({"images": [image], "annotations": [record | outline]})
    )
    Path("masks.json").write_text(json.dumps([record | outline | {"score": 0.9}]))
    for name, last in (("boxes.csv", "IsGroupOf"), ("detections.csv", "Score")):
        Path(name).write_text(f"ImageID,LabelName,XMin,XMax,YMin,YMax,{last}\na,cat,0,1,0,1,1\n")
    Path("labels.csv").write_text("ImageID,LabelName,Confidence\na,cat,1\n")
    Path("hierarchy.json").write_text('{"LabelName": "", "Subcategory": [{"LabelName": "cat"}]}')
    for folder in ("masks", "predictions"):
        (tmp_path / folder).mkdir()
        Image.fromarray(np.eye(8, dtype=np.uint8)).save(f"{folder}/a.png")
    segments = [{"id": 1, "category_id": 1}]
    panoptic = {
        "annotations": [{"image_id": 139, "file_name": "a.png", "segments_info": segments}],
        "categories": [{"id": 1, "name": "person", "isthing": 1}],
    }
    for name in ("val2017", "predicted", "old"):
        Path(f"panoptic_{name}.json").write_text(json.dumps(panoptic))
        shutil.copytree("masks", f"panoptic_{name}")
    for name in ("validation.csv", "test.csv"):
        (tmp_path / name).write_text("label,score\nyes,0.9\nno,0.2\nno,0.4\n")


@pytest.mark.peers
@pytest.mark.usefixtures("here")
def test_the_way_from_an_export_to_the_gate(cli):
    save_photos(Path())
    save_model(Path("float.onnx"))
    save_model(Path("int8.onnx"), gain=0.98)
    run_examples(MODELS_PAGE, cli)


@pytest.mark.parametrize(
    "page",
    [each for each in PAGES if examples(each) and each != MODELS_PAGE],
    ids=lambda page: page.name,
)
@pytest.mark.usefixtures("files")
def test_examples_run(page, cli):
    run_examples(page, cli)


def run_examples(page, cli):
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            if line.startswith("detkit "):
                outcome = cli(*shlex.split(line, comments=True)[1:])
                assert outcome.status == 0, outcome.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def signatures():
    """Of every function and constructor that users call, without annotations."""
    lines = []
    for name in detkit.__all__:
        value = getattr(detkit, name)
        if inspect.isfunction(value) or name in (
            "Detections",
            "Evaluator",
            "GroundTruth",
            "Resize",
        ):
            parameters = [
                each.replace(
                    annotation=each.empty,
                    default=...
                    if callable(each.default) and each.default is not each.empty
                    else each.default,
                )
                for each in inspect.signature(value).parameters.values()
            ]
            text = f"{name}{inspect.Signature(parameters)}".replace("Ellipsis", "...")
            lines += textwrap.wrap(text, 100, subsequent_indent="    ", break_on_hyphens=False)
    return "\n".join(lines)


def test_the_reference_is_whole_and_current():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in detkit.__all__ if f"`{name}`" not in page] == []
    assert page.partition("```text\n")[2] == f"{signatures()}\n```\n"


def test_the_benchmark_runs_every_function_and_command():
    code = "".join(path.read_text("utf-8") for path in (ROOT / "bench").glob("*.py"))
    functions = [name for name in detkit.__all__ if inspect.isfunction(getattr(detkit, name))]
    assert [name for name in functions if f"`{name}`" not in code] == [
        "get_num_threads",
        "set_num_threads",
    ]
    assert [name for name in COMMANDS if f"`detkit {name}" not in code] == []
