"""Post-process object-detector outputs, score them against ground truth, and benchmark NMS."""

from importlib import import_module

__version__ = "0.1.0"

# Each name is imported when it is first used, so that a command loads only what it needs.
_MODULES = {"heads": "heads", "plots": "report.plots"}
_NAMES = {
    "_core.counts": "Counts",
    "_core.curves": "Curve",
    "_core.errors": "InputError",
    "_core.threads": "get_num_threads set_num_threads",
    "_warmup": "warmup",
    "analysis.bootstrap": "confidence_interval",
    "analysis.comparison": "Comparison compare compare_results",
    "analysis.confusion": "DetectionConfusion detection_confusion worst_images",
    "analysis.errors": "ErrorBreakdown error_breakdown",
    "analysis.thresholds": "Thresholds choose_thresholds",
    "analysis.tuning": "Tuning tune_nms",
    "classification.counting": "confusion_matrix",
    "classification.folders": "evaluate_label_maps",
    "classification.matrix": "ConfusionMatrix",
    "classification.probabilities": "accuracy_against_coverage",
    "classification.roc": "Roc roc",
    "evaluation.evaluate": "evaluate",
    "evaluation.evaluator": "Evaluator",
    "evaluation.protocols": "Protocol",
    "evaluation.result": "Matching Result",
    "evaluation.shards": "evaluate_shards",
    "formats.coco_results": "write_detections",
    "formats.label_maps": "read_label_map",
    "formats.reading_detections": "read_detections",
    "formats.reading_truth": "read_truth",
    "formats.writing_truth": "write_truth",
    "geometry.boxes": "convert_boxes",
    "geometry.iou": "box_iou mask_iou rotated_iou",
    "geometry.masks": "Masks",
    "geometry.nms": "diou_nms mask_nms nms rotated_nms soft_nms",
    "geometry.polygons": "to_polygons to_rotated_boxes",
    "postprocessing.anchors": "fit_anchors",
    "postprocessing.fusion": "fuse_boxes",
    "postprocessing.pipeline": "decode postprocess",
    "postprocessing.resize": "Resize",
    "postprocessing.targets": "encode_targets localization_loss",
    "postprocessing.tiles": "detect_tiled merge_tiles",
    "postprocessing.windows": "sliding_windows",
    "report.page": "write_report",
    "report.pictures": "draw_detections draw_errors",
    "report.summaries": "export summary",
    "tables.detections": "Detections",
    "tables.truth": "GroundTruth",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()} | _MODULES
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'detkit' has no attribute {name!r}")
    module = import_module(f"detkit.{_HOMES[name]}")
    return globals().setdefault(name, module if name in _MODULES else getattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
