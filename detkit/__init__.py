"""Post-process object-detector outputs, score them against ground truth, and benchmark NMS."""

from detkit import heads
from detkit._core.counts import Counts
from detkit._core.errors import InputError
from detkit._core.threads import get_num_threads, set_num_threads
from detkit._warmup import warmup
from detkit.classification import (
    ConfusionMatrix,
    Roc,
    accuracy_against_coverage,
    confusion_matrix,
    evaluate_label_maps,
    roc,
)
from detkit.evaluation import (
    Curve,
    Evaluator,
    Matching,
    Protocol,
    Result,
    evaluate,
    evaluate_shards,
)
from detkit.formats import (
    read_detections,
    read_label_map,
    read_truth,
    write_detections,
    write_truth,
)
from detkit.geometry import (
    Masks,
    box_iou,
    convert_boxes,
    diou_nms,
    mask_iou,
    mask_nms,
    nms,
    rotated_iou,
    rotated_nms,
    soft_nms,
    to_polygons,
    to_rotated_boxes,
)
from detkit.postprocessing import (
    Resize,
    decode,
    detect_tiled,
    encode_targets,
    fit_anchors,
    fuse_boxes,
    localization_loss,
    merge_tiles,
    postprocess,
    sliding_windows,
)
from detkit.report import draw_detections, plots, summary
from detkit.tables import Detections, GroundTruth

__version__ = "0.1.0"

__all__ = [
    "ConfusionMatrix",
    "Counts",
    "Curve",
    "Detections",
    "Evaluator",
    "GroundTruth",
    "InputError",
    "Masks",
    "Matching",
    "Protocol",
    "Resize",
    "Result",
    "Roc",
    "accuracy_against_coverage",
    "box_iou",
    "confusion_matrix",
    "convert_boxes",
    "decode",
    "detect_tiled",
    "diou_nms",
    "draw_detections",
    "encode_targets",
    "evaluate",
    "evaluate_label_maps",
    "evaluate_shards",
    "fit_anchors",
    "fuse_boxes",
    "get_num_threads",
    "heads",
    "localization_loss",
    "mask_iou",
    "mask_nms",
    "merge_tiles",
    "nms",
    "plots",
    "postprocess",
    "read_detections",
    "read_label_map",
    "read_truth",
    "roc",
    "rotated_iou",
    "rotated_nms",
    "set_num_threads",
    "sliding_windows",
    "soft_nms",
    "summary",
    "to_polygons",
    "to_rotated_boxes",
    "warmup",
    "write_detections",
    "write_truth",
]
