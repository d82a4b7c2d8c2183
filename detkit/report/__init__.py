"""Results as text, JSON and plots."""

from detkit.report.evaluation import summary
from detkit.report.pictures import draw_detections

__all__ = ["draw_detections", "summary"]
