import json
import math
import pickle

import numpy as np
import pytest

import detkit
import naive
from detkit import Counts, Detections, GroundTruth, InputError, Protocol, evaluate
from scenes import METRICS, assert_same_bits, coco_scene, pycocotools, save

BOX, FAR = [0, 0, 10, 10], [50, 50, 60, 60]


@pytest.mark.parametrize("seed", range(30))
def test_random_scenes_give_the_bits_of_pycocotools(tmp_path, seed):
    crowded = {"images": 2, "classes": 1, "most_objects": 150} if seed >= 27 else {}
    paths = save(tmp_path, *coco_scene(seed, **crowded))
    result = evaluate(*paths)
    assert list(result.metrics)[:12] == METRICS
    assert_same_bits(result, pycocotools(*paths))


@pytest.mark.parametrize("seed", range(3))
def test_other_settings_give_the_bits_of_pycocotools(tmp_path, seed):
    paths = save(tmp_path, *coco_scene(seed))
    thresholds, points = np.linspace(0.025, 1, 40), np.linspace(0, 1, 11)
    protocol = Protocol(
        iou_thresholds=thresholds,
        recall_points=points,
        area_ranges={"tiny": (0, 512), "big": (512, 4096)},
        max_detections=[2, 5],
    )
    reference = pycocotools(
        *paths,
        iouThrs=thresholds,
        recThrs=points,
        areaRng=[[0, 1e10], [0, 512], [512, 4096]],
        maxDets=[2, 5],
    )
    result = evaluate(*paths, protocol)
    assert_same_bits(result, reference)
    at_75 = reference.eval["precision"][29, :, :, 0, 1]
    assert result.metrics["AP75"] == at_75[at_75 >= 0].mean()
    assert {"APtiny", "AR2", "ARbig"} <= result.metrics.keys()


