import json
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import detkit
from detkit import Counts, InputError, confusion_matrix, plots, roc

seeds = st.integers(0, 2**32 - 1)


def test_the_textbook_figures():
    counts = Counts(tp=500, fn=100, fp=200, tn=10_000)
    assert [
        round(100 * each) for each in (counts.accuracy, counts.recall, counts.precision, counts.fpr)
    ] == [97, 83, 71, 2]
    labels = list("NNNPNPNNP" + "NPPNPPPPPPP")
    counts = roc(labels, range(20)).at(8.5)
    assert (counts.tpr, counts.fpr) == (9 / 12, 2 / 8)
    predicted = np.arange(6).repeat([169, 0, 2, 3, 12, 14])
    assert confusion_matrix(np.zeros(200, int), predicted).recall[0] == 0.845


@given(seeds, st.sampled_from(["u1", "i2", ">u2", "i4", "i8", "f4"]), st.sampled_from([1, 200]))
def test_the_matrix_agrees_with_scikit_learn(seed, dtype, run):
    rng = np.random.default_rng(seed)
    truth, predicted = (
        rng.choice([0, 1, 4, 5, 255], 30).repeat(run),
        rng.choice([0, 1, 2, 5], 30).repeat(run),
    )
    matrix = confusion_matrix(
        truth.astype(dtype).reshape(5, -1).T, predicted.reshape(5, -1).T, 7, 255
    )
    parts = [
        confusion_matrix(*pair, ignore_index=255)
        for pair in zip(np.array_split(truth, 4), np.array_split(predicted, 4), strict=True)
    ]
    truth, predicted = truth[truth != 255], predicted[truth != 255]
    np.testing.assert_array_equal(
        matrix.table, metrics.confusion_matrix(truth, predicted, labels=range(7))
    )
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(sum(parts))).over(np.arange(7)).table, matrix.table
    )
    expected = metrics.precision_recall_fscore_support(
        truth, predicted, labels=range(7), zero_division=np.nan
    )
    np.testing.assert_allclose(
        [matrix.precision, matrix.recall, matrix.dice, matrix.support], expected
    )
    assert matrix.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    for ours, average in ((matrix.mean_iou, "macro"), (matrix.frequency_weighted_iou, "weighted")):
        assert ours == pytest.approx(metrics.jaccard_score(truth, predicted, average=average))
    (tn, fp), (fn, tp) = metrics.confusion_matrix(truth == 1, predicted == 1, labels=[False, True])
    assert matrix.counts(1) == Counts(tp, fp, fn, tn)


@pytest.mark.parametrize("count", [2048, 2049, 4097, 20_000])
def test_runs_and_noise_in_one_map(count):
    rng = np.random.default_rng(count)
    lengths = np.concatenate([rng.integers(1, 70, 150), np.ones(5000, int), [20_000]])
    truth, predicted = rng.choice([0, 1, 2, 255], (2, len(lengths))).repeat(lengths, 1)[:, :count]
    predicted = np.roll(predicted % 3, 5)
    expected = metrics.confusion_matrix(truth, predicted, labels=range(3))
    np.testing.assert_array_equal(confusion_matrix(truth, predicted, 3, 255).table, expected)
    for place in (0, 2047, count - 1):
        with pytest.raises(InputError, match="label 3 in the truth"):
            confusion_matrix(np.where(np.arange(count) == place, 3, truth), predicted, 3, 255)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_many_probabilities_are_all_decided_and_checked(odd):
    rng = np.random.default_rng(0)
    truth, scores = rng.integers(10, size=40_000), rng.random((40_000, 10))
    is_right = (scores.argmax(axis=1) == truth)[np.argsort(-scores.max(axis=1))]
    accuracy = detkit.accuracy_against_coverage(truth, scores).accuracy
    np.testing.assert_array_equal(accuracy, is_right.cumsum() / np.arange(1, 40_001))
    scores[39_000, 3] = odd
    with pytest.raises(InputError, match="row 39000 must be finite"):
        detkit.accuracy_against_coverage(truth, scores)


