"""The heads that people deploy: against real models, their own code, or their formulas."""

import dataclasses
import json
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest

import detkit
from detkit import InputError, Resize, heads
from naive import corners, sigmoid
from test_heads import check, softmax
from test_postprocess import assert_same, exported, logits
from test_real_tensors import assert_rows, load, rows_of

rng = np.random.default_rng


def nanodet_input(cv2, image):
    scale = 416 / max(image.shape)
    top, left = (416 - scale * np.array(image.shape[:2])) / 2
    warp = np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]])
    pixels = cv2.warpPerspective(image, warp, (416, 416)) - [103.53, 116.28, 123.675]
    return pixels / [57.375, 57.12, 58.395], Resize(image.shape[:2], 416, scale, (top, left))


def yunet_input(cv2, image):
    pixels = np.pad(image, [(0, -side % 32) for side in image.shape[:2]] + [(0, 0)])
    return pixels, Resize(image.shape[:2], pixels.shape[:2], 1, 0)


@pytest.mark.parametrize(
    ("model", "head", "prepare", "score", "iou"),
    [
        ("nanodet_m_416", "nanodet", nanodet_input, 0.35, 0.6),
        ("yunet_n_dynamic", "yunet", yunet_input, 0.6, 0.3),
    ],
)
def test_real_models_give_their_own_detections(shared, model, head, prepare, score, iou):
    cv2, runtime = pytest.importorskip("cv2"), pytest.importorskip("onnxruntime")
    folder = shared / "models" / model
    session = runtime.InferenceSession(folder / f"{model}.onnx")
    photos = json.loads((folder / "expected.json").read_text())["detections"]["photos"]
    for photo, expected in photos.items():
        pixels, resize = prepare(cv2, cv2.imread(shared / "corpus/photos_coco/images" / photo))
        tensor = pixels.transpose(2, 0, 1)[None].astype(np.float32)
        outputs = session.run(None, {session.get_inputs()[0].name: tensor})
        by_name = dict(zip([each.name for each in session.get_outputs()], outputs, strict=True))
        for given in (outputs, outputs[::-1], by_name):
            options = {"score_threshold": score, "iou_threshold": iou, "clip": head == "nanodet"}
            found = detkit.postprocess(given, head, resize=resize, **options)
            rows = [[*each["xyxy"], each["score"], each["class"]] for each in expected]
            assert_rows(found, np.reshape(rows, (-1, 6)))
            if head == "yunet" and expected:
                points = [each["keypoints"] for each in expected]
                np.testing.assert_allclose(found.keypoints[..., :2], points, atol=0.02)


