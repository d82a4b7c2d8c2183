import json
from pathlib import Path

import numpy as np
import pytest
from test_lrp import scene

import detkit
from detkit import Calibrator, Detections, GroundTruth, InputError
from detkit.analysis.score_maps import fit_isotonic, fit_platt, mapped

BOX, FAR = [0, 0, 10, 10], [50, 50, 60, 60]


@pytest.fixture
def expected(shared):
    return json.loads((shared / "corpus/calibration/expected.json").read_text())


def evaluate(truth, found, **options):
    return detkit.evaluate(truth, found, check_conventions=False, **options)


def official(result, iou, min_score=0):
    measured = detkit.calibration(result, min_score=min_score, localization_iou=iou, official=True)
    named = {f"{name}_tau{iou:g}": measured.metrics[name] for name in ("LaECE", "LaACE", "LRP")}
    return named | {
        "D-ECE": measured.metrics["D-ECE"],
        "D-ECE_detections_counted": measured.bins["D-ECE"]["count"].sum(),
        "n_detections": (result.found.scores >= min_score).sum(),
    }


def test_the_metrics_equal_the_official_code_and_netcal(shared, expected):
    for case in expected["measure"].values():
        result = evaluate(shared / "corpus" / case["gt"], shared / "corpus" / case["detections"])
        ours = official(result, 0, case["min_score"]) | official(result, 0.5, case["min_score"])
        assert ours == pytest.approx({name: case[name] for name in ours}, abs=1e-9)
        # netcal closes its bins on the left, so scores on an edge are moved just above it.
        lifted = result.found.replace(scores=(result.found.scores + 1e-12).clip(max=1))
        by_default = detkit.calibration(evaluate(result.truth, lifted), min_score=case["min_score"])
        netcal = case["D-ECE_all_classes"]["netcal"]
        assert by_default.metrics["D-ECE"] == pytest.approx(netcal, abs=1e-9)


@pytest.mark.parametrize("method", ["isotonic", "platt"])
@pytest.mark.parametrize(
    "name", ["pooled_binary", "pooled_iou", "per_class_iou", "paper_D-ECE", "paper_LaECE"]
)
def test_calibrators_equal_the_official_code(shared, expected, name, method):
    about = expected["recalibrate"]
    case, cuts = about["cases"][name], about["cases"][name]["thresholds_before_and_after"]
    result = evaluate(shared / "corpus" / about["gt"], shared / "corpus" / about["detections"])
    fitting, test = (result.for_images(result.image_ids[start::2]) for start in (0, 1))
    calibrator = detkit.fit_calibrator(
        fitting,
        method,
        target="iou" if case["target"].startswith("IoU") else "precision",
        per_class=case["per_class"],
        min_score=None if cuts == "LRP-optimal" else cuts[0],
        holdout=0,
        localization_iou=case["match_iou"],
        official=True,
    ).calibrator
    parameters = calibrator.parameters
    theirs = case["isotonic_regression" if method == "isotonic" else "platt_scaling"]
    theirs = theirs.get("converged", theirs)
    if "probe" in theirs:
        probed = mapped(parameters.pooled.mapping, np.array(about["probe_scores"]))
        assert probed == pytest.approx(theirs["probe"], abs=1e-9)
    if "a" in theirs:
        mapping = parameters.pooled.mapping
        assert (mapping.a, mapping.b) == pytest.approx((theirs["a"], theirs["b"]), abs=1e-7)
    by_id = {str(each.id): each for each in parameters.classes}
    for key, pair in theirs.get("thresholds", {}).items():
        ours = by_id[key].min_score_before, by_id[key].min_score_after
        assert ours == pytest.approx([each or 0 for each in pair], abs=1e-9), key
    ours = official(evaluate(test.truth, calibrator.apply(test.found)), case["match_iou"])
    # On a class's few detections the official optimizer stops far from the optimum.
    is_unconverged = method == "platt" and case["per_class"]
    assert ours == pytest.approx(theirs["test"], abs=0.02 if is_unconverged else 1e-9)

    firsts = {each.id: each.min_score_before for each in parameters.classes}
    limits = [firsts.get(key, parameters.pooled.min_score_before) for key in test.found.classes]
    unmapped = evaluate(test.truth, test.found[test.found.scores >= limits])
    assert official(unmapped, case["match_iou"]) == pytest.approx(
        case["identity"]["test"], abs=1e-9
    )


