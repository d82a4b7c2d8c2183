import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detkit
import naive
from detkit import InputError, Resize, heads
from test_real_tensors import rows_of

seeds = st.integers(0, 2**32 - 1)
ANCHORS = [[(40, 30), (60, 90)], [(10, 12), (20, 16)]]


def exported(seed=0, classes=3, cells=336, batch=1):
    """(batch, 4 + classes, cells), with many tied scores."""
    rng = np.random.default_rng(seed)
    boxes = rng.uniform(5, 128, (batch, 4, cells))
    scores = (rng.random((batch, classes, cells)) ** 12).round(2)
    return np.concatenate([boxes, scores], axis=1).astype(np.float32)


def logits(seed, channels, grids):
    rng = np.random.default_rng(seed)
    return [rng.normal(-1, 1.5, (1, channels, *grid)).astype(np.float32) for grid in grids]


def assert_same(a, b):
    np.testing.assert_array_equal(rows_of(a), rows_of(b))


@given(seeds, st.sampled_from([1, 2, 5, 80]), st.sampled_from([0, 0.25, 0.5]), st.booleans())
def test_exported_heads_agree_with_their_twin(seed, classes, threshold, multi_label):
    rows = exported(seed, classes + 1, 100)[0].T
    boxes = naive.corners(rows[:, :2], rows[:, 2:4])
    settings = {"score_threshold": threshold, "multi_label": multi_label}
    for output, head, scores in [
        (np.delete(rows, 4, axis=1).T, "yolov8", rows[:, 5:]),
        (rows, "yolov5", rows[:, 4:5] * rows[:, 5:]),
    ]:
        output, expected = output.copy(), naive.candidates(boxes, scores, threshold, multi_label)
        np.testing.assert_array_equal(rows_of(detkit.decode(output, head, **settings)), expected)
        keep = naive.nms(expected[:, :4].astype("f4"), expected[:, 4], 0.45, expected[:, 5])
        found = detkit.postprocess(output, head, **settings)
        np.testing.assert_array_equal(rows_of(found), expected[keep[:300]])


@given(seeds, st.sampled_from([0.001, 0.25]), st.booleans(), st.sampled_from(["f2", "f4"]))
def test_raw_heads_agree_with_their_twins(seed, threshold, multi_label, dtype):
    def check(maps, head, twin):
        maps = [feature_map.astype(dtype) for feature_map in maps]
        boxes, scores = twin([feature_map[0].astype(float) for feature_map in maps])
        expected = naive.candidates(boxes, scores, threshold, multi_label)
        channels_last = [np.moveaxis(feature_map, 1, -1).copy() for feature_map in maps]
        for layout in (maps, channels_last):
            found = detkit.decode(layout, head, score_threshold=threshold, multi_label=multi_label)
            np.testing.assert_allclose(rows_of(found), expected, rtol=1e-5, atol=1e-3)

    check(
        logits(seed, 16, [(2, 3), (4, 6)]),
        heads.YoloV3(ANCHORS, strides=(32, 16), scale_x_y=1.2),
        lambda maps: naive.anchor_rows(maps, ANCHORS, (32, 16), 1.2, np.exp),
    )
    stock, grids = heads.YoloV5Raw().anchors, [(4, 8), (2, 4), (1, 2)]
    check(
        logits(seed, 18, grids),
        "yolov5-raw",
        lambda maps: naive.anchor_rows(
            maps, stock, (8, 16, 32), 2, lambda t: (2 * naive.sigmoid(t)) ** 2
        ),
    )
    check(logits(seed, 66, grids), "yolov8-raw", lambda m: naive.distribution_rows(m, (8, 16, 32)))


def test_every_form_of_an_export_gives_the_same_detections():
    output = exported().astype(np.float16).astype(np.float32)
    frozen = output.copy()
    frozen.setflags(write=False)
    transposed = output.swapaxes(1, 2).copy()
    expected = detkit.postprocess(output, "yolov8", multi_label=True)
    assert len(expected) > 20
    for form in [
        output[0],
        [output],
        {"output0": output},
        output.tolist(),
        output.astype(np.float16),
        output.astype(np.float64),
        output.astype(">f4"),
        frozen,
        transposed,
        transposed.swapaxes(1, 2),
        output.repeat(2, axis=2)[..., ::2],
        output[..., ::-1].copy()[..., ::-1],
    ]:
        assert_same(detkit.postprocess(form, "yolov8", multi_label=True), expected)