@pytest.mark.parametrize(
    "folder", ["coco_val2014_100", "coco_val2017_efficientdet", "coco_val2017_yolact"]
)
def test_real_files_give_the_bits_of_pycocotools(shared, folder):
    folder = shared / "corpus" / folder
    for case in json.loads((folder / "expected.json").read_text())["cases"].values():
        if case["iou_type"] != "bbox":
            continue
        paths = folder / case["gt"], folder / case["detections"]
        truth, subset = detkit.read_truth(paths[0]), case.get("img_ids")
        result = evaluate(truth.for_images(subset) if subset else truth, paths[1])
        assert_same_bits(result, pycocotools(*paths, **({"imgIds": subset} if subset else {})))
        # The stored means were summed by another release of NumPy.
        stats = pytest.approx(case["stats"], rel=0, abs=1e-15)
        assert {name: result.metrics[name] for name in METRICS} == stats
        for key, expected in case["per_class_AP"].items():
            assert result.per_class[int(key)]["AP"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", [1, 2, 4, 5, 7, 8])
@pytest.mark.parametrize("iou_threshold", [0.1, 0.5, 0.62])
def test_counts_curves_and_matching_agree_with_the_twin(tmp_path, seed, iou_threshold):
    result = evaluate(*save(tmp_path, *coco_scene(seed)))
    truth, found = result.truth, result.found
    partners = np.where(found.scores > 0.3, naive.match(truth, found, iou_threshold), -1)
    tp, fp = (partners >= 0) & ~truth.crowd[partners], (partners < 0) & (found.scores > 0.3)
    fn = ~truth.crowd & ~np.isin(np.arange(len(truth)), partners)

    matching = result.matching(iou_threshold, 0.3)
    for ours, expected in [(matching.truth_row, partners), (matching.tp, tp), (matching.fp, fp)]:
        np.testing.assert_array_equal(ours, expected)
    np.testing.assert_array_equal(matching.fn, fn)
    np.testing.assert_array_equal(matching.found_row[partners[tp]], np.flatnonzero(tp))
    assert result.counts(iou_threshold, 0.3) == Counts(tp.sum(), fp.sum(), fn.sum())
    for key, counts in result.counts_per_class(iou_threshold, 0.3).items():
        own = found.classes == key
        assert counts == Counts(tp[own].sum(), fp[own].sum(), fn[truth.classes == key].sum())
        curve = result.curve(iou_threshold, key)
        for threshold, *point in zip(curve.thresholds, curve.tp, curve.fp, strict=True):
            counts = result.counts_per_class(iou_threshold, threshold)[key]
            assert [counts.tp, counts.fp] == point

    threshold, best = result.best_f1(iou_threshold)
    assert best == result.counts(iou_threshold, threshold)
    assert best.f1 == max(result.counts(iou_threshold, score).f1 for score in [-1, *found.scores])


def test_neighbouring_float32_scores_still_get_a_threshold_between_them():
    scores = np.float32([0.3, np.nextafter(np.float32(0.3), 0, dtype=np.float32)])
    result = evaluate(GroundTruth([BOX]), Detections([BOX, FAR], scores))
    assert result.counts(0.5, result.best_f1()[0]) == Counts(1, 0, 0)
    assert result.counts(0.5, 0.3) == Counts(0, 0, 1)


def test_threads_change_nothing(tmp_path):
    small = evaluate(*save(tmp_path, *coco_scene(0, images=40, classes=20)))
    found = small.found[np.random.default_rng(0).integers(len(small.found), size=30_000)]
    grids = []
    for threads in (1, 3, None):
        detkit.set_num_threads(threads)
        grids.append(evaluate(small.truth, found).precision_grid)
    np.testing.assert_array_equal(grids[0], grids[1])
    np.testing.assert_array_equal(grids[0], grids[2])


def test_classes_may_be_names_on_either_side():
    by_id = {"classes": [1, 0], "class_names": ["dog", "cat"]}
    by_name = {"classes": ["cat", "dog"]}
    for truth, found in [(by_id, by_name), (by_name, by_id), (by_name, by_name)]:
        result = evaluate(GroundTruth([BOX, FAR], **truth), Detections([BOX, BOX], [1, 1], **found))
        assert result.counts() == Counts(1, 1, 1)
        assert result.curve(class_id="cat").recall.tolist() == [1]
    with pytest.raises(InputError, match="class_names"):
        evaluate(GroundTruth([BOX], [1]), Detections([BOX], [1], ["cat"]))


def test_a_class_without_objects_gives_false_positives_and_no_mean():
    truth = GroundTruth([BOX], [0], class_names=["cat", "dog"])
    result = evaluate(truth, Detections([BOX] * 3, [1, 1, 1], [0, 1, 5]))
    assert (result.classes, result.counts()) == ([0, 1, 5], Counts(1, 2, 0))
    assert result.metrics["AP"] == pytest.approx(1)
    assert math.isnan(result.per_class[1]["AP"])
    (warning,) = result.warnings
    assert "does not list: 5" in warning


def test_images_that_lack_a_side_count():
    truth = GroundTruth([BOX, BOX], image_ids=["a", "b"])
    assert evaluate(truth, Detections([BOX, BOX], [1, 1], 0, ["b", "c"])).counts() == Counts(
        1, 1, 1
    )
    assert evaluate(truth, Detections([], [])).metrics["AP"] == 0
    assert evaluate(GroundTruth([]), Detections([BOX], [1])).counts() == Counts(0, 1, 0)
    nothing = evaluate(GroundTruth([]), Detections([], []))
    assert all(map(math.isnan, [*nothing.metrics.values(), nothing.counts().precision]))
    assert "0 images" in detkit.summary(nothing)
    with pytest.raises(InputError, match="one data set"):
        evaluate(truth, Detections([BOX], [1], image_ids="c"))
    with pytest.raises(InputError, match="image_id 2"):
        evaluate(GroundTruth([BOX], all_image_ids=[0, 1]), Detections([BOX] * 2, [1, 1], 0, [0, 2]))


def test_counts_are_not_cut_by_the_cap():
    boxes = [[20 * index, 0, 20 * index + 10, 10] for index in range(150)]
    result = evaluate(GroundTruth(boxes), Detections(boxes, np.linspace(1, 0.5, 150)))
    assert result.metrics["AP"] == pytest.approx(67 / 101)
    assert (result.metrics["AP_uncapped"], result.counts()) == (1, Counts(150, 0, 0))


def test_odd_false_positives_do_not_vanish():
    found = Detections([[10, 0, 0, 10], [0, 0, 1e6, 1e6], BOX], [0.9, 0.8, 0.7])
    result = evaluate(GroundTruth([BOX]), found)
    assert result.counts() == Counts(1, 2, 0)
    assert result.metrics["AP"] == pytest.approx(1 / 3)
    assert "negative" in result.warnings[0]


def test_an_ignored_object_absorbs_one_detection():
    truth = GroundTruth([BOX, FAR], ignore=[1, 0])
    result = evaluate(truth, Detections([BOX, BOX], [0.9, 0.8]))
    assert pickle.loads(pickle.dumps(result)).counts() == Counts(0, 1, 1)


def test_many_pairs_for_each_detection():
    result = evaluate(GroundTruth([BOX] * 40), Detections([BOX] * 50, np.ones(50)))
    assert result.counts(1.0) == Counts(40, 10, 0)


@pytest.mark.parametrize(
    "settings",
    [
        {"iou_thresholds": [0]},
        {"iou_thresholds": [50]},
        {"iou_thresholds": []},
        {"max_detections": [0]},
        {"recall_points": [1, 0]},
        {"area_ranges": {"s": (5, 1)}},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        Protocol(**settings)


def test_named_classes_are_joined_by_name():
    truth = GroundTruth([BOX, FAR], [0, 1], class_names=["cat", "dog"])
    for classes, names in [
        ([1, 0], ["dog", "cat"]),
        ([1, 0], ["Dog", "CAT "]),
        ([7, 0], {7: "cat", 0: "dog"}),
    ]:
        found = Detections([BOX, FAR], [1, 1], classes, class_names=names)
        assert evaluate(truth, found).counts() == Counts(2, 0, 0)
    hound = Detections([BOX, FAR], [1, 1], [0, 1], class_names=["cat", "hound"])
    result = evaluate(truth, hound, check_conventions=False)
    assert (result.counts(), result.unlisted_classes) == (Counts(1, 1, 1), ["hound"])
    digits = GroundTruth([BOX, FAR], [1, 2], class_names={1: "0", 2: "1"})
    assert evaluate(digits, Detections([BOX, FAR], [1, 1], ["0", "1"])).counts().tp == 2
    named = GroundTruth([BOX], ["cat"], class_names=["cat", "dog"])
    result = evaluate(named, Detections([BOX], [1], ["cat"]))
    assert (result.classes, result.counts().tp) == (["cat", "dog"], 1)
    with pytest.raises(InputError, match="classes 0 to 1"):
        GroundTruth([BOX, FAR], [1, 2], class_names=["cat", "dog"])


def test_a_stem_is_not_mistaken_for_another_images_id():
    truth = GroundTruth([BOX], 0, 1, image_names={1: "002.jpg", 2: "001.jpg"})
    for image, hits in [("002", 1), ("002.jpg", 1), (1, 1), ("1", 1), ("001", 0)]:
        assert evaluate(truth, Detections([BOX], [1], 0, image)).counts().tp == hits
    truth = GroundTruth([BOX], 0, 1, image_names={1: "2.jpg", 2: "1.jpg"})
    with pytest.raises(InputError, match="could be"):
        evaluate(truth, Detections([BOX], [1], 0, "2"))


@pytest.mark.parametrize("scores", [(0.99997, 0.99996), (0.9, 0.1), (1e-30, 1e-31)])
def test_the_printed_best_threshold_gives_the_best_f1(scores):
    result = evaluate(GroundTruth([BOX]), Detections([BOX, FAR], scores))
    printed = detkit.summary(result).split("1.000, at score > ")[1].split(".\n")[0]
    assert result.counts(0.5, float(printed)).f1 == 1


def test_changing_the_boxes_handed_out_leaves_the_table_alone():
    found = Detections([BOX], [1])
    found.xyxy[:] = found.xywh[:] = 0
    assert found.boxes.tolist() == [BOX]


def test_results_for_a_part_of_the_images_get_a_warning():
    truth = GroundTruth([BOX] * 4, image_ids=[1, 2, 3, 4], all_image_ids=range(20))
    result = evaluate(truth, Detections([BOX], [0.9], image_ids=[1]))
    (warning,) = result.warnings
    assert "no detection in 3 of 4 images with objects" in warning
    assert result.for_images([1]).warnings == []
    assert evaluate(truth, Detections([BOX] * 2, [0.9] * 2, image_ids=[1, 2])).warnings == []
