"""What each value of `Protocol.rules` decides. No other code asks whose rules apply."""

from typing import NamedTuple

COCO_EPSILON = 2.0**-52


class Rulebook(NamedTuple):
    iou_types: tuple[str, ...] = ("bbox", "segm", "boundary", "obb")
    """Those that the rules are defined for."""
    crowd_overlap_is_share: bool = False
    """Against a crowd, overlap is a share of the detection alone, not of the union."""
    inclusive_pixels: bool = False
    """A box names its first and last pixel, so it is one pixel wider and higher."""
    float32_iou: bool = False
    fitted_rectangles: bool = False
    """A polygon stands for the smallest rotated box around it."""
    probiou: bool = False
    """Rotated boxes are compared as Gaussians, and not by their overlap."""
    pose_areas_from_boxes: bool = False
    """OKS is scaled by a share of the object's box, and any skeleton has default sigmas."""
    unlabeled_poses_count: bool = False
    """An object with no labeled point must be found, and cannot be. Otherwise it is ignored."""
    best_object_only: bool = False
    """A detection tries only its best object, be it taken or not."""
    regular_objects_only: bool = False
    """Crowds and ignored objects do not exist for the matcher, and the first of equals wins."""
    federated: bool = False
    """A class is scored only on images verified for it, and has a frequency group."""
    group_boxes: bool = False
    """A crowd is a group of objects. It must be found, by one of the detections that it absorbs."""
    verified_labels: bool = False
    """A class is scored only on images that have a box or a label of it."""
    mask_areas_from_boxes: bool = False
    """A detected mask's size range comes from its box, where it has one."""
    ties_in_file_order: bool = False
    """Equal scores rank by the file's order of rows, not by image."""
    precision_epsilon: float = 0.0
    """Added to the denominator of precision, which shows in the last bit."""
    recall_at_each_cap: bool = False
    cap_in_recall_names: bool = False
    """As in "AR@300"."""
    one_iou_threshold: bool = False
    """AP is quoted at a single threshold, of the user's choice."""
    follows_pycocotools: bool = False
    """Users expect pycocotools' numbers, so each deliberate difference gets a warning."""


_ULTRALYTICS = Rulebook(
    iou_types=("bbox", "segm", "keypoints", "obb"),
    float32_iou=True,
    fitted_rectangles=True,
    pose_areas_from_boxes=True,
    regular_objects_only=True,
)
RULEBOOKS = {
    "coco": Rulebook(
        iou_types=("bbox", "segm", "boundary", "keypoints", "obb"),
        crowd_overlap_is_share=True,
        precision_epsilon=COCO_EPSILON,
        recall_at_each_cap=True,
        follows_pycocotools=True,
    ),
    "voc": Rulebook(
        inclusive_pixels=True,
        best_object_only=True,
        ties_in_file_order=True,
        one_iou_threshold=True,
    ),
    "openimages": Rulebook(
        iou_types=("bbox",),
        crowd_overlap_is_share=True,
        group_boxes=True,
        verified_labels=True,
        one_iou_threshold=True,
    ),
    "lvis": Rulebook(
        federated=True,
        mask_areas_from_boxes=True,
        precision_epsilon=COCO_EPSILON,
        cap_in_recall_names=True,
    ),
    "ultralytics": _ULTRALYTICS._replace(probiou=True, unlabeled_poses_count=True),
    "ultralytics-8.4.277": _ULTRALYTICS,
}
