"""Real detectors' outputs, against the rows that each model's own code gives."""

import contextlib
import json

import numpy as np
import pytest

import detkit
import naive
from detkit import Resize, heads

DEPLOY = {"score_threshold": 0.25, "iou_threshold": 0.45}
VAL = {"score_threshold": 0.001, "iou_threshold": 0.7, "multi_label": True}
LEVELS = ["p8", "p16", "p32"]


def load(shared, model, photo):
    meta = json.loads((shared / "tensors" / model / "meta.json").read_text())
    with np.load(shared / "tensors" / model / f"{photo}.npz") as arrays:
        return dict(arrays), meta | meta["cases"][photo]


def rows_of(found):
    return np.column_stack([found.xyxy, found.scores, found.classes])


def assert_rows(found, expected, pixels=0.02):
    """The same rows, best first. Scores that differ in their last bits may swap places."""
    assert len(found) == len(expected)
    np.testing.assert_allclose(found.scores, np.sort(expected[:, 4])[::-1], atol=1e-5)
    gaps = np.abs(rows_of(found)[:, None] - expected[None, :, :6])
    same = (gaps <= [pixels] * 4 + [1e-5, 0]).all(axis=2)
    assert same.any(axis=0).all()
    assert same.any(axis=1).all()


@pytest.mark.parametrize(
    ("model", "photo", "head", "names"),
    [
        ("yolo11n_exported", "crowd", "yolov8", ["out"]),
        ("yolo11n_exported", "bus", heads.YoloV8(normalized=True, input_shape=(640, 640)), ["out"]),
        ("yolo11n_raw_dfl", "room", "yolov8-raw", LEVELS),
        ("yolov5n_exported", "party", "yolov5", ["out"]),
        ("yolov5n_raw", "bus", "yolov5-raw", LEVELS),
        ("yolov5n_raw", "bus", "yolov5-raw", LEVELS[::-1]),
    ],
)
def test_ultralytics_models(shared, model, photo, head, names):
    arrays, meta = load(shared, model, photo)
    outputs = [arrays[name] for name in names]
    assert_rows(detkit.postprocess(outputs, head), arrays["exp_deploy_net"])
    assert_rows(detkit.postprocess(outputs, head, **VAL), arrays["exp_val_exact_net"])
    candidates = detkit.decode(outputs, head, score_threshold=0.001, multi_label=True)
    assert_rows(candidates[np.argsort(-candidates.scores)], arrays["cand_val"])

    resize = Resize.letterbox(meta["orig_hw"], meta["input_hw"])
    assert list(resize.pad) == meta["pad_top_left"]
    if model == "yolov5n_exported":  # its own inverse is inexact, but can be followed
        resize = Resize(meta["orig_hw"], meta["input_hw"], scale=0.5, pad=(5.75, 0))
    assert_rows(detkit.postprocess(outputs, head, resize=resize), arrays["exp_deploy"])
    if not meta["val_rows_changed_by_offset"]:
        assert_rows(detkit.postprocess(outputs, head, resize=resize, **VAL), arrays["exp_val"])


@pytest.mark.parametrize("photo", ["bus", "crowd"])
def test_tied_scores_of_a_quantised_model_keep_their_order(shared, photo):
    arrays, meta = load(shared, "yolo11n_int8", photo)
    output = (arrays["out"].astype(np.float32) - meta["zero_point"]) * np.float32(meta["scale"])
    head = heads.YoloV8(normalized=True, input_shape=(640, 640))
    for layout in (output, np.ascontiguousarray(output.swapaxes(1, 2))):
        for settings, name in ((DEPLOY, "exp_deploy_net"), (VAL, "exp_val_exact_net")):
            found = detkit.postprocess(layout, head, **settings)
            np.testing.assert_allclose(rows_of(found), arrays[name], atol=0.02)


@pytest.mark.parametrize("photo", ["bus", "crowd"])
@pytest.mark.parametrize(
    ("name", "settings", "spread"),
    [("exp_deploy", DEPLOY, 1), ("exp_val", VAL, 1), ("exp_deploy_sxy105", DEPLOY, 1.05)],
)
def test_darknet(shared, photo, name, settings, spread):
    arrays, meta = load(shared, "darknet_yolofastest_xl", photo)
    found = detkit.postprocess(
        [arrays["p32"], arrays["p16"]],
        heads.YoloV3(anchors=meta["anchors_px"], strides=meta["strides"], scale_x_y=spread),
        **settings | {"multi_label": True, "max_detections": None, "clip": False},
        resize=Resize.stretch(meta["orig_hw"], meta["input_hw"]),
    )
    assert_rows(found, arrays[name])


