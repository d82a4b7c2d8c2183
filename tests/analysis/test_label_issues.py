"""Likely faults in labels: planted ones are found once each, and what is ignored stays out."""

import csv

import numpy as np
import pytest

import detkit
from detkit import Detections, GroundTruth, InputError
from detkit.analysis.track_record import Precision, recall_of_like
from detkit.evaluation.protocols import PROTOCOLS
from label_quality import PEERS, curves
from planted_faults import KINDS, RECALLS, precisions, yolact
from scenes import coco_scene, save, with_shapes

pytestmark = pytest.mark.filterwarnings("ignore::detkit.DetkitWarning")
COUNT = 120
BOX, ELSEWHERE = [10, 10, 50, 50], [100, 100, 140, 140]
SCORES = np.linspace(0.95, 0.5, COUNT)


def labels(**changes):
    columns = {
        "boxes": np.tile(BOX, (COUNT, 1)),
        "classes": np.arange(COUNT) % 2,
        "image_ids": np.arange(COUNT),
    }
    boxes, classes, images = (changes.pop(name, each) for name, each in columns.items())
    return GroundTruth(
        boxes, classes, images, all_image_ids=range(COUNT), class_names=["cat", "dog"], **changes
    )


def detections(*extra, scores=SCORES):
    """One on each of `labels`, and more as (box, score, class, image)."""
    rows = [(BOX, score, image % 2, image) for image, score in enumerate(scores)]
    return Detections(*map(np.array, zip(*rows, *extra, strict=True)))


def faulty():
    """Image 0 has a wrong class, 1 a bad box, 2 no label, and 3 one too many."""
    boxes, classes, images = np.tile(BOX, (COUNT, 1)), np.arange(COUNT) % 2, np.arange(COUNT)
    classes[0], boxes[1], boxes[2], images[2] = 1, [30, 10, 70, 50], ELSEWHERE, 3
    return labels(boxes=boxes, classes=classes, image_ids=images)


def listed(truth, found, min_suspicion=None, **rules):
    result = detkit.evaluate(truth, found, check_conventions=False, **rules)
    issues = detkit.label_issues(result, min_suspicion=min_suspicion)
    columns = issues.kinds, issues.truth_rows, issues.found_rows
    return sorted(zip(*(each.tolist() for each in columns), strict=True))


FAULTS = [("badly drawn", 1, 1), ("missing", -1, 2), ("spurious", 2, -1), ("wrong class", 0, 0)]


@pytest.mark.parametrize("protocol", [name for name in PROTOCOLS if name != "dota"])
def test_each_fault_is_listed_once(protocol):
    second_guesses = [([11, 10, 51, 50], 0.9, 1, 2), ([11, 10, 51, 50], 0.9, 0, 1)]
    truth = faulty()
    if protocol == "openimages":  # which judges a class only on the images verified for it
        assert [each[0] for each in listed(truth, detections(), protocol=protocol)] == [
            "badly drawn",
            "spurious",
        ]
        truth = truth.replace(verified_classes=dict.fromkeys(range(COUNT), (0, 1)))
    assert listed(truth, detections(*second_guesses), protocol=protocol) == FAULTS


def test_clean_labels_give_nothing():
    assert listed(labels(), detections(), 0) == []


@pytest.mark.parametrize("scores", [SCORES / 1000, SCORES * 100, SCORES - 5, np.ones(COUNT)])
def test_the_scale_of_the_scores_does_not_matter(scores):
    assert listed(faulty(), detections(scores=scores)) == FAULTS


def test_a_score_at_which_the_model_is_mostly_wrong_is_listed_only_on_request():
    found = detections(*((ELSEWHERE, 0.51, 0, image) for image in range(COUNT)))
    assert listed(labels(), found) == []
    assert listed(labels(), found, 0) == [("missing", -1, COUNT + each) for each in range(COUNT)]


@pytest.mark.parametrize("flag", ["crowd", "ignore"])
def test_crowds_and_ignored_objects_are_not_judged(flag):
    truth = faulty().replace(**{flag: np.arange(COUNT) < 3})
    assert [row for _, row, _ in listed(truth, detections(), 0) if row >= 0] == []


def test_an_ignored_object_of_another_class_is_no_missing_label():
    truth = faulty().replace(ignore=np.arange(COUNT) == 0)
    assert listed(truth, detections()) == FAULTS[:3]


def test_only_a_verified_class_can_be_missing():
    truth = labels(absent_classes={4: [1]}, unfinished_classes={8: [0]})
    found = detections((ELSEWHERE, 0.9, 1, 4), (ELSEWHERE, 0.9, 1, 6), (ELSEWHERE, 0.9, 0, 8))
    assert listed(truth, found, 0) == [("missing", -1, COUNT)]


