"""Other libraries' NMS, behind one signature.

Each adapter imports its library, puts the candidates in that library's own format, and gives back
the call to be timed. Conversions are thus free for the peers, while detkit pays for its checks.
Only keeping classes apart is timed, for those that cannot do it themselves.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from detkit._core.arrays import FLOAT32, FLOAT64, Array
from detkit.benchmark.scenes import Candidates
from detkit.geometry.boxes import convert_boxes
from detkit.geometry.nms import nms

Call: TypeAlias = Callable[[], Any]
Adapter: TypeAlias = Callable[[Candidates, float], Call]


def _detkit(scene: Candidates, threshold: float) -> Call:
    return lambda: nms(scene.boxes, scene.scores, threshold, classes=scene.classes)


def _numpy(scene: Candidates, threshold: float) -> Call:
    """The loop that most tutorials give."""

    def call() -> list[int]:
        x1, y1, x2, y2 = scene.boxes.T
        areas, order, keep = (x2 - x1) * (y2 - y1), np.argsort(-scene.scores, kind="stable"), []
        while len(order):
            best, rest = order[0], order[1:]
            keep.append(best)
            width = np.minimum(x2[best], x2[rest]) - np.maximum(x1[best], x1[rest])
            height = np.minimum(y2[best], y2[rest]) - np.maximum(y1[best], y1[rest])
            common = np.maximum(width, 0) * np.maximum(height, 0)
            beaten = common / (areas[best] + areas[rest] - common) > threshold
            if scene.classes is not None:
                beaten &= scene.classes[rest] == scene.classes[best]
            order = rest[~beaten]
        return keep

    return np.errstate(invalid="ignore")(call)


def _torchvision(scene: Candidates, threshold: float) -> Call:
    import torch
    from torchvision import ops

    boxes = torch.tensor(scene.boxes)
    scores = torch.tensor(scene.scores, dtype=boxes.dtype)
    if scene.classes is None:
        return partial(ops.nms, boxes, scores, threshold)
    return partial(ops.batched_nms, boxes, scores, torch.tensor(scene.classes), threshold)


def _opencv(scene: Candidates, threshold: float) -> Call:
    from cv2 import dnn

    boxes = convert_boxes(scene.boxes.astype(FLOAT64), "xyxy", "xywh")
    scores = scene.scores.astype(FLOAT32)
    if scene.classes is None:
        return partial(dnn.NMSBoxes, boxes, scores, 0.0, threshold)
    classes = scene.classes.astype(np.int32)
    return partial(dnn.NMSBoxesBatched, boxes, scores, classes, 0.0, threshold)


def _apart(boxes: Array, classes: Array | None) -> Array:
    """For libraries without classes, their users' usual trick: move each class far away."""
    if classes is None:
        return boxes
    moved: Array = boxes + (classes * (np.ptp(boxes) + 1)).astype(boxes.dtype)[:, None]
    return moved


@cache
def _onnx_session() -> Any:
    import onnxruntime
    from onnx import parser

    model = parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 13]>
        nms (float[1, N, 4] boxes, float[1, 1, N] scores, int64[1] cap, float[1] threshold)
            => (int64[K, 3] kept) { kept = NonMaxSuppression(boxes, scores, cap, threshold) }"""
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the operator is serial, and idle workers would spin
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def _onnxruntime(scene: Candidates, threshold: float) -> Call:
    session, boxes = _onnx_session(), scene.boxes.astype(FLOAT32)
    feed = {
        "scores": scene.scores.astype(FLOAT32)[None, None],
        "cap": np.array([len(boxes)], np.int64),
        "threshold": np.array([threshold], FLOAT32),
    }
    return lambda: session.run(None, feed | {"boxes": _apart(boxes, scene.classes)[None]})[0][:, 2]


def _powerboxes(function: str, scene: Candidates, threshold: float) -> Call:
    import powerboxes

    suppress, scores = getattr(powerboxes, function), scene.scores.astype(FLOAT64)
    return lambda: suppress(_apart(scene.boxes, scene.classes), scores, threshold, 0.0)


def _lsnms(scene: Candidates, threshold: float) -> Call:
    import lsnms

    return partial(lsnms.nms, scene.boxes, scene.scores, threshold, 0.0, scene.classes)


ADAPTERS: dict[str, Adapter] = {
    "detkit": _detkit,
    "NumPy baseline": _numpy,
    "torchvision": _torchvision,
    "OpenCV": _opencv,
    "onnxruntime": _onnxruntime,
    "powerboxes": partial(_powerboxes, "nms"),
    "powerboxes R-tree": partial(_powerboxes, "rtree_nms"),
    "lsnms": _lsnms,
}
