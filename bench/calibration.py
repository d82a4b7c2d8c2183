"""Optimal LRP, calibration, and mappings of scores. Both sides start from unmatched boxes."""

import json
from functools import partial

import hotcoco
import numpy as np
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from vernier import instance as vernier

import detkit
from decisions import evaluated
from detkit.analysis.score_maps import FITTERS, mapped
from harness import SEED, Race, Row
from scoring import as_coco, as_rows, data_set


def for_vernier(truth):
    return vernier.CocoDataset.from_json(json.dumps(as_coco(truth)).encode())


def optimal_lrp(detections):
    """The peer tries 101 thresholds and we try every score, so its error is a little higher."""
    truth, found = data_set(detections // 100)
    labels, rows = for_vernier(truth), as_rows(found)
    return Race(
        lambda: detkit.lrp(detkit.evaluate(truth, found)).metrics["oLRP"],
        {"vernier": lambda: vernier.optimal_lrp(labels, rows).olrp},
        lambda ours, theirs: -1e-9 < theirs - ours < 0.01,
    )


def measuring(detections):
    """The peers give D-ECE alone. We match again at IoU 0, for LaECE and LaACE."""
    truth, found = data_set(detections // 100)
    labels, parsed, rows = hotcoco.COCO(as_coco(truth)), for_vernier(truth), as_rows(found)

    def by_vernier():
        run = vernier.Evaluator().evaluate(parsed, rows, calibration=True)
        return run.calibration(n_bins=10, binning="equal_width", min_score=0).ece

    return Race(
        lambda: detkit.calibration(detkit.evaluate(truth, found), min_score=0).metrics["D-ECE"],
        {"hotcoco": lambda: evaluated(labels, rows).calibration()["ece"], "vernier": by_vernier},
        partial(np.isclose, atol=1e-6),
    )


def mapping(method, count):
    rng = np.random.default_rng(SEED)
    scores, probes = rng.uniform(0.001, 0.999, count), np.linspace(0.05, 0.95, 19)
    targets = (rng.random(count) < scores**2).astype(float)

    def by_sklearn():
        if method == "isotonic":
            return IsotonicRegression(out_of_bounds="clip").fit(scores, targets).predict(probes)
        known, asked = (np.log(each / (1 - each))[:, None] for each in (scores, probes))
        return LogisticRegression(C=np.inf).fit(known, targets).predict_proba(asked)[:, 1]

    return Race(
        lambda: mapped(FITTERS[method](scores, targets), probes),
        {"scikit-learn": by_sklearn},
        partial(np.allclose, atol=1e-3),
    )


def fitting(is_applied, detections):
    truth, found = data_set(detections // 100)
    fit = partial(detkit.fit_calibrator, detkit.evaluate(truth, found))
    ours = partial(fit().calibrator.apply, found) if is_applied else fit
    return Race(ours, {"`evaluate`": lambda: detkit.evaluate(truth, found)})


SIZES = 10_000, 500_000
ROWS = [
    Row("`lrp`, with matching", optimal_lrp, SIZES, "detections"),
    Row("`calibration`, with matching", measuring, SIZES, "detections"),
    Row("`fit_calibrator`, fitted and judged", partial(fitting, False), SIZES, "detections"),
    *(
        Row(f"Its {name} mapping alone", partial(mapping, name), SIZES, "scores")
        for name in FITTERS
    ),
    Row("`Calibrator`, applied", partial(fitting, True), SIZES, "detections"),
]
