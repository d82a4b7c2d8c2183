import numpy as np
import pytest

import detkit
from detkit import Detections, GroundTruth, InputError
from detkit.analysis.risk_bounds import Tally
from detkit.formats.sidecars.thresholds import read_thresholds
from scenes import coco_scene, save
from test_postprocess import exported
from worlds import World, threshold_trials

BOX = [0, 0, 10, 10]


def perfect(images, each):
    boxes = np.tile(np.array([20, 0, 20, 0]) * np.arange(each)[:, None] + BOX, (images, 1))
    ids = np.arange(images).repeat(each)
    scores = np.linspace(0.9, 0.5, len(ids))
    return detkit.evaluate(GroundTruth(boxes, 0, ids), Detections(boxes, scores, 0, ids))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("protocol", ["coco", "voc12", "ultralytics"])
def test_each_goal_gets_the_best_threshold_that_a_search_finds(tmp_path, seed, protocol):
    result = detkit.evaluate(*save(tmp_path, *coco_scene(seed)), protocol)
    every = [result.counts_per_class(0.5, cut) for cut in [-1, *result.found.scores]]
    for goal, is_met, merit in [
        ({}, lambda c: True, lambda c: c.f1),
        ({"min_precision": 0.6}, lambda c: c.precision >= 0.6, lambda c: (c.tp, -c.fp)),
        ({"min_recall": 0.5}, lambda c: c.recall >= 0.5, lambda c: -c.tp - c.fp),
        ({"max_fp_per_image": 0.25}, lambda c: c.fp <= 2, lambda c: (c.tp, -c.fp)),
    ]:
        chosen = detkit.choose_thresholds(result, **goal, confidence=None)
        assert list(chosen) == result.classes
        for key, cut in chosen.items():
            able = [each[key] for each in every if each[key].tp and is_met(each[key])]
            assert (cut is None) == (not able)
            if able:
                assert result.counts_per_class(0.5, cut)[key] == chosen.counts[key]
                assert merit(chosen.counts[key]) == max(map(merit, able))


def test_one_threshold_for_all_classes():
    result = World(classes=4).sample(np.random.default_rng(0))
    chosen = detkit.choose_thresholds(result, min_precision=0.9, confidence=None, per_class=False)
    assert set(chosen.values()) == {chosen.overall}
    assert 0.9 <= result.counts(0.5, chosen.overall).precision < 0.902
    chosen[0] = None
    assert set(
        detkit.postprocess(exported(0, classes=5), "yolov8", score_threshold=chosen).classes
    ) == {1, 2, 3, 4}
    as_one = detkit.choose_thresholds(
        detkit.evaluate(result.truth, result.found, class_agnostic=True)
    )
    assert as_one.for_model("coco80") == [as_one["object"]] * 80


@pytest.mark.parametrize(
    "goal", [{"min_precision": 0.9}, {"min_recall": 0.8}, {"max_fp_per_image": 0.5}]
)
def test_the_promise_holds_on_fresh_samples(goal):
    naive, safe = threshold_trials(World(), goal, [None, 0.9], trials=150)
    assert naive.missed > 0.35
    assert safe.missed <= 0.1
    assert safe.declined == 0
    assert safe.recall > 0.85 * naive.recall


def test_detections_in_one_image_are_not_independent_evidence():
    spread, heaped = (
        detkit.choose_thresholds(result, min_precision=0.9)
        for result in (perfect(200, 1), perfect(4, 50))
    )
    assert 0.47 < spread[0] < 0.5  # not far below the scores that were seen
    assert heaped == {0: None}
    assert heaped.notes == {0: "too little data"}
    assert "Too little data" in heaped.warnings[0]
    assert "Too little data" in detkit.choose_thresholds(perfect(5, 1)).warnings[0]


@pytest.mark.parametrize(
    ("name", "limit", "step"),
    [("min_precision", 0.95, 0.01), ("min_recall", 0.9, 0.01), ("max_fp_per_image", 0.01, -0.01)],
)
def test_too_little_data_says_what_can_be_reached(name, limit, step):
    result = World(images=20).sample(np.random.default_rng(0))
    chosen = detkit.choose_thresholds(result, **{name: limit})
    assert (chosen[0], chosen.notes[0]) == (None, "too little data")
    reachable = chosen.reachable[0]
    assert f"= {reachable:g} for" in chosen.warnings[-1]
    assert f"can reach {reachable:g}" in detkit.summary(chosen)
    assert detkit.choose_thresholds(result, **{name: reachable})[0] is not None
    assert detkit.choose_thresholds(result, **{name: reachable + step})[0] is None


def test_the_command_can_read_a_goal_off_the_curve(cli, tmp_path):
    command = ["thresholds", *save(tmp_path, *coco_scene(1)), "--min-precision", 0.5, "--json"]
    assert "with confidence 0.9" in cli(*command).json["goal"]
    assert "confidence" not in cli(*command, "--confidence", "none").json["goal"]
    assert cli(*command, "--confidence", "high").status == 2


