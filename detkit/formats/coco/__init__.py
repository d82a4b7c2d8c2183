"""COCO and LVIS: ground truth and results."""
