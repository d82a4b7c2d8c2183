"""What a detector found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from detkit._core.arrays import (
    Array,
    ArrayLike,
    as_floats,
    as_ids,
    as_image_shape,
    check_column,
    check_finite,
)
from detkit._core.errors import InputError
from detkit.geometry.flips import Flip
from detkit.tables.base import Table
from detkit.tables.columns import box_columns, class_columns, exported
from detkit.tables.ids import ClassNames, Id, find_ids
from detkit.tables.shapes import shape_columns


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Detections(Table):
    """A table of scored boxes, on any number of images.

    Index it with a boolean mask, indices or a slice to get a table of those rows. The arrays that
    you pass are copied.

    Args:
        boxes: (N, 4) boxes in `box_format`. With `masks`, `keypoints` or `polygons` it may be None:
            the boxes then enclose them.
        scores: (N,) scores.
        classes: The class of each box. Whole numbers or text: one for each box, or one for all. By
            default 0.
        image_ids: The image of each box. Whole numbers or text: one for each box, or one for all.
            By default 0.
        box_format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh" (center and
            size). By default "xyxy".
        class_names: The names of the classes: a list from class 0, or a mapping from class to name.
        masks: `Masks`, or an (N, height, width) array of 0 and 1.
        keypoints: (N, K, 3): x, y and visibility.
        polygons: Oriented boxes: (N, 5) rotated boxes, as center x, center y, width, height and
            angle in radians, clockwise on the screen; or polygons, as (N, K, 2) or (N, 2K) corners.

    Raises:
        InputError: If a shape or a length is wrong, or a number is not finite.
    """

    scores: Array = field(kw_only=True)
    """(N,): each row's score."""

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
        """Join several tables.

        Args:
            parts: The tables.

        Returns:
            One table with the rows of all the parts, in turn.

        Raises:
            InputError: If the parts do not fit together, as when only some have masks.
        """
        return cls._stack(list(parts) or [cls([], [])])

    def to_columns(self) -> dict[str, Any]:
        """A row for each box, as pandas, Polars and Arrow take it and `read_detections` reads it.

        Returns:
            "image_id"; "class" for text, or else "class_id" and any "name"; "score"; and the box
            in `box_format`. Masks, keypoints and polygons are left out.
        """
        return exported(
            {"image_id": self.image_ids}
            | class_columns(self.classes, self.class_names)
            | {"score": self.scores}
            | box_columns(self.boxes, self.box_format)
        )

    def flip(
        self,
        image_shape: ArrayLike | Mapping[Id, ArrayLike],
        horizontal: bool = True,
        vertical: bool = False,
        keypoint_order: str | Sequence[int] | None = None,
    ) -> Self:
        """The detections as they lie on the flipped image. Flipping again undoes it.

        Args:
            image_shape: The (height, width) of all the images, or a mapping from image id to that.
                For normalized boxes it is (1, 1).
            horizontal: Swap left and right, as `image[:, ::-1]` does.
            vertical: Swap top and bottom, as `image[::-1]` does.
            keypoint_order: For each keypoint, the index of its mirror image (Ultralytics'
                `flip_idx`), or "coco". Keypoints need it, unless both flips make a half turn.

        Returns:
            A table of the same rows, with boxes, masks, polygons and keypoints flipped.

        Raises:
            InputError: If an image has no shape, a mask has another, or `keypoint_order` is missing
                or does not swap in pairs.
        """
        flip = Flip(_shapes_of(self.image_ids, image_shape), bool(horizontal), bool(vertical))
        return self.replace_unchecked(**self._flipped_fields(flip, keypoint_order))

    def _outdated_by(self, changes: dict[str, Any]) -> dict[str, Any]:
        is_reshaped = changes.keys() & {"boxes", "masks"}
        return super()._outdated_by(changes) | ({"areas": None} if is_reshaped else {})

    def _flipped_fields(self, flip: Flip, keypoint_order: ArrayLike | None) -> dict[str, Any]:
        columns: dict[str, Any] = {"boxes": flip.boxes(self.boxes, self.box_format)}
        if self.keypoints is not None:
            columns["keypoints"] = flip.keypoints(self.keypoints, keypoint_order)
        if self.polygons is not None:
            columns["polygons"] = flip.polygons(self.polygons)
        if self.masks is not None:
            columns["masks"] = flip.masks(self.masks)
        origin = self.origin._replace(options={})  # the boxes are no longer as they were read
        return columns | self._outdated_by(columns) | {"areas": self.areas, "origin": origin}


def _shapes_of(image_ids: Array, image_shape: ArrayLike | Mapping[Id, ArrayLike]) -> Array:
    if not isinstance(image_shape, Mapping):
        return np.array([as_image_shape(image_shape)], np.int64)
    places = find_ids(image_ids, as_ids(list(image_shape), "image_shape"), "image_ids")
    if (places < 0).any():
        raise InputError(f"image_shape lacks image {image_ids[places < 0].tolist()[0]!r}")
    shapes = np.array(list(map(as_image_shape, image_shape.values())), np.int64).reshape(-1, 2)
    return shapes.take(places, axis=0)


class DecodedDetections(Detections):
    """Candidates that have not been through NMS yet."""

    unclipped: Array | None = None
    """The corners that NMS compares, where `boxes` were clipped to their image."""

    ROW_COLUMNS = (*Detections.ROW_COLUMNS, "unclipped")

    def _outdated_by(self, changes: dict[str, Any]) -> dict[str, Any]:
        return super()._outdated_by(changes) | ({"unclipped": None} if "boxes" in changes else {})

    def _flipped_fields(self, flip: Flip, keypoint_order: ArrayLike | None) -> dict[str, Any]:
        unclipped = None if self.unclipped is None else flip.boxes(self.unclipped, "xyxy")
        return super()._flipped_fields(flip, keypoint_order) | {"unclipped": unclipped}

    def _stand_in(self, name: str) -> Any:
        return self.xyxy if name == "unclipped" else super()._stand_in(name)
