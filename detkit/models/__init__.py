"""From a model file, or any callable, to detections."""
