"""Read and write files."""

from detkit.formats.coco_results import write_detections
from detkit.formats.label_maps import read_label_map
from detkit.formats.reading_detections import read_detections
from detkit.formats.reading_truth import read_truth
from detkit.formats.writing_truth import write_truth

__all__ = ["read_detections", "read_label_map", "read_truth", "write_detections", "write_truth"]
