"""Exports, plots, gates, and the page in a real browser."""

import csv
import io
import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

import detkit
from detkit import Detections, GroundTruth, InputError, plots
from detkit.report.pictures import OUTCOME_COLORS
from scenes import coco_scene, save
from worlds import World

NAMES = [
    "</script><script>window.broken=1</script>",
    "$\\frac{$ & <b>x</b>",
    "=1+1|*a*",
    "_猫\x1b[2J{{7*7}}",
]
SHOWN = [name.replace("\x1b", "\\x1b") for name in NAMES]
FILE = "<img src=x onerror=window.broken=1>$a$ {}.jpg"


@pytest.fixture
def paths(tmp_path):
    dataset, results = coco_scene(
        0
    )  # scores of one digit, which fall exactly on the slider's stops
    for category, name in zip(dataset["categories"], NAMES, strict=True):
        category["name"] = name
    (tmp_path / "photos").mkdir()
    for image in dataset["images"]:
        image["file_name"] = FILE.format(image["id"])
        Image.new("RGB", (320, 320)).save(tmp_path / "photos" / image["file_name"])
    return save(tmp_path, dataset, results)


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    program = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if program is None:
        pytest.skip("there is no Chromium on the PATH")
    with api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.mark.peers
def test_the_page_in_a_browser(cli, paths, tmp_path, browser):
    report, troubles, requests = tmp_path / "report.html", [], []
    assert (
        cli(
            "eval", *paths, "--report", report, "--photos", tmp_path / "photos", "--iou", 0.62
        ).status
        == 0
    )
    page, result = browser.new_page(), detkit.evaluate(*paths)
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())

    def column(place):
        return page.locator(f"#classes td:nth-child({place})").all_text_contents()

    assert f"AP is {result.metrics['AP']:.3f}" in page.inner_text("#verdict")
    assert sorted(column(1)) == sorted(SHOWN)
    assert FILE.format(next(iter(detkit.worst_images(result, 0.62)))) in page.inner_text("#worst")
    for score in (0, 0.1, 0.3, 0.57, 0.7, 1):
        page.fill("#slider", str(score))
        counts = result.counts(0.62, score)
        assert [int(page.inner_text(f"#{name}")) for name in ("tp", "fp", "fn")] == [
            counts.tp,
            counts.fp,
            counts.fn,
        ]
        assert float(page.inner_text("#f1")) == pytest.approx(counts.f1, abs=6e-4)
        assert list(map(int, column(7))) == [
            each.fp for each in result.counts_per_class(0.62, score).values()
        ]
    for is_reversed in (False, True):
        page.click("#classes th:nth-child(3)")
        assert column(3) == [*sorted(column(3)[:-1], reverse=is_reversed), "-"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("[window.broken, document.scripts.length]") == [None, 1]
    assert troubles == []
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]


@pytest.mark.slow
def test_a_large_page_is_small(tmp_path):
    rng = np.random.default_rng(0)
    result = World(images=5000, classes=80).sample(rng)
    noise = rng.integers(256, size=(480, 640, 3), dtype=np.uint8)  # the worst case for JPEG
    detkit.write_report(result, tmp_path / "a.html", photos=dict.fromkeys(range(5000), noise))
    assert (tmp_path / "a.html").read_text("utf-8").count("image/jpeg") == 12
    assert (tmp_path / "a.html").stat().st_size < 5e6


def test_pages_of_nothing_and_of_the_demo(cli, tmp_path):
    box = [[0, 0, 9, 9]]
    for truth, found in [
        (GroundTruth([]), Detections([], [])),
        (GroundTruth(box), Detections([], [])),
        (GroundTruth([]), Detections(box, [-7.5])),
    ]:
        detkit.write_report(detkit.evaluate(truth, found), tmp_path / "a.html")
        assert ("no AP" in (tmp_path / "a.html").read_text("utf-8")) == (not len(truth))
    assert cli("demo", "--report", tmp_path / "a.html").status == 0
    assert "image/jpeg" in (tmp_path / "a.html").read_text("utf-8")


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
    assert "none of the worst" in cli(*command, tmp_path / "empty").error
    for photo in (tmp_path / "photos").iterdir():
        Image.new("RGB", (32, 32)).save(photo)
    assert "the photo is (32, 32)" in cli(*command, tmp_path / "photos").error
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