def test_absent_ignored_named_and_huge_classes():
    perfect = confusion_matrix([[0, 15]], [[0, 15]], num_classes=21)
    assert (perfect.mean_iou, np.isnan(perfect.iou).sum(), np.isnan(perfect.tnr).sum()) == (
        1,
        19,
        19,
    )
    ade = confusion_matrix([0, 1, 1], [2, 0, 1], 3, ignore_index=0)
    assert (ade.mean_iou, ade.accuracy) == (0.5, 0.5)
    named = confusion_matrix(["cat", "dog"], ["cat", "cat"]) + confusion_matrix(["ant"], ["dog"])
    assert (named.classes.tolist(), named.counts("cat")) == (
        ["ant", "cat", "dog"],
        Counts(1, 1, 0, 1),
    )
    assert confusion_matrix([7, 26_002], [7, 7]).table.tolist() == [[1, 0], [1, 0]]
    assert confusion_matrix([1000, -1], [300, 5], ignore_index=-1).table.shape == (1001, 1001)
    assert np.isnan(confusion_matrix([], []).mean_iou)


def test_large_maps_are_not_copied():
    truth = np.random.default_rng(0).integers(21, size=(20, 1000, 1000), dtype=np.uint8)
    confusion_matrix(truth[:1], truth[:1])
    tracemalloc.start()
    matrix = confusion_matrix(truth, truth, 21)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (matrix.total, matrix.accuracy) == (truth.size, 1)
    assert peak < truth.nbytes / 20


def test_probabilities_and_rejection():
    rng = np.random.default_rng(0)
    truth, scores = rng.integers(5, size=(4, 50)), rng.dirichlet(np.ones(5), (4, 50))
    flat = truth.ravel(), scores.reshape(-1, 5)
    matrix = confusion_matrix(truth[:1], scores[:1]) + confusion_matrix(
        truth[1:], scores[1:].swapaxes(1, 2)
    )
    assert matrix.top_k_accuracy(3) == metrics.top_k_accuracy_score(*flat, k=3)
    assert matrix.top_k_accuracy(1) == matrix.accuracy
    for by in ("confidence", "margin"):
        for threshold, *point in list(
            zip(*detkit.accuracy_against_coverage(*flat, by=by), strict=True)
        )[::20]:
            matrix = confusion_matrix(*flat, **{f"min_{by}": threshold})
            assert [matrix.coverage, matrix.accepted_accuracy] == point
    sure = flat[1].max(axis=1) > 0.5
    assert (
        confusion_matrix(*flat, min_confidence=0.5).accuracy
        == (sure & (flat[1].argmax(axis=1) == flat[0])).mean()
    )


@given(seeds, st.sampled_from([0, 1, 9]), st.sampled_from(["f4", "f8"]), st.booleans())
def test_roc_agrees_with_scikit_learn(seed, decimals, dtype, distances):
    rng = np.random.default_rng(seed)
    labels = np.append([0, 1], rng.integers(2, size=60))
    scores, sign = rng.normal(labels).round(decimals).astype(dtype), -1 if distances else 1
    curve = roc(labels, sign * scores, distances)
    fpr, tpr, _ = metrics.roc_curve(labels, scores, drop_intermediate=False)
    np.testing.assert_allclose([curve.fpr, curve.tpr], [fpr[1:], tpr[1:]])
    assert curve.auc == pytest.approx(metrics.roc_auc_score(labels, scores))
    assert curve.average_precision == pytest.approx(metrics.average_precision_score(labels, scores))

    every = [curve.at(sign * float(score)) for score in [*scores, -np.inf]]
    assert [each.tp for each in every[:-1]] == [labels[scores > score].sum() for score in scores]
    for rule, merit in [
        ({}, lambda c: c.f1),
        ({"best": "youden"}, lambda c: c.tpr - c.fpr),
        ({"max_fpr": 0.1}, lambda c: c.tpr if c.fpr <= 0.1 else -1),
        ({"min_tpr": 0.9}, lambda c: c.tnr if c.tpr >= 0.9 else -1),
        ({"costs": (5, 1)}, lambda c: -5 * c.fp - c.fn),
    ]:
        assert merit(curve.at(curve.choose_threshold(**rule))) == pytest.approx(
            max(map(merit, every))
        )