def test_the_bins_equal_a_plain_count():
    result = scene(2)
    result = evaluate(result.truth, result.found.replace(scores=result.found.scores.round(1)))
    bins, scores = detkit.calibration(result, min_score=0).bins["D-ECE"], result.found.scores
    is_right = result.matching(0.5, -1).tp
    for low, high, count, score, target in zip(*bins.values(), strict=True):
        inside = ((scores > low) | (low == 0)) & (scores <= high)
        plain = inside.sum(), scores[inside].mean(), is_right[inside].mean()
        assert (count, score, target) == pytest.approx(plain)


def test_by_default_no_quirk_is_kept():
    truth = GroundTruth([BOX, BOX, FAR], [0, 1, 1], crowd=[0, 0, 1])
    result = evaluate(truth, Detections([BOX, BOX, FAR, BOX], [1, 0.8, 0.6, 0.55], [0, 1, 1, 2]))
    right, quirky = (
        detkit.calibration(result, min_score=0, official=each).metrics for each in (False, True)
    )
    assert right == pytest.approx({"D-ECE": 0.75 / 3, "LaECE": 0.1, "LaACE": 0.1, "LRP": 0})
    assert quirky == pytest.approx({"D-ECE": 0.1, "LaECE": 0.2, "LaACE": 0.4, "LRP": 0})


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "obb"])
def test_at_iou_0_a_disjoint_shape_takes_the_object(iou_type):
    masks = np.zeros((2, 8, 8), bool)
    masks[0, :2, :2] = masks[1, 5:, 5:] = True
    polygons = np.array([[0, 0], [2, 0], [2, 2], [0, 2]]) + np.array([0, 5])[:, None, None]
    name, shapes = ("polygons", polygons) if iou_type == "obb" else ("masks", masks)
    truth = GroundTruth(None, **{name: shapes[:1]})
    result = evaluate(truth, Detections(None, [0.6, 0.9], **{name: shapes}), iou_type=iou_type)
    at_0, at_half = (
        detkit.calibration(result, min_score=0, localization_iou=iou).metrics["LaACE"]
        for iou in (0, 0.5)
    )
    assert (at_0, at_half) == pytest.approx((0.75, 0.65))


def test_scores_must_be_fractions_and_may_be_absent():
    result = evaluate(GroundTruth([BOX]), Detections([BOX], [87]))
    for call in (detkit.calibration, detkit.fit_calibrator):
        with pytest.raises(InputError, match="from 87 to 87. Divide"):
            call(result)
    empty = evaluate(GroundTruth([BOX]), Detections([], []))
    assert np.isnan(detkit.calibration(empty).metrics["LaECE"])
    assert "undefined" in detkit.summary(detkit.calibration(empty))
    with pytest.raises(InputError, match="no true positive"):
        detkit.fit_calibrator(empty)


