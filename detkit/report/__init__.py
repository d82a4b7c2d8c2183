"""Results as text, JSON and plots."""

from detkit.report.evaluation import summary

__all__ = ["summary"]
