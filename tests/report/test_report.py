"""Exports, plots, gates, and what a page is written from."""

import csv
import io
import json
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

import detkit
from detkit import Detections, GroundTruth, InputError, plots
from detkit.formats.sidecars.photos import find_photos
from detkit.report.evaluation import weakest_classes
from detkit.report.pictures import OUTCOME_COLORS
from hostile import NAMES, SHOWN, save_hostile
from worlds import World


@pytest.fixture
def paths(tmp_path):
    return save_hostile(tmp_path)


def test_photos_stay_within_their_budget(tmp_path):
    rng, page = np.random.default_rng(0), tmp_path / "a.html"
    result = World(images=60, classes=3).sample(rng)
    noise = rng.integers(256, size=(240, 320, 3), dtype=np.uint8)  # the worst case for JPEG
    detkit.write_report(result, page)
    bare = page.stat().st_size
    detkit.write_report(result, page, photos=dict.fromkeys(range(60), noise), photo_budget=1)
    shown = page.read_text("utf-8").count("image/jpeg")
    assert 0.9e6 < page.stat().st_size - bare < 1.01e6
    assert f"{60 - shown} more would exceed 1 MB" in page.read_text("utf-8")


def test_a_photo_of_the_same_name_in_another_folder_is_no_stand_in(tmp_path):
    for name in ("cam1/1.png", "cam2/2.png"):
        (tmp_path / name).parent.mkdir()
        Image.new("RGB", (9, 9)).save(tmp_path / name)
    for names, kept in [
        (["cam1/2.png", "cam2/2.png", "elsewhere/1.png"], [1, 2]),
        (["cam1/2.png"], []),
        (["cam3/2.png", "cam2/2.png"], [1]),
    ]:
        assert list(find_photos(tmp_path, dict(enumerate(names)))) == kept
    truth = GroundTruth([], image_names={1: "cam1/1.png", 2: "cam1/2.png"})
    with pytest.warns(detkit.DetkitWarning, match="no photo of 1 image: 'cam1/2.png'"):
        detkit.write_report(
            detkit.evaluate(truth, Detections([], [])), tmp_path / "a.html", photos=tmp_path
        )


def test_the_weakest_class_is_the_one_with_the_evidence():
    classes = np.repeat([0, 1, 2], [1, 40, 100])
    boxes, images = np.tile([0, 0, 9, 9], (141, 1)), np.arange(141)
    truth, found = (
        GroundTruth(boxes, classes, images),
        Detections(boxes, [1] * 141, classes, images),
    )
    assert weakest_classes(detkit.evaluate(truth, found[39:])) == [1]


def test_a_report_refuses_what_it_would_ignore_or_mix(cli, paths, tmp_path):
    result, page = detkit.evaluate(*paths), tmp_path / "a.html"
    assert "are for --report" in cli("eval", *paths, "--link-photos").error
    assert "needs --photos" in cli("eval", *paths, "--link-photos", "--report", page).error
    for results, message in [
        ({"a": result, "b": detkit.evaluate(result.truth[::-1], result.found)}, "in one order"),
        (dict.fromkeys("abcdefghi", result), "1 to 8 models"),
        ([result], "expected a Result"),
    ]:
        with pytest.raises(InputError, match=message):
            detkit.write_report(results, page)


def test_outputs_spare_inputs_and_photos_must_fit(cli, paths, tmp_path):
    (found := tmp_path / "found.csv").write_text("image,class,score,x1,y1,x2,y2\n1,0,1,0,0,9,9\n")
    assert "also an input" in cli("eval", paths[0], found, "-o", found).error
    result = detkit.evaluate(GroundTruth([[0, 0, 9, 9]], 0, [1]), found)
    analyses = detkit.choose_thresholds, detkit.error_breakdown, detkit.detection_confusion
    others = detkit.compare_results(result, result, draws=20), detkit.tune_nms(result.truth, found)
    for each in (result, *(analyse(result) for analyse in analyses), *others):
        with pytest.raises(InputError, match="also an input"):
            detkit.export(each, found)
    assert ".html" in cli("eval", *paths, "--report", paths[0]).error
    command = ["eval", *paths, "--report", tmp_path / "a.html", "--photos"]
    (tmp_path / "empty").mkdir()
    assert "none of the images" in cli(*command, tmp_path / "empty").error
    for photo in (tmp_path / "photos").iterdir():
        Image.new("RGB", (32, 32)).save(photo)
    assert "the photo is 32 x 32" in cli(*command, tmp_path / "photos").error
    assert not (tmp_path / "a.html").exists()


def test_errors_are_drawn_in_their_colours():
    truth = GroundTruth([[10, 40, 30, 60], [40, 40, 60, 60]])
    result = detkit.evaluate(truth, Detections([[10, 40, 30, 60], [70, 40, 90, 60]], [1, 1]))
    picture = detkit.draw_errors(np.zeros((100, 100), np.uint8), result, 0)
    assert [tuple(picture[60, x]) for x in (20, 80, 50)] == list(OUTCOME_COLORS.values())


