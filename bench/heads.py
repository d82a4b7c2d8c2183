"""The other heads, on real tensors."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from transformers import DetrImageProcessor, RTDetrImageProcessor
from ultralytics.utils import ops
from ultralytics.utils.nms import non_max_suppression

import detkit
from decoding import BATCHES, load, numpy_and_opencv, same_rows
from detkit import heads
from harness import SEED, Race, Row


def ultralytics(output, threshold=0.25, **options):
    """It overwrites the boxes in its input, so they are put back first."""
    tensor, boxes = torch.tensor(output), torch.tensor(output[:, :4])

    def call():
        tensor[:, :4] = boxes
        return non_max_suppression(tensor, threshold, 0.45, **options)

    return call


def queries(head, processor, classes, batch):
    arrays = load("detr_resnet50", "crowd")
    shapes, resize = [(302, 500)] * batch, detkit.Resize.stretch((302, 500), (800, 1324))
    outputs = [
        each.repeat(batch, axis=0) for each in (arrays["logits"][..., :classes], arrays["boxes"])
    ]
    theirs = SimpleNamespace(logits=torch.tensor(outputs[0]), pred_boxes=torch.tensor(outputs[1]))
    return Race(
        lambda: detkit.postprocess(outputs, head, resize=resize, clip=False),
        {"transformers": partial(processor().post_process_object_detection, theirs, 0.25, shapes)},
        lambda ours, images: np.allclose(
            np.sort(ours.scores), np.sort(np.concatenate([each["scores"] for each in images]))
        ),
    )


def quantised(batch):
    output = load("yolo11n_int8", "crowd")["out"].repeat(batch, axis=0)
    scale = np.float32(0.004078173544257879)
    head = heads.YoloV8(normalized=True, input_shape=640)

    def dequantised():
        values = np.subtract(output, -122, dtype=np.float32)
        values *= scale
        values[:, :4] *= 640
        return values

    peers = {
        "NumPy + OpenCV": lambda: numpy_and_opencv(dequantised(), 0.25, 0.45, False),
        "Ultralytics": lambda: non_max_suppression(torch.from_numpy(dequantised()), 0.25, 0.45),
    }
    return Race(
        lambda: detkit.postprocess(output, head, quantization=(scale, -122)),
        peers,
        same_rows,
    )


def finished(batch):
    output = load("yolo26n_end2end", "crowd")["out"].repeat(batch, axis=0) * np.float32(
        [640] * 4 + [1, 1]
    )
    tensor, resize = torch.tensor(output), detkit.Resize.letterbox((302, 500), 640)

    def theirs():
        images = non_max_suppression(tensor, 0.25)
        for rows in images:
            rows[:, :4] = ops.scale_boxes((640, 640), rows[:, :4], (302, 500))
        return images

    return Race(
        lambda: detkit.postprocess(output, "end2end", resize=resize),
        {"Ultralytics": theirs},
        same_rows,
    )


def pose(batch):
    output = load("yolo11n_pose", "bus")["out"].repeat(batch, axis=0)
    output[:, [0, 1, 2, 3, *range(5, 56, 3), *range(6, 56, 3)]] *= 256
    resize, suppress = detkit.Resize.letterbox((1080, 810), 256), ultralytics(output, nc=1)

    def theirs():
        images = suppress()
        for rows in images:
            rows[:, :4] = ops.scale_boxes((256, 256), rows[:, :4], (1080, 810))
            ops.scale_coords((256, 256), rows[:, 6:].view(-1, 17, 3), (1080, 810))
        return images

    return Race(
        lambda: detkit.postprocess(output, "yolov8-pose", resize=resize),
        {"Ultralytics": theirs},
        same_rows,
    )


def segment(most):
    threshold = 0.001
    arrays = load("yolo11n_seg", "bus")
    output = arrays["out"]
    prototypes = np.ascontiguousarray(np.moveaxis(arrays["protos"], 3, 1), "f4")
    output[:, :4] *= 320
    suppress = ultralytics(output, threshold, nc=80, max_det=most)
    tensor = torch.tensor(prototypes[0])

    def theirs():
        (rows,) = suppress()
        return ops.process_mask(tensor, rows[:, 6:], rows[:, :4], (320, 320), upsample=True)

    def ours():
        return np.asarray(
            detkit.postprocess(
                [output, prototypes], "yolov8-seg", score_threshold=threshold, max_detections=most
            ).masks
        )

    return Race(ours, {"Ultralytics": theirs}, lambda a, b: (a != b.numpy()).mean() < 1e-6)


def oriented(objects):
    """No real OBB tensor is at hand: clusters of candidates are written into an empty one."""
    rng, output = np.random.default_rng(SEED), np.zeros((1, 20, 21504), np.float32)
    boxes = np.column_stack(
        [
            rng.uniform(0, 1024, (objects, 2)),
            rng.uniform(15, 60, (objects, 2)),
            rng.uniform(0, 1.5, objects),
        ]
    )
    cells = rng.choice(21504, objects * 10, replace=False)
    output[0, [[0], [1], [2], [3], [19]], cells] = (
        boxes.repeat(10, axis=0) + rng.normal(0, [0.5] * 4 + [0.02], (objects * 10, 5))
    ).T
    output[0, 4 + rng.integers(15, size=objects).repeat(10), cells] = rng.uniform(
        0.3, 1, objects * 10
    )
    return Race(
        lambda: detkit.postprocess(output, "yolov8-obb"),
        {"Ultralytics": ultralytics(output, nc=15, rotated=True)},
        lambda ours, images: np.array_equal(ours.scores, images[0][:, 4]),
    )


def separate_outputs(batch):
    """YOLO26n's rows, as TensorRT's EfficientNMS would give them."""
    rows = load("yolo26n_end2end", "crowd")["out"].repeat(batch, axis=0)
    count = np.full((batch, 1), rows.shape[1], np.int32)
    outputs = [count, rows[..., :4] * 640, rows[..., 4].copy(), rows[..., 5].astype(np.int32)]
    joined = np.concatenate([outputs[1], rows[..., 4:]], axis=2)
    return Race(
        lambda: detkit.postprocess(outputs, "efficient-nms"),
        {"as one output": lambda: detkit.postprocess(joined, "end2end")},
    )


def faces(count):
    """Confident cells are written into YuNet's outputs for an empty 640 x 640 image."""
    rng, cells = np.random.default_rng(SEED), (6400, 1600, 400)
    outputs = [rng.random((1, n, width), np.float32) for width in (1, 1, 4, 10) for n in cells]
    for objectness in outputs[3:6]:
        objectness *= 0.001
    outputs[3][0, rng.choice(6400, count, replace=False)] = 0.9
    head = heads.YuNet(input_shape=640)

    def scores_alone():
        pairs = zip(outputs[:3], outputs[3:6], strict=True)
        return [np.flatnonzero(np.sqrt(face * objectness) > 0.25) for face, objectness in pairs]

    return Race(lambda: detkit.postprocess(outputs, head), {"NumPy, scores alone": scores_alone})


ROWS = [
    Row("`postprocess` EfficientNMS", separate_outputs, BATCHES, "images", True),
    Row("`postprocess` YuNet", faces, (10, 200), "candidates"),
    Row("`postprocess` int8", quantised, BATCHES, "images", True),
    Row("`postprocess` end2end", finished, BATCHES, "images", True),
    Row(
        "`postprocess` DETR",
        partial(queries, "detr", DetrImageProcessor, 92),
        BATCHES,
        "images",
        True,
    ),
    Row(
        "`postprocess` RT-DETR",
        partial(queries, "rt-detr", RTDetrImageProcessor, 91),
        BATCHES,
        "images",
        True,
    ),
    Row("`postprocess` pose", pose, BATCHES, "images", True),
    Row("`postprocess` segment, to dense masks", segment, (5, 80), "masks", True),
    Row("`postprocess` OBB", oriented, (10, 200), "objects"),
]
