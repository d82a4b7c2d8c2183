"""Choose among each image's candidates."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import FLOAT64, INT64, Array
from detkit._core.errors import InputError
from detkit._kernels.nms import nms_by_image, nms_of_shapes
from detkit._kernels.sorting import sort_by_score
from detkit.geometry.nms import ONE_CLASS, SoftRule, diou_boxes
from detkit.geometry.polygons import measure
from detkit.postprocessing.decoding.levels import Candidates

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

    def as_caps_alone(self, most: int) -> "Suppression":
        """For a head without NMS."""
        return Suppression(
            "greedy", 1.0, 0, 0, True, self.max_candidates, min(most, self.max_detections)
        )

    def apply(
        self,
        candidates: Candidates,
        class_count: int,
        inverses: Array,
        polygons: Array | None = None,
    ) -> tuple[Array, Array]:
        """The rows to keep, by image and best first, and the scores of all: Soft-NMS lowers
        them."""
        method, threshold, _, _, class_agnostic, max_candidates, cap = self
        boxes, scores, classes, starts, _ = candidates
        if class_agnostic:
            classes, class_count = ONE_CLASS, 1
        if method == "greedy" and polygons is None:
            keep = nms_by_image(
                boxes, scores, classes, starts, class_count, threshold, max_candidates, cap
            )
            return keep, scores
        if method != "greedy" and polygons is not None:
            raise InputError(f"oriented boxes take only the method 'greedy', not {method!r}")

        ranked = np.arange(len(scores), dtype=np.int32)
        sort_by_score(scores.astype(FLOAT64), ranked, starts)
        best = [ranked[start:stop][:max_candidates] for start, stop in pairwise(starts.tolist())]
        if self.is_soft:
            return self._lower(boxes, scores.copy(), classes, class_count, best)
        if polygons is not None:
            shapes = measure(polygons)
        else:  # distances, unlike IoUs, change when an image is stretched: use the image's own
            scales = inverses[:, 1].repeat(np.diff(starts) if len(inverses) > 1 else 1, axis=0)
            shapes = diou_boxes(boxes / np.tile(scales, 2), DIOU_EXPONENTS[method])
        kept = [nms_of_shapes(shapes, rows, classes, class_count, threshold, cap) for rows in best]
        return np.concatenate(kept), scores

    def _lower(
        self, boxes: Array, scores: Array, classes: Array, class_count: int, best: list[Array]
    ) -> tuple[Array, Array]:
        is_gaussian = self.method == "soft-gaussian"
        rule = SoftRule.of(is_gaussian, self.score_threshold, self.iou_threshold, self.sigma)
        kept = []
        for rows in map(np.sort, best):
            codes = classes[rows] if len(classes) else classes
            keep, lowered = rule.apply(
                boxes[rows], scores[rows], codes, class_count, self.max_detections
            )
            scores[rows[keep]] = lowered
            kept.append(rows[keep])
        return np.concatenate(kept, dtype=INT64), scores
