"""Bytes to values. Nothing here knows what a box or a class is."""