def test_every_form_of_raw_maps_gives_the_same_detections():
    grids = [(8, 4), (4, 2), (2, 1)]
    maps = logits(0, 67, grids)
    apart = [part.copy() for each in maps for part in (each[:, 64:], each[:, :64])]
    assert_same(detkit.decode(apart, "yolov8-raw"), detkit.decode(maps, "yolov8-raw"))
    maps = logits(0, 21, grids)
    split = [np.moveaxis(each.reshape(1, 3, 7, *each.shape[2:]), 2, -1).copy() for each in maps]
    assert_same(detkit.decode(split, "yolov5-raw"), detkit.decode(maps, "yolov5-raw"))
    unbatched = [each[0] for each in maps]
    assert_same(detkit.decode(unbatched, "yolov5-raw"), detkit.decode(maps, "yolov5-raw"))


def test_a_few_rows_made_by_hand_are_read_as_the_head_says():
    output = np.zeros((1, 84, 10), np.float32)
    output[0, :4, 0], output[0, 4 + 17, 0] = (50, 50, 20, 20), 0.9
    assert detkit.postprocess(output, "yolov8").classes.tolist() == [17]
    transposed = np.zeros((1, 100, 6), np.float32)
    transposed[0, 0] = 50, 50, 20, 20, 0, 0.9
    assert len(detkit.postprocess(transposed * 0, "yolov8")) == 0
    with pytest.raises(InputError, match="channels_last=True"):
        detkit.postprocess(transposed, "yolov8")
    for head in (heads.YoloV8(channels_last=True), heads.YoloV8(num_classes=2)):
        assert detkit.postprocess(transposed, head).classes.tolist() == [1]


def test_options():
    output = exported(classes=4)
    every = detkit.decode(output, "yolov8")
    boxes, scores, classes = every.xyxy, every.scores, every.classes

    def kept(rows, **options):
        return every[rows][detkit.nms(boxes[rows], scores[rows], 0.45, **options)]

    assert_same(detkit.postprocess(output, "yolov8", class_agnostic=True), kept(slice(None)))
    wanted = np.isin(classes, [1, 3])
    only = detkit.postprocess(output, "yolov8", classes=[3, 1])
    assert_same(only, kept(wanted, classes=classes[wanted]))
    best = np.argsort(-scores, kind="stable")[:30]
    capped = detkit.postprocess(output, "yolov8", max_candidates=30)
    assert_same(capped, kept(best, classes=classes[best]))
    assert_same(detkit.postprocess(output, "yolov8", max_detections=5), capped[:5])
    assert len(detkit.postprocess(output, "yolov8", classes=[])) == 0


@pytest.mark.parametrize("cells", [336, 8400])
def test_a_batch_is_its_images_in_turn(cells):
    output = exported(classes=80, cells=cells, batch=4)
    output[1, 4:] = 0
    side = 128 if cells == 336 else 640
    resizes = [Resize.letterbox((50 + 20 * index, 90), side) for index in range(4)]
    found = detkit.postprocess(output, "yolov8", resize=resizes, image_ids=list("abcd"))
    assert sorted(set(found.image_ids)) == ["a", "c", "d"]
    for image, name, resize in zip(output, "abcd", resizes, strict=True):
        assert_same(found.for_image(name), detkit.postprocess(image, "yolov8", resize=resize))
    assert len(detkit.postprocess(output[:0], "yolov8")) == 0
    assert len(detkit.postprocess(output[..., :0], "yolov8")) == 0


def test_boxes_are_clipped_unless_told():
    output = np.array([[[10.0], [64], [40], [100], [0.9]]])
    resize = Resize.letterbox((32, 64), (128, 128))
    assert detkit.postprocess(output, "yolov8").xyxy.tolist() == [[-10, 14, 30, 114]]
    assert detkit.postprocess(output, "yolov8", resize=resize).xyxy.tolist() == [[0, 0, 15, 32]]
    loose = detkit.postprocess(output, "yolov8", resize=resize, clip=False)
    assert loose.xyxy.tolist() == [[-5, -9, 15, 41]]


def changed(output, place, value):
    output = output.copy()
    output[place] = value
    return output


