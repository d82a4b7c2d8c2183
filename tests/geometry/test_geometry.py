import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask

import detkit
import naive
from conftest import shared_cases
from detkit._kernels.blending import PAIRS_PER_CALL
from scenes import random_corners

KINDS = ["iou", "ioa", "giou", "diou", "ciou"]
seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.sampled_from(KINDS), st.booleans())
def test_overlap_agrees_with_its_twin(seed, kind, whole):
    rng = np.random.default_rng(seed)
    a, b = (random_corners(rng, count, 10, 8, whole) for count in (7, 37))
    expected = np.array([[naive.overlap(p, q, kind) for q in b] for p in a])
    np.testing.assert_allclose(detkit.box_iou(a, b, kind=kind), expected, atol=1e-7)
    paired = detkit.box_iou(a, b[:7], kind=kind, paired=True)
    np.testing.assert_array_equal(paired, detkit.box_iou(a, b, kind=kind).diagonal())


def test_iou_agrees_with_pycocotools():
    a, b = np.random.default_rng(0).integers(1, 50, (2, 200, 4)).astype(float)
    ious = detkit.box_iou(a, b, box_format="xywh")
    np.testing.assert_array_equal(ious, mask.iou(a, b, [0] * 200))
    shares = detkit.box_iou(b, a, kind="ioa", box_format="xywh").T
    np.testing.assert_array_equal(shares, mask.iou(a, b, [1] * 200))


@pytest.mark.peers
def test_geometry_agrees_with_torchvision():
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    rng = np.random.default_rng(0)
    boxes = torch.tensor(random_corners(rng, 500), dtype=torch.float32, requires_grad=True)
    theirs = [
        ops.box_iou,
        None,
        ops.generalized_box_iou,
        ops.distance_box_iou,
        ops.complete_box_iou,
    ]
    for kind, function in zip(KINDS, theirs, strict=True):
        if function:
            expected = function(boxes[:99], boxes[99:]).detach()
            ours = detkit.box_iou(boxes[:99], boxes[99:], kind=kind)
            np.testing.assert_allclose(ours, expected, atol=1e-5)
    scores = torch.tensor(rng.random(500)).bfloat16()
    expected = ops.nms(boxes.detach(), scores.float(), 0.25)
    assert detkit.nms(boxes, scores, 0.25).tolist() == expected.tolist()


def test_large_iou_is_the_same_on_any_number_of_threads():
    a = random_corners(np.random.default_rng(0), 2500).astype(np.float32)
    expected = np.vstack([detkit.box_iou(part, a) for part in np.split(a, 10)])
    np.testing.assert_array_equal(detkit.box_iou(a, a), expected)


@pytest.mark.parametrize(
    ("dtype", "result"), [("f2", "f4"), ("f4", "f4"), (">f4", "f4"), ("i2", "f8"), ("u2", "f8")]
)
def test_narrow_types_are_widened(dtype, result):
    ious = detkit.box_iou(*np.array([[[0, 0, 400, 400]], [[200, 0, 600, 400]]], dtype))
    assert ious.dtype == result
    box = np.array(BOX, dtype)
    assert detkit.box_iou(box, pickle.loads(pickle.dumps(box))).dtype == result
    assert ious.item() == pytest.approx(1 / 3)


def test_formats_convert_in_every_direction():
    forms = {"xyxy": [10, 20, 40, 60], "xywh": [10, 20, 30, 40], "cxcywh": [25, 40, 30, 40]}
    for source, target in product(forms, repeat=2):
        assert detkit.convert_boxes([forms[source]], source, target).tolist() == [forms[target]]
    assert detkit.convert_boxes([], "xywh", "xyxy").shape == (0, 4)


@pytest.mark.parametrize(("name", "case"), shared_cases("cases/nms.json"))
def test_nms_cases(name, case):
    arguments = np.array(case["boxes"], case["dtype"]), case["scores"], case["iou_threshold"]
    if "error" in case:
        with pytest.raises(detkit.InputError, match="(?i)" + case["error"]):
            detkit.nms(*arguments, classes=case["classes"])
    else:
        assert detkit.nms(*arguments, classes=case["classes"]).tolist() == case["keep"]


@given(
    seeds,
    st.integers(0, 300),
    st.sampled_from([0, 0.2, 0.5, 0.6, 1]),
    st.sampled_from(["f4", "f8"]),
    st.sampled_from([None, [0, 1, 2], [-5, 2**40], ["cat", "catfish"], range(400)]),
)
def test_nms_agrees_with_its_twin(seed, count, threshold, dtype, labels):
    rng = np.random.default_rng(seed)
    boxes = random_corners(rng, count, 30, 15, whole=seed % 2).astype(dtype)
    scores = rng.normal(size=count).round(seed % 5)
    classes = labels and rng.choice(labels, count)
    expected = naive.nms(boxes, scores, threshold, classes)
    assert detkit.nms(boxes, scores, threshold, classes=classes).tolist() == expected
    capped = detkit.nms(boxes, scores, threshold, classes=classes, max_detections=seed % 40)
    assert capped.tolist() == expected[: seed % 40]


