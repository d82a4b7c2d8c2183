"""YOLO, as Ultralytics and Darknet have it."""