@pytest.mark.parametrize(("objects", "found"), [(0, COUNT), (COUNT, 0), (0, 0)])
def test_a_model_that_matches_nothing_is_no_evidence(objects, found):
    result = detkit.evaluate(labels()[:objects], detections()[:found])
    issues = detkit.label_issues(result, min_suspicion=0)
    assert {len(each) for each in (issues, *issues.rows().values())} == {0}
    assert "matches no label" in detkit.summary(issues)


def test_oriented_neighbors_are_missing_separately():
    def tilted(x):
        return [x, 50, 80, 4, np.pi / 4]

    shapes = detkit.to_polygons([tilted(50)] * COUNT + [tilted(200), tilted(208)])
    images = np.r_[:COUNT, 0, 0]
    truth = GroundTruth(None, np.zeros(COUNT, int), images[:COUNT], polygons=shapes[:COUNT])
    found = Detections(None, np.r_[SCORES, 0.9, 0.9], 0 * images, images, polygons=shapes)
    assert listed(truth, found, protocol="dota") == [
        ("missing", -1, COUNT),
        ("missing", -1, COUNT + 1),
    ]


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("iou", [0.05, 0.5, 1])
def test_any_scene_gives_a_sound_ranking(iou_type, iou, tmp_path):
    paths = save(tmp_path, *with_shapes(*coco_scene(3, images=20), 3))
    result = detkit.evaluate(*paths, iou_type=iou_type, check_conventions=False)
    issues, few = (detkit.label_issues(result, iou, min_suspicion=each) for each in (0, 0.3))
    assert len(issues) or iou == 1
    assert (np.diff([1, *issues.scores, 0]) <= 0).all()
    for rows, without in ((issues.truth_rows, "missing"), (issues.found_rows, "spurious")):
        assert np.array_equal(rows < 0, issues.kinds == without)
        assert len(set(rows[rows >= 0])) == (rows >= 0).sum()
    assert not result.truth.crowd[issues.truth_rows[issues.truth_rows >= 0]].any()
    assert np.array_equal(few.scores, issues.scores[issues.scores >= 0.3])
    assert {len(column) for column in issues.rows().values()} == {len(issues)}


def test_precision_is_counted_by_level():
    rng = np.random.default_rng(0)
    levels = rng.random(50_000)
    agrees = rng.random(len(levels)) < 0.2 + 0.6 * levels
    precision = Precision.of(levels[agrees], levels[~agrees])
    assert precision.at(np.array([0.25, 0.5, 0.75])) == pytest.approx([0.35, 0.5, 0.65], abs=0.02)


def test_recall_follows_size_and_class():
    rng = np.random.default_rng(0)
    areas, classes = rng.random(20_000), rng.integers(2, size=20_000)
    for is_easy in (areas > 0.5, classes == 1):
        found = rng.random(len(areas)) < np.where(is_easy, 0.9, 0.4)
        recall = recall_of_like(areas, classes, found, ~found)
        assert recall[is_easy].mean() > 0.85 > 0.5 > recall[~is_easy].mean()


def test_the_command_and_its_table(cli, tmp_path):
    paths = tmp_path / "truth.json", tmp_path / "found.json"
    detkit.write_truth(faulty().replace(image_shapes=(200, 200)), paths[0])
    detkit.write_detections(detections(), paths[1])
    data = cli("label-issues", *paths, "--json", "--top", 1, "-o", tmp_path / "a.csv").json
    assert data["counts"] == dict.fromkeys(KINDS, 1)
    names = "image_id", "class", "x1", "suggested_class", "suggested_x1", "annotation_id"
    assert {each["kind"]: [each[name] for name in names] for each in data["issues"]} == {
        "wrong class": [0, "dog", 10, "cat", 10, 1],
        "badly drawn": [1, "dog", 30, "dog", 10, 2],
        "missing": [2, "", None, "cat", 10, -1],
        "spurious": [3, "cat", 100, "", None, 3],
    }
    assert len(list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))) == 4
    assert "4 likely label issues" in cli("label-issues", *paths).out
    assert "--min-suspicion" in cli("label-issues", *paths, "--min-suspicion", 2).error
    with pytest.raises(InputError, match="min_suspicion"):
        detkit.label_issues(detkit.evaluate(*paths), min_suspicion=-1)


def test_the_measurement_counts_a_fault_once():
    measured = precisions(np.array([0, 0, 2, -1, -1, 1]), np.array([True, True, False]))
    assert measured.tolist() == np.where(RECALLS <= 0.5, 1, 0.5).tolist()


def test_planted_faults_come_first(shared):
    measured = curves(*yolact(shared, "resnet50"), range(3), peers=())
    # One label in 40 has each kind of fault, so chance would give 0.025.
    assert min(measured[kind, "detkit"][3] for kind in KINDS) > 0.25


@pytest.mark.peers
@pytest.mark.parametrize("peer", PEERS)
def test_planted_faults_are_found_better_than_by_the_peers(shared, peer):
    pytest.importorskip(peer)
    measured = curves(*yolact(shared, "resnet50"), range(2), peers=[peer])
    assert measured["all", "detkit"].mean() > measured["all", peer].mean() > 0.05
