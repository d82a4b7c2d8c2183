"""`postprocess` on what real models give for photos that no kernel was tuned on, each in turn."""

from functools import cache, partial

import cv2
import numpy as np
import onnxruntime
import torch
from PIL import Image
from ultralytics.utils.nms import non_max_suppression

import detkit
from decoding import DEPLOY, VAL, numpy_and_opencv
from harness import SHARED, Race, Row
from models import MODELS, PHOTOS


@cache
def outputs_of(name, centered, **pixels):
    session = onnxruntime.InferenceSession(SHARED / "models" / MODELS[name][0])
    (image,), outputs = session.get_inputs(), []
    for path in sorted((PHOTOS / "images").iterdir()):
        photo = np.asarray(Image.open(path).convert("RGB"))
        resize = detkit.Resize.letterbox(photo.shape, image.shape[2:], centered=centered)
        outputs.append(session.run(None, {image.name: resize.to_tensor(photo, **pixels)})[0])
    return outputs


def same_scores(ours, theirs):
    """Quantized scores tie, and libraries break ties as they like, so boxes are not compared."""
    pairs = zip(ours, theirs, strict=True)
    return all(len(a) == len(b) and np.allclose(a.scores, b[:, 4]) for a, b in pairs)


def yolo11(settings, count):
    outputs, (threshold, iou, multi_label) = outputs_of("YOLO11n", True)[:count], settings
    tensors = [torch.tensor(output) for output in outputs]
    options = {"score_threshold": threshold, "iou_threshold": iou, "multi_label": multi_label}

    def ultralytics(output, tensor):
        tensor[:, :4] = torch.from_numpy(output[:, :4])  # it overwrites the boxes
        return non_max_suppression(tensor, threshold, iou, multi_label=multi_label, max_det=300)[0]

    peers = {
        "NumPy + OpenCV": lambda: [numpy_and_opencv(each, *settings)[0] for each in outputs],
        "Ultralytics": lambda: list(map(ultralytics, outputs, tensors)),
    }
    ours = partial(detkit.postprocess, head="yolov8", **options)
    return Race(lambda: list(map(ours, outputs)), peers, same_scores, count)


def yolox(count):
    outputs = outputs_of("YOLOX-Nano", False, scale=1, channel_order="bgr")[:count]
    grids = [(stride, np.indices((416 // stride,) * 2)[::-1]) for stride in (8, 16, 32)]
    cells = np.concatenate([grid.reshape(2, -1).T for _, grid in grids])
    strides = np.concatenate([np.full((grid[0].size, 1), stride) for stride, grid in grids])

    def in_numpy(output):
        """Objectness bounds a score, so only the rows that it lets through are decoded."""
        near = np.flatnonzero(output[0, :, 4] > 0.25)
        rows = output[0, near]
        classes, scores = rows[:, 5:].argmax(axis=1), rows[:, 4] * rows[:, 5:].max(axis=1)
        sizes = np.exp(rows[:, 2:4]) * strides[near]
        boxes = np.hstack([(rows[:, :2] + cells[near]) * strides[near] - sizes / 2, sizes])
        keep = list(cv2.dnn.NMSBoxesBatched(boxes, scores, classes, 0.25, 0.45))
        return np.column_stack([boxes[keep], scores[keep], classes[keep]])

    ours = partial(detkit.postprocess, head=detkit.heads.named("yolox", input_shape=416))
    peers = {"NumPy + OpenCV": lambda: list(map(in_numpy, outputs))}
    return Race(lambda: list(map(ours, outputs)), peers, same_scores, count)


ROWS = [
    Row(f"`postprocess` {work}", make, (20,), "photos in turn", True)
    for work, make in {
        "YOLO11n at 320, score 0.25": partial(yolo11, DEPLOY),
        "YOLO11n at 320, multi-label at 0.001": partial(yolo11, VAL),
        "YOLOX-Nano, score 0.25": yolox,
    }.items()
]
