"""Read and write files."""

from detkit.formats.coco_results import write_detections
from detkit.formats.reading import read_detections, read_truth

__all__ = ["read_detections", "read_truth", "write_detections"]
