"""Match detections to ground truth, and score them."""
