"""What is really in the images."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from detkit._core.arrays import (
    FLOAT64,
    Array,
    ArrayLike,
    as_array,
    as_floats,
    as_ids,
    check_column,
    check_finite,
)
from detkit._core.errors import InputError, a_few
from detkit.geometry.boxes import refuse_inverted
from detkit.tables.base import Table, is_among
from detkit.tables.ids import ClassNames, Id, common_spelling, find_ids
from detkit.tables.shapes import shape_columns


@dataclass(frozen=True, init=False, eq=False, repr=False)
class GroundTruth(Table):
    """The labelled objects of any number of images.

    `classes` and `image_ids` are whole numbers or text: one for each box, or one for all. Both
    default to 0.

    - `crowd` marks regions that absorb any number of detections, and `ignore` single objects that
      need not be found. A detection matched to either is neither right nor wrong.
    - `areas` decide an object's size range; they default to the box's.
    - `all_image_ids` lists every image, those without objects too. A detection on any other image
      is then an error.
    - `image_shapes` (height, width) and `image_names` follow `all_image_ids`, or are mappings from
      image id. One shape may stand for all.
    - `class_names` is a list, or a mapping from class to name. It lists the classes too.
    - For LVIS's rules: by image, the `absent_classes`, and the `unfinished_classes` that are not
      labelled exhaustively; and `class_frequencies`, "r", "c" or "f" by class.
    """

    crowd: Array = field(kw_only=True)
    ignore: Array = field(kw_only=True)
    all_image_ids: Array | None = None
    image_shapes: Array | None = None
    """(images, 2), 0 where unknown; or (2,), for every image."""
    image_names: Array | None = None
    is_normalized: bool = False
    """True where the boxes are still fractions, because no size of an image was found."""
    absent_classes: dict[Id, list[Id]] | None = None
    unfinished_classes: dict[Id, list[Id]] | None = None
    class_frequencies: dict[Id, str] | None = None

    ROW_COLUMNS: ClassVar[tuple[str, ...]] = (*Table.ROW_COLUMNS, "crowd", "ignore")

    def __init__(
        self,
        boxes: ArrayLike | None,
        classes: ArrayLike | None = None,
        image_ids: ArrayLike | None = None,
        *,
        box_format: str = "xyxy",
        crowd: ArrayLike | None = None,
        ignore: ArrayLike | None = None,
        areas: ArrayLike | None = None,
        all_image_ids: ArrayLike | None = None,
        image_shapes: ArrayLike | None = None,
        image_names: ArrayLike | None = None,
        class_names: ClassNames | None = None,
        masks: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
        polygons: ArrayLike | None = None,
        absent_classes: Mapping[Id, ArrayLike] | None = None,
        unfinished_classes: Mapping[Id, ArrayLike] | None = None,
        class_frequencies: Mapping[Id, str] | None = None,
    ) -> None:
        shapes = shape_columns(masks, keypoints, polygons)
        self._set_common(boxes, classes, image_ids, box_format, class_names, shapes)
        refuse_inverted(self.boxes, self.box_format, "ground-truth box")
        if areas is not None:
            areas = check_column(as_floats(areas, "areas"), "areas", len(self)).astype(FLOAT64)
            check_finite(areas, "area")
            if (areas < 0).any():
                raise InputError(f"area of row {areas.argmin()} is negative: {areas.min()}")
        vars(self).update(
            crowd=_flags(crowd, "crowd", len(self)),
            ignore=_flags(ignore, "ignore", len(self)),
            areas=areas,
            absent_classes=_classes_by_image(absent_classes),
            unfinished_classes=_classes_by_image(unfinished_classes),
            class_frequencies=class_frequencies and dict(class_frequencies),
            **_image_fields(all_image_ids, image_shapes, image_names),
        )
        if self.all_image_ids is not None:
            unlisted = self.image_ids[find_ids(self.image_ids, self.all_image_ids, "image_ids") < 0]
            if len(unlisted):
                raise InputError(
                    f"objects lie on images missing from all_image_ids: "
                    f"{a_few(np.unique(unlisted).tolist())}"
                )

    def shapes_of(self, image_ids: Array) -> Array:
        """The (height, width) of each of these images; 0 where it is unknown."""
        shapes = np.zeros(2, np.int64) if self.image_shapes is None else self.image_shapes
        if shapes.ndim == 1 or self.all_image_ids is None:
            return np.broadcast_to(shapes, (len(image_ids), 2))
        places = find_ids(image_ids, self.all_image_ids, "image_ids")
        known: Array = np.append(shapes, [[0, 0]], axis=0)[places]
        return known

    def _names_of(self, image_ids: Array) -> Array | None:
        """The file name of each of these images, "" where it is unknown; None if it has none."""
        if self.image_names is None or self.all_image_ids is None:
            return None
        places = find_ids(image_ids, self.all_image_ids, "image_ids")
        names: Array = np.append(self.image_names, "")[places]
        return names

    def for_images(self, image_ids: Iterable[Id]) -> Self:
        """The ground truth of these images alone: the others are no longer listed."""
        wanted = list(image_ids)
        subset = super().for_images(wanted)
        if self.all_image_ids is None:
            return subset
        listed = is_among(self.all_image_ids, wanted)
        per_image = ("all_image_ids", "image_shapes", "image_names")
        columns = {name: getattr(self, name) for name in per_image}
        return subset._replace(
            **{name: column[listed] for name, column in columns.items() if column is not None}
        )

    def listing(self, image_ids: Array) -> Self:
        """With these as `all_image_ids`. They must include every image that has objects."""
        shapes, names = np.array(self.shapes_of(image_ids)), self._names_of(image_ids)
        return self._replace(all_image_ids=image_ids, image_shapes=shapes, image_names=names)

    def renamed(self, old_ids: Array, new_ids: Array) -> Self:
        return Table.renamed(self.listing(old_ids), old_ids, new_ids)._replace(
            all_image_ids=new_ids
        )

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """One table with the rows of all the parts, in turn, and the images of them all."""
        parts = list(parts) or [cls([])]
        merged: dict[str, Any] = dict.fromkeys(("all_image_ids", "image_shapes", "image_names"))
        if any(part.all_image_ids is not None for part in parts):
            listed = [
                part.listing(
                    np.unique(part.image_ids) if part.all_image_ids is None else part.all_image_ids
                )
                for part in parts
            ]
            ids = common_spelling([vars(part)["all_image_ids"] for part in listed], "image_ids")
            names = [
                np.full(len(each), "") if part.image_names is None else part.image_names
                for part, each in zip(listed, ids, strict=True)
            ]
            shapes = np.concatenate([vars(part)["image_shapes"] for part in listed])
            merged = _image_fields(np.concatenate(ids), shapes, np.concatenate(names))
        for name in ("absent_classes", "unfinished_classes", "class_frequencies"):
            given = [getattr(part, name) for part in parts if getattr(part, name) is not None]
            merged[name] = (
                {key: value for each in given for key, value in each.items()} if given else None
            )
        return cls._stack(parts)._replace(**merged)


def _classes_by_image(given: Mapping[Id, ArrayLike] | None) -> dict[Id, list[Id]] | None:
    if given is None:
        return None
    return {image: as_ids(list(classes), "classes").tolist() for image, classes in given.items()}


def _flags(values: ArrayLike | None, name: str, length: int) -> Array:
    if values is None:
        return np.zeros(length, bool)
    flags = check_column(as_floats(values, name), name, length)
    if (odd := (flags != 0) & (flags != 1)).any():
        raise InputError(f"{name} of row {odd.argmax()} must be 0 or 1; got {flags[odd][0]:g}")
    return flags.astype(bool)


def _image_fields(ids: Any, shapes: Any, names: Any) -> dict[str, Array | None]:
    """The columns with a row for each image. An image listed twice is kept once."""
    if ids is None:
        ids = next((given for given in (shapes, names) if isinstance(given, Mapping)), None)
    if ids is not None:
        ids = as_ids(list(ids) if isinstance(ids, Mapping | set) else ids, "all_image_ids").ravel()
    if isinstance(shapes, Mapping):
        shapes = [shapes.get(image, (0, 0)) for image in ids.tolist()]
    if isinstance(names, Mapping):
        names = [names.get(image, "") for image in ids.tolist()]

    if shapes is not None:
        shapes = as_floats(shapes, "image_shapes")
        if not ((shapes >= 0) & (shapes < 2**31)).all():
            raise InputError("image_shapes must be (height, width) in pixels")
        shapes = shapes.round().astype(np.int64)
    if ids is None:
        if names is not None or (shapes is not None and shapes.shape != (2,)):
            raise InputError("image_shapes and image_names follow all_image_ids: give that too")
        return {"image_shapes": shapes}

    first = np.sort(np.unique(ids, return_index=True)[1])
    if shapes is not None:
        if shapes.shape not in ((2,), (len(ids), 2)) and shapes.size + len(ids):
            raise InputError(f"image_shapes must have shape ({len(ids)}, 2), not {shapes.shape}")
        shapes = np.broadcast_to(shapes.reshape(-1, 2), (len(ids), 2))[first]
    if names is not None:
        names = as_array(names, "image_names").astype(str)
        if names.shape != ids.shape:
            raise InputError(f"image_names must have shape {ids.shape}, not {names.shape}")
        names = names[first]
    return {"all_image_ids": ids[first], "image_shapes": shapes, "image_names": names}
