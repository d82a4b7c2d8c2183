"""Polygons, masks, and the kinds of suppression and fusion."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_masks

import detkit
import naive
from conftest import ROOT
from detkit import Detections, InputError
from detkit.geometry.masks import Masks, as_masks
from scenes import random_corners

seeds = st.integers(0, 2**32 - 1)


def rotated(rng, count, extent=30):
    sizes = rng.uniform(1, 20, (count, 2))
    return np.column_stack([rng.uniform(0, extent, (count, 2)), sizes, rng.uniform(-4, 4, count)])


def stars(rng, count, corners):
    """Simple polygons, mostly not convex, in both directions."""
    angles = (np.arange(corners) + rng.uniform(0, 0.4, (count, corners))) * 2 * np.pi / corners
    points = rng.uniform(1, 12, angles.shape) * np.exp(
        1j * angles * rng.choice([1, -1], (count, 1))
    )
    return np.stack([points.real, points.imag], axis=-1) + rng.uniform(0, 15, (count, 1, 2))


def blobs(rng, count, shape):
    masks = np.zeros((count, *shape), bool)
    for mask, (y, x) in zip(masks, rng.integers(shape, size=(count, 2)), strict=True):
        mask[max(y - 9, 0) : y + 9, max(x - 20, 0) : x + 9] = True
    masks &= rng.random(masks.shape) < rng.choice([0, 0.7, 1, 1], (count, 1, 1))
    masks[0] = True
    return masks


@given(seeds, st.sampled_from(["rotated", "stars", "whole", "far"]))
def test_polygon_iou_agrees_with_shapely(seed, kind):
    rng = np.random.default_rng(seed)
    a, b = (detkit.to_polygons(rotated(rng, 6)) for _ in range(2))
    if kind == "stars":
        a, b = stars(rng, 6, 4), stars(rng, 6, 7)
    elif kind == "whole":  # shared edges and corners, and no area at all
        a, b = (
            random_corners(rng, 6, -6, 4, True)[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
            for _ in range(2)
        )
        a, b = a @ [[1, 1], [-1, 1]], b @ [[1, 1], [-1, 1]]
    expected = [[naive.polygon_iou(p, q) for q in b] for p in a]
    shift = 1e6 if kind == "far" else 0
    np.testing.assert_allclose(detkit.rotated_iou(a + shift, b + shift), expected, atol=1e-9)


def test_identical_and_touching_boxes_are_exact():
    boxes = rotated(np.random.default_rng(0), 500)
    boxes[:20, 4] = np.arange(-10, 10) * np.pi / 4
    assert (detkit.rotated_iou(boxes, boxes, paired=True) == 1).all()
    beside = boxes.copy()
    beside[:, :2] += boxes[:, 2:3] * np.column_stack([np.cos(boxes[:, 4]), np.sin(boxes[:, 4])])
    assert not detkit.rotated_iou(boxes, beside, paired=True).any()
    assert detkit.rotated_iou([[0, 0, 100, 100, 1]], [[0, 0, 10, 10, 0]]) == pytest.approx(0.01)
    assert detkit.rotated_iou([[0, 0, 9, 0, 1], [0] * 5], [[0, 0, 9, 0, 1]]).tolist() == [[0], [0]]
    again = detkit.to_rotated_boxes(detkit.to_polygons(boxes))
    np.testing.assert_allclose(detkit.to_polygons(again), detkit.to_polygons(boxes), atol=1e-9)


@pytest.mark.parametrize(("count", "extent"), [(0, 1), (200, 40), (2000, 400)])
@pytest.mark.parametrize("threshold", [0, 0.3])
def test_rotated_nms_agrees_with_its_twin(count, extent, threshold):
    rng = np.random.default_rng(count)
    boxes, scores, classes = (
        rotated(rng, count, extent),
        rng.random(count).round(2),
        rng.integers(2, size=count),
    )
    expected = naive.greedy(detkit.rotated_iou(boxes, boxes), scores, threshold, classes)
    assert detkit.rotated_nms(boxes, scores, threshold, classes=classes).tolist() == expected


@given(seeds, st.sampled_from([(1, 1), (7, 100), (40, 33)]))
def test_masks_agree_with_their_twin_and_pycocotools(seed, shape):
    rng = np.random.default_rng(seed)
    pixels, scores = blobs(rng, 12, shape), rng.random(12)
    theirs = coco_masks.encode(np.asfortranarray(pixels.transpose(1, 2, 0), np.uint8))
    for form in (
        pixels,
        pixels.astype(np.uint8) * 255,
        [np.asfortranarray(each) for each in pixels],
    ):
        masks = as_masks(form)
        np.testing.assert_array_equal(masks, pixels)
        assert [each["counts"] for each in Masks.to_rle(masks)] == [
            each["counts"].decode() for each in theirs
        ]
        np.testing.assert_array_equal(
            detkit.convert_boxes(masks.boxes, "xyxy", "xywh"), coco_masks.toBbox(theirs)
        )
        np.testing.assert_array_equal(
            detkit.mask_iou(form, pixels), naive.mask_ious(pixels, pixels)
        )
    expected = naive.greedy(naive.mask_ious(pixels, pixels), scores, 0.3)
    assert detkit.mask_nms(pixels, scores, 0.3).tolist() == expected


def test_tables_carry_masks_of_any_size():
    rng = np.random.default_rng(0)
    small, large = blobs(rng, 3, (5, 6)), blobs(rng, 2, (30, 20))
    parts = [Detections(None, np.ones(len(each)), masks=each) for each in (small, large)]
    found = Detections.concatenate([parts[0][1:], parts[1]])
    assert found.xyxy[2].tolist() == [0, 0, 20, 30]
    for ours, expected in zip(found.masks, [*small[1:], *large], strict=True):
        np.testing.assert_array_equal(ours, expected)


@given(seeds, st.sampled_from([0.6, 1]))
def test_diou_nms_agrees_with_its_twin(seed, exponent):
    rng = np.random.default_rng(seed)
    boxes, scores = random_corners(rng, 40, 5), rng.random(40)
    ious, dious = (
        np.array([[naive.overlap(a, b, k) for b in boxes] for a in boxes]) for k in ("iou", "diou")
    )
    expected = naive.greedy(ious - (ious - dious) ** exponent, scores, 0.3)
    assert detkit.diou_nms(boxes, scores, 0.3, exponent=exponent).tolist() == expected


DECAYS = {
    "gaussian": lambda iou: np.exp(-(iou**2) / 0.5),
    "linear": lambda iou: 1 - iou * (iou > 0.3),
}


@given(seeds, st.sampled_from(list(DECAYS)), st.integers(1, 60))
def test_soft_nms_agrees_with_its_twin(seed, method, cap):
    rng = np.random.default_rng(seed)
    boxes, scores, classes = random_corners(rng, 50, 10), rng.random(50), rng.integers(2, size=50)
    rows, expected = zip(
        *naive.soft_nms(boxes, scores, DECAYS[method], 0.05, classes)[:cap], strict=True
    )
    keep, lowered = detkit.soft_nms(
        boxes, scores, method=method, score_threshold=0.05, classes=classes, max_detections=cap
    )
    assert keep.tolist() == list(rows)
    np.testing.assert_allclose(lowered, expected)


@pytest.mark.peers
@pytest.mark.parametrize(("method", "code"), [("linear", 1), ("gaussian", 2)])
def test_soft_nms_agrees_with_opencv(method, code):
    cv2, rng = pytest.importorskip("cv2"), np.random.default_rng(0)
    boxes, scores = rng.integers(5, 60, (300, 4)), rng.random(300).astype(np.float32)
    expected, rows = cv2.dnn.softNMSBoxes(boxes.tolist(), scores, 0.01, 0.3, 0, 0.5, code)
    keep, lowered = detkit.soft_nms(
        boxes, scores, method=method, score_threshold=0.01, box_format="xywh"
    )
    assert keep.tolist() == rows.tolist()
    np.testing.assert_allclose(lowered, expected, rtol=1e-5)


def three_models(seed):
    rng = np.random.default_rng(seed)
    objects = random_corners(rng, 8, 50) + np.array([20, 20, 30, 30])
    return [
        Detections(
            objects[rng.integers(8, size=20)] + rng.uniform(-3, 3, (20, 4)),
            rng.random(20),
            rng.integers(2, size=20),
            rng.integers(2, size=20),
        )
        for _ in range(3)
    ]


@given(seeds)
def test_fusion_agrees_with_its_twin(seed):
    models = three_models(seed)
    fused, every = detkit.fuse_boxes(models), Detections.concatenate(models)
    for image, label in np.ndindex(2, 2):
        ours, given = (t[(t.image_ids == image) & (t.classes == label)] for t in (fused, every))
        expected = sorted(naive.fuse(given.xyxy, given.scores, 0.55, 3), key=lambda row: -row[4])
        np.testing.assert_allclose(np.column_stack([ours.xyxy, ours.scores]), expected)


@pytest.mark.peers
@pytest.mark.parametrize(("score", "theirs"), [("mean", "avg"), ("max", "max")])
def test_fusion_agrees_with_ensemble_boxes(score, theirs):
    fuse = pytest.importorskip("ensemble_boxes").weighted_boxes_fusion
    models = [model.for_image(0) for model in three_models(0)]
    columns = zip(*((m.xyxy / 200, m.scores, m.classes) for m in models), strict=True)
    boxes, scores, classes = fuse(*columns, weights=[2, 1, 1], conf_type=theirs)
    fused = detkit.fuse_boxes(models, weights=[2, 1, 1], score=score)
    np.testing.assert_allclose(fused.xyxy, boxes * 200, atol=1e-3)
    np.testing.assert_allclose(fused.scores, scores, atol=1e-6)
    assert fused.classes.tolist() == classes.tolist()


def test_the_documented_gain_from_fusing_real_models(shared):
    folder = shared / "corpus/coco_val2017_yolact"
    models = [detkit.read_detections(path) for path in sorted(folder.glob("yolact_*.json"))]
    page = (ROOT / "docs/reference/suppression.md").read_text()
    for found in [*models, detkit.fuse_boxes(models)]:
        metrics = detkit.evaluate(folder / "gt_boxes.json", found).metrics
        assert f"| {metrics['AP']:.3f} | {metrics['AP50']:.3f} |" in page


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: detkit.rotated_iou([[0, 0, 1, 1]], []), r"\(N, 5\)"),
        (lambda: detkit.rotated_iou([[0, 0, 1, 1, 45]], []), "radians"),
        (lambda: detkit.rotated_nms([[0, 0, 1, 1, 1, 0, 0, 1]], [1]), "crosses itself"),
        (lambda: detkit.rotated_nms([[0, 0, 1, 1, 0]], [np.nan]), "finite"),
        (lambda: detkit.mask_iou(np.ones((1, 2, 2)), np.ones((1, 2, 3))), "one size"),
        (lambda: detkit.mask_nms(np.full((1, 2, 2), 0.7), [1]), "threshold them"),
        (lambda: detkit.soft_nms([[0, 0, 1, 1]], [-1]), "negative"),
        (lambda: detkit.soft_nms([[0, 0, 1, 1]], [1], sigma=0), "sigma"),
        (lambda: detkit.fuse_boxes(three_models(0), weights=[1]), "3 positive"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_many_masks_and_columns_that_are_crossed_often():
    from pycocotools import mask as reference

    rng, side = np.random.default_rng(0), 40
    corners = [200, *rng.integers(3, 9, 4200)]  # more than two threads' shares
    polygons = [[rng.uniform(-3, side + 3, 2 * count).tolist()] for count in corners]
    coded = [reference.frPyObjects(each, side, side)[0] for each in polygons]
    expected, shapes = reference.decode(coded).transpose(2, 0, 1), np.full((len(coded), 2), side)
    for form in (polygons, coded):
        masks = detkit.Masks.from_coco(form, shapes)
        np.testing.assert_array_equal([masks[row] for row in range(len(masks))], expected)
    coded[4100] = {"size": [side, side], "counts": "04"}
    with pytest.raises(detkit.InputError, match="record 4100"):
        detkit.Masks.from_coco(coded, shapes)