def test_from_a_real_tensor_to_counts(shared):
    """YOLO11n on COCO photo 2299, against that photo's real annotations."""
    arrays, meta = load(shared, "yolo11n_exported", "crowd")
    resize = Resize.letterbox(meta["orig_hw"], meta["input_hw"])
    found = detkit.postprocess(
        arrays["out"], "yolov8", resize=resize, image_ids=[2299], classes=[0]
    )
    found = detkit.Detections(found.xyxy, found.scores, "person", found.image_ids)
    truth = detkit.read_truth(shared / "corpus/odd_files/coco_string_image_id_gt.json")
    counts = detkit.evaluate(truth, found).counts(iou_threshold=0.5, score_threshold=0.25)

    people = arrays["exp_deploy"][arrays["exp_deploy"][:, 5] == 0]
    partners = naive.match(truth, detkit.Detections(people[:, :4], people[:, 4], 1, 2299), 0.5)
    regular = ~(truth.crowd | truth.ignore)
    hits = regular[partners[partners >= 0]].sum()
    assert counts == detkit.Counts(hits, (partners < 0).sum(), regular.sum() - hits)
    assert counts.tp > 10


@pytest.mark.parametrize("photo", ["bus", "crowd"])
def test_int8_is_read_as_it_is(shared, photo):
    arrays, meta = load(shared, "yolo11n_int8", photo)
    scale, zero_point = meta["scale"], meta["zero_point"]
    unsigned = (arrays["out"].astype(int) + 128).astype(np.uint8)
    head = heads.YoloV8(normalized=True, input_shape=(640, 640))
    for output, pair in [
        (arrays["out"], (scale, zero_point)),
        (unsigned, (scale, zero_point + 128)),
    ]:
        for settings, name in ((DEPLOY, "exp_deploy_net"), (VAL, "exp_val_exact_net")):
            found = detkit.postprocess(output, head, quantization=pair, **settings)
            np.testing.assert_allclose(rows_of(found), arrays[name], atol=0.02)


@pytest.mark.parametrize("photo", ["bus", "crowd"])
def test_darknets_own_nms(shared, photo):
    arrays, meta = load(shared, "darknet_yolofastest_xl", photo)
    head = heads.YoloV3(anchors=meta["anchors_px"], strides=meta["strides"])
    resize = Resize.stretch(meta["orig_hw"], meta["input_hw"])
    rules = {"method": "darknet", "multi_label": True, "max_detections": None, "clip": False}
    for settings, name in ((DEPLOY, "exp_deploy_cfgnms"), (VAL, "exp_val_cfgnms")):
        outputs = [arrays["p32"], arrays["p16"]]
        assert_rows(
            detkit.postprocess(outputs, head, resize=resize, **settings | rules), arrays[name]
        )


def test_yolox(shared):
    arrays, meta = load(shared, "yolox_nano", "bus")
    resize = Resize.letterbox(meta["orig_hw"], meta["input_hw"], centered=False)
    for settings, name in ((DEPLOY, "exp_deploy"), (VAL | {"multi_label": False}, "exp_val")):
        found = detkit.postprocess(arrays["out"], "yolox", resize=resize, clip=False, **settings)
        assert_rows(found, arrays[name])
    head = heads.YoloX(input_shape=(416, 416))
    assert_rows(detkit.postprocess(arrays["out"], head), arrays["exp_deploy_net"])


@pytest.mark.parametrize("photo", ["bus", "crowd"])
def test_end_to_end(shared, photo):
    arrays, meta = load(shared, "yolo26n_end2end", photo)
    resize = Resize.letterbox(meta["orig_hw"], meta["input_hw"])
    for settings, name in ((DEPLOY, "exp_deploy"), (VAL, "exp_val")):
        head = heads.EndToEnd(normalized=True)
        assert_rows(
            detkit.postprocess(arrays["out"], head, resize=resize, **settings), arrays[name]
        )
    if photo == "bus":
        head, outputs = heads.EndToEndRaw(input_shape=640), [arrays["raw_box"], arrays["raw_cls"]]
        found, expected = (
            detkit.postprocess(outputs, head, score_threshold=0),
            arrays["exp_topk_net"],
        )
        assert_rows(found[:299], expected[:299])
        assert found.scores[299:] == pytest.approx(expected[299:, 4])  # a tie, broken another way


