"""From a score to a decision: thresholds, NMS tuning, comparison and errors."""

from detkit.analysis.bootstrap import confidence_interval
from detkit.analysis.comparison import Comparison, compare, compare_results
from detkit.analysis.confusion import DetectionConfusion, detection_confusion, worst_images
from detkit.analysis.errors import ErrorBreakdown, error_breakdown
from detkit.analysis.thresholds import Thresholds, choose_thresholds
from detkit.analysis.tuning import Tuning, tune_nms

__all__ = [
    "Comparison",
    "DetectionConfusion",
    "ErrorBreakdown",
    "Thresholds",
    "Tuning",
    "choose_thresholds",
    "compare",
    "compare_results",
    "confidence_interval",
    "detection_confusion",
    "error_breakdown",
    "tune_nms",
    "worst_images",
]
