"""Precision, recall and F1 at an operating point, with each image counted any number of times."""

import numpy as np

from detkit._core.arrays import Array
from detkit.analysis.resampled import weighed
from detkit.evaluation.operating_points import OperatingPoint

RATES = ("precision", "recall", "F1")


class Rate:
    """One of `RATES`. Each is the true positives over the detections, the objects or their mean."""

    def __init__(self, name: str, point: OperatingPoint) -> None:
        matches = point.state.matches
        self.name, self.class_count = name, len(point.state.id_index.classes)
        classes = np.arange(self.class_count, dtype=np.int32).repeat(
            np.diff(matches.ranking.class_starts)
        )
        self.hits, self.detections = (
            (matches.ranking.images[rows], classes[rows])
            for rows in (point.tp, point.tp | point.fp)
        )
        counted = matches.truth_counted[0]
        self.objects = matches.truth_images[counted], matches.truth_classes[counted]

    def __call__(self, weights: Array) -> Array:
        """For each draw: each class, and last all pooled. NaN with nothing to divide by."""
        sums = np.array(
            [
                weighed(classes, images, weights, self.class_count).T
                for images, classes in (self.hits, self.detections, self.objects)
            ],
            float,
        )
        hits, detections, objects = np.dstack([sums, sums.sum(axis=2)])
        wholes = {"precision": detections, "recall": objects, "F1": (detections + objects) / 2}
        with np.errstate(invalid="ignore"):
            rates: Array = hits / wholes[self.name]
        return rates

    def images_holding(self) -> Array:
        """How many images are evidence of it, in the same order."""
        images, classes = self.detections if self.name == "precision" else self.objects
        pairs = np.unique(images.astype(int) * self.class_count + classes)
        by_class = np.bincount(pairs % self.class_count, minlength=self.class_count)
        return np.append(by_class, len(np.unique(images)))
