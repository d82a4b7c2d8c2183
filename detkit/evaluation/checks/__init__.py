"""Errors and warnings about inputs that would give a misleading metric."""
