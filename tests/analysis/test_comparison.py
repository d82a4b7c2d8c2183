import numpy as np
import pytest

import detkit
from detkit import Detections, GroundTruth, InputError
from detkit.analysis.bias import floor_of
from detkit.analysis.resampled import ClassValues
from detkit.evaluation.result import state_of
from scenes import coco_scene, save, with_shapes
from worlds import World, comparison_trials, interval_trials

PROTOCOLS = ["coco", "voc07", "voc12", "lvis", "lvis-fixed", "ultralytics"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_image_drawn_twice_weighs_as_two_images(tmp_path, protocol):
    result = detkit.evaluate(*save(tmp_path, *coco_scene(1)), protocol)
    weights = np.uint8([2, 0, 1, 3, 0, 1, 0, 1])
    copies = [
        [
            table.for_image(image).replace_unchecked(
                image_ids=np.full(len(table.for_image(image)), new), all_image_ids=None
            )
            for table in (result.truth, result.found)
        ]
        for new, image in enumerate(result.image_ids.repeat(weights))
    ]
    truths, founds = zip(*copies, strict=True)
    repeated = detkit.evaluate(
        GroundTruth.concatenate(truths), Detections.concatenate(founds), protocol
    )
    for name, figure in result.protocol.metrics.items():
        if not figure.frequency:
            expected = [each[name] for each in repeated.per_class.values()]
            np.testing.assert_allclose(
                ClassValues(state_of(result).matches, figure)(
                    np.column_stack([1 - weights.clip(0, 1), weights])
                )[1],
                expected,
            )


@pytest.mark.parametrize("protocol", [*PROTOCOLS, detkit.Protocol(cap_scope="class")])
def test_a_slice_is_the_evaluation_of_its_images(tmp_path, protocol):
    result = detkit.evaluate(*save(tmp_path, *coco_scene(2)), protocol)
    images = result.image_ids[[5, 0, 3]]
    expected = detkit.evaluate(
        result.truth.for_images(images), result.found.for_images(images), protocol
    )
    evaluator = detkit.Evaluator(protocol)
    evaluator.update(result.truth, result.found)
    for whole in (evaluator.compute(), result):
        part = whole.for_images(images)
        np.testing.assert_equal(part.metrics, expected.metrics)
        assert part.counts_per_image() == expected.counts_per_image()
    np.testing.assert_equal(vars(part.matching(0.33)), vars(expected.matching(0.33)))
    with pytest.raises(InputError, match="no image -1"):
        result.for_images([-1])


def test_equally_good_models_are_rarely_called_different():
    overall, any_class = comparison_trials(World(images=60, classes=3), trials=200, draws=50)
    assert 0.015 <= overall <= 0.085  # 5%, give or take two standard errors and a little
    assert any_class <= 0.085


def test_a_better_model_is_recognised_with_its_images():
    truth, a, b = World(classes=3).rivals(np.random.default_rng(0), advantage=1)
    found = detkit.compare(truth, a, b, draws=100, score_threshold=0.5)
    results = [detkit.evaluate(truth, each) for each in (a, b)]
    assert found.difference == results[1].metrics["AP"] - results[0].metrics["AP"]
    assert 0 < found.interval[0] < found.difference < found.interval[1]
    assert found.significant
    assert found.per_class[0].verdict == "better"
    before, after = (
        {key: each.fp + each.fn for key, each in result.counts_per_image(0.5, 0.5).items()}
        for result in results
    )
    assert sorted(found.better_images) == [
        (key, before[key], after[key]) for key in before if after[key] < before[key]
    ]
    assert found.worse_images[0].errors_b - found.worse_images[0].errors_a == max(
        after[key] - before[key] for key in before
    )
    back = detkit.compare(truth, b, a, draws=100)
    assert back.interval == pytest.approx((-found.interval[1], -found.interval[0]))
    assert detkit.compare(truth, a, b, draws=100, seed=1).interval != found.interval


def test_threads_change_no_interval():
    tables, intervals = World(images=2000).rivals(np.random.default_rng(0)), set()
    for threads in (1, 2, None):
        detkit.set_num_threads(threads)
        intervals.add(detkit.compare(*tables, draws=20).interval)
    assert len(intervals) == 1


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_a_model_does_not_differ_from_itself(tmp_path, iou_type):
    truth, found = save(tmp_path, *with_shapes(*coco_scene(1, images=12), 0))
    same = detkit.compare(truth, found, found, iou_type=iou_type, draws=20)
    assert (same.difference, same.interval, same.significant) == (0, (0, 0), False)


def test_a_few_images_prove_nothing():
    truth = GroundTruth([[0, 0, 9, 9]] * 3, 0, [1, 2, 3])
    nothing, perfect = (
        Detections([[20, 20, 30, 30]] * 2, [1, 1], 0, [1, 9]),
        Detections(truth.xyxy, [1] * 3, 0, [1, 2, 3]),
    )
    found = detkit.compare(truth, nothing, perfect, draws=20)
    assert (found.difference, found.interval, found.verdict) == (
        pytest.approx(1),
        (-1, 1),
        "too few images",
    )
    with pytest.raises(InputError, match="APl is undefined"):
        detkit.compare(truth, nothing, perfect, metric="APl")


def test_only_the_images_that_a_figure_counts_are_evidence():
    truth = GroundTruth([[0, 0, 9, 9], *[[0, 0, 200, 200]] * 39], 0, range(40))
    a = Detections(truth.xyxy, np.ones(40), 0, range(40))
    assert detkit.compare(truth, a, a[1:], metric="APs", draws=20).verdict == "too few images"
    result, least = detkit.evaluate(truth, a), 0.025 ** (1 / 40)  # Clopper and Pearson's, 40 of 40
    assert detkit.confidence_interval(result, "AR100", draws=20) == pytest.approx((least, 1))
    low, high = detkit.confidence_interval(result, draws=20)
    assert least - 1 / 40 < low <= least  # AP's best hit has no others to vouch for it
    assert high == 1


@pytest.mark.parametrize("world", [World(images=100), World(images=50, classes=80)])
def test_one_models_interval_covers_the_long_run_value(world):
    holds, width, declined = interval_trials(world, trials=100, draws=50)
    assert holds >= 0.93
    assert width < (0.15 if world.classes == 1 else 0.75)
    assert declined < 0.2


def test_the_floor_of_ap_against_counting():
    result = World(images=12, classes=3).sample(np.random.default_rng(0))
    result = detkit.evaluate(result.truth, result.found, "voc12")
    found, is_true = result.found, result.matching(0.5, 0).tp
    floors = np.zeros(3)
    for hit in np.flatnonzero(is_true):
        others = (found.classes == found.classes[hit]) & (found.image_ids != found.image_ids[hit])
        above = is_true[others & (found.scores > found.scores[hit])]
        floors[found.classes[hit]] += above.mean() if len(above) else 0
    values = [each["AP"] for each in result.per_class.values()]
    floor = floor_of(state_of(result).matches, result.protocol.metrics["AP"], np.ones(3, bool), 12)
    assert floor.gap == pytest.approx(np.mean(values - floors / np.bincount(result.truth.classes)))


def test_the_floors_variance_is_that_of_fresh_samples():
    rng, floors, variances = np.random.default_rng(0), [], []
    for _ in range(200):
        result = World(classes=2).sample(rng)
        matches, metric = state_of(result).matches, result.protocol.metrics["AP"]
        gap, variance, _ = floor_of(matches, metric, np.ones(2, bool), 300)
        floors.append(result.metrics["AP"] - gap)
        variances.append(variance)
    assert np.mean(variances) == pytest.approx(np.var(floors), rel=0.3)


@pytest.mark.parametrize("classes", [3, 3000])
def test_the_command_and_the_page_agree_on_the_interval(cli, tmp_path, classes):
    truth, found, _ = World(images=30, classes=classes).rivals(np.random.default_rng(0))
    paths, page = (tmp_path / "truth.json", tmp_path / "found.json"), tmp_path / "page.html"
    detkit.write_truth(truth, paths[0])
    detkit.write_detections(found, paths[1])
    low, high = detkit.confidence_interval(detkit.evaluate(*paths))
    text = cli("eval", *paths, "--interval", "--report", page).out
    expected = f"{low:.3f} to {high:.3f}" if classes == 3 else "too few images of these classes"
    assert expected in text
    assert expected in page.read_text()
    interval = cli("eval", *paths, "--interval", "--json").json["interval"]
    assert interval == ([low, high] if classes == 3 else None)
    assert ((low, high) == (0, 1)) == (classes == 3000)


def test_results_must_share_their_truth_and_protocol():
    rng = np.random.default_rng(0)
    a, b = World().sample(rng), World().sample(rng)
    with pytest.raises(InputError, match="one ground truth"):
        detkit.compare_results(a, b)
    relabelled = a.truth.replace_unchecked(classes=np.arange(len(a.truth)) % 2)
    with pytest.raises(InputError, match="one ground truth"):
        detkit.compare_results(a, detkit.evaluate(relabelled, a.found))
    with pytest.raises(InputError, match="one protocol"):
        detkit.compare_results(a, detkit.evaluate(a.truth, a.found, "voc12"))
    cut = detkit.evaluate(a.truth, a.found[a.found.scores > 0.25])
    assert "lowest score" in detkit.compare_results(a, cut, draws=20).warnings[-1]


def test_the_gate_fails_only_a_clearly_worse_model(cli, tmp_path):
    truth, *models = World(images=80).rivals(np.random.default_rng(0), advantage=2)
    detkit.write_truth(truth, labels := tmp_path / "truth.json")
    weak, strong = paths = tmp_path / "weak.json", tmp_path / "strong.json"
    for found, path in zip(models, paths, strict=True):
        detkit.write_detections(found, path)
    options = ["--fail-if-worse", "--draws", 50]
    assert cli("compare", labels, weak, strong, *options, "--json").json["failures"] == []
    assert cli("compare", labels, weak, weak, *options).status == 0
    outcome = cli("compare", labels, strong, weak, *options)
    assert (outcome.status, "Failed: AP is worse in b" in outcome.err) == (1, True)
    (few := tmp_path / "few.txt").write_text("1\n2")
    assert cli("compare", labels, strong, weak, *options, "--images", few).status == 1