OUTPUT, MAPS = exported(), logits(0, 16, [(2, 3), (4, 6)])
V3 = heads.YoloV3(ANCHORS, strides=(32, 16))


@pytest.mark.parametrize(
    ("outputs", "head", "options", "message"),
    [
        (OUTPUT, "yolo", {}, "head must be one of"),
        (OUTPUT, "yolov3", {}, "needs the model's anchors"),
        (OUTPUT[0, 0], "yolov8", {}, r"\(batch, 4 \+ classes, cells\)"),
        (OUTPUT, heads.YoloV8(num_classes=9), {}, "with 9 classes"),
        (MAPS, "yolov8", {}, "yolov8-raw"),
        (OUTPUT, "yolov5-raw", {}, "exported head"),
        (changed(OUTPUT, (0, 5, 7), -4), "yolov8", {}, "expects probabilities"),
        (changed(OUTPUT, (0, 5, 7), np.nan), "yolov8", {}, "NaN"),
        (changed(OUTPUT, (0, 5, 7), -np.nan), "yolov8", {}, "NaN"),
        (changed(OUTPUT, (0, 5, 7), np.nan).astype("f2"), "yolov8", {}, "NaN"),
        (changed(OUTPUT, (0, 2), np.inf), "yolov8", {}, "not finite"),
        (changed(OUTPUT, (0, slice(4)), 0.5), "yolov8", {}, "normalized=True"),
        (OUTPUT, heads.YoloV8(normalized=True, input_shape=128), {}, "in pixels"),
        (OUTPUT, heads.YoloV8(normalized=True), {}, "input size is needed"),
        (OUTPUT.astype(np.int8), "yolov8", {}, "quantized"),
        (OUTPUT, "yolov8", {"resize": Resize.stretch(9, 640)}, "336 rows"),
        (OUTPUT, "yolov8", {"resize": [Resize.stretch(9, 128)] * 2}, "resize has 2"),
        (OUTPUT, "yolov8", {"resize": (640, 640)}, "must be a Resize"),
        (OUTPUT, "yolov8", {"image_ids": [1, 2]}, "image_ids has 2"),
        (OUTPUT, "yolov8", {"classes": [3]}, "0 to 2"),
        (OUTPUT, "yolov8", {"score_threshold": 25}, "between 0 and 1"),
        (MAPS[::-1], V3, {}, "do not fit"),
        (MAPS, heads.YoloV3(ANCHORS[::-1], strides=(32, 16)), {}, "same order"),
        (MAPS, V3, {"resize": Resize.stretch(9, (96, 64))}, r"an input of \(64, 96\)"),
        ([each[:, :15] for each in MAPS], V3, {}, "2 anchors of"),
        ([MAPS[0], MAPS[1][:, :14]], V3, {}, "number of classes"),
        ([naive.sigmoid(each) for each in MAPS], V3, {}, "already probabilities"),
    ],
)
def test_an_output_of_another_head_is_an_error(outputs, head, options, message):
    with pytest.raises(InputError, match=message):
        detkit.postprocess(outputs, head, **options)


def test_one_images_anchors_are_not_taken_for_a_batch():
    maps = [
        each.reshape(3, 18, *each.shape[2:]) for each in logits(0, 54, [(8, 8), (4, 4), (2, 2)])
    ]
    split = [np.moveaxis(each, 1, -1) for each in maps]
    with pytest.raises(InputError, match="num_classes"):
        detkit.decode(split, "yolov5-raw")
    expected = detkit.decode([each[None] for each in split], "yolov5-raw")
    assert_same(detkit.decode(split, heads.YoloV5Raw(num_classes=13)), expected)


def test_anchors_in_cells_are_not_taken_for_pixels():
    in_cells = np.array(heads.YoloV5Raw().anchors) / np.c_[[8, 16, 32]][..., None]
    with pytest.raises(InputError, match="anchor_unit"):
        heads.YoloV5Raw(in_cells)
    maps = logits(0, 18, [(2, 2), (4, 4), (8, 8)])
    head = heads.YoloV5Raw(in_cells, anchor_unit="cells")
    assert_same(detkit.decode(maps, head), detkit.decode(maps, "yolov5-raw"))


