"""Run every example in the docs, and compare its output with what the page shows."""

import inspect
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detkit
import publishing
from conftest import ROOT
from detkit.cli.commands import COMMANDS
from manual import blocks, run_examples
from toy_models import save_model, save_photos

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FROM_NOTHING = [ROOT / "README.md", DOCS / "tutorial.md"]
WITH_MODELS = MODELS_PAGE, EXPORT_GUIDE = (
    DOCS / "reference/models.md",
    DOCS / "guides/check-an-export.md",
)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def files(cli, tmp_path, monkeypatch):
    """The demo's files, and small stand-ins for the other kinds."""
    monkeypatch.chdir(tmp_path)
    assert cli("demo", "--files", ".").status == 0
    record = {"image_id": 139, "category_id": 1, "bbox": [100, 100, 40, 40]}
    image = {"id": 139, "file_name": "139.jpg", "width": 640, "height": 480}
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


@pytest.mark.parametrize("page", FROM_NOTHING, ids=name_of)
@pytest.mark.usefixtures("here")
def test_the_first_pages_need_no_files(page, cli):
    run_examples(page, cli)


@pytest.mark.parametrize(
    "page",
    [each for each in PAGES if blocks(each) and each not in (*FROM_NOTHING, *WITH_MODELS)],
    ids=name_of,
)
@pytest.mark.usefixtures("files")
def test_examples_give_the_output_that_they_show(page, cli):
    run_examples(page, cli)


@pytest.mark.peers
@pytest.mark.usefixtures("here")
def test_the_examples_of_running_a_model(cli):
    save_photos(Path())
    save_model(Path("float.onnx"))
    save_model(Path("int8.onnx"), gain=0.98)
    run_examples(MODELS_PAGE, cli)


@pytest.mark.peers
@pytest.mark.usefixtures("here")
def test_the_way_from_an_export_to_the_gate(cli, shared):
    pytest.importorskip("onnxruntime")
    for name, source in {
        "float.onnx": "models/yolox_nano/yolox_nano.onnx",
        "int8.onnx": "models/yolox_nano_int8/yolox_nano_int8.onnx",
        "truth.json": "corpus/photos_coco/instances.json",
        "photos": "corpus/photos_coco/images",
    }.items():
        Path(name).symlink_to(shared / source)
    run_examples(EXPORT_GUIDE, cli)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere_and_no_example_goes_unrun(page):
    text = page.read_text("utf-8")
    targets = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert "```python" not in text  # it would not be run: write it as `pycon`


def test_the_reference_names_its_entries_for_readers_of_the_markdown():
    pages = sorted((ROOT / "docs/reference/api").glob("*.md"))
    text = "".join(page.read_text("utf-8") for page in pages)
    names = [*detkit.__all__, *detkit.heads.__all__, *detkit.plots.__all__, *detkit.compat.__all__]
    assert [name for name in names if not re.search(rf"`(detkit\.)?{name}`", text)] == []


def test_the_speed_page_quotes_the_whole_table():
    page = publishing.PAGE.read_text("utf-8")
    assert [name for name, table in publishing.summary_tables().items() if table not in page] == []


def test_the_benchmark_runs_every_function_and_command():
    code = "".join(path.read_text("utf-8") for path in (ROOT / "bench").glob("*.py"))
    functions = [name for name in detkit.__all__ if inspect.isfunction(getattr(detkit, name))]
    assert [name for name in functions if f"`{name}`" not in code] == [
        "get_num_threads",
        "set_num_threads",
    ]
    assert [name for name in COMMANDS if f"`detkit {name}" not in code] == []
