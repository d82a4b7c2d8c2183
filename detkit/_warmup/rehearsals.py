"""Tiny jobs that between them call every version of every kernel."""

import warnings
from collections.abc import Callable
from itertools import product

import numpy as np

from detkit import heads
from detkit._core.arrays import Array
from detkit._core.errors import DetkitWarning, check_choice
from detkit._kernels.distributions import beta_below, gamma_above, student_bound
from detkit._kernels.painting import paint_labels
from detkit._kernels.segments import color_runs
from detkit.analysis.bootstrap import confidence_interval
from detkit.analysis.calibration import calibration
from detkit.analysis.calibrator_fit import fit_calibrator
from detkit.analysis.errors import error_breakdown
from detkit.classification.counting import confusion_matrix
from detkit.classification.roc import roc
from detkit.evaluation.evaluate import evaluate
from detkit.evaluation.streaming.evaluator import Evaluator
from detkit.formats.parsing.csv_cells import Cells
from detkit.formats.parsing.json_columns import SPAN, Schema
from detkit.formats.parsing.json_scanner import Text, scan_object
from detkit.formats.parsing.json_values import number_lists, strings
from detkit.formats.parsing.padded import padded
from detkit.formats.parsing.rows import Rows
from detkit.geometry.iou import box_iou, rotated_iou
from detkit.geometry.masks import Masks
from detkit.geometry.nms import diou_nms, nms, soft_nms
from detkit.panoptic.evaluate import evaluate_panoptic
from detkit.postprocessing.fusion import fuse_boxes
from detkit.postprocessing.pipeline import postprocess
from detkit.postprocessing.resize import Resize
from detkit.postprocessing.tiling.tiles import detect_tiled
from detkit.report.pictures import draw_detections
from detkit.tables import Detections, GroundTruth

FLOATS = np.float32, np.float64
SQUARE = [[0, 0, 0, 2, 2, 2, 2, 0]]


def _boxes_and_scores() -> list[tuple[Array, Array]]:
    return [(np.array([[0, 0, 9, 9]], a), np.ones(1, b)) for a, b in product(FLOATS, repeat=2)]


def suppress() -> None:
    for boxes, scores in _boxes_and_scores():
        nms(boxes, scores, classes=[0])
        diou_nms(boxes, scores)
        soft_nms(boxes, scores)


def overlap() -> None:
    for boxes, _ in _boxes_and_scores():
        box_iou(boxes, boxes, box_format="xywh")
        box_iou(boxes, boxes, paired=True)
        Detections(boxes, [1]).flip(9)
    rotated_iou([[0, 0, 1, 1, 0]], [[0, 0, 1, 1, 0]])


def decode() -> None:
    for dtype in ("float32", "float64", "float16", "int8", "uint8", "int16", "uint16"):
        outputs = [np.zeros((1, 9, 336), dtype), np.ones((1, 1, 2, 2), np.float32)]
        outputs[0][:, :4], outputs[0][:, 4, 0] = 50, 1
        quantization = (1, 0) if "int" in dtype else None
        postprocess(outputs, heads.YoloV8(masks=1), quantization=quantization)
        postprocess(outputs[0], "yolov8", quantization=quantization)
    postprocess(np.zeros((1, 1, 6), np.float32), "end2end")


def resize_and_merge() -> None:
    for pixel_type in (np.uint8, np.float32):
        Resize.stretch(1, 2).apply(np.zeros((1, 1), pixel_type))
    for tensor_type in (np.float16, np.float32, np.float64):
        Resize.stretch(1, 2).to_tensor(np.zeros((1, 1), np.uint8), dtype=tensor_type)
    fuse_boxes([detect_tiled(np.zeros((8, 12)), lambda _: Detections([[0, 0, 8, 8]], [1]), 8)])
    oriented = Detections(None, [1], polygons=np.reshape(SQUARE, (1, 4, 2)) * 4)
    detect_tiled(np.zeros((8, 12)), lambda _: oriented, 8)


def draw() -> None:
    pixels, one = np.zeros((2, 2, 3), np.uint8), np.ones((1, 2, 2), np.int64)
    found = Detections(None, [1], masks=one, keypoints=one)
    draw_detections(pixels, found, labels=False)
    paint_labels(pixels, np.zeros((0, 4), np.int64), pixels[0], pixels[0], one)  # without a font


def score_boxes() -> None:
    for boxes, scores in _boxes_and_scores():
        result = evaluate(GroundTruth(boxes), Detections(boxes + 5, scores))
        result.best_f1()
        error_breakdown(result)
        confidence_interval(result, draws=20)
        calibration(result)
        fit_calibrator(result, "isotonic", holdout=0)


def score_shapes() -> None:
    masks = Masks.from_coco([SQUARE, {"size": [2, 2], "counts": "04"}], np.full((2, 2), 2))
    shapes = {
        "masks": masks,
        "keypoints": np.ones((2, 17, 3)),
        "polygons": np.reshape(SQUARE * 2, (2, 4, 2)),
    }
    for iou_type in ("segm", "boundary", "keypoints", "obb"):
        tables = GroundTruth(None, **shapes), Detections(None, [1, 1], **shapes)  # type: ignore[arg-type]
        Evaluator(iou_type=iou_type).update(*tables)
    GroundTruth(None, keypoints=np.ones((2, 17, 3)))
    Masks.from_arrays(np.ones((1, 2, 2), bool))[0]


def score_labels() -> None:
    color_runs(np.frombuffer(bytes(3), np.uint8))  # read-only, as from Pillow
    for first, second in product((np.uint8, np.int32, np.int64), repeat=2):
        confusion_matrix(np.zeros(1, first), np.zeros(1, second))
    for score_type in FLOATS:
        roc([1], np.ones(1, score_type))
    evaluate_panoptic(np.ones((1, 1, 1, 2)), np.ones((1, 1, 1, 2)), things=[1])


def judge_chances() -> None:
    one = np.ones(1)
    beta_below(one, one, 0.5), gamma_above(one, one), student_bound(one, 0.9)


def scan_text() -> None:
    """Without files, since there may be nowhere to write one."""
    text = Text(padded(b'{"records": [{"numbers": [1], "word": "a"}], "other": 0}'))
    records = scan_object(text, {"records": Schema(numbers=SPAN, word=SPAN)})[0]["records"]
    number_lists(records.spans("numbers"), np.zeros(1, int), "numbers")
    strings(records.spans("word"))
    Rows([])
    cells = Cells.scanned("1", ",", 1, 1)
    assert cells is not None
    cells.numbers(0), cells.distinct(0)


PARTS: dict[str, list[Callable[[], None]]] = {
    "postprocess": [decode, suppress, resize_and_merge, overlap, draw],
    "scoring": [score_boxes, scan_text, score_shapes, score_labels, overlap, judge_chances, draw],
}


def rehearsals_of(only: str | None) -> list[Callable[[], None]]:
    if only is not None:
        check_choice("only", only, PARTS)
    wanted = [job for part, jobs in PARTS.items() if only in (None, part) for job in jobs]
    return list(dict.fromkeys(wanted))


def rehearse(job: Callable[[], None]) -> None:
    with warnings.catch_warnings(action="ignore", category=DetkitWarning):
        job()


def warmup(only: str | None = None) -> None:
    """Compile every kernel now, or load it from the cache, so that no later call has to.

    Run it before forking workers.

    Args:
        only: Limit it to "postprocess" or "scoring".

    Raises:
        InputError: If `only` is neither of those.
    """
    for job in rehearsals_of(only):
        rehearse(job)
