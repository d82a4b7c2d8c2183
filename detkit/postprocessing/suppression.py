"""Choose among one image's candidates."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import INT64, Array
from detkit._core.errors import InputError
from detkit._kernels.nms import nms_of_best, nms_of_shapes
from detkit._kernels.sorting import score_order
from detkit.geometry.nms import ONE_CLASS, SoftRule, diou_boxes
from detkit.geometry.polygons import measure

METHODS = ("greedy", "diou", "darknet", "soft-linear", "soft-gaussian")
DIOU_EXPONENTS = {"diou": 1.0, "darknet": 0.6}


class Suppression(NamedTuple):
    method: str
    iou_threshold: float
    sigma: float
    score_threshold: float
    class_agnostic: bool
    max_candidates: int
    max_detections: int

    @property
    def is_soft(self) -> bool:
        return self.method.startswith("soft")

    def best(self, scores: Array, most: int) -> Array:
        """The rows to keep where there is no NMS."""
        return score_order(scores)[: min(most, self.max_candidates, self.max_detections)].astype(
            INT64
        )

    def apply(
        self,
        boxes: Array,
        scores: Array,
        classes: Array,
        class_count: int,
        inverse: Array,
        polygons: Array | None = None,
    ) -> tuple[Array, Array]:
        """The rows to keep, best first, and the scores of all rows: Soft-NMS lowers them."""
        method, threshold, sigma, floor, class_agnostic, max_candidates, cap = self
        if class_agnostic:
            classes, class_count = ONE_CLASS, 1
        if method == "greedy" and polygons is None:
            return nms_of_best(
                boxes, scores, classes, class_count, threshold, max_candidates, cap
            ), scores

        rows = score_order(scores)[:max_candidates]
        if polygons is not None:
            if method != "greedy":
                raise InputError(f"oriented boxes take only the method 'greedy', not {method!r}")
            shapes = measure(polygons)
        elif method in DIOU_EXPONENTS:
            # Distances, unlike IoUs, change when an image is stretched: use the image's own.
            shapes = diou_boxes(boxes / np.tile(inverse[1], 2), DIOU_EXPONENTS[method])
        else:
            rows, lowered = np.sort(rows).astype(INT64), scores.copy()
            rule = SoftRule.of(method == "soft-gaussian", floor, threshold, sigma)
            codes = classes[rows] if len(classes) else classes
            keep, new_scores = rule.apply(boxes[rows], scores[rows], codes, class_count, cap)
            lowered[rows[keep]] = new_scores
            return rows[keep], lowered
        return nms_of_shapes(shapes, rows, classes, class_count, threshold, cap), scores