def test_one_wrong_output_among_small_images_is_noticed():
    output = exported(0, classes=3, batch=6)
    output[4, :4] /= output[4, :4].max()
    with pytest.raises(InputError, match="normalized"):
        detkit.postprocess(output, "yolov8")
    rng = np.random.default_rng(0)
    logits, boxes = rng.normal(size=(6, 20, 5)), rng.uniform(0.2, 0.4, (6, 20, 4))
    logits[4], resize = rng.random((20, 5)), detkit.Resize.stretch(100, 100)
    with pytest.raises(InputError, match="already probabilities"):
        detkit.postprocess([logits, boxes], "rt-detr", resize=resize)


def test_an_empty_batch_has_no_resize_to_give():
    assert len(detkit.postprocess(np.zeros((0, 3549, 85), np.float32), "yolox", resize=[])) == 0


def with_gaps(output):
    """A view whose gaps would be refused, if they were read."""
    padded = np.pad(output, [(1, 2)] * output.ndim, constant_values=np.nan)
    return padded[(slice(1, -2),) * output.ndim]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_float64_and_views_with_gaps_are_read_in_place(dtype, axes):
    output = exported(classes=80, cells=2100, batch=4).transpose(axes)
    output = output + np.random.default_rng(0).uniform(0, 1e-7, output.shape)
    view, options = with_gaps(output.astype(dtype)), {"score_threshold": 0.99, "multi_label": True}
    expected = detkit.postprocess(output.astype(np.float32), "yolov8", **options)
    assert len(expected) > 100
    assert_same(detkit.postprocess(view, "yolov8", **options), expected)
    tracemalloc.start()
    detkit.postprocess(view, "yolov8", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < output.size * 4 / 2


@pytest.mark.parametrize("value", [np.nan, 1e300, -1e300])
def test_float64_that_float32_cannot_hold_is_refused(value):
    output = exported().astype(float)
    output[0, 5, 7] = value
    with pytest.raises(InputError, match="scores"):
        detkit.postprocess(output, "yolov8")


def test_a_head_may_reshape_a_view_with_gaps():
    @dataclass(frozen=True)
    class TwoInARow(heads.Head):
        def levels(self, outputs, input_shape):
            rows = outputs[0].reshape(1, -1, 7)
            return [heads.Level(boxes=rows[..., :4], scores=rows[..., 4:])]

    output = exported().swapaxes(1, 2).reshape(1, -1, 14)
    expected = detkit.postprocess(exported(), "yolov8")
    assert_same(detkit.postprocess(with_gaps(output), TwoInARow()), expected)


@pytest.mark.parametrize("first_score", [4, 3])
def test_outputs_may_be_slices_of_one_array(first_score):
    @dataclass(frozen=True)
    class Apart(heads.Head):
        def levels(self, outputs, input_shape):
            return [heads.Level(boxes=outputs[0], scores=outputs[1][..., 4 - first_score :])]

    rows = exported().swapaxes(1, 2).copy()
    found = detkit.postprocess([rows[..., :4], rows[..., first_score:]], Apart())
    assert_same(found, detkit.postprocess(exported(), "yolov8"))


def test_large_images_give_in_a_batch_what_they_give_alone():
    batch = exported(classes=80, cells=1029, batch=35)
    alone = [
        detkit.postprocess(image, "yolov8", score_threshold=0.99, image_ids=[index])
        for index, image in enumerate(batch)
    ]
    found = detkit.postprocess(batch, "yolov8", score_threshold=0.99)
    assert_same(found, detkit.Detections.concatenate(alone))
    assert found.image_ids.tolist() == [each for part in alone for each in part.image_ids]


def test_poses_of_a_batch_are_those_of_each_image_alone():
    rng = np.random.default_rng(0)
    outputs = rng.uniform(10, 60, (12, 56, 84)).astype(np.float32)
    outputs[:, 4] = rng.random((12, 84)) ** 8
    outputs[:, 7::3] = rng.random((12, 17, 84))
    resizes = [detkit.Resize.letterbox((50 + 10 * each, 120), 64) for each in range(12)]
    for resize in (resizes, resizes[:1] * 12):
        alone = [
            detkit.postprocess(output, "yolov8-pose", resize=own).keypoints
            for output, own in zip(outputs, resize, strict=True)
        ]
        together = detkit.postprocess(outputs, "yolov8-pose", resize=resize)
        assert len(together) > 12
        np.testing.assert_array_equal(together.keypoints, np.concatenate(alone))