def points(shape, strides):
    """(x, y, stride) of every cell."""
    return [
        (x, y, stride)
        for stride in strides
        for y, x in product(*(range(-(-side // stride)) for side in shape))
    ]


def test_nanodet_plus():
    cells = np.array(points((64, 96), (8, 16, 32, 64)))
    scores, bins = rng(0).random((len(cells), 3)) ** 4, rng(1).normal(size=(len(cells), 4, 8))
    sides = softmax(bins) @ np.arange(8) * [-1, -1, 1, 1]
    boxes = ((np.tile(cells[:, :2], 2) + sides) * cells[:, 2:]).clip(0, [96, 64] * 2)
    output = np.concatenate([scores, bins.reshape(-1, 32)], axis=1)
    head = heads.named("nanodet-plus", input_shape=(64, 96), one_label=True)
    check(output, head, boxes, scores)
    with pytest.raises(InputError, match="strides"):
        detkit.decode(output, heads.NanoDet(input_shape=(64, 96)))


def test_scrfd():
    cells = np.array(points((32, 64), (8, 16, 32))).repeat(2, axis=0)
    scores, sides, marks = (rng(width).random((len(cells), width)) for width in (1, 4, 10))
    boxes = (np.tile(cells[:, :2], 2) + sides * [-1, -1, 1, 1]) * cells[:, 2:]
    outputs = [part[cells[:, 2] == s] for part in (scores, sides, marks) for s in (8, 16, 32)]
    head = heads.Scrfd(input_shape=(32, 64))
    check(outputs, head, boxes, scores)
    check(outputs[:6], head, boxes, scores)
    found = detkit.decode(outputs, head, score_threshold=0)
    expected = (cells[:, None, :2] + marks.reshape(-1, 5, 2)) * cells[:, None, 2:]
    np.testing.assert_allclose(found.keypoints[..., :2], expected, atol=1e-4)


def test_retinaface():
    priors = np.array(
        [
            [(x + 0.5) * stride, (y + 0.5) * stride, size]
            for x, y, stride in points((40, 70), (8, 16, 32))
            for size in {8: (16, 32), 16: (64, 128), 32: (256, 512)}[stride]
        ]
    )
    centers, sizes = priors[:, :2], priors[:, 2:]
    offsets, raw, marks = (rng(width).normal(size=(len(priors), width)) for width in (4, 2, 10))
    boxes = corners(centers + offsets[:, :2] * 0.1 * sizes, sizes * np.exp(offsets[:, 2:] * 0.2))
    for scores, are_logits in ((softmax(raw), False), (raw, True)):
        head = heads.RetinaFace(input_shape=(40, 70), logits=are_logits)
        check([offsets, scores, marks], head, boxes, softmax(raw)[:, 1:])
    found = detkit.decode([offsets, raw, marks], head, score_threshold=0)
    expected = centers[:, None] + marks.reshape(-1, 5, 2) * 0.1 * sizes[:, None]
    np.testing.assert_allclose(found.keypoints[..., :2], expected, atol=1e-3)


@pytest.mark.parametrize("class_count", [1, 4, 7])
def test_fcos_against_torchvision(class_count):
    torch, detection = (pytest.importorskip(n) for n in ("torch", "torchvision.models.detection"))
    backbone = torch.nn.Identity()
    backbone.out_channels = 32
    model = detection.FCOS(backbone, class_count, score_thresh=0.4, detections_per_img=300)
    shape = (96, 160)
    grids = [[-(-side // stride) for side in shape] for stride in (8, 16, 32, 64, 128)]
    counts = [height * width for height, width in grids]
    images = detection.image_list.ImageList(torch.zeros(1, 3, *shape), [shape])
    (anchors,) = model.anchor_generator(images, [torch.zeros(1, 1, *grid) for grid in grids])
    torch.manual_seed(0)
    outputs = {
        "cls_logits": torch.randn(1, sum(counts), class_count) - 1,
        "bbox_regression": torch.rand(1, sum(counts), 4) * 3,
        "bbox_ctrness": torch.randn(1, sum(counts), 1),
    }
    by_level = {name: each.split(counts, dim=1) for name, each in outputs.items()}
    (theirs,) = model.postprocess_detections(by_level, [anchors.split(counts)], [shape])
    options = {"score_threshold": 0.4, "iou_threshold": 0.6, "multi_label": True}
    for given in (outputs, list(outputs.values())):
        found = detkit.postprocess(given, heads.Fcos(input_shape=shape), **options)
        assert_rows(found, np.column_stack([theirs[key] for key in ("boxes", "scores", "labels")]))


@pytest.mark.parametrize("task", ["pose", "obb"])
def test_yolo26_raw_against_ultralytics(task):
    torch = pytest.importorskip("torch")
    modules = pytest.importorskip("ultralytics.nn.modules.head")
    torch.manual_seed(0)
    kind, name = (modules.Pose26, "kpts") if task == "pose" else (modules.OBB26, "angle")
    model = kind(nc=3, reg_max=1, ch=(16, 16, 16)).eval()
    model.stride = torch.tensor([8.0, 16, 32])
    with torch.no_grad():
        decoded, raw = model([torch.randn(1, 16, side, 2 * side) * 20 for side in (4, 2, 1)])
    theirs, flat = decoded[0].T.numpy(), [raw[key] for key in ("boxes", "scores", name)]
    maps = [
        part.reshape(1, -1, side, 2 * side)
        for each in flat
        for part, side in zip(each.split([32, 8, 2], dim=2), (4, 2, 1), strict=True)
    ]
    head = heads.named(f"yolo26-{task}-raw", input_shape=(32, 64), nms=True)
    for outputs in (flat, maps, torch.cat(flat, dim=1)):
        found = detkit.decode(outputs, head, score_threshold=0)
        np.testing.assert_allclose(found.scores, theirs[:, 4:7].max(axis=1), atol=1e-5)
        if task == "pose":
            np.testing.assert_allclose(found.keypoints.reshape(42, -1), theirs[:, 7:], atol=1e-3)
        else:
            np.testing.assert_allclose(found.polygons.mean(axis=1), theirs[:, :2], atol=1e-3)
            edges = found.polygons[:, 1] - found.polygons[:, 0]
            along = theirs[:, 2:3] * np.column_stack([np.cos(theirs[:, 7]), np.sin(theirs[:, 7])])
            np.testing.assert_allclose(np.abs(edges), np.abs(along), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "model", "plain"),
    [("yolo26", "yolo26n_end2end", "end2end"), ("yolov10", "yolo11n_exported", "yolov8")],
)
def test_a_name_that_fixes_no_layout(shared, name, model, plain):
    output = load(shared, model, "crowd")[0]["out"]
    options = {"normalized": True, "input_shape": 640} if plain == "end2end" else {}
    found, expected = (
        detkit.postprocess(output, heads.named(each, **options)) for each in (name, plain)
    )
    assert len(found) > 5
    assert_same(found, expected)


def test_two_classes_are_not_finished_rows():
    output = exported(classes=2)
    for given in (output, output.swapaxes(1, 2).copy()):
        assert_same(detkit.postprocess(given, "yolo26"), detkit.postprocess(output, "yolov8"))


@pytest.mark.parametrize("class_count", [1, 2, 80])
def test_the_older_rt_detr_of_ultralytics(class_count):
    boxes, scores = rng(0).uniform(0.1, 0.6, (300, 4)), rng(1).random((300, class_count))
    head = heads.named("rt-detr-ultralytics", input_shape=100)
    pixels = corners(boxes[:, :2], boxes[:, 2:]) * 100
    check(np.column_stack([boxes, scores]), head, pixels, scores)
    finished = np.column_stack([boxes, scores.max(axis=1), scores.argmax(axis=1)])
    check(finished, head, pixels, scores, multi_labels=[False])


@pytest.mark.parametrize("class_count", [1, 4, 80])
def test_plain_boxes_and_scores(class_count):
    boxes = np.sort(rng(0).uniform(0, 99, (50, 2, 2)), axis=1).reshape(50, 4)
    scores = rng(1).random((50, class_count))
    check([boxes, scores], "yolo-nas", boxes, scores)
    check([scores.T, boxes], "pp-yoloe", boxes, scores)


@pytest.mark.parametrize("class_count", [1, 3, 64])
def test_the_sigmoid_on_the_chip(class_count):
    maps = logits(0, 64 + class_count, [(8, 4), (4, 2), (2, 1)])
    expected = rows_of(detkit.decode(maps, "yolov8-raw"))
    levels = [(each[:, :64].copy(), sigmoid(each[:, 64:])) for each in maps]
    rknn = [part for b, s in levels for part in (b, s, s.sum(axis=1, keepdims=True).clip(0, 1))]
    hailo = [part[0].transpose(1, 2, 0) for level in levels for part in level]
    for outputs in (rknn, hailo, [each.transpose(0, 2, 3, 1) for each in rknn]):
        found = detkit.decode(outputs, "yolov8-split")
        np.testing.assert_allclose(rows_of(found), expected, atol=1e-4)


FINISHED = {
    "boxes": np.array([[[10, 20, 50, 40], [10, 20, 50, 41], [np.nan] * 4]] * 2, np.float32),
    "classes": np.array([[1, 1, -1], [0, 99, 99]]),
    "scores": np.array([[0.75, 0.5, np.nan], [0.5, 0.9, 7]], np.float32),
    "count": np.array([[2], [1]]),
}
ROWS = [[10, 20, 50, 40, 0.75, 1], [10, 20, 50, 41, 0.5, 1], [10, 20, 50, 40, 0.5, 0]]


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.int8, np.float32])
def test_finished_outputs_in_any_order(dtype):
    arrays = FINISHED | {role: FINISHED[role].astype(dtype) for role in ("classes", "count")}
    for order in permutations(arrays):
        listed = [arrays[role] for role in order]
        for outputs, head in [
            (listed, "efficient-nms"),
            (listed, heads.Finished(order=order)),
            ({f"detection_{role}": arrays[role] for role in order}, "finished"),
        ]:
            found = detkit.postprocess(outputs, head)
            assert (rows_of(found).tolist(), found.image_ids.tolist()) == (ROWS, [0, 0, 1])
    assert len(detkit.postprocess(arrays, heads.Finished(nms=True))) == 2


@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh"])
def test_finished_outputs_in_any_box_form(box_format):
    boxes = detkit.convert_boxes([[0.25, 0.5, 0.75, 1]], "xyxy", box_format)
    head = heads.named("tflite", box_format=box_format, input_shape=(100, 200))
    found = detkit.postprocess([boxes, np.array([3.0]), np.array([0.5])], head)
    assert rows_of(found).tolist() == [[100, 25, 200, 75, 0.5, 3]]
    assert not detkit.postprocess([np.empty(0), np.empty((0, 4)), np.empty(0), np.zeros(1)], head)


def test_finished_outputs_that_are_quantized():
    outputs = [np.uint8([[[5, 10, 25, 20]]]), np.uint8([[3]]), np.uint8([[192]]), np.uint8([1])]
    scales = [(2, 0), None, (1 / 256, 0), (0, 0)]
    found = detkit.postprocess(outputs, "finished", quantization=scales)
    assert rows_of(found).tolist() == [[10, 20, 50, 40, 0.75, 3]]
    with pytest.raises(InputError, match="quantized"):
        detkit.postprocess(outputs, "finished")
    with pytest.raises(InputError, match="the count must be"):
        detkit.postprocess(FINISHED | {"count": np.array([4, 1])}, "finished")


def test_a_scale_follows_its_output_through_a_mapping():
    outputs = {"boxes": np.full((1, 2, 4), 64, np.uint8), "logits": np.int8([[[9], [-99]]])}
    head = heads.RtDetr(input_shape=64)
    found = detkit.postprocess(outputs, head, quantization=[(1 / 256, 0), (1, 0)])
    assert found.xyxy.tolist() == [[8, 8, 24, 24]]


def test_nms_and_one_label_for_queries():
    outputs = [np.array([[3, 2, -np.inf], [1, -9, -np.inf], [-9, -9, -9]]), np.full((3, 4), 0.5)]
    for nms, one_label, classes in [
        (False, False, [0, 1, 0]),
        (True, False, [0, 1]),
        (False, True, [0, 0]),
        (True, True, [0]),
    ]:
        head = heads.RtDetr(input_shape=64, nms=nms, one_label=one_label)
        assert detkit.postprocess(outputs, head).classes.tolist() == classes


@pytest.mark.parametrize("detect", [detkit.postprocess, detkit.decode])
def test_class_maps_and_names(detect):
    output, names = exported(classes=80), [f"name {number}" for number in range(80)]
    plain = detect(output, "yolov8")
    found = detect(output, "yolov8", class_map="coco80", class_names=names)
    assert [found.class_names[key] for key in found.classes] == [names[c] for c in plain.classes]
    assert (found.class_names[1], found.class_names[90]) == ("name 0", "name 79")
    np.testing.assert_array_equal(found.xyxy, plain.xyxy)

    merged = detect(exported(), "yolov8", class_map=[5, 5, 7], class_names=list("abc"))
    assert (set(merged.classes), merged.class_names) == ({5, 7}, {5: "a/b", 7: "c"})
    renamed = detect(exported(), "yolov8", class_map={"a": "z"}, class_names=list("abc"))
    assert renamed.class_names == {0: "z", 1: "b", 2: "c"}
    for given, options, message in [
        (exported(classes=91), {"class_map": "coco80"}, "0 to 79"),
        (output, {"class_map": "coco80", "class_names": found.class_names}, "before any"),
        (exported(), {"class_names": names}, "0 to 2"),
        (exported(), {"class_map": {0: 1}}, "no entry"),
        (exported(), {"class_map": 3}, "a mapping"),
    ]:
        with pytest.raises(InputError, match=message):
            detect(given, "yolov8", **options)


def test_the_docs_list_every_name_and_all_that_a_head_can_use():
    text = (Path(__file__).parents[2] / "docs" / "reference" / "heads.md").read_text()
    kinds = {heads.Level, *(kind for kind, _ in heads.NAMED.values())} - {heads.Volume}
    fields = {field.name for kind in kinds - {heads.ScoreMap} for field in dataclasses.fields(kind)}
    members = [name for name in vars(heads.Head) if not name.startswith("_")]
    wanted = {*heads.NAMED, *fields, *members, *heads.__all__} - {"named"}
    assert [name for name in wanted if f"`{name}`" not in text and f"`{name}(" not in text] == []