@pytest.mark.parametrize("photo", ["bus", "crowd"])
def test_detr(shared, photo):
    arrays, meta = load(shared, "detr_resnet50", photo)
    logits, boxes = arrays["logits"], arrays["boxes"]
    options = {"resize": Resize.stretch(meta["orig_hw"], meta["input_hw"]), "clip": False}
    for threshold, name in ((0.25, "exp_deploy"), (0.001, "exp_val")):
        found = detkit.postprocess([logits, boxes], "detr", score_threshold=threshold, **options)
        assert_rows(found, arrays[name])
    found = detkit.postprocess([logits[..., :91], boxes], "rt-detr", score_threshold=0, **options)
    assert_rows(found, arrays["exp_sigmoid_topk"])


def test_ssd(shared):
    arrays, meta = load(shared, "ssd_ultraface", "faces")
    head = heads.Ssd(arrays["priors"], normalized=True, logits=False)
    options = {"resize": Resize.stretch(meta["orig_hw"], meta["input_hw"]), "clip": False}
    for settings, name in ((DEPLOY, "exp_deploy"), (VAL, "exp_val")):
        outputs = [arrays["deltas"], arrays["scores"]]
        found = detkit.postprocess(outputs, head, max_candidates=200, **options, **settings)
        whole = detkit.Detections(np.trunc(found.xyxy), found.scores, found.classes)
        # The reference adds 1e-5 to each normalised union, which spares one box of IoU 0.701.
        spared = np.abs(arrays[name][:, 4] - 0.104339) < 1e-6
        assert spared.sum() == (name == "exp_val")
        assert_rows(whole, arrays[name][~spared])


@pytest.mark.parametrize("photo", ["bus", "zidane"])
def test_pose(shared, photo):
    arrays, meta = load(shared, "yolo11n_pose", photo)
    resize = Resize.letterbox(meta["orig_hw"], meta["input_hw"])
    head = heads.named("yolov8-pose", normalized=True)
    for settings, name in ((DEPLOY, "exp_deploy"), (VAL, "exp_val")):
        found = detkit.postprocess(arrays["out"], head, resize=resize, **settings)
        assert_rows(found, arrays[name])
        np.testing.assert_allclose(found.keypoints, arrays[f"{name}_kpts"], atol=0.002)


def test_segmentation(shared):
    arrays, meta = load(shared, "yolo11n_seg", "bus")
    outputs, head = [arrays["out"], arrays["protos"]], heads.YoloV8(masks=32, normalized=True)
    resize = Resize.letterbox(meta["orig_hw"], meta["input_hw"])
    assert_rows(detkit.postprocess(outputs, head, resize=resize, **VAL), arrays["exp_val"])
    found = detkit.postprocess(outputs, head, resize=resize)
    assert_rows(found, arrays["exp_deploy"])
    for name, side in (("exp_deploy_masks_input", 320), ("exp_deploy_masks_proto", 80)):
        masks = detkit.postprocess(outputs, head, resize=Resize.stretch(side, 320)).masks
        np.testing.assert_array_equal(masks, arrays[name])
    shrunk = [resize.apply(mask.astype(np.float32), fill=0) > 0.5 for mask in found.masks]
    assert detkit.mask_iou(shrunk, arrays["exp_deploy_masks_input"], paired=True).min() > 0.95


