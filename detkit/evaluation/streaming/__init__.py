"""Evaluation a batch or a shard at a time."""
