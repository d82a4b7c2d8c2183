"""Put ground truth and detections on common numbers for images and classes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, a_few, counted
from detkit._core.threads import both
from detkit._kernels.grouping import group_rows
from detkit.geometry.ids import number_ids
from detkit.tables import Detections, GroundTruth
from detkit.tables.class_names import as_truth_classes, names_of
from detkit.tables.ids import Id, common_spelling
from detkit.tables.image_names import as_truth_ids

THREADS_FROM = 20_000  # detections


class Side(NamedTuple):
    """One table's rows, with the int32 index of their image and class."""

    images: Array
    classes: Array
    by_image: Array
    """The rows in order of image."""
    image_starts: Array


@dataclass(frozen=True, eq=False)
class Join:
    """Both tables, and the sorted images and classes that their sides index."""

    truth_table: GroundTruth
    found_table: Detections
    truth: Side
    found: Side
    images: Array
    classes: Array
    class_names: dict[Id, str]
    warnings: list[str]


def join(truth: GroundTruth, found: Detections) -> Join:
    (images, truth_images, found_images), (classes, truth_classes, found_classes, warnings) = both(
        lambda: _join_images(truth, found),
        lambda: _join_classes(truth, found),
        worthwhile=len(found) >= THREADS_FROM,
    )
    by_class, _ = group_rows(np.arange(len(truth), dtype=np.int32), truth_classes, len(classes))
    in_order = np.arange(len(found), dtype=np.int32)
    return Join(
        truth,
        found,
        Side(truth_images, truth_classes, *group_rows(by_class, truth_images, len(images))),
        Side(found_images, found_classes, *group_rows(in_order, found_images, len(images))),
        images,
        classes,
        names_of(classes, truth.class_names or found.class_names or {}),
        warnings,
    )


def _distinct(ids: Array) -> tuple[Array, Array]:
    """The distinct ids, and each row's index into them. The rest of the join needs only these."""
    codes, first_rows = number_ids(ids)
    return ids[first_rows], codes


def _recode(distinct: Array, codes: Array, everything: Array) -> Array:
    return np.searchsorted(everything, distinct).astype(np.int32).take(codes)


def _join_images(truth: GroundTruth, found: Detections) -> tuple[Array, Array, Array]:
    (labelled, truth_codes), (seen, found_codes) = map(
        _distinct, (truth.image_ids, found.image_ids)
    )
    seen = as_truth_ids(seen, truth)
    listed = labelled if truth.all_image_ids is None else truth.all_image_ids
    listed, labelled, seen = common_spelling([listed, labelled, seen], "image_ids")
    unknown = np.setdiff1d(seen, listed)
    if len(unknown) and (
        truth.all_image_ids is not None or (len(listed) and np.isin(seen, unknown).all())
    ):
        raise InputError(
            f"the detections have {counted(len(unknown), 'image')} that the ground truth lacks: "
            f"image_id {a_few(unknown.tolist())}, where it has {a_few(listed.tolist(), 3)}. "
            "Are they of the same data set? List images without objects in all_image_ids"
        )
    images = np.sort(np.concatenate([listed, unknown]))
    return images, _recode(labelled, truth_codes, images), _recode(seen, found_codes, images)


def _join_classes(truth: GroundTruth, found: Detections) -> tuple[Array, Array, Array, list[str]]:
    (labelled, truth_codes), (seen, found_codes) = map(_distinct, (truth.classes, found.classes))
    listed = np.array(list(truth.class_names)) if truth.class_names else labelled[:0]
    seen = as_truth_classes(seen, found.class_names, labelled, truth.class_names)
    listed, labelled, seen = common_spelling([listed, labelled, seen], "classes")

    known = np.union1d(listed, labelled)
    warnings = []
    if len(unknown := np.setdiff1d(seen, known)):
        warnings.append(
            f"The detections have {counted(len(unknown), 'class')} that the ground truth does not "
            f"list: {a_few(unknown.tolist())}. They are false positives, and left out of the means."
        )
    classes = np.union1d(known, unknown)
    truth_classes = _recode(labelled, truth_codes, classes)
    return classes, truth_classes, _recode(seen, found_codes, classes), warnings
