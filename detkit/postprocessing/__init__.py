"""From a detector's raw output to detections in the original image."""

from detkit.postprocessing.pipeline import decode, postprocess
from detkit.postprocessing.resize import Resize

__all__ = ["Resize", "decode", "postprocess"]