def test_names_stay_text_in_every_form(cli, paths):
    result = detkit.evaluate(*paths)
    for each in (
        result,
        detkit.choose_thresholds(result),
        detkit.compare_results(result, result, draws=20),
    ):
        assert SHOWN[0] in detkit.summary(each)
        assert "<script>" not in each._repr_html_()
        assert "&lt;script&gt;" in each._repr_html_()
        assert r"| \=1+1\|\*a\* |" in detkit.summary(each, format="markdown")
        names = [
            row["name"] for row in csv.DictReader(io.StringIO(detkit.summary(each, format="csv")))
        ]
        assert {NAMES[1], "'=1+1|*a*"} <= set(names)
    for command in ("eval", "errors", "thresholds"):
        assert "\x1b" not in cli(command, *paths).out
    assert "<img src=x" in cli("errors", *paths).out


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text_in_plots(paths):
    result = detkit.evaluate(*paths)
    for ax in (
        plots.plot_precision_recall(result),
        plots.plot_f1(result),
        plots.plot_class_ap(result),
        plots.plot_detection_confusion(detkit.detection_confusion(result)),
    ):
        ax.figure.savefig(file := io.StringIO(), format="svg")  # bad mathematics would raise
        assert "$\\frac{$ &amp; &lt;b&gt;" in file.getvalue()


@pytest.mark.parametrize("classes", [3, 80, 1203])
def test_plots_stay_readable(classes):
    result = World(images=1500, classes=classes).sample(np.random.default_rng(0))
    for ax in (
        plots.plot_class_ap(result),
        plots.plot_detection_confusion(detkit.detection_confusion(result)),
    ):
        ax.figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
        assert not any(a.overlaps(b) for a, b in pairwise(boxes))
        assert ax.figure.get_figheight() < 10
    assert len(plots.plot_f1(result).get_legend().get_texts()) <= 12


def test_exports_hold_every_digit(cli, paths, tmp_path):
    data = cli("eval", *paths, "--json", "-o", tmp_path / "a.csv").json
    with (tmp_path / "a.csv").open(encoding="utf-8") as file:
        written = [float(row["AP"]) if row["AP"] else None for row in csv.DictReader(file)]
    assert written == [data["metrics"]["AP"], *(each["AP"] for each in data["classes"])]
    detkit.export(detkit.error_breakdown(detkit.evaluate(*paths)), tmp_path / "a.md")
    assert "| duplicate |" in (tmp_path / "a.md").read_text()


def test_slices_from_a_table(cli, paths, tmp_path):
    result = detkit.evaluate(*paths)
    a, b, c = result.image_ids[:3]
    (tmp_path / "s.csv").write_text(f"Image;Tag\n{a};Night\n{b};night\n{b};rain\n{c};\n")
    night, rain = cli("eval", *paths, "--slices", tmp_path / "s.csv", "--json").json["slices"]
    assert (night["AP"], rain["images"]) == (result.for_images([a, b]).metrics["AP"], 1)


def test_fail_under(cli, tmp_path):
    box = [[0, 0, 9, 9]]
    names = {1: "cat", 2: "a:b, c", 3: "absent"}
    detkit.write_truth(
        GroundTruth(box * 2, [1, 2], class_names=names), truth := tmp_path / "t.json"
    )
    detkit.write_detections(Detections(box, [0.9], [1]), found := tmp_path / "f.json")

    def gate(*texts):
        return cli("eval", truth, found, "--json", *(f"--fail-under={text}" for text in texts))

    for text in ("AP=0.49", "ap50 = 0,49", "Cat:recall=1", "1:AP=.9,tp=1", "*:AP=0", "recall=0.5"):
        assert gate(text).json["failures"] == []
    for text, complaint in [
        ("AP=0.6", "AP is 0.5, and must be at least 0.6"),
        ("a:b, c:AP=0.1", "AP of 'a:b, c' is 0"),
        ("*:recall=0.1", "recall of 'a:b, c' is 0"),
        ("absent:AP=0", "AP of 'absent' is undefined"),
    ]:
        outcome = gate("AP=0", text)
        assert (outcome.status, len(json.loads(outcome.out)["failures"])) == (1, 1)
        assert complaint in outcome.err
    for text, complaint in [
        ("AP", "METRIC=NUMBER"),
        ("AP=40", "fraction"),
        ("tp=1,000", "METRIC=NUMBER"),
        ("fp=10", "to keep high"),
        ("mAP=0.1", "no metric"),
        ("dog:AP=0", "no class"),
    ]:
        assert complaint in gate(text).error

    for side, pixels in (("truth", [[0, 1]]), ("predicted", [[0, 0]])):
        (tmp_path / side).mkdir()
        Image.fromarray(np.uint8(pixels)).save(tmp_path / side / "a.png")
    semantic = ["eval-semantic", tmp_path / "truth", tmp_path / "predicted", "--fail-under"]
    assert [cli(*semantic, text).status for text in ("accuracy=0.5", "*:iou=0.1")] == [0, 1]
