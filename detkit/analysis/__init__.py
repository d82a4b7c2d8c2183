"""From a score to a decision: thresholds, NMS tuning, comparison and errors."""
