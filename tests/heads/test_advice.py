"""An option that an error suggests must exist on that head, and must fix the error."""

import dataclasses
import re

import numpy as np
import pytest

import detkit
from detkit import InputError, heads
from naive import sigmoid
from test_postprocess import exported, logits

rng = np.random.default_rng
CORNERS = np.sort(rng(0).uniform(20, 120, (1, 40, 2, 2)), axis=2).reshape(1, 40, 4)
CENTERS = np.concatenate([CORNERS[..., 2:], np.full((1, 40, 2), 15)], axis=2)
SCORES, CLASSES = rng(1).random((1, 40, 1)), np.ones((1, 40, 1))
LOGITS = rng(2).normal(size=(1, 40, 3))
GRIDS = [(16, 16), (8, 8), (4, 4)]
ANCHORS = [[10, 13, 16, 30], [30, 61, 62, 45], [116, 90, 156, 198]]
FLAGS = {"--normalized": ("normalized", True), "--channels-first": ("channels_last", False)}


def rows(boxes):
    return [np.concatenate([boxes, SCORES, CLASSES], axis=2)]


def five_levels():
    counts = (256, 64, 16, 4, 1)
    return [rng(0).random((1, count, width)) for width in (1, 4) for count in counts]


def activated(channels):
    return [sigmoid(each) for each in logits(0, channels, GRIDS)]


# A head, its options, outputs that do not fit, and the remedy that the error must offer.
CASES = [
    ("yolov8", {}, [exported() / np.repeat([128, 1], [4, 3])[:, None]], {"normalized": True}),
    ("yolov8", {"normalized": True}, [exported()], {"normalized": False}),
    ("yolo26", {}, rows(CORNERS / 128), {"normalized": True}),
    ("end2end", {}, rows(CENTERS), {"box_format": "cxcywh"}),
    ("rt-detr-ultralytics", {}, rows(CENTERS), {"normalized": False}),
    ("yolov8-raw", {}, activated(67), {"logits": False}),
    ("yolov8-split", {}, logits(0, 67, GRIDS), {"logits": True}),
    ("yolov5-raw", {}, activated(24), {"logits": False}),
    ("yolov3", {"anchors": ANCHORS}, activated(16), {"new_coords": True}),
    (
        "yolov3",
        {"anchors": ANCHORS, "new_coords": True},
        logits(0, 16, GRIDS),
        {"new_coords": False},
    ),
    ("yolov7-nms", {}, [np.array([[1, 0, 0, 50, 50, 3, 0.5]])], {"batch_size": 2}),
    ("yolo-nas", {}, [CORNERS, LOGITS], {"logits": True}),
    ("yolo-nas", {}, [CENTERS, SCORES], {"box_format": "cxcywh"}),
    ("pp-yoloe", {}, [CORNERS / 128, SCORES], {"normalized": True}),
    ("d-fine", {}, [CLASSES, CENTERS, SCORES], {"box_format": "cxcywh"}),
    ("d-fine", {}, [CLASSES, CORNERS / 128, SCORES], {"normalized": True}),
    ("tflite", {}, [CORNERS, CLASSES, SCORES], {"normalized": False}),
    ("finished", {}, [CORNERS, 0 * CLASSES, CLASSES], {"order": ("boxes", "classes", "scores")}),
    ("scrfd", {}, five_levels(), {"strides": (8, 16, 32, 64, 128), "anchors_per_cell": 1}),
    ("retinaface", {}, [rng(0).normal(size=(1, 672, n)) for n in (4, 2, 10)], {"logits": True}),
    ("score-map", {"window": 8, "stride": 8}, logits(0, 3, GRIDS[:1]), {"activation": "sigmoid"}),
]


@pytest.mark.parametrize(("name", "options", "outputs", "remedy"), CASES)
def test_a_suggested_option_works(cli, tmp_path, name, options, outputs, remedy):
    with pytest.raises(InputError) as caught:
        detkit.postprocess(outputs, heads.named(name, input_shape=128, **options))
    assert all(f"{key}={value!r}" in str(caught.value) for key, value in remedy.items())
    found = detkit.postprocess(outputs, heads.named(name, input_shape=128, **options | remedy))
    assert len(found)
    if name == "yolov7-nms":  # a file holds one image
        return

    np.savez(tmp_path / "1.npz", *outputs)
    command = ["postprocess", tmp_path / "1.npz", "--head", name, "--input-shape", 128, "--json"]
    for key, value in options.items():
        if key == "anchors":
            command += ["--anchors", "/".join(map(str, value))]
        else:
            command += ["--set", f"{key}={value}"]
    message = " ".join(cli(*command).error.split())
    for key, value in remedy.items():
        flag = next((flag for flag in FLAGS if FLAGS[flag] == (key, value)), None)
        command += re.search(flag or rf"--set {key}=\w+(,\w+)*", message)[0].split()
    assert cli(*command).json["count"] == len(found)


@pytest.mark.parametrize("name", heads.NAMED)
def test_no_error_suggests_an_option_or_a_head_that_does_not_exist(name):
    needed = {
        "yolov3": {"anchors": ANCHORS},
        "yolov2": {"anchors": [1, 2, 3, 4]},
        "ssd": {"anchors": CENTERS[0]},
        "retinanet": {"anchors": CENTERS[0]},
        "score-map": {"window": 8, "stride": 8},
    }
    head = heads.named(name, input_shape=128, **needed.get(name, {}))
    allowed = {"quantization", *(field.name for field in dataclasses.fields(head))}
    misfits = [case[2] for case in CASES] + [[LOGITS, CORNERS], [SCORES, CORNERS / 128]]
    messages = []
    for outputs in misfits:
        try:
            detkit.postprocess(outputs, head)
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > 5
    for message in messages:
        assert set(re.findall(r"(\w+)=", message)) <= allowed, message
        assert set(re.findall(r"heads? (?:such as )?'([\w-]+)'", message)) <= set(heads.NAMED)


def test_a_count_of_anchors_and_a_class_map_in_the_command(cli, tmp_path):
    np.save(tmp_path / "1.npy", np.tile([1, 0.5, 0.5, 0.5, 0.5, 1], (1, 1, 1, 2)))
    options = ["--head", "volume", "--input-shape", 64, "--anchors", 2, "--class-map", "0:7"]
    found = cli("postprocess", tmp_path / "1.npy", *options, "--json").json["detections"]
    assert [each["category_id"] for each in found] == [7]
