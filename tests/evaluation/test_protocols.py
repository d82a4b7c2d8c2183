import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask

import detkit
import naive
from conftest import ROOT
from detkit import Counts, Detections, GroundTruth, InputError, Protocol, evaluate
from detkit.geometry.masks import Masks
from scenes import assert_same_bits, coco_scene, pycocotools, save, with_shapes

BOX, FAR = [0, 0, 10, 10], [50, 50, 60, 60]


@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 1, 3]))
def test_polygons_give_the_pixels_of_pycocotools(seed, decimals):
    rng = np.random.default_rng(seed)
    shapes = rng.integers(1, 60, (20, 2))
    outlines = [
        [
            rng.uniform(-15, 70, 2 * rng.integers(3, 9)).round(decimals).tolist()
            for _ in range(rng.integers(1, 4))
        ]
        for _ in shapes
    ]
    theirs = [
        mask.merge(mask.frPyObjects(each, *shape))
        for each, shape in zip(outlines, shapes, strict=True)
    ]
    mixed = [pair[index % 2] for index, pair in enumerate(zip(outlines, theirs, strict=True))]
    for form in (outlines, theirs, mixed):
        masks = Masks.from_coco(form, shapes)
        assert [each["counts"].encode() for each in Masks.to_rle(masks)] == [
            each["counts"] for each in theirs
        ]
        np.testing.assert_array_equal(masks.areas, mask.area(theirs))


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        (None, "no segmentation"),
        ([[0, 0, 1, 1, 2]], "odd count"),
        ([[0, 0, 1, 1, 1e300, 0]], "too far out"),
        ([["a", "b"]], "numbers"),
        ({"size": [9, 9], "counts": [5, 5]}, "do not add up"),
        ({"size": [2, 2], "counts": [9, -5]}, "do not add up"),
        ({"size": [9, 9], "counts": "oooooooooooooooooooooo\u00e9"}, "do not add up"),
        ({"size": [10**6, 10**6], "counts": "0"}, r"2\*\*31"),
    ],
)
def test_a_broken_mask_is_named(segmentation, message):
    with pytest.raises(InputError, match=message):
        Masks.from_coco([[[0, 0, 5, 5, 0, 5]], segmentation], np.full((2, 2), 9))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
def test_masks_and_keypoints_give_the_bits_of_pycocotools(tmp_path, seed, iou_type):
    dataset, results = with_shapes(*coco_scene(seed), seed)
    for record in results if iou_type == "segm" else ():
        del record["bbox"]
    paths = save(tmp_path, dataset, results)
    reference = pycocotools(*paths, iou_type)
    assert reference.stats[0] > 0
    assert_same_bits(evaluate(*paths, iou_type=iou_type), reference)
    truth = detkit.read_truth(paths[0])
    found = detkit.read_detections(paths[1], truth)
    for path in paths:
        path.unlink()
    assert_same_bits(evaluate(truth[:], found[:], iou_type=iou_type), reference)


def test_a_mask_has_its_own_area_and_a_warning_says_so(tmp_path):
    result = evaluate(*save(tmp_path, *with_shapes(*coco_scene(0), 0)), iou_type="segm")
    assert "Sizes come from the masks" in result.warnings[0]


def test_boolean_masks_and_other_sigmas():
    pixels = np.zeros((2, 9, 9), bool)
    pixels[0, :4], pixels[1, :3] = True, True
    truth, found = GroundTruth(None, masks=pixels[:1]), Detections(None, [1], masks=pixels[1:])
    result = evaluate(truth, found, iou_type="segm")
    assert (result.counts(0.75).tp, result.counts(0.76).tp) == (1, 0)
    with pytest.raises(InputError, match="original image's size"):
        evaluate(truth, Detections(None, [1], masks=pixels[1:, :5]), iou_type="segm")

    truth, found = (
        GroundTruth([BOX], keypoints=[[[5, 5]]]),
        Detections([BOX], [1], keypoints=[[[5, 7]]]),
    )
    result = evaluate(truth, found, iou_type="keypoints", sigmas=[0.1])  # exp(-1 / 2) is 0.6065
    assert (result.counts(0.606).tp, result.counts(0.607).tp) == (1, 0)
    with pytest.raises(InputError, match="17 sigmas"):
        evaluate(truth, found, iou_type="keypoints")
    with pytest.raises(InputError, match="compares masks"):
        evaluate(truth, found, iou_type="segm")


@pytest.mark.parametrize("folder", ["coco_val2014_100", "coco_keypoints"])
def test_real_masks_and_keypoints(shared, cli, folder):
    folder = shared / "corpus" / folder
    for case in json.loads((folder / "expected.json").read_text())["cases"].values():
        files = folder / case["gt"], folder / case["detections"]
        metrics = cli("eval", *files, "--iou-type", case["iou_type"], "--json").json["metrics"]
        for name, expected in case["stats"].items():
            assert metrics[name] == (None if expected == -1 else pytest.approx(expected, abs=1e-12))


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_real_lvis(shared, iou_type):
    folder = shared / "corpus/lvis_val_100"
    expected = json.loads((folder / "expected.json").read_text())["cases"][iou_type]
    result = evaluate(
        folder / "lvis_val_100.json", folder / "SYNTHETIC_results.json", "lvis", iou_type=iou_type
    )
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected, abs=1e-12)