@pytest.mark.parametrize(
    ("model", "photo", "names", "head", "advice"),
    [
        ("yolov5n_exported", "party", ["out"], "yolov8", "'yolov5'"),
        (
            "yolov5n_exported",
            "party",
            ["out"],
            heads.YoloV5(input_shape=(320, 224)),
            r"\(height, width\)",
        ),
        ("yolov5n_exported", "party", ["out"], heads.YoloX(input_shape=(224, 320)), "'yolov5'"),
        ("yolo11n_exported", "crowd", ["out"], "yolov5", "channels_last"),
        ("yolo11n_exported", "crowd", ["out"], "yolov6", "'yolov8'"),
        ("yolo11n_exported", "crowd", ["out"], "yolov8-pose", "'yolov8'"),
        ("yolo11n_exported", "crowd", ["out"], "yolov8-obb", "'yolov8'"),
        ("yolo11n_exported", "crowd", ["out"], "end2end", "'yolov8'"),
        ("yolo11n_exported", "crowd", ["out"], heads.YoloV8Raw(input_shape=640), "'yolov8'"),
        ("yolo11n_exported", "bus", ["out"], "yolov8", "normalized=True"),
        ("yolo11n_int8", "bus", ["out"], "yolov8", "quantization"),
        ("yolov5n_raw", "bus", LEVELS, "yolov8-raw", "'yolov5-raw'"),
        ("yolo11n_raw_dfl", "room", LEVELS, "yolov5-raw", "'yolov8-raw'"),
        ("yolo11n_raw_dfl", "room", LEVELS, "yolov6-raw", "'yolov8-raw'"),
        ("yolox_nano", "bus", ["out"], "yolov5", "'yolox'"),
        ("yolox_nano", "bus", ["out"], "yolov8", "'yolox'"),
        ("yolo11n_pose", "bus", ["out"], heads.YoloV8(normalized=True, input_shape=256), "pose"),
        ("yolo11n_seg", "bus", ["out"], heads.YoloV8(normalized=True, input_shape=320), "-seg"),
        ("yolo11n_seg", "bus", ["out", "protos"], "yolov8", "-seg"),
        ("yolo26n_end2end", "bus", ["out"], "end2end", "normalized=True"),
        (
            "yolo26n_end2end",
            "bus",
            ["out"],
            heads.YoloV5(normalized=True, input_shape=640),
            "'end2end'",
        ),
        (
            "yolo26n_end2end",
            "bus",
            ["out"],
            heads.named("rt-detr-ultralytics", input_shape=640),
            "'end2end'",
        ),
        ("detr_resnet50", "bus", ["logits", "boxes"], heads.RtDetr(input_shape=800), "'detr'"),
        ("detr_resnet50", "crowd", ["logits", "boxes"], heads.RtDetr(input_shape=800), "'detr'"),
    ],
)
def test_another_models_head_is_an_error(shared, model, photo, names, head, advice):
    arrays, _ = load(shared, model, photo)
    outputs, rng = [arrays[name] for name in names], np.random.default_rng(0)
    for level in (0, 0.1):  # neither a blank nor a random warm-up frame may disarm the checks
        with contextlib.suppress(detkit.InputError):
            frame = [(rng.random(each.shape) * level).astype(each.dtype) for each in outputs]
            detkit.postprocess(frame, head)
    with pytest.raises(detkit.InputError, match=advice):
        detkit.postprocess(outputs, head)


def test_every_image_of_a_batch_is_checked(shared):
    output = load(shared, "yolov5n_exported", "party")[0]["out"]
    with pytest.raises(detkit.InputError, match="'yolov5'"):
        detkit.postprocess(np.concatenate([np.zeros_like(output), output]), "yolov8")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_quantized_fractions_are_checked(shared, dtype):
    output = load(shared, "yolov5n_exported", "party")[0]["out"].astype(float)
    output[..., :4] /= [320, 224] * 2
    steps = np.iinfo(dtype).max
    output = np.rint(output.clip(0, 1) * steps).astype(dtype)
    options = {"quantization": (1 / steps, 0), "resize": Resize.stretch(99, (224, 320))}
    assert len(detkit.postprocess(output, heads.YoloV5(normalized=True), **options))
    with pytest.raises(detkit.InputError, match="'yolov5'"):
        detkit.postprocess(output, heads.YoloV8(normalized=True), **options)


@pytest.mark.parametrize("name", ["yolov8-pose", "yolov8-obb", "yolov6"])
def test_an_int8_export_under_another_head(shared, name):
    arrays, meta = load(shared, "yolo11n_int8", "bus")
    head = heads.named(name, normalized=True, input_shape=640)
    with pytest.raises(detkit.InputError, match="'yolov8'"):
        detkit.postprocess(arrays["out"], head, quantization=(meta["scale"], meta["zero_point"]))


@pytest.mark.parametrize("scale", [2, 640])
def test_boxes_at_another_scale(shared, scale):
    output = load(shared, "yolo11n_exported", "crowd")[0]["out"].astype(np.float32)
    output[:, :4] *= scale
    with pytest.raises(detkit.InputError, match="outside the input"):
        detkit.postprocess(output, heads.YoloV8(input_shape=640))
