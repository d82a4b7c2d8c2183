"""Functions on plain arrays of shapes."""

from detkit.geometry.boxes import convert_boxes
from detkit.geometry.iou import box_iou
from detkit.geometry.nms import nms

__all__ = ["box_iou", "convert_boxes", "nms"]
