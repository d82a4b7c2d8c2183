"""Compile ahead of need."""

from itertools import product

import numpy as np

from detkit.evaluation import evaluate
from detkit.geometry import box_iou, nms
from detkit.postprocessing import Resize, postprocess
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
        evaluate(GroundTruth(boxes), Detections(boxes, scores)).best_f1()
    for dtype in (np.float32, np.float16):
        postprocess(np.zeros((1, 5, 8), dtype), "yolov8")
    for pixel_type in (np.uint8, np.float32):
        Resize.stretch(1, 2).apply(np.zeros((1, 1), pixel_type))
