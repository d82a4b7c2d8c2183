"""Ground truth and detections, as columns with a row for each box."""

from detkit.tables.detections import Detections
from detkit.tables.truth import GroundTruth

__all__ = ["Detections", "GroundTruth"]
