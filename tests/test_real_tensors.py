"""Real detectors' outputs, against the rows that each model's own code gives."""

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
