import json
import math

import numpy as np
import pytest

import detkit
from detkit import Detections, GroundTruth, InputError

CASES = "yolact_base", "yolact_darknet53", "yolact_resnet50", "val2014_bbox", "val2014_segm"
KEYS = {"oLRP": "oLRP", "loc": "oLRP_loc", "FP": "oLRP_FP", "FN": "oLRP_FN"}


@pytest.mark.parametrize("name", CASES)
def test_it_equals_the_official_code(shared, name):
    corpus = shared / "corpus"
    case = json.loads((corpus / "olrp/expected.json").read_text())["cases"][name]
    files = corpus / case["gt"], corpus / case["detections"]
    lrp = detkit.lrp(detkit.evaluate(*files, iou_type=case["iou_type"]))
    assert lrp.metrics == pytest.approx(case["stats"], abs=1e-9)
    defined = {str(key) for key, own in lrp.per_class.items() if not math.isnan(own["oLRP"])}
    assert defined == case["per_class"].keys()
    for key, expected in case["per_class"].items():
        for theirs, ours in (KEYS | {"threshold": "min_score"}).items():
            value = math.nan if expected[theirs] is None else expected[theirs]
            assert lrp.per_class[int(key)][ours] == pytest.approx(value, abs=1e-9, nan_ok=True)


def scene(seed, dtype=np.float64, images=40):
    """Three classes, with boxes that fit better as their scores rise."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 400, (images * 5, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 120, corners.shape)])
    classes, image_ids = rng.integers(0, 3, len(boxes)), np.arange(len(boxes)) % images
    rows = rng.integers(0, len(boxes), 2 * len(boxes))
    scores = rng.uniform(0.01, 1, len(rows))
    moved = boxes[rows] + np.tile(rng.normal(0, 25, (len(rows), 2)), 2) * (1 - scores[:, None])
    truth = GroundTruth(boxes, classes, image_ids, class_names=["cat", "dog", "hen"])
    found = Detections(moved, scores.astype(dtype), classes[rows], image_ids[rows])
    return detkit.evaluate(truth, found, check_conventions=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_it_is_the_least_error_of_any_threshold_and_its_thresholds_reach_it(dtype):
    result = scene(0, dtype, images=12)
    lrp, found, truth = detkit.lrp(result), result.found, result.truth

    def error(key, threshold):
        rows = np.flatnonzero(result.matching(0.5, threshold).tp & (found.classes == key))
        partners = result.matching(0.5, threshold).truth_row[rows]
        ious = detkit.box_iou(found.xyxy[rows], truth.xyxy[partners], paired=True)
        counts = result.counts_per_class(0.5, threshold)[key]
        mistakes = counts.fp + counts.fn
        return (2 * (1 - ious).sum() + mistakes) / (counts.tp + mistakes)

    for key, own in lrp.per_class.items():
        errors = [error(key, cut) for cut in [0, *found.scores[found.classes == key].tolist()]]
        assert own["oLRP"] == pytest.approx(min(errors))
        assert own["oLRP"] == pytest.approx(error(key, lrp.thresholds))


def test_classes_without_hits_or_objects():
    truth = GroundTruth([[0, 0, 9, 9]] * 2, [0, 1])
    found = Detections([[0, 0, 9, 9]] * 2, [0.9, 0.8], [0, 2])
    lrp = detkit.lrp(detkit.evaluate(truth, found, check_conventions=False))
    assert [lrp.metrics[name] for name in KEYS.values()] == [0.5, 0, 0, 0.5]
    assert lrp.thresholds[0] < 0.9
    assert (lrp.thresholds[1], lrp.thresholds[2]) == (None, None)


def test_only_lrp_and_calibration_match_at_iou_0():
    result = scene(0)
    assert detkit.lrp(result, 0).metrics["oLRP"] < detkit.lrp(result).metrics["oLRP"]
    for call in (result.counts, result.matching, lambda iou: detkit.Protocol(iou_thresholds=[iou])):
        with pytest.raises(InputError, match="above 0"):
            call(0)
    with pytest.raises(InputError, match="below 1"):
        detkit.lrp(result, 1)


@pytest.mark.usefixtures("here")
def test_its_export_is_a_file_of_thresholds(cli):
    result = scene(1)
    lrp = detkit.lrp(result)
    detkit.write_truth(result.truth, "truth.json")
    detkit.write_detections(result.found, "found.json")
    detkit.export(lrp, "cuts.csv")
    printed = cli("eval", "truth.json", "found.json", "--thresholds", "cuts.csv", "--json").json
    assert printed["counts"]["tp"] == result.counts(0.5, lrp.thresholds).tp > 0
    assert f"{lrp.metrics['oLRP']:.3f}" in detkit.summary(lrp)
    printed = cli("eval", "truth.json", "found.json", "--lrp", "--json").json
    assert printed["lrp"]["metrics"]["oLRP"] == pytest.approx(lrp.metrics["oLRP"])
