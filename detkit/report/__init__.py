"""Results as text, exports, plots and a page."""

from detkit.report.page import write_report
from detkit.report.pictures import draw_detections, draw_errors
from detkit.report.summaries import export, summary

__all__ = ["draw_detections", "draw_errors", "export", "summary", "write_report"]
