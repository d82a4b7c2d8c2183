"""Heads with no real model at hand, against their formulas written out."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import detkit
import naive
from detkit import InputError, Resize, heads
from naive import corners, sigmoid
from test_postprocess import assert_same, exported, logits
from test_real_tensors import rows_of

rng = np.random.default_rng


def softmax(values):
    return np.exp(values) / np.exp(values).sum(axis=-1, keepdims=True)


def check(outputs, head, boxes, scores, first_class=0, multi_labels=(False, True)):
    for multi_label in multi_labels:
        expected = naive.candidates(np.array(boxes), np.array(scores), 0.1, multi_label)
        expected[:, 5] += first_class
        assert len(expected) > 2
        found = detkit.decode(outputs, head, score_threshold=0.1, multi_label=multi_label)
        np.testing.assert_allclose(rows_of(found), expected, rtol=1e-5, atol=1e-3)


def test_yolov1():
    vector = rng(0).uniform(-0.1, 1.1, 9 * (4 + 10))
    classes, confidences, raw = (
        vector[:36].reshape(9, 4),
        vector[36:54].reshape(9, 2),
        vector[54:].reshape(9, 2, 4),
    )
    places = [(cell, box) for box in range(2) for cell in range(9)]
    boxes = [
        corners((raw[c, b, :2] + (c % 3, c // 3)) / 3, raw[c, b, 2:] ** 2) * [90, 60, 90, 60]
        for c, b in places
    ]
    scores = [confidences[c, b] * classes[c] for c, b in places]
    check(vector, heads.YoloV1(side=3, input_shape=(60, 90)), boxes, scores)


def test_yolov2():
    anchors, (output,) = [(1.3, 1.7), (3.2, 4.0)], logits(0, 16, [(3, 4)])
    boxes, _ = naive.anchor_rows(output, [np.multiply(anchors, 32)], [32], 1, np.exp)
    rows = output.reshape(2, 8, 12).swapaxes(1, 2).reshape(24, 8)
    check(output, heads.YoloV2(anchors), boxes, sigmoid(rows[:, 4:5]) * softmax(rows[:, 5:]))


def test_scaled_yolov4_is_yolov5_after_its_sigmoid():
    maps = logits(0, 24, [(4, 4), (2, 2), (1, 1)])
    expected = detkit.decode(maps, "yolov5-raw")
    head = heads.YoloV3(heads.YoloV5Raw().anchors, scale_x_y=2, new_coords=True)
    found = detkit.decode([sigmoid(each) for each in maps], head)
    np.testing.assert_allclose(rows_of(found), rows_of(expected), atol=1e-3)


def test_yolov6_by_level():
    output = rng(0).random((1, 6, 2, 3))
    rows = output[0].reshape(6, 6).T
    boxes = [
        (np.array([i % 3, i // 3] * 2) + 0.5 + row[2:] * [-1, -1, 1, 1]) * 8
        for i, row in enumerate(rows)
    ]
    check(output, heads.YoloV6Raw(strides=[8]), boxes, rows[:, :2])


def test_yolov7_scores_a_single_class_by_objectness():
    rows = exported(classes=2, cells=100)[0].T.copy()
    check(rows, "yolov7", corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:5])
    maps, anchors = logits(0, 18, [(4, 4), (2, 2), (1, 1)]), heads.YoloV7Raw().anchors
    boxes, _ = naive.anchor_rows(
        [m[0] for m in maps], anchors, (8, 16, 32), 2, lambda t: 4 * sigmoid(t) ** 2
    )
    check(
        maps,
        "yolov7-raw",
        boxes,
        np.concatenate([sigmoid(m[0, 4::6]).reshape(-1, 1) for m in maps]),
    )


def test_yolov7_with_nms():
    rows = np.array(
        [[2, 0, 0, 20, 20, 7, 0.5], [0, 5, 5, 30, 30, 3, 0.75], [0, 5, 5, 30, 30, 3, 0.125]]
    )
    found = detkit.postprocess(rows, heads.YoloV7Nms(batch_size=4), image_ids=list("abcd"))
    assert rows_of(found).tolist() == [[5, 5, 30, 30, 0.75, 3], [0, 0, 20, 20, 0.5, 7]]
    assert found.image_ids.tolist() == ["a", "c"]
    assert len(detkit.postprocess(rows[:0], "yolov7-nms")) == 0
    with pytest.raises(InputError, match="batch_size"):
        detkit.postprocess(rows, "yolov7-nms")


def test_finished_rows_are_not_suppressed():
    rows = np.array(
        [[[0.5, 0.5, 0.25, 0.5, 0.5, 2], [0.5, 0.5, 0.25, 0.5, 0.75, 2], [0.5, 0.5, 1, 1, 1, 9]]]
    )
    found = detkit.postprocess(
        rows, heads.named("rt-detr-ultralytics", input_shape=(40, 80)), classes=[2]
    )
    assert rows_of(found).tolist() == [[30, 10, 50, 30, 0.75, 2], [30, 10, 50, 30, 0.5, 2]]


@pytest.mark.parametrize("kind", [heads.Ssd, heads.RetinaNet])
def test_heads_with_priors(kind):
    anchors, offsets, raw = (
        rng(0).uniform(10, 50, (30, 4)),
        rng(1).normal(size=(30, 4)),
        rng(2).normal(0, 3, (30, 4)),
    )
    near, far = (0.1, 0.2) if kind is heads.Ssd else (1, 1)
    boxes = corners(
        anchors[:, :2] + offsets[:, :2] * near * anchors[:, 2:],
        anchors[:, 2:] * np.exp(offsets[:, 2:] * far),
    )
    scores, first = (softmax(raw)[:, 1:], 1) if kind is heads.Ssd else (sigmoid(raw), 0)
    check([offsets, raw], kind(anchors), boxes, scores, first)
    head = kind(
        detkit.convert_boxes(anchors, "cxcywh", "xyxy"),
        anchor_format="xyxy",
        clip_before_nms=True,
        input_shape=40,
    )
    check({"cls_logits": raw, "bbox_regression": offsets}, head, boxes.clip(0, 40), scores, first)


def test_a_score_map_gives_the_sliding_windows():
    windows = detkit.sliding_windows((40, 64), (16, 8), 4, scales=[1, 0.5], cover=False)
    maps = [rng(0).normal(size=(1, 3, 7, 15)), rng(1).normal(size=(1, 3, 2, 7))]
    scores = softmax(np.concatenate([each[0].reshape(3, -1).T for each in maps]))[:, 1:]
    head = heads.ScoreMap(
        (16, 8), 4, scales=[1, 0.5], activation="softmax", background=True, input_shape=(40, 64)
    )
    check(maps, head, windows, scores, first_class=1)
    with pytest.raises(InputError, match="give a map of"):
        detkit.decode(maps[::-1], head)


def test_flattened_levels_equal_the_maps():
    maps = logits(0, 67, [(8, 4), (4, 2), (2, 1)])
    flat = np.concatenate([each.reshape(1, 67, -1) for each in maps], axis=2)
    assert_same(
        detkit.decode(flat, heads.YoloV8Raw(input_shape=(64, 32))),
        detkit.decode(maps, "yolov8-raw"),
    )


@pytest.mark.parametrize(
    ("kind", "shift", "gain"), [(heads.YoloV8Raw, 0, 2), (heads.EndToEndRaw, 0.5, 1)]
)
def test_raw_keypoints_and_angles(kind, shift, gain):
    output = np.full((1, 8, 2, 3), -9.0)
    output[0, :, 1, 2] = 1, 2, 3, 4, 5, 0.25, -0.5, 0
    found = detkit.postprocess(output, kind(bins=1, strides=[8], keypoints=(1, 3)))
    expected = [(2 + shift + 0.25 * gain) * 8, (1 + shift - 0.5 * gain) * 8, 0.5]
    assert found.keypoints.tolist() == [[expected]]

    found = detkit.postprocess(output[:, :6], kind(bins=1, strides=[8], oriented=True))
    angle = 0.25 if kind is heads.EndToEndRaw else (1 / (1 + np.exp(-0.25)) - 0.25) * np.pi
    centre = (2.5 + np.cos(angle) - np.sin(angle)) * 8, (1.5 + np.sin(angle) + np.cos(angle)) * 8
    np.testing.assert_allclose(
        detkit.to_rotated_boxes(found.polygons), [[*centre, 32, 48, angle]], atol=1e-4
    )


def test_oriented_boxes_are_suppressed_as_polygons_and_mapped_back():
    rows = np.array(
        [[50, 50, 80, 10, 0.9, 0.78], [50, 50, 80, 10, 0.8, -0.78], [51, 51, 80, 10, 0.7, 0.8]]
    )
    head = heads.YoloV8(oriented=True, channels_last=True)
    found = detkit.postprocess(rows, head, resize=Resize.stretch((200, 100), 100))
    np.testing.assert_allclose(
        found.polygons, detkit.to_polygons(rows[:2, [0, 1, 2, 3, 5]]) * [1, 2], atol=1e-4
    )
    np.testing.assert_allclose(found.xyxy[:, :2], found.polygons.min(axis=1), atol=1e-4)


@pytest.mark.parametrize("image_shape", [(64, 64), (150, 97), (20, 31)])
def test_masks_are_the_enlarged_logits_inside_the_box(image_shape):
    prototypes, coefficients = rng(0).normal(size=(2, 3, 16, 16)), rng(1).normal(size=(2, 5, 3))
    rows = np.concatenate(
        [rng(2).uniform(5, 60, (2, 5, 4)), np.ones((2, 5, 2)), coefficients], axis=2
    )
    resize, head = Resize.letterbox(image_shape, 64), heads.YoloV5(masks=3, channels_last=True)
    found = detkit.decode([prototypes, rows], head, resize=resize)
    pixels = [np.arange(side) for side in image_shape]
    y, x = (
        ((p + 0.5) * s + pad) / 4 - 0.5
        for p, s, pad in zip(pixels, resize.scale, resize.pad, strict=True)
    )
    down, across = (
        np.array([np.interp(at, np.arange(16), row) for row in np.eye(16)]) for at in (y, x)
    )
    coarse = np.einsum("bnk,bkyx->bnyx", coefficients, prototypes).reshape(10, 16, 16)
    for mask, own, (x1, y1, x2, y2) in zip(found.masks, coarse, found.xyxy, strict=True):
        inside = np.outer(
            (pixels[0] >= y1) & (pixels[0] < y2), (pixels[1] >= x1) & (pixels[1] < x2)
        )
        np.testing.assert_array_equal(mask, (down.T @ own @ across > 0) & inside)


def test_each_quantised_output_has_its_own_scale():
    raw = [
        rng(0).integers(-128, 128, (1, 20, 5)).astype(np.int8),
        rng(1).integers(256, size=(1, 20, 4)).astype(np.uint8),
    ]
    head = heads.Detr(input_shape=100)
    expected = detkit.decode([(raw[0] + 7.0) / 16, raw[1] / 256], head)
    assert_same(detkit.decode(raw, head, quantization=[(1 / 16, -7), (1 / 256, 0)]), expected)
    with pytest.raises(InputError, match="each of 2 outputs"):
        detkit.decode(raw, head, quantization=(1 / 16, -7))


@pytest.mark.parametrize("method", ["diou", "soft-linear", "soft-gaussian"])
def test_postprocess_takes_every_kind_of_nms(method):
    output = exported()
    every = detkit.decode(output, "yolov8")
    arguments, options = (
        (every.xyxy, every.scores),
        {"classes": every.classes, "iou_threshold": 0.45},
    )
    if method == "diou":
        scores = every.scores[keep := detkit.diou_nms(*arguments, **options)]
    else:
        keep, scores = detkit.soft_nms(
            *arguments, method=method[5:], score_threshold=0.25, **options
        )
    expected = detkit.Detections(every.xyxy[keep], scores, every.classes[keep])
    assert_same(detkit.postprocess(output, "yolov8", method=method), expected)


def test_a_head_of_ones_own_must_give_forward_views():
    @dataclass(frozen=True)
    class Custom(heads.Head):
        step: int = 1

        def levels(self, outputs, input_shape):
            (rows,) = outputs
            scores = rows[..., :2][..., :: self.step] if self.step else rows[..., :2].copy()
            return [heads.Level(scores=scores, boxes=rows[..., 2:], box_form="xyxy")]

    rows = np.array([[[0, 0.5, 1, 2, 3, 4]]])
    assert rows_of(detkit.postprocess(rows, Custom())).tolist() == [[1, 2, 3, 4, 0.5, 1]]
    for step in (-1, 0):
        with pytest.raises(InputError, match="forward view"):
            detkit.postprocess(rows, Custom(step))


def test_more_misfits():
    boxes = rng(0).uniform(0.2, 0.6, (1, 300, 4))
    quiet = rng(1).normal(-5, 1, (1, 300, 80))
    finished = np.concatenate(
        [boxes * 100, np.full((1, 300, 1), 0.5), np.ones((1, 300, 1))], axis=2
    )
    for outputs, head, message in [
        ([quiet, boxes], heads.Detr(input_shape=9), "'rt-detr'"),
        ([sigmoid(quiet), boxes], heads.RtDetr(input_shape=9), "already probabilities"),
        ([quiet + 5, boxes], "detr", "input size is needed"),
        ([np.where(quiet > -2, np.nan, quiet + 5), boxes], heads.Detr(input_shape=9), "NaN"),
        (finished, "end2end", "cxcywh"),
        (finished * [1, 1, 9, 9, 1, 0.5], "end2end", "no class"),
        ([boxes, quiet], heads.Ssd(np.full((299, 4), 9)), "299"),
        ([quiet[..., :4], boxes], heads.RetinaNet(np.full((300, 4), 9)), "boxes first"),
        (
            np.tile([1, 150, 150, 60, 60, 1], (3, 3, 1)),
            heads.Volume(input_shape=300),
            "as if in pixels",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            detkit.postprocess(outputs, head)


def test_options_that_cannot_be_meant_are_refused():
    with pytest.raises(InputError, match="xyxy"):
        heads.RetinaNet(detkit.sliding_windows((200, 200), 32, 8))
    with pytest.raises(InputError, match="true or false"):
        heads.YoloV8(normalized="no")


def test_a_head_that_is_no_proper_dataclass_is_never_stale():
    class Scaled(heads.YoloV8):
        def __init__(self, gain):
            super().__init__()
            vars(self)["gain"] = gain

        def levels(self, outputs, input_shape):
            (level,) = super().levels(outputs, input_shape)
            return [replace(level, unit=self.gain, anchor=self.gain, first_class=self.gain)]

    once, twice = (detkit.decode(exported(), Scaled(gain)) for gain in (1, 2))
    np.testing.assert_array_equal(twice.xyxy, 2 * once.xyxy)
    with pytest.raises(InputError, match="first_class"):
        detkit.decode(exported(), Scaled(-1))


def test_a_batch_of_single_cells():
    volume = np.tile([1, 0.5, 0.5, 0.5, 0.5, 1], (4, 1, 1, 1))
    found = detkit.postprocess(volume, heads.Volume(input_shape=100))
    assert (found.image_ids.tolist(), found.xyxy[3].tolist()) == ([0, 1, 2, 3], [25, 25, 75, 75])


@pytest.mark.parametrize("name", ["yolov8", "yolov5", "yolov6"])
@pytest.mark.parametrize("label", [0, 1, 3])
@pytest.mark.parametrize("unit", [1, 640])
def test_finished_rows_under_a_head_with_nms(name, label, unit):
    output = np.zeros((1, 300, 6), np.float32)
    output[0, :2] = [[10, 120, 110, 220, 0.9, label], [300, 200, 400, 380, 0.8, 0]]
    output[..., :4] /= unit
    with pytest.raises(InputError, match="'end2end'"):
        detkit.postprocess(output, heads.named(name, normalized=unit > 1, input_shape=640))


def test_normalized_boxes_with_keypoints_in_either_unit():
    head = heads.YoloV8(keypoints=(1, 3), normalized=True, input_shape=400, channels_last=True)
    for point in ([300, 200], [0.75, 0.5], [300, 200]):
        found = detkit.postprocess(np.array([[0.5, 0.5, 0.2, 0.4, 0.9, *point, 1]]), head)
        assert found.keypoints.tolist() == [[[300, 200, 1]]]


def test_four_logits_a_query():
    boxes, scores = np.full((1, 300, 4), 0.5), np.full((1, 300, 4), -8.0)
    scores[0, 0, 1] = 2
    head = heads.named("rf-detr", input_shape=64)
    for outputs in ({"dets": boxes, "labels": scores}, [scores, boxes]):
        assert detkit.postprocess(outputs, head).classes.tolist() == [1]
    with pytest.raises(InputError, match="logits first"):
        detkit.postprocess([boxes, scores], head)