def test_lvis_counts_a_miss_only_where_the_labels_are_complete():
    truth = GroundTruth([BOX, BOX], [1, 2], absent_classes={0: [3]}, unfinished_classes={0: [2]})
    counts = evaluate(
        truth, Detections([FAR] * 4, [1] * 4, [1, 2, 3, 4]), "lvis"
    ).counts_per_class()
    assert [each.fp for each in counts.values()] == [1, 0, 1, 0]


def test_caps_by_image_and_by_class():
    truth = GroundTruth([BOX] * 3, [1, 2, 2], [0, 0, 1])
    found = Detections([BOX] * 3, [0.9, 0.8, 0.7], [1, 2, 2], [0, 0, 1])
    for name, recalls in [("lvis", [1, 0.5]), ("lvis-fixed", [1, 0.5])]:
        result = evaluate(truth, found, Protocol.named(name, max_detections=[1]))
        assert [each["AR@1"] for each in result.per_class.values()] == recalls
    crowded = Detections([BOX] * 2, [0.9, 0.8], [1, 2], 0)
    for name, recall in [("lvis", 0.5), ("lvis-fixed", 0.75)]:
        assert (
            evaluate(truth, crowded, Protocol.named(name, max_detections=[1])).metrics["AR@1"]
            == recall
        )


def assert_per_class(result, expected, figure="AP"):
    assert {key: result.per_class[key][figure] for key in expected} == pytest.approx(
        expected, abs=1e-12
    )
    assert result.metrics[figure] == pytest.approx(np.mean(list(expected.values())), abs=1e-12)


@pytest.mark.parametrize("seed", range(9))
def test_voc_and_ultralytics_agree_with_their_twins(tmp_path, seed):
    scored = evaluate(*save(tmp_path, *coco_scene(seed, images=4, classes=2, most_objects=25)))
    truth, found, grow = scored.truth, scored.found, np.array([0, 0, 1, 1])
    a, b = found.xyxy + grow, truth.xyxy + grow
    for name in ("voc07", "voc12"):
        expected = naive.voc_ap(
            truth, found, lambda i, j: naive.overlap(a[i], b[j]), name == "voc07"
        )
        assert_per_class(evaluate(truth, found, name), expected)
    result = evaluate(truth, found, "ultralytics")
    for figure, threshold in (("AP50", 0.5), ("AP75", 0.75)):
        assert_per_class(result, naive.ultralytics_ap(truth, found, threshold), figure)


@pytest.mark.parametrize("seed", range(3))
def test_oriented_boxes_agree_with_their_twin(seed):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([0, 0, 10, 10, 0], [60, 60, 40, 20, 3], (25, 5))
    guesses = boxes[rng.integers(25, size=60)] + rng.normal(0, [2, 2, 1, 1, 0.2], (60, 5))
    truth = GroundTruth(None, polygons=boxes, ignore=rng.random(25) < 0.2)
    found = Detections(None, rng.random(60), polygons=guesses)
    expected = naive.voc_ap(
        truth, found, lambda i, j: naive.polygon_iou(found.polygons[i], truth.polygons[j]), True
    )
    assert_per_class(evaluate(truth, found, "dota"), expected)


def test_known_values():
    truth = GroundTruth([BOX, FAR], ignore=[0, 1])
    for boxes in ([BOX], [FAR, FAR, BOX]):
        found = Detections(boxes, np.ones(len(boxes)))
        assert [evaluate(truth, found, name).metrics["AP"] for name in ("voc07", "voc12")] == [1, 1]
    result = evaluate(GroundTruth([BOX]), Detections([BOX], [1]), "ultralytics")
    assert result.metrics["AP"] == pytest.approx(0.995)
    assert "ultralytics 8.4.190" in detkit.summary(result)


def test_class_agnostic(tmp_path):
    dataset, results = coco_scene(0)
    for record, score in zip(results, np.random.default_rng(0).random(len(results)), strict=True):
        record["score"] = score
    paths = save(tmp_path, dataset, results)
    assert_same_bits(evaluate(*paths, class_agnostic=True), pycocotools(*paths, useCats=0))
    result = evaluate(GroundTruth([BOX], "cat"), Detections([BOX], [1], 7), class_agnostic=True)
    assert result.counts() == Counts(1, 0, 0)


def test_the_documented_figures_under_each_protocol(shared):
    folder, page = (
        shared / "corpus/coco_val2017_yolact",
        (ROOT / "docs/reference/protocols.md").read_text(),
    )
    for name in ("coco", "voc07", "voc12", "lvis", "lvis-fixed", "ultralytics"):
        metrics = evaluate(folder / "gt_boxes.json", folder / "yolact_base.json", name).metrics
        assert f"| `{name}` | {metrics['AP']:.4f} | {metrics['AP50']:.4f} |" in page
