"""Compile ahead of need."""

from itertools import product

import numpy as np

from detkit import heads
from detkit.analysis.errors import error_breakdown
from detkit.classification.counting import confusion_matrix
from detkit.classification.roc import roc
from detkit.evaluation.evaluate import evaluate
from detkit.evaluation.streaming.evaluator import Evaluator
from detkit.geometry.iou import box_iou, rotated_iou
from detkit.geometry.masks import Masks
from detkit.geometry.nms import diou_nms, nms, soft_nms
from detkit.postprocessing.fusion import fuse_boxes
from detkit.postprocessing.pipeline import postprocess
from detkit.postprocessing.resize import Resize
from detkit.postprocessing.tiling.tiles import detect_tiled
from detkit.tables import Detections, GroundTruth


def warmup() -> None:
    """Compile every kernel now, or load it from the cache, so that no later call has to.

    Run it while building a container image, or before forking workers.
    """
    for box_type, score_type in product((np.float32, np.float64), repeat=2):
        boxes, scores = np.array([[0, 0, 9, 9]], box_type), np.ones(1, score_type)
        box_iou(boxes, boxes, box_format="xywh")
        box_iou(boxes, boxes, paired=True)
        nms(boxes, scores, classes=[0])
        diou_nms(boxes, scores)
        soft_nms(boxes, scores)
        result = evaluate(GroundTruth(boxes), Detections(boxes, scores))
        result.best_f1()
        error_breakdown(result)
    rotated_iou([[0, 0, 1, 1, 0]], [[0, 0, 1, 1, 0]])

    for first, second in product((np.uint8, np.int32, np.int64), repeat=2):
        confusion_matrix(np.zeros(1, first), np.zeros(1, second))
    for score_type in (np.float32, np.float64):
        roc([1], np.ones(1, score_type))

    square = [[0, 0, 0, 2, 2, 2, 2, 0]]
    masks = Masks.from_coco([square, {"size": [2, 2], "counts": "04"}], np.full((2, 2), 2))
    shapes = {"masks": masks, "keypoints": np.ones((2, 17, 3))}
    for iou_type in ("segm", "keypoints"):
        tables = GroundTruth(None, **shapes), Detections(None, [1, 1], **shapes)  # type: ignore[arg-type]
        Evaluator(iou_type=iou_type).update(*tables)

    GroundTruth(None, keypoints=shapes["keypoints"])

    head = heads.YoloV8(masks=1)
    for dtype in ("float32", "float16", "int8", "uint8", "int16", "uint16"):
        outputs = [np.ones((1, 6, 8), dtype), np.ones((1, 1, 2, 2), np.float32)]
        outputs[0][:, :4] = 50
        found = postprocess(outputs, head, quantization=(1, 0) if "int" in dtype else None)
    for pixel_type in (np.uint8, np.float32):
        Resize.stretch(1, 2).apply(np.zeros((1, 1), pixel_type))
    fuse_boxes([detect_tiled(np.zeros((8, 12)), lambda _: found, 8)])
