"""Compile ahead of need."""
