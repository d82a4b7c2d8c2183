"""Functions on plain arrays of shapes."""

from detkit.geometry.boxes import convert_boxes
from detkit.geometry.iou import box_iou, mask_iou, rotated_iou
from detkit.geometry.masks import Masks
from detkit.geometry.nms import diou_nms, mask_nms, nms, rotated_nms, soft_nms
from detkit.geometry.polygons import to_polygons, to_rotated_boxes

__all__ = [
    "Masks",
    "box_iou",
    "convert_boxes",
    "diou_nms",
    "mask_iou",
    "mask_nms",
    "nms",
    "rotated_iou",
    "rotated_nms",
    "soft_nms",
    "to_polygons",
    "to_rotated_boxes",
]