@pytest.mark.parametrize("seed", range(20))
def test_the_fits_are_optimal(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(0, 11, rng.integers(1, 30)) / 10
    targets = (rng.random(len(scores)) < scores ** (seed % 2)).astype(float)
    knots = np.unique(scores)
    minimax = [
        max(
            min(targets[(scores >= a) & (scores <= b)].mean() for b in knots[knots >= at])
            for a in knots[knots <= at]
        )
        for at in knots
    ]
    assert mapped(fit_isotonic(scores, targets), knots) == pytest.approx(minimax)
    platt = fit_platt(scores, targets)
    misses, clipped = mapped(platt, scores) - targets, scores.clip(2**-52, 1 - 2**-52)
    slope = misses @ np.log(clipped / (1 - clipped))
    assert abs(misses.sum()) < 1e-6
    assert slope > -1e-6 if platt.a == 0 else abs(slope) < 1e-6


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("method", ["platt", "isotonic"])
@pytest.mark.parametrize("agnostic", [False, True])
@pytest.mark.parametrize("per_class", [False, True])
def test_it_is_fitted_on_some_images_and_judged_on_the_others(method, agnostic, per_class):
    plain = scene(3, np.float32, images=200)
    boastful = plain.found.replace(scores=plain.found.scores**0.1)
    result = evaluate(plain.truth, boastful, class_agnostic=agnostic)
    fit = detkit.fit_calibrator(result, method, per_class=per_class, min_score=None)
    assert sorted([*fit.fitted_images, *fit.held_out_images]) == list(range(200))
    assert fit.after.metrics["LaECE"] < fit.before.metrics["LaECE"] / 2
    fitting, held = map(result.for_images, (fit.fitted_images, fit.held_out_images))
    alone = detkit.fit_calibrator(fitting, method, per_class=per_class, min_score=None, holdout=0)
    alone.calibrator.save("a.json")
    assert Calibrator.load("a.json") == fit.calibrator
    again = evaluate(held.truth, fit.calibrator.apply(held.found), class_agnostic=agnostic)
    assert detkit.calibration(again, min_score=0).metrics == pytest.approx(fit.after.metrics)


def test_names_decide_which_class_is_which():
    result = scene(4)
    calibrator, found = (
        detkit.fit_calibrator(result, per_class=True, min_score=None).calibrator,
        result.found,
    )
    renumbered = found.replace(classes=2 - found.classes, class_names=["hen", "dog", "cat"])
    assert np.array_equal(calibrator.apply(renumbered).scores, calibrator.apply(found).scores)
    with pytest.warns(detkit.DetkitWarning, match="1 class: 3"):
        calibrator.apply(found.replace(classes=found.classes + 1))
    with pytest.raises(InputError, match="is for classes 'cat'"):
        calibrator.apply(found.replace(class_names=["ant", "bee", "fly"]))


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "version is 2"),
        ("detkit-calibrator", "other", "no calibrator"),
        ('"scores":[', '"scores":[1,', "as many scores"),
        ('"values":[', '"values":[NaN,', "expected float"),
        ('"id":1', '"id":0', "listed twice"),
        ('"name"', '"title"', "unknown field"),
    ],
)
def test_a_damaged_file_is_refused(old, new, message):
    detkit.fit_calibrator(scene(4), "isotonic", min_score=None).calibrator.save("a.json")
    Path("a.json").write_text(Path("a.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        Calibrator.load("a.json")


@pytest.mark.usefixtures("here")
def test_the_command(cli):
    result = scene(5)
    detkit.write_truth(result.truth, "truth.json")
    detkit.write_detections(result.found, "found.json")

    def run(options):
        return cli("calibration", "truth.json", "found.json", *options.split())

    printed = run("--json -o classes.csv").json
    assert printed["metrics"] == pytest.approx(detkit.calibration(result).metrics)
    assert printed["min_score"] == "LRP-optimal"
    assert "scores >= 0.3." in run("--score 0.3").out
    fitted = run("--fit platt --save map.json --calibrated a.json --plot a.png --json").json
    assert fitted["after"]["metrics"] == pytest.approx(detkit.fit_calibrator(result).after.metrics)
    assert Path("a.png").stat().st_size > 10_000
    assert run("--apply map.json --calibrated b.json").status == 0
    assert Path("a.json").read_bytes() == Path("b.json").read_bytes()
    assert "also an input" in run("--fit platt --calibrated found.json").error
    assert "same file" in run("--fit platt --calibrated c.json --save c.json").error
    assert "--per-class needs --fit" in run("--per-class").error
