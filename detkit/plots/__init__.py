"""Matplotlib plots. Each draws on `ax`, or on a new figure, and returns the axes."""

from detkit.plots.classifiers import (
    class_labels,
    plot_class_iou,
    plot_confusion,
    plot_densities,
    plot_roc,
)
from detkit.plots.detectors import (
    plot_class_ap,
    plot_detection_confusion,
    plot_errors,
    plot_f1,
    plot_precision_recall,
)
from detkit.plots.reliability import plot_reliability

__all__ = [
    "class_labels",
    "plot_class_ap",
    "plot_class_iou",
    "plot_confusion",
    "plot_densities",
    "plot_detection_confusion",
    "plot_errors",
    "plot_f1",
    "plot_precision_recall",
    "plot_reliability",
    "plot_roc",
]
