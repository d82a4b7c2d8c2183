"""Post-process object-detector outputs, score them against ground truth, and benchmark NMS."""

from detkit import heads
from detkit._core.counts import Counts
from detkit._core.errors import InputError
from detkit._core.threads import get_num_threads, set_num_threads
from detkit._warmup import warmup
from detkit.evaluation import Curve, Matching, Protocol, Result, evaluate
from detkit.formats import read_detections, read_truth, write_detections
from detkit.geometry import box_iou, convert_boxes, nms
from detkit.postprocessing import Resize, decode, postprocess
from detkit.report import summary
from detkit.tables import Detections, GroundTruth

__version__ = "0.1.0"

__all__ = [
    "Counts",
    "Curve",
    "Detections",
    "GroundTruth",
    "InputError",
    "Matching",
    "Protocol",
    "Resize",
    "Result",
    "box_iou",
    "convert_boxes",
    "decode",
    "evaluate",
    "get_num_threads",
    "heads",
    "nms",
    "postprocess",
    "read_detections",
    "read_truth",
    "set_num_threads",
    "summary",
    "warmup",
    "write_detections",
]