@pytest.mark.parametrize("threshold", [0, 0.05, 0.3, 0.5, 0.8])
@pytest.mark.parametrize("scene", ["even", "mixed sizes", "far away", "whole", "classes"])
def test_the_grid_changes_no_answer(scene, threshold):
    rng = np.random.default_rng(1)
    boxes = random_corners(rng, 2000, 1500, 30, whole=scene == "whole").repeat(2, axis=0)
    boxes[::2] += np.tile(boxes[::2, 2:] - boxes[::2, :2], 2) * np.tile(
        rng.choice([0, 0.25, -0.5], (2000, 2)), 2
    )
    if scene == "mixed sizes":
        boxes[::50, 2:] += np.exp(rng.uniform(0, 8, (80, 2)))
    if scene == "far away":
        boxes[:600] += 3e6
        boxes[-1] = [-1e15, -1e15, -1e14, -1e14]
    classes = rng.integers(2, size=4000) if scene == "classes" else None
    boxes, scores = boxes.astype(np.float32), rng.random(4000)
    expected = naive.nms(boxes, scores, threshold, classes)
    assert detkit.nms(boxes, scores, threshold, classes=classes).tolist() == expected


@pytest.mark.parametrize("count", [1, 24, 25, 200, 30_000])
def test_scores_sort_stably_whatever_their_spread(count):
    rng = np.random.default_rng(count)
    spreads = [
        rng.random(count),
        rng.random(count).astype(np.float32),
        rng.choice([0.0, -0.0, 1, -1], count),
        1 + rng.integers(50, size=count) * 2.0**-52,
        rng.normal(size=count) * 10.0 ** rng.integers(-300, 300, count),
    ]
    for scores in spreads:
        order = detkit.nms(np.zeros((count, 4)), scores)
        np.testing.assert_array_equal(order, np.argsort(-scores, kind="stable"))


def test_any_array_goes_in_and_is_left_alone():
    rows = np.array([[0, 0, 10, 10, 0.8, 3], [1, 0, 11, 10, 0.9, 3], [1, 0, 11, 10, 0.7, 4]])
    rows.setflags(write=False)
    assert detkit.nms(rows[:, :4], rows[:, 4], classes=rows[:, 5]).tolist() == [1, 2]
    assert detkit.nms(np.asfortranarray(rows[:, :4]), rows[:, 4:5]).tolist() == [1]
    assert detkit.nms([[0, 0, 9, 9], [9, 0, 9, 9]], [1, 2], box_format="xywh").tolist() == [1, 0]
    assert detkit.nms([], [], classes=[]).dtype == np.int64
    assert detkit.box_iou([], rows[:, :4]).shape == (0, 3)


BOX = [[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: detkit.box_iou(BOX, [[0, 0, 1]]), r"b must have shape \(N, 4\)"),
        (lambda: detkit.box_iou(BOX, [[0, 0, 1, 1], [0]]), "rectangular"),
        (lambda: detkit.box_iou(BOX, [[0, 0, np.nan, 1]]), "b: box of row 0 must be finite"),
        (lambda: detkit.box_iou([[5, 5, 1, 1]], BOX), "negative width"),
        (lambda: detkit.box_iou(BOX, BOX * 2, paired=True), "equal lengths"),
        (lambda: detkit.box_iou(BOX, BOX, kind="dice"), "kind must be one of"),
        (lambda: detkit.box_iou(BOX, BOX, box_format="ltrb"), "box_format must be one of"),
        (lambda: detkit.nms([[0, 0, 1e30, 1e30]], [1]), "below 1e"),
        (lambda: detkit.nms(BOX, ["high"]), "real numbers"),
        (lambda: detkit.nms(BOX, [1], np.nan), "iou_threshold"),
        (lambda: detkit.nms(BOX, [1], classes=[0.5]), "whole numbers"),
        (lambda: detkit.nms(BOX, [1], max_detections=-1), "max_detections"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(detkit.InputError, match=message):
        call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("class_count", [1, 3])
def test_nms_of_a_heap_on_one_object(dtype, class_count):
    rng = np.random.default_rng(class_count)
    boxes = (rng.integers(-3, 4, (200, 4)) + np.array([10, 10, 40, 40])).astype(dtype)
    boxes[1::9] = random_corners(rng, len(boxes[1::9]), whole=True)
    scores, classes = rng.random(200).round(1), rng.integers(class_count, size=200)
    for threshold in (0.0, 0.5, 0.75):
        kept = detkit.nms(boxes, scores, threshold, classes=classes)
        assert kept.tolist() == list(naive.nms(boxes, scores, threshold, classes))


@pytest.mark.parametrize("count", [0, 1, 2, 37])
def test_boxes_convert_together_as_they_do_alone(count):
    boxes = random_corners(np.random.default_rng(count), count)
    for formats in product(["xyxy", "xywh", "cxcywh"], repeat=2):
        alone = [detkit.convert_boxes(box, *formats)[0].tolist() for box in boxes]
        assert detkit.convert_boxes(boxes, *formats).tolist() == alone


def test_rotated_iou_of_more_boxes_than_a_word_has_bits():
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(0, [99, 99, 30, 30, 3], (count, 5)) for count in (9, 131))
    ious = detkit.rotated_iou(a, b)
    expected = [
        [naive.polygon_iou(p, q) for q in detkit.to_polygons(b)] for p in detkit.to_polygons(a)
    ]
    assert np.count_nonzero(ious) > 64
    np.testing.assert_allclose(ious, expected, atol=1e-9)


def test_fusion_goes_on_where_a_call_stopped():
    """Each of 7,000 boxes apart is compared with all before it, and then gets a partner."""
    left = np.arange(7000.0) * 20
    boxes = np.column_stack([left, 0 * left, left + 10, 0 * left + 10])
    assert len(boxes) ** 2 / 2 > PAIRS_PER_CALL
    models = [
        detkit.Detections(boxes + shift, np.full(7000, score))
        for shift, score in [(0, 0.75), (1, 0.25)]
    ]
    fused = detkit.fuse_boxes(models)
    assert fused.xyxy.tolist() == (boxes + 0.25).tolist()
    assert set(fused.scores.tolist()) == {0.5}
