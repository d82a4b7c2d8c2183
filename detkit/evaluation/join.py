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
from detkit.tables.base import Table
from detkit.tables.ids import Id, common_spelling, find_ids, is_text, plain_id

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
        _names_of(classes, truth.class_names or found.class_names or {}),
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
    listed = labelled if truth.all_image_ids is None else truth.all_image_ids
    listed, labelled, seen = common_spelling([listed, labelled, seen], "image_ids")
    unknown = np.setdiff1d(seen, listed, assume_unique=True)
    if len(unknown) and (
        truth.all_image_ids is not None or (len(listed) and len(unknown) == len(seen))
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
    if _are_names(seen) and not _are_names(own := listed if len(listed) else labelled) and len(own):
        seen = _ids_from_names(seen, truth)
    elif _are_names(labelled) and not _are_names(seen) and len(seen):
        seen = _names_from_ids(seen, found)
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


def _are_names(classes: Array) -> bool:
    return is_text(classes) and any(isinstance(plain_id(name), str) for name in classes.tolist())


def _names_or_error(table: Table, which: str, other: str) -> dict[Id, str]:
    if not table.class_names:
        raise InputError(
            f"the classes of the {other} are names, but those of the {which} are numbers: give "
            f"class_names to the {which}"
        )
    return table.class_names


def _ids_from_names(names: Array, truth: GroundTruth) -> Array:
    ids_by_name: dict[str, list[Id]] = {}
    for key, name in _names_or_error(truth, "ground truth", "detections").items():
        ids_by_name.setdefault(name, []).append(key)
    for name in names.tolist():
        if len(ids_by_name.get(name, ())) > 1:
            raise InputError(f"classes {ids_by_name[name]} are all called {name!r}: use their ids")
    # A name that the truth lacks stands for itself, and gets the usual warning.
    return np.array([ids_by_name.get(name, [name])[0] for name in names.tolist()])


def _names_from_ids(ids: Array, found: Detections) -> Array:
    names = _names_of(ids, _names_or_error(found, "detections", "ground truth"))
    return np.array(list(names.values()))


def _names_of(classes: Array, names: dict[Id, str]) -> dict[Id, str]:
    """A name for every class: its own id where there is no other."""
    labels, places = list(names.values()), find_ids(classes, np.array(list(names)), "classes")
    return {
        key: labels[place] if place >= 0 else str(key)
        for key, place in zip(classes.tolist(), places.tolist(), strict=True)
    }
