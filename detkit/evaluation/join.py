"""Put ground truth and detections on common numbers for images and classes."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from detkit._core.advice import by_interface
from detkit._core.arrays import Array, as_ids
from detkit._core.errors import InputError, a_few, counted
from detkit._core.threads import both
from detkit._kernels.grouping import group_rows, take
from detkit.geometry.ids import number_ids
from detkit.tables import Detections, GroundTruth
from detkit.tables.class_names import as_truth_classes, names_of
from detkit.tables.ids import Id, common_spelling
from detkit.tables.image_names import as_truth_ids

THREADS_FROM = 20_000  # detections
ONE_CLASS = "object"
AnyTable = TypeVar("AnyTable", GroundTruth, Detections)


class Side(NamedTuple):
    """One table's rows, with the int32 index of their image and class."""

    images: Array
    classes: Array
    by_image: Array
    """The rows in order of image."""
    image_starts: Array

    def only(self, rows: Array) -> "Side":
        """With the rows that a mask picks, under the numbers that they have now."""
        places = np.flatnonzero(rows.take(self.by_image))
        starts = np.searchsorted(places, self.image_starts).astype(np.int32)
        return self._replace(by_image=self.by_image.take(places), image_starts=starts)


class IdIndex(NamedTuple):
    """The sorted images and classes of an evaluation."""

    images: Array
    classes: Array
    listed: Array
    """The classes that the ground truth knows."""
    class_names: dict[Id, str]
    class_frequencies: dict[Id, str]

    @property
    def unlisted(self) -> list[Id]:
        unlisted: list[Id] = np.setdiff1d(self.classes, self.listed).tolist()
        return unlisted


@dataclass(frozen=True, eq=False)
class Join:
    """Both tables, and their sides, which index the sorted images and classes."""

    truth_table: GroundTruth
    found_table: Detections
    truth: Side
    found: Side
    images: Array
    classes: Array
    listed: Array

    @property
    def id_index(self) -> IdIndex:
        truth, found = self.truth_table, self.found_table
        names = names_of(self.classes, truth.class_names or found.class_names or {})
        return IdIndex(self.images, self.classes, self.listed, names, truth.class_frequencies or {})

    def only(self, wanted: Array) -> "Join":
        """Of the images that a mask picks. The classes stay as they are."""
        images, new_images = self.images[wanted], np.cumsum(wanted, dtype=np.int32) - 1
        objects, predictions = wanted[self.truth.images], wanted[self.found.images]
        truth, found = (
            (new_images[side.images[rows]], side.classes[rows])
            for side, rows in ((self.truth, objects), (self.found, predictions))
        )
        return Join(
            self.truth_table[objects].listing(images),
            self.found_table[predictions],
            *_sides(truth, found, len(images), len(self.classes)),
            images,
            self.classes,
            self.listed,
        )

    def with_detections(self, rows: Array) -> "Join":
        """Only those at these rising rows, numbered afresh."""
        images, classes = self.found.images.take(rows), self.found.classes.take(rows)
        by_image = group_rows(np.arange(len(rows), dtype=np.int32), images, len(self.images))
        found = Side(images, classes, *by_image)
        return replace(self, found_table=self.found_table[rows], found=found)

    def across_classes(self, truth_rows: Array, found_rows: Array | None = None) -> "Join":
        """For comparing the rows that the masks pick as if all were of one class."""
        sides = (
            self.truth.only(truth_rows),
            self.found if found_rows is None else self.found.only(found_rows),
        )
        truth, found = (side._replace(classes=np.zeros_like(side.classes)) for side in sides)
        return replace(self, truth=truth, found=found)

    def tables(self) -> tuple[GroundTruth, Detections]:
        """The tables, spelling their ids as they were joined."""
        truth, found = (
            {
                "image_ids": self.images[side.images],
                "classes": self.classes[side.classes],
                "class_names": None,
            }
            for side in (self.truth, self.found)
        )
        return self.truth_table.listing(self.images).replace_unchecked(
            **truth
        ), self.found_table.replace_unchecked(**found)


