import json

import numpy as np
import pytest

import detkit
from detkit import Counts, Detections, GroundTruth, InputError
from gates import gate_trials
from worlds import World

NAMES = ["cat", "dog", "emu"]


@pytest.fixture
def scene():
    truth, a, b = World(images=20, classes=3).rivals(np.random.default_rng(0))
    return truth.replace(class_names=NAMES), a, b


@pytest.fixture
def files(scene, here):
    truth, a, b = scene
    detkit.write_truth(truth, "truth.json")
    for name, found in {"a": a, "b": b, "blind": a[a.image_ids % 4 > 0], "none": a[:0]}.items():
        detkit.write_detections(found, f"{name}.json")


def gate(cli, b, *options):
    return cli("compare", "truth.json", "a.json", f"{b}.json", "--draws", 100, *options)


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("metric", ["AP", "ap50", "Recall", "f1", "PRECISION"])
def test_a_model_passes_against_itself_and_one_that_finds_nothing_fails(cli, metric):
    data = gate(cli, "a", "--max-drop", 0, "--metric", metric, "--json").json
    assert (data["gate"]["verdict"], data["failures"]) == ("passed", [])
    assert gate(cli, "none", "--max-drop", 0.1, "--metric", metric).status == 1


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("metric", ["AP", "recall", "F1"])
def test_an_export_that_is_blind_on_a_quarter_of_the_images_fails(cli, metric):
    assert gate(cli, "blind", "--max-drop", 0.02, "--metric", metric).status == 1


@pytest.mark.usefixtures("files")
def test_an_unclear_case_fails_and_asks_for_images(cli):
    outcome = gate(cli, "b", "--max-drop", 0.02, "--json")
    found = json.loads(outcome.out)["gate"]
    assert (outcome.status, found["verdict"]) == (1, "unclear")
    assert f"about {found['images_needed']:,} images in place of these 20" in outcome.err
    assert "below 1" in gate(cli, "b", "--max-drop", 2).error


def test_the_verdict_follows_the_interval(scene):
    truth, a, _ = scene
    change = detkit.compare(truth, a, a[a.image_ids % 2 > 0], draws=100)
    low, high = change.interval
    limits = -high - 1e-6, -high, -low - 1e-6, -low
    assert [change.gate(each).verdict for each in limits] == [
        *("failed", "unclear", "unclear", "passed")
    ]
    assert [bool(change.gate(each)) for each in limits] == [False, False, False, True]
    assert change.gate(-change.difference).images_needed is None
    few = detkit.compare(truth.for_images([1, 2]), *[a.for_images([1, 2])] * 2, draws=20)
    assert "at least 6" in few.gate(0.9).reason
    assert not few.gate(0.9)


def test_the_gate_keeps_its_risk_and_its_estimate_of_images_holds():
    passed, _, settled = gate_trials(World(images=30), "recall", trials=100)
    assert passed <= 0.06  # 2.5% and two standard errors
    assert 0.7 <= settled <= 0.95


@pytest.mark.parametrize("metric", ["precision", "recall", "F1"])
@pytest.mark.parametrize("score", [None, 0.6, {"cat": 0.7, 1: 0.1, "*": 0.4}])
def test_rates_are_those_of_the_counts(scene, metric, score):
    results = [detkit.evaluate(scene[0], each) for each in scene[1:]]
    change = detkit.compare_results(*results, metric=metric, score_threshold=score, draws=50)
    for result, side in zip(results, "ab", strict=True):
        assert getattr(change, side) == getattr(result.counts(0.5, score or 0.25), metric.lower())
        for key, counts in result.counts_per_class(0.5, score or 0.25).items():
            assert getattr(change.per_class[key], side) == getattr(counts, metric.lower())
    assert change.interval[0] < change.difference < change.interval[1]


def test_counts_at_a_threshold_for_each_class(scene):
    result = detkit.evaluate(*scene[:2])
    chosen = detkit.choose_thresholds(result)
    assert result.counts_per_class(0.5, chosen) == chosen.counts
    by_name = {NAMES[key].upper(): cut for key, cut in chosen.items()}
    total, matching = result.counts(0.5, by_name), result.matching(0.5, chosen)
    assert total == Counts(matching.tp.sum(), matching.fp.sum(), matching.fn.sum())
    assert np.trace(detkit.detection_confusion(result, 0.5, chosen).table) == total.tp
    renumbered = detkit.evaluate(
        scene[0].replace(classes=2 - scene[0].classes, class_names=NAMES[::-1]),
        scene[1].replace(classes=2 - scene[1].classes),
    )
    assert renumbered.counts(0.5, chosen) == total
    assert result.counts_per_class(0.5, {"cat": 0.1})[1].tp == 0
    assert "for 2 classes: 'dog', 'emu'" in detkit.summary(result, 0.5, {"cat": 0.1})
    with pytest.raises(InputError, match="'kat', which the result lacks"):
        result.counts(0.5, {"kat": 0.5, "dog": 0.5})
    with pytest.raises(InputError, match="two score thresholds"):
        result.counts(0.5, {"cat": 0.5, 0: 0.6})


def test_a_score_at_its_classs_threshold_does_not_pass():
    truth = GroundTruth([[0, 0, 9, 9]])
    result = detkit.evaluate(truth, Detections(truth.xyxy, np.float32([0.3])))
    assert result.counts(0.5, {0: 0.3}) == result.counts(0.5, 0.3) == Counts(0, 0, 1)


@pytest.mark.usefixtures("files")
def test_the_commands_and_the_page_take_the_thresholds_file(cli, tmp_path):
    chosen = cli("thresholds", "truth.json", "a.json", "-o", "cuts.csv", "--json").json
    options = "--thresholds", "cuts.csv", "--json"
    counts = cli("eval", "truth.json", "a.json", *options, "--report", "page.html").json["counts"]
    assert counts["tp"] == sum(each["tp"] for each in chosen["classes"])
    assert '"threshold": null' in (tmp_path / "page.html").read_text()
    assert gate(cli, "b", "--metric", "recall", *options).json["a"] == counts["recall"]
    assert "not both" in gate(cli, "b", "--score", 0.3, *options).error
    assert gate(cli, "b", *options, "-o", "cuts.csv").status == 2
    assert cli("eval", "truth.json", "a.json", *options, "-o", "cuts.csv").status == 2


@pytest.mark.usefixtures("files")
def test_a_baseline_that_leaves_no_room_to_drop_passes_nothing(cli):
    outcome = cli("compare", "truth.json", "none.json", "none.json", "--max-drop", 0.02)
    assert (outcome.status, "only 0.0000 for the baseline" in outcome.err) == (1, True)
    assert "no detections at all" in outcome.err
    assert gate(cli, "none", "--max-drop", 0.99).status == 1
