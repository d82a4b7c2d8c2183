import re
from pathlib import Path

import pytest

from detkit.cli.commands import COMMANDS, RENAMED

MOST_IN_A_GROUP = 16


def groups_of(cli, name):
    """The flags under each heading of a command's help."""
    text = cli(name, *(["nms"] if name == "bench" else []), "--help").out
    parts = re.split(r"^(\w.*):\n", text, flags=re.MULTILINE)[1:]
    return {
        heading: re.findall(r"^  (?:-\w, )?(--[\w-]+)", body, re.MULTILINE)
        for heading, body in zip(parts[::2], parts[1::2], strict=True)
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_few_options_under_each_heading_and_no_old_spelling(name, cli):
    groups = groups_of(cli, name)
    assert max(map(len, groups.values())) <= MOST_IN_A_GROUP
    listed = {flag for flags in groups.values() for flag in flags}
    assert listed.isdisjoint(RENAMED.get(name, {}))
    assert listed >= set(RENAMED.get(name, {}).values())


def test_matching_and_nms_have_flags_of_their_own(cli):
    groups = groups_of(cli, "eval")
    assert "--iou" in groups["Scoring rules"]
    assert "--nms-iou" in groups["Thresholds and NMS"]


@pytest.mark.usefixtures("here")
def test_the_spellings_of_the_first_release_give_the_same_detections(cli):
    cli("demo", "--files", "demo")

    def count(*options):
        return cli("postprocess", "demo/outputs", "--head=yolov8", "--json", *options).json["count"]

    assert count("--score", 0.5) == count("--min-score", 0.5) < count()
    assert count("--iou=0.9") == count("--nms-iou", 0.9) > count()
    assert count("--class-agnostic") == count("--agnostic-nms") < count()


@pytest.mark.usefixtures("here")
def test_the_demo_writes_its_files_over_nothing(cli):
    Path("truth.json").write_text("mine")
    assert "Name a new folder" in cli("demo", "--files", ".").error
    assert "Name a new folder" in cli("demo", "--files", "truth.json").error
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]
