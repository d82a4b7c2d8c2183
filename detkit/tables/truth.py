"""What is really in the images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from detkit._core.arrays import (
    FLOAT64,
    Array,
    ArrayLike,
    as_floats,
    as_ids,
    as_texts,
    check_column,
    check_finite,
)
from detkit._core.errors import InputError, a_few
from detkit._core.ragged import Ragged
from detkit.geometry.boxes import LARGEST_FRACTION, refuse_inverted
from detkit.tables.base import Table, is_among
from detkit.tables.columns import box_columns, class_columns, exported
from detkit.tables.ids import ClassNames, Id, common_spelling, find_ids
from detkit.tables.shapes import shape_columns

IMAGE_COLUMNS = ("all_image_ids", "image_shapes", "image_names", "image_extras")
CLASSES_BY_IMAGE = ("absent_classes", "unfinished_classes", "verified_classes")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class GroundTruth(Table):
    """A table of labeled objects, on any number of images.

    Index it with a boolean mask, indices or a slice to get a table of those rows. The arrays that
    you pass are copied.

    Args:
        boxes: (N, 4) boxes in `box_format`. With `masks`, `keypoints` or `polygons` it may be None:
            the boxes then enclose them.
        classes: The class of each box. Whole numbers or text: one for each box, or one for all. By
            default 0.
        image_ids: The image of each box. Whole numbers or text: one for each box, or one for all.
            By default 0.
        box_format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh" (center and
            size).
        crowd: (N,) booleans: regions that absorb any number of detections, which are then neither
            right nor wrong. Under Open Images' rules they are group-of boxes.
        ignore: (N,) booleans: single objects that need not be found. A detection that matches one
            is neither right nor wrong.
        any_class: (N,) booleans: regions in which an unmatched detection of any class is not wrong.
        areas: (N,) areas in square pixels, which decide the size ranges. By default the shapes'
            own.
        all_image_ids: Every image, those without objects too. A detection on any other image is
            then an error.
        image_shapes: Each image's (height, width), in the order of `all_image_ids` or as a mapping
            from image id. One shape may stand for all.
        image_names: Each image's file name, in the order of `all_image_ids` or as a mapping from
            image id.
        class_names: The names of the classes: a list from class 0, or a mapping from class to name.
            It also lists the classes.
        masks: `Masks`, or an (N, height, width) array of 0 and 1.
        keypoints: (N, K, 3): x, y and visibility.
        polygons: Oriented boxes: (N, 5) rotated boxes, as center x, center y, width, height and
            angle in radians, clockwise on the screen; or polygons, as (N, K, 2) or (N, 2K) corners.
        absent_classes: For LVIS's rules: by image id, the classes that are known to be absent.
        unfinished_classes: For LVIS's rules: by image id, the classes that are not labeled
            exhaustively.
        class_frequencies: For LVIS's rules: by class id, "r" (rare), "c" (common) or "f"
            (frequent).
        verified_classes: For Open Images' rules: by image id, the classes that are known to be
            present or absent.

    Raises:
        InputError: If a shape or a length is wrong, a number is not finite, a size is negative, or
            an object's image is not in `all_image_ids`.
    """

    crowd: Array = field(kw_only=True)
    """(N,) booleans: regions that absorb any number of detections."""
    ignore: Array = field(kw_only=True)
    """(N,) booleans: single objects that need not be found."""
    any_class: Array | None = None
    """Marks the crowds that absorb detections of every class, such as KITTI's DontCare."""
    all_image_ids: Array | None = None
    """(images,): every image, those without objects too; None if they are not listed."""
    image_shapes: Array | None = None
    """(images, 2): height and width, 0 where unknown; or (2,), for every image."""
    image_names: Array | None = None
    """(images,): the file name of each of `all_image_ids`; None without names."""
    absent_classes: dict[Id, list[Id]] | None = None
    """For LVIS's rules: by image id, the classes that are known to be absent."""
    unfinished_classes: dict[Id, list[Id]] | None = None
    """For LVIS's rules: by image id, the classes that are not labeled exhaustively."""
    class_frequencies: dict[Id, str] | None = None
    """For LVIS's rules: by class id, "r" (rare), "c" (common) or "f" (frequent)."""
    verified_classes: dict[Id, list[Id]] | None = None
    """By image: the classes that are known to be present or absent, for Open Images' rules."""
    extras: Ragged | None = None
    """Each row as the JSON of its COCO record, for the fields that detkit gives no meaning."""
    image_extras: Ragged | None = None
    """Each of `all_image_ids` as the JSON of its COCO record."""
    dataset_extras: bytes | None = None
    """The JSON of a COCO file's other members, such as its categories and licenses."""

    ROW_COLUMNS: ClassVar[tuple[str, ...]] = (
        *Table.ROW_COLUMNS,
        *("crowd", "ignore", "any_class", "extras"),
    )

    def __init__(
        self,
        boxes: ArrayLike | None,
        classes: ArrayLike | None = None,
        image_ids: ArrayLike | None = None,
        *,
        box_format: str = "xyxy",
        crowd: ArrayLike | None = None,
        ignore: ArrayLike | None = None,
        any_class: ArrayLike | None = None,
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
        verified_classes: Mapping[Id, ArrayLike] | None = None,
    ) -> None:
        shapes = shape_columns(masks, keypoints, polygons)
        self._set_common(boxes, classes, image_ids, box_format, class_names, shapes)
        refuse_inverted(self.boxes, self.box_format, "ground-truth box")
        if areas is not None:
            areas = check_column(as_floats(areas, "areas"), "areas", len(self)).astype(FLOAT64)
            check_finite(areas, "area")
            if (areas < 0).any():
                raise InputError(f"area of row {areas.argmin()} is negative: {areas.min()}")
        crowds = _flags(crowd, "crowd", len(self))
        if any_class is not None:
            any_class = _flags(any_class, "any_class", len(self))
            crowds |= any_class
        vars(self).update(
            crowd=crowds,
            any_class=any_class,
            ignore=_flags(ignore, "ignore", len(self)),
            areas=areas,
            absent_classes=_classes_by_image(absent_classes),
            unfinished_classes=_classes_by_image(unfinished_classes),
            verified_classes=_classes_by_image(verified_classes),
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

    @property
    def is_normalized(self) -> bool:
        """Whether the boxes are fractions of images of unknown size, which then count as 1 x 1."""
        shapes = self.image_shapes
        is_unit = shapes is not None and shapes.size and (shapes == 1).all()
        return bool(is_unit and self.boxes.max(initial=0) <= LARGEST_FRACTION)

    @property
    def has_no_sizes(self) -> bool:
        """Whether its boxes and areas are fractions, which would make every object a small one."""
        columns = [self.boxes] if self.areas is None else [self.boxes, self.areas]
        return all(each[:9].max(initial=0) <= LARGEST_FRACTION for each in columns) and all(
            each.max(initial=0) <= LARGEST_FRACTION for each in columns
        )

    @property
    def listed_images(self) -> Array:
        """`all_image_ids`, or without those the images that have objects."""
        return np.unique(self.image_ids) if self.all_image_ids is None else self.all_image_ids

    def to_columns(self) -> dict[str, Any]:
        """A row for each box, as pandas, Polars and Arrow take it and `read_truth` reads it.

        An image without objects has a row of nulls. Masks, keypoints, polygons, `any_class` and
        the fields of LVIS and Open Images are left out.

        Returns:
            "image_id"; "class" for text, or else "class_id" and any "name"; the box in
            `box_format`; "iscrowd" and "ignore"; and, where they are known, "filename",
            "image_width", "image_height" and "object_area".
        """
        listed = self.listed_images
        empty = listed[~is_among(listed, np.unique(self.image_ids).tolist())]
        ids = np.concatenate(common_spelling([self.image_ids, empty], "image_ids"))
        of_images = {"image_id": ids}
        names = [] if self.image_names is None else self.image_names.tolist()
        tell_apart = all(names) and len(set(names)) == len(names)
        if tell_apart and (file_names := self.file_names_of(ids)) is not None:
            of_images["filename"] = file_names
        if (shapes := self.shapes_of(ids)).any():
            of_images |= {"image_width": shapes[:, 1], "image_height": shapes[:, 0]}
        of_objects = class_columns(self.classes, self.class_names)
        of_objects |= box_columns(self.boxes, self.box_format)
        of_objects |= {"iscrowd": self.crowd, "ignore": self.ignore}
        if self.areas is not None:
            of_objects["object_area"] = self.areas
        return exported(of_images) | exported(of_objects, len(empty))

    def _outdated_by(self, changes: dict[str, Any]) -> dict[str, Any]:
        per_image = {"image_extras": None} if "all_image_ids" in changes else {}
        return super()._outdated_by(changes) | per_image

    def _stand_in(self, name: str) -> Any:
        if name == "any_class":
            return np.zeros(len(self), bool)
        return _no_extras(len(self)) if name == "extras" else super()._stand_in(name)

    def shapes_of(self, image_ids: Array) -> Array:
        """Look up the sizes of images.

        Args:
            image_ids: An array of image ids.

        Returns:
            (images, 2): height and width, in pixels; 0 where they are unknown.
        """
        shapes = np.zeros(2, np.int64) if self.image_shapes is None else self.image_shapes
        if shapes.ndim == 1 or self.all_image_ids is None:
            return np.broadcast_to(shapes, (len(image_ids), 2))
        places = find_ids(image_ids, self.all_image_ids, "image_ids")
        known: Array = np.append(shapes, [[0, 0]], axis=0)[places]
        return known

    def file_names_of(self, image_ids: Array) -> Array | None:
        """Look up the file names of images.

        Args:
            image_ids: An array of image ids.

        Returns:
            (images,) names, "" where one is unknown. None if the table has no names.
        """
        if self.image_names is None or self.all_image_ids is None:
            return None
        places = find_ids(image_ids, self.all_image_ids, "image_ids")
        names: Array = np.append(self.image_names, "")[places]
        return names

    def for_images(self, image_ids: Iterable[Id]) -> Self:
        """Select the ground truth of some images.

        Args:
            image_ids: The ids of the images to keep.

        Returns:
            A table of their rows, in which the other images are no longer listed.
        """
        wanted = list(image_ids)
        subset = super().for_images(wanted)
        if self.all_image_ids is None:
            return subset
        listed = is_among(self.all_image_ids, wanted)
        columns = {name: getattr(self, name) for name in IMAGE_COLUMNS}
        fields = {name: column[listed] for name, column in columns.items() if column is not None}
        for name in CLASSES_BY_IMAGE:
            if by_image := getattr(self, name):
                keys = as_ids(list(by_image), "image_ids")
                fields[name] = dict(compress(by_image.items(), is_among(keys, wanted)))
        return subset.replace_unchecked(**fields)

    def listing(self, image_ids: Array) -> Self:
        """With these as `all_image_ids`. They must include every image that has objects."""
        return self.replace_unchecked(
            all_image_ids=image_ids,
            image_shapes=np.array(self.shapes_of(image_ids)),
            image_names=self.file_names_of(image_ids),
            image_extras=None,
        )

    def renamed(self, old_ids: Array, new_ids: Array) -> Self:
        renamed = Table.renamed(self.listing(old_ids), old_ids, new_ids)
        return renamed.replace_unchecked(all_image_ids=new_ids)

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """Join several tables.

        Args:
            parts: The tables.

        Returns:
            One table with the rows of all the parts, in turn, and the images of them all.

        Raises:
            InputError: If the parts do not fit together, as when only some have masks.
        """
        parts = list(parts) or [cls([])]
        fields: dict[str, Any] = dict.fromkeys(IMAGE_COLUMNS)
        if any(part.all_image_ids is not None for part in parts):
            fields |= _images_of_all(parts)
        for name in (*CLASSES_BY_IMAGE, "class_frequencies"):
            given = [getattr(part, name) for part in parts if getattr(part, name) is not None]
            fields[name] = (
                {key: value for each in given for key, value in each.items()} if given else None
            )
        return cls._stack(parts).replace_unchecked(**fields)


def _images_of_all(parts: Sequence[GroundTruth]) -> dict[str, Any]:
    own = [(part, part.listed_images) for part in parts]
    ids = np.concatenate(common_spelling([listed for _, listed in own], "image_ids"))
    shapes = np.concatenate([part.shapes_of(listed) for part, listed in own])
    names = [
        name
        for part, listed in own
        for name in ([""] * len(listed) if part.image_names is None else part.image_names.tolist())
    ]
    fields: dict[str, Any] = _image_fields(ids, shapes, names)
    if any(part.image_extras for part in parts):
        extras = [part.image_extras or _no_extras(len(listed)) for part, listed in own]
        fields["image_extras"] = Ragged.concatenate(extras)[first_rows(ids)]
    return fields


def _no_extras(count: int) -> Ragged:
    return Ragged.of_bytes([b"{}"] * count)


def first_rows(ids: Array) -> Array:
    """Where each distinct id first occurs, in order."""
    return np.sort(np.unique(ids, return_index=True)[1])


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
        return {"all_image_ids": None, "image_shapes": shapes, "image_names": None}

    first = first_rows(ids)
    if shapes is not None:
        if shapes.shape not in ((2,), (len(ids), 2)) and shapes.size + len(ids):
            raise InputError(f"image_shapes must have shape ({len(ids)}, 2), not {shapes.shape}")
        shapes = np.broadcast_to(shapes.reshape(-1, 2), (len(ids), 2))[first]
    if names is not None:
        names = as_texts(np.array(names, object, ndmin=1).tolist())
        if names.shape != ids.shape:
            raise InputError(f"image_names must have shape {ids.shape}, not {names.shape}")
        names = names[first]
    return {"all_image_ids": ids[first], "image_shapes": shapes, "image_names": names}