def test_moments_against_counting():
    rng = np.random.default_rng(0)
    images, which = rng.integers(6, size=50, dtype=np.int32), rng.random(50) < 0.5
    counts = np.cumsum(np.eye(6)[images] * which[:, None], axis=0)
    moments = Tally(images, which, np.zeros(6), np.arange(50)).moments(which)
    np.testing.assert_array_equal(moments, [counts.sum(1), (counts**2).sum(1), counts.max(1)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": 0.95}, "needs a goal"),
        ({"min_precision": 90}, "between 0 and 1"),
        ({"min_precision": 0.9, "min_recall": 0.9}, "one goal"),
        ({"min_recall": 0.9, "confidence": 1}, "below 1"),
        ({"max_fp_per_image": -1}, "0 or more"),
    ],
)
def test_bad_goals(options, message):
    with pytest.raises(InputError, match=message):
        detkit.choose_thresholds(perfect(3, 1), **options)


@pytest.mark.parametrize("method", ["greedy", "soft-gaussian"])
@pytest.mark.parametrize("multi_label", [False, True])
def test_postprocess_takes_a_threshold_for_each_class(method, multi_label):
    output, cuts = exported(0, classes=3), [0.3, None, 0.7]
    options = {"method": method, "multi_label": multi_label, "max_detections": None}
    loose = detkit.postprocess(output, "yolov8", score_threshold=0.1, **options)
    expected = loose[loose.scores > np.float32([0.3, 9, 0.7])[loose.classes]]
    assert set(expected.classes) == {0, 2}
    for given in (cuts, dict(enumerate(cuts))):
        found = detkit.postprocess(output, "yolov8", score_threshold=given, **options)
        np.testing.assert_array_equal(found.xyxy, expected.xyxy)


def test_thresholds_for_rows_that_name_their_class():
    rows = np.float32([[[0, 0, 50, 50, 0.5, 0], [0, 0, 50, 50, 0.5, 1]]])
    assert detkit.postprocess(
        rows, "end2end", score_threshold={0: 0.6, 1: 0.4}
    ).classes.tolist() == [1]
    with pytest.raises(InputError, match="none for class 1"):
        detkit.postprocess(rows, "end2end", score_threshold={0: 0.4})


def test_thresholds_in_another_numbering_are_not_misapplied():
    def chosen(label, **options):
        truth = GroundTruth([BOX], [label], **options)
        return detkit.choose_thresholds(detkit.evaluate(truth, Detections([BOX], [0.5], [label])))

    output = exported(0, classes=3)
    assert set(detkit.postprocess(output, "yolov8", score_threshold=chosen(0)).classes) == {0}
    for label in (1, 3, "cat"):
        with pytest.raises(InputError, match="for_model"):
            detkit.postprocess(output, "yolov8", score_threshold=chosen(label))
    assert chosen("cat").for_model(["dog", "cat"]) == [None, 0.49]
    assert chosen(7, class_names={7: "cat"}).for_model({0: "cat", 1: "dog"}) == [0.49, None]
    assert chosen(13).for_model("coco80").index(0.49) == 11
    assert chosen(1, class_names={1: "3", 3: "1"}).for_model(["3", "1"]) == [0.49, None]
    with pytest.raises(InputError, match="not among the model's"):
        chosen("cat").for_model(["Cat"])


def test_from_the_thresholds_command_to_postprocess(cli, tmp_path):
    paths = save(tmp_path, *coco_scene(1))
    data = cli(
        "thresholds", *paths, "--min-precision", 0.5, "--json", "-o", tmp_path / "cuts.csv"
    ).json
    expected = detkit.choose_thresholds(detkit.evaluate(*paths), min_precision=0.5)
    assert data["thresholds"] == {str(key): cut for key, cut in expected.items()}
    assert read_thresholds(tmp_path / "cuts.csv") == expected

    np.save(tmp_path / "1.npy", output := exported(0, classes=3, batch=1))
    count = len(detkit.postprocess(output, "yolov8", score_threshold=[0.3, None, 0.7]))
    (tmp_path / "names.txt").write_text("a\nb\nc\n")
    command = [
        "postprocess",
        tmp_path / "1.npy",
        "--head",
        "yolov8",
        "--json",
        "--thresholds",
        tmp_path / "cuts.csv",
    ]
    for text, options in [
        ("class,threshold\n0,0.3\n1,\n2,0.7", []),
        ("My cuts\nID;Threshold\n\n1;0,3\n2;None\n3;0,7", ["--class-map", "coco80"]),
        ("id,threshold\n1,0.3\n2,\n3,0.7", ["--class-offset", 1]),
        ("id,name,threshold\n1,a,0.3\n2,b,\n3,c,0.7", ["--names", tmp_path / "names.txt"]),
        ("class,threshold\n*,0.3\n1,\n2,0.7", []),
        ("name,threshold\nc,0.7\nb,\na,0.3", ["--names", tmp_path / "names.txt"]),
    ]:
        (tmp_path / "cuts.csv").write_text(text)
        assert cli(*command, *options).json["count"] == count
        assert not options or "--class-map" in cli(*command).error
