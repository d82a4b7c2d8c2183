"""What a detector found."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from detkit._core.arrays import Array, ArrayLike, as_floats, check_column, check_finite
from detkit.tables.base import Table
from detkit.tables.ids import ClassNames
from detkit.tables.shapes import shape_columns


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Detections(Table):
    """Scored boxes on any number of images.

    `classes` and `image_ids` are whole numbers or text: one for each box, or one for all. Both
    default to 0. `box_format` defaults to "xyxy".

    `class_names` is a list, or a mapping from class to name. With `masks`,
    `keypoints` or `polygons`, `boxes` may be None: it then encloses them.
    """

    scores: Array = field(kw_only=True)

    ROW_COLUMNS: ClassVar[tuple[str, ...]] = (*Table.ROW_COLUMNS, "scores")

    def __init__(
        self,
        boxes: ArrayLike | None,
        scores: ArrayLike,
        classes: ArrayLike | None = None,
        image_ids: ArrayLike | None = None,
        *,
        box_format: str | None = None,
        class_names: ClassNames | None = None,
        masks: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
        polygons: ArrayLike | None = None,
    ) -> None:
        shapes = shape_columns(masks, keypoints, polygons)
        self._set_common(boxes, classes, image_ids, box_format or "xyxy", class_names, shapes)
        scores = check_column(as_floats(scores, "scores"), "scores", len(self)).copy()
        check_finite(scores, "score")
        vars(self).update(scores=scores)

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """One table with the rows of all the parts, in turn."""
        return cls._stack(list(parts) or [cls([], [])])


class DecodedDetections(Detections):
    """Candidates that have not been through NMS yet."""

    unclipped: Array | None = None
    """The corners that NMS compares, where `boxes` were clipped to their image."""

    ROW_COLUMNS = (*Detections.ROW_COLUMNS, "unclipped")

    def _outdated_by(self, changes: dict[str, Any]) -> dict[str, Any]:
        return super()._outdated_by(changes) | ({"unclipped": None} if "boxes" in changes else {})

    def _stand_in(self, name: str) -> Any:
        return self.xyxy if name == "unclipped" else super()._stand_in(name)
