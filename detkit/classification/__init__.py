"""Label maps, classifiers and scores."""

from detkit.classification.counting import confusion_matrix
from detkit.classification.folders import evaluate_label_maps
from detkit.classification.matrix import ConfusionMatrix
from detkit.classification.probabilities import accuracy_against_coverage
from detkit.classification.roc import Roc, roc

__all__ = [
    "ConfusionMatrix",
    "Roc",
    "accuracy_against_coverage",
    "confusion_matrix",
    "evaluate_label_maps",
    "roc",
]