def join(
    truth: GroundTruth, found: Detections, class_agnostic: bool = False, is_whole: bool = True
) -> Join:
    """A batch that is not the whole data set may have no image in both tables."""
    if class_agnostic:
        truth, found = (
            _as_one_class(truth).replace_unchecked(class_frequencies=None),
            _as_one_class(found),
        )
    (images, truth_images, found_images), (classes, listed, truth_classes, found_classes) = both(
        lambda: _join_images(truth, found, is_whole),
        lambda: _join_classes(truth, found, is_whole),
        worthwhile=len(found) >= THREADS_FROM,
    )
    sides = _sides(
        (truth_images, truth_classes), (found_images, found_classes), len(images), len(classes)
    )
    return Join(truth, found, *sides, images, classes, listed)


def _sides(
    truth: tuple[Array, Array], found: tuple[Array, Array], image_count: int, class_count: int
) -> tuple[Side, Side]:
    """From each row's image and class. The truth's rows go by class within an image."""
    by_class, _ = group_rows(np.arange(len(truth[0]), dtype=np.int32), truth[1], class_count)
    in_order = np.arange(len(found[0]), dtype=np.int32)
    return (
        Side(*truth, *group_rows(by_class, truth[0], image_count)),
        Side(*found, *group_rows(in_order, found[0], image_count)),
    )


def _as_one_class(table: AnyTable) -> AnyTable:
    return table.replace_unchecked(
        classes=np.full(len(table), ONE_CLASS), class_names={ONE_CLASS: ONE_CLASS}
    )


def _distinct(ids: Array) -> tuple[Array, Array]:
    """The distinct ids, and each row's index into them. The rest of the join needs only these."""
    codes, first_rows = number_ids(ids)
    return ids[first_rows], codes


def _union(first: Array, second: Array) -> Array:
    """np.union1d, in a third of its time on a batch's few ids."""
    ids: Array = np.concatenate([first, second])
    ids.sort()
    is_new = np.ones(len(ids), bool)
    is_new[1:] = ids[1:] != ids[:-1]
    distinct: Array = ids[is_new]
    return distinct


def _recode(distinct: Array, codes: Array, everything: Array) -> Array:
    return take(np.searchsorted(everything, distinct).astype(np.int32), codes)


def _join_images(
    truth: GroundTruth, found: Detections, is_whole: bool
) -> tuple[Array, Array, Array]:
    (labeled, truth_codes), (seen, found_codes) = map(_distinct, (truth.image_ids, found.image_ids))
    listed = labeled if truth.all_image_ids is None else truth.all_image_ids
    listed, labeled, seen = common_spelling(
        [listed, labeled, as_truth_ids(seen, truth)], "image_ids"
    )
    images = _union(listed, seen)
    shares_none = is_whole and len(listed) and len(images) == len(listed) + len(seen)
    if len(images) > len(listed) and (truth.all_image_ids is not None or shares_none):
        unknown = np.setdiff1d(seen, listed)
        raise InputError(
            f"the detections have {counted(len(unknown), 'image')} that the ground truth lacks: "
            f"image_id {a_few(unknown.tolist())}, where it has {a_few(listed.tolist(), 3)}. "
            "Check that both are of one data set, and that the ground truth lists its images "
            "without objects" + by_interface(" in all_image_ids", "")
        )
    return images, _recode(labeled, truth_codes, images), _recode(seen, found_codes, images)


def _join_classes(
    truth: GroundTruth, found: Detections, is_whole: bool
) -> tuple[Array, Array, Array, Array]:
    (labeled, truth_codes), (seen, found_codes) = map(_distinct, (truth.classes, found.classes))
    listed = as_ids(list(truth.class_names or ()), "classes")
    seen = as_truth_classes(seen, found.class_names, labeled, truth.class_names, is_whole)
    listed, labeled, seen = common_spelling([listed, labeled, seen], "classes")

    known = _union(listed, labeled)
    classes = _union(known, seen)
    return (
        classes,
        known,
        _recode(labeled, truth_codes, classes),
        _recode(seen, found_codes, classes),
    )
