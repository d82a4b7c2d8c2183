"""From a detector's raw output to detections in the original image, and back to targets."""

from detkit.postprocessing.anchors import fit_anchors
from detkit.postprocessing.fusion import fuse_boxes
from detkit.postprocessing.pipeline import decode, postprocess
from detkit.postprocessing.resize import Resize
from detkit.postprocessing.targets import encode_targets, localization_loss
from detkit.postprocessing.tiles import detect_tiled, merge_tiles
from detkit.postprocessing.windows import sliding_windows

__all__ = [
    "Resize",
    "decode",
    "detect_tiled",
    "encode_targets",
    "fit_anchors",
    "fuse_boxes",
    "localization_loss",
    "merge_tiles",
    "postprocess",
    "sliding_windows",
]
