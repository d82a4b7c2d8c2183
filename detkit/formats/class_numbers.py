"""What the numbers of detected classes stand for."""

import numpy as np

from detkit._core.arrays import Array, as_texts, is_text
from detkit._core.errors import InputError, option
from detkit.formats.annotations import Annotations
from detkit.tables import GroundTruth
from detkit.tables.ids import ClassNames, as_class_names
from detkit.tables.image_names import stem_of


def results_offset(
    record: Annotations, classes: Array, names: ClassNames | None, truth: GroundTruth | None
) -> int | None:
    """For COCO results that are to be looked up in a list of names, which starts at 0.

    Ultralytics' predictions.json numbers classes from 0 or from 1, by release.
    """
    is_listed = truth is not None and truth.origin.options.get("first_class") == 0
    if is_text(classes) or not len(classes) or classes.min() <= 0 or not (names or is_listed):
        return None
    listed = as_class_names(names or (truth and truth.class_names) or None, classes[:0])
    if listed and min(map(int, listed)) != 0:
        return None
    assert listed or truth is not None
    count = len(listed) if listed else int(truth.classes.max(initial=0)) + 1  # type: ignore[union-attr]
    if classes.max() == count:
        return -1
    has_files = any(name != stem_of(name) for name in (record.file_names or ())[:1])
    is_ultralytics = has_files or (record.image_ids is not None and is_text(record.image_ids))
    could_be_coco = count == 80 and classes.max() <= 90
    if (classes.max() < count or could_be_coco) and (is_ultralytics or not names):
        other = (
            f", or {option('class_map', 'coco91')} if they are COCO's ids" if count == 80 else ""
        )
        raise InputError(
            f"the classes run from {classes.min()} to {classes.max()}, which does not show whether "
            f"the first of the {count} is 0 or 1. Pass {option('class_offset', 0)} if it is 0, or "
            f"{option('class_offset', -1)} if it is 1{other}"
        )
    return None


def digits_as_names(classes: Array, truth: GroundTruth) -> Array:
    """Classes may be called "1" and "2", and a text file cannot tell those from ids."""
    names = truth.class_names or {}
    if is_text(classes) or not names or all(str(key) == name for key, name in names.items()):
        return classes
    seen, codes = np.unique(classes, return_inverse=True)
    if not {str(each) for each in seen.tolist()} <= set(names.values()):
        return classes
    if all(names.get(each) == str(each) for each in seen.tolist()):
        return classes
    if set(seen.tolist()) <= names.keys():
        raise InputError(
            "its classes could be the ground truth's ids, or its names, which are digits too. For "
            f"ids, pass {option('class_offset', 0)}; for names, list the model's classes in "
            f"{option('names', flag='detection-names')}"
        )
    return as_texts(seen.tolist())[codes]
