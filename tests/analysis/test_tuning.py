import numpy as np
import pytest

import detkit
from detkit import Detections, GroundTruth, InputError
from detkit.benchmark.scenes import grid_scene


@pytest.fixture(scope="module")
def scene():
    return grid_scene(30)


@pytest.mark.parametrize("protocol", ["coco", "voc12", "ultralytics"])
@pytest.mark.parametrize("options", [{}, {"class_agnostic": True, "max_detections": 4}])
def test_each_trial_is_what_postprocess_would_give(scene, protocol, options):
    truth, outputs, head, resize = scene
    options = {"score_threshold": 0.01, "resize": resize, "head": head, **options}
    tuning = detkit.tune_nms(
        truth, outputs, protocol, iou_thresholds=[0.3, 0.7], match_iou=0.62, holdout=0, **options
    )
    assert len(tuning.trials) == 9
    for trial in tuning.trials:
        found = detkit.postprocess(outputs, **options, **trial.setting.options)
        result = detkit.evaluate(truth, found, protocol)
        assert (trial.ap, trial.f1) == pytest.approx(
            (result.metrics["AP"], result.best_f1(0.62)[1].f1)
        )
        assert trial.seconds > 0
    assert tuning.best.ap == pytest.approx(max(trial.ap for trial in tuning.trials))
    assert tuning.held_out is tuning.gain is None
    again = detkit.postprocess(outputs, head, resize=resize, **tuning.options)
    assert detkit.evaluate(truth, again, protocol).metrics["AP"] == pytest.approx(tuning.best.ap)


def test_the_choice_is_checked_on_images_that_did_not_make_it():
    """Pairs of objects that overlap by 0.6, which the default of 0.45 would merge."""
    boxes, ids = np.tile([[0, 0, 40, 10], [10, 0, 50, 10]], (20, 1)), np.arange(20).repeat(2)
    truth, found = GroundTruth(boxes, 0, ids), Detections(boxes, np.tile([0.9, 0.8], 20), 0, ids)
    tuning = detkit.tune_nms(truth, found, methods=["greedy"], holdout=0.4)
    assert tuning.best.setting.options == {"method": "greedy", "iou_threshold": 0.6}
    assert tuning.image_counts == (12, 8)
    assert (tuning.default_held_out.ap, tuning.held_out.ap) == pytest.approx((51 / 101, 1))
    assert tuning.gain.significant
    assert "through NMS already" in tuning.warnings[0]

    held = [change.image_id for change in tuning.gain.better_images]
    assert len(held) == 8
    spoiled = detkit.tune_nms(truth, found[~np.isin(ids, held)], methods=["greedy"], holdout=0.4)
    assert (spoiled.best[:4], spoiled.held_out.ap) == (tuning.best[:4], 0)


@pytest.mark.parametrize("best", ["AP", "F1"])
@pytest.mark.parametrize(("crowded", "recommended"), [(20, 0.6), (1, 0.45), (0, 0.45)])
def test_the_default_stays_unless_the_held_out_images_favor_another(best, crowded, recommended):
    """Every tuning image has an overlapping pair, and so do `crowded` of the 20 held out."""
    boxes, ids = np.tile([[0, 0, 40, 10], [10, 0, 50, 10]], (40, 1)), np.arange(40).repeat(2)
    truth, found = GroundTruth(boxes, 0, ids), Detections(boxes, np.tile([0.9, 0.8], 40), 0, ids)
    held = [each.image_id for each in detkit.tune_nms(truth, found).gain.better_images]
    kept = ~np.isin(np.arange(80), 2 * np.array(held[crowded:]) + 1)
    tuning = detkit.tune_nms(truth[kept], found[kept], methods=["greedy"], best=best)
    assert tuning.best.setting.options["iou_threshold"] == 0.6
    assert tuning.options["iou_threshold"] == recommended
    assert ("Keep the default" in detkit.summary(tuning)) == (recommended == 0.45)


def test_oriented_boxes_are_suppressed_on_their_polygons():
    crossed = [[50, 50, 80, 6, 0.785], [50, 50, 80, 6, -0.785]]  # the same enclosing box
    truth, found = (
        GroundTruth(None, polygons=crossed),
        Detections(None, [0.9, 0.8], polygons=crossed),
    )
    assert [trial.ap for trial in detkit.tune_nms(truth, found, "dota").trials] == [1] * 7


def test_a_head_that_takes_no_nms_cannot_be_tuned():
    rows = np.array([[[0, 0, 9, 9, 0.9, 0]]], np.float32)
    with pytest.raises(InputError, match="takes no NMS"):
        detkit.tune_nms(GroundTruth([[0, 0, 1, 1]]), rows, head="end2end")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": 1}, "below 1"),
        ({"methods": ["hard"]}, "one of greedy"),
        ({"best": "AR"}, "AP, F1"),
        ({"resize": 1}, "need a head"),
        ({"score_threshold": 1}, "no candidate"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        detkit.tune_nms(GroundTruth([[0, 0, 1, 1]]), Detections([[0, 0, 1, 1]], [1]), **options)


def test_the_command_takes_raw_outputs_or_candidates(cli, tmp_path, scene):
    truth, outputs, head, resize = scene
    detkit.write_truth(truth, tmp_path / "truth.json")
    (tmp_path / "raw").mkdir()
    for image in range(30):
        np.savez(tmp_path / f"raw/{image}.npz", *(each[image : image + 1] for each in outputs))
    candidates = detkit.decode(outputs, head, score_threshold=0.01, resize=resize, clip=False)
    detkit.write_detections(candidates, tmp_path / "candidates.json")
    common = ["--methods", "greedy", "--score", 0.01, "--json"]
    raw = (
        "--head yolov3 --anchors 14,20,30,24/70,100,120,80 --strides 16,32 --scale-x-y 2 "
        "--input-shape 416 --resize letterbox --no-clip"
    )
    expected = [each.ap for each in detkit.tune_nms(truth, candidates, methods="greedy").trials]
    for arguments in ([tmp_path / "candidates.json"], [tmp_path / "raw", *raw.split()]):
        data = cli("tune", tmp_path / "truth.json", *arguments, *common).json
        assert [each["AP"] for each in data["trials"]] == pytest.approx(expected)
        assert data["held_out"]["iou_threshold"] == data["best"]["iou_threshold"]


def test_warnings_are_raised_once_each():
    boxes, ids = np.tile([0, 0, 40, 10], (20, 1)), np.arange(20)
    truth, found = GroundTruth(boxes, 0, ids), Detections(boxes, np.full(20, 0.9), 0, ids)
    with pytest.warns(detkit.DetkitWarning, match="through NMS already") as raised:
        tuning = detkit.tune_nms(truth, found, methods=["greedy"])
    assert [str(each.message) for each in raised] == tuning.warnings
