"""Anchors, targets and losses for training a detector."""
