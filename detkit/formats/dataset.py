"""Ground truth as writers need it: its images and classes listed, and each row's place in both."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property

import numpy as np

from detkit._core.arrays import Array, as_ids, is_text
from detkit._core.errors import InputError
from detkit.geometry.boxes import box_areas
from detkit.tables import GroundTruth
from detkit.tables.class_names import names_of
from detkit.tables.ids import common_spelling, find_ids
from detkit.tables.image_names import names_or_ids, stem_of

UNSAFE = re.compile(r'^\.|[\x00-\x1f<>:"|?*]')  # in a file's name, on some system
UPRIGHT = [0, 1, 2, 1, 2, 3, 0, 3]  # a box's corners, from x1, y1, x2, y2


class Dataset:
    def __init__(self, truth: GroundTruth) -> None:
        self.truth, self.images = truth, truth.listed_images
        self.losses: list[str] = []
        """Sentences that a writer adds."""
        self.shapes = truth.shapes_of(self.images).tolist()
        self.file_names = names_or_ids(truth, self.images)
        listed = as_ids(list(truth.class_names or ()), "classes")
        listed, labeled = common_spelling([listed, truth.classes], "classes")
        self.classes = np.union1d(listed, labeled)
        if is_text(listed):  # a list of names has an order, which a model's numbers may follow
            self.classes = np.concatenate([listed, np.setdiff1d(labeled, listed)])
        self.names = list(names_of(self.classes, truth.class_names or {}).values())
        self.image_of = find_ids(truth.image_ids, self.images, "images")
        self.class_of = find_ids(truth.classes, self.classes, "classes")

    @cached_property
    def has_regions(self) -> bool:
        """Whether there are masks or outlines that are more than their boxes."""
        outlines = self.truth.outlines
        if outlines is None:
            return self.truth.masks is not None
        corners = outlines.quadrilaterals()
        return corners is None or not self._are_boxes(corners)

    @cached_property
    def has_turned_boxes(self) -> bool:
        return self.truth.polygons is not None and not self._are_boxes(self.truth.polygons)

    def _are_boxes(self, corners: Array) -> bool:
        upright = self.truth.xyxy[:, UPRIGHT].reshape(-1, 4, 2)
        return corners.shape == upright.shape and np.allclose(corners, upright, rtol=1e-12, atol=0)

    def by_image(self) -> list[Array]:
        order = np.argsort(self.image_of, kind="stable")
        cuts = np.searchsorted(self.image_of[order], range(1, len(self.images)))
        return np.split(order, cuts)[: len(self.images)]

    def label_paths(self) -> list[str]:
        """For a file for each image, without a suffix: its stem, with its folders if stems
        repeat."""
        paths = [UNSAFE.sub("_", stem_of(name)) or "_" for name in self.file_names]
        if len({path.casefold() for path in paths}) < len(paths):
            folders = (name.replace("\\", "/").split("/")[:-1] for name in self.file_names)
            paths = [
                "/".join([*(UNSAFE.sub("_", part) for part in parts if part.strip(".")), stem])
                for parts, stem in zip(folders, paths, strict=True)
            ]
        self.refuse_repeats([path.casefold() for path in paths], "would share one file")
        return paths

    def refuse_repeats(self, keys: list[str], problem: str) -> None:
        """Of one key for each image."""
        seen: dict[str, int] = {}
        for image, key in enumerate(keys):
            if (first := seen.setdefault(key, image)) != image:
                names = self.file_names[first], self.file_names[image]
                raise InputError(f"two images, {names[0]!r} and {names[1]!r}, {problem}")

    def distinct_names(self) -> list[str]:
        """For formats that know a class only by its name."""
        has_objects = np.bincount(self.class_of, minlength=len(self.names)) > 0
        counts = Counter(
            name for name, is_used in zip(self.names, has_objects, strict=True) if is_used
        )
        if max(counts.values(), default=0) > 1:
            self.losses.append("Classes that share a name have their id added to it.")
        return [
            f"{name} ({key})" if counts[name] > 1 else name
            for key, name in zip(self.classes.tolist(), self.names, strict=True)
        ]


FEATURES: dict[str, Callable[[Dataset], object]] = {
    "crowds": lambda data: data.truth.crowd.any(),
    "regions for every class": lambda data: np.any(data.truth.any_class),
    "difficult marks": lambda data: data.truth.ignore.any(),
    "masks": lambda data: data.has_regions,
    "keypoints": lambda data: data.truth.keypoints is not None,
    "oriented boxes": lambda data: data.has_turned_boxes,
    "areas": lambda data: (
        data.truth.areas is not None
        and not np.allclose(data.truth.areas, box_areas(data.truth.xywh))
    ),
    "class ids": lambda data: (
        not is_text(data.classes) and data.classes.tolist() != list(range(len(data.classes)))
    ),
    "classes without objects": lambda data: len(np.unique(data.class_of)) < len(data.classes),
    "lists of absent classes": lambda data: data.truth.absent_classes is not None,
    "ids and further fields of COCO's records": lambda data: data.truth.extras is not None,
}
"""What a format may be unable to hold, and whether a data set has it."""
