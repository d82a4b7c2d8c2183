"""From a detector's raw output to detections in the original image, and back to targets."""