def test_real_scores(shared, cli, monkeypatch):
    monkeypatch.chdir(shared / "corpus/scores")
    cases = json.loads((shared / "corpus/scores/expected.json").read_text())["cases"]
    cifar = cases.pop("cifar10")
    for name, case in cases.items():
        kind, _, part = name.partition("_")
        arguments = {
            "pyeer": [f"pyeer/{part}_true.txt", f"pyeer/{part}_false.txt"],
            "deepface": ["deepface_pairs.csv", "--score-column", part, "--distances"],
            "imdb": ["imdb_labels.npy", "imdb_probs.npy"],
        }
        data = cli("roc", *arguments[kind], "--json").json
        keys = "roc_auc", "average_precision", "eer_linear_interpolation", "tpr_at_fpr_le_0.01"
        assert list(data["metrics"].values()) == pytest.approx(
            [case[key] for key in keys], abs=1e-9
        )
    labels, probabilities = np.load("cifar10_labels.npy"), np.load("cifar10_probs.npy")
    matrix = confusion_matrix(labels, probabilities)
    assert (matrix.table.tolist(), matrix.top_k_accuracy(5)) == (
        cifar["confusion_rows_gt"],
        cifar["top5"],
    )
    assert matrix.mean_dice == pytest.approx(cifar["macro_f1"])
    assert np.mean(
        [roc(labels, probabilities, positive=k).auc for k in range(10)]
    ) == pytest.approx(cifar["macro_ovr_auc"])


def test_the_roc_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("Pairs\n\nSame;Distance\nYES;0,1\nno;0,9\nTrue;0,3\n")
    np.savez("b.npz", labels=[1, 0, 0], distances=[0.2, 0.5, 0.8])
    data = cli("roc", "a.csv", "--test", "b.npz", "--plot", "roc.png", "--json").json
    assert (data["threshold"], data["test"]["counts"]["fp"]) == (0.6, 1)
    assert "distance < 0.6" in cli("roc", "a.csv").out
    np.savez("s.npz", labels=["spam", "ham", "Spam"], scores=[0.9, 0.5, 0.8])
    assert cli("roc", "s.npz", "--positive", "spam", "--json").json["positives"] == 2
    np.savez("s.npz", labels=[1, 0], scores=[0.9, 0.5])
    assert "no threshold" in cli("roc", "a.csv", "--test", "s.npz").error
    np.savetxt("y.txt", [1, 2, 1, 2])
    np.savetxt("s.txt", [0.1, 0.9, 0.2, 0.8])
    assert "--positive" in cli("roc", "y.txt", "s.txt").error
    assert cli("roc", "y.txt", "s.txt", "--positive", "2", "--json").json["metrics"]["auc"] == 1
    np.save("c.npy", [[1, 0.1], [0, 0.9]])
    assert "--distances" in cli("roc", "c.npy").err
    assert "--score-column" in cli("roc", "a.csv", "--score-column", "other").error


def test_names_stay_text_in_plots(tmp_path):
    matrix = confusion_matrix([0, 1], [[0.9, 0.1], [0.5, 0.5]], min_margin=0.1)
    for plot in (plots.plot_confusion, plots.plot_class_iou):
        ax = plot(matrix, [r"$\broken{$", "b"])
        ax.figure.savefig(tmp_path / "a.png")
        assert r"$\broken{$" in [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: confusion_matrix([0, 255], [0, 0], 21), "255 in the truth .* ignore_index"),
        (lambda: confusion_matrix([0, 1], [0, 255], 21, 255), "255 in the predictions"),
        (lambda: confusion_matrix([0, 1], [0, -1]), "-1 in the predictions"),
        (lambda: confusion_matrix([0, 1], [0.2, 0.9]), "use roc"),
        (lambda: confusion_matrix(np.zeros((2, 3)), np.zeros((3, 2))), "shape"),
        (lambda: confusion_matrix(np.zeros((3, 3)), np.zeros((3, 3, 3))), "class_axis"),
        (lambda: roc([1, 2], [0, 1]), "positive="),
        (lambda: roc([1, 0], [0, np.nan]), "finite"),
        (lambda: roc([1, 1], [0, 1]).choose_threshold(), "both"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
