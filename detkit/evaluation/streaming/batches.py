"""One batch's tables, and their classes."""

from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_ids, is_text
from detkit._core.errors import InputError, a_few
from detkit.evaluation.join import AnyTable
from detkit.formats.format import DETECTIONS, TRUTH
from detkit.formats.in_memory.source import ImageDicts
from detkit.formats.in_memory.stacking import Stack
from detkit.tables import Detections, GroundTruth
from detkit.tables.class_names import UNLISTED, folded_name
from detkit.tables.ids import Id, are_names, plain_id
from detkit.tables.shapes import COLUMN_OF


class Tables(NamedTuple):
    truth: GroundTruth
    found: Detections
    has_unused_masks: bool


def tables_of_lists(
    targets: ImageDicts,
    outputs: ImageDicts,
    ids: Array | None,
    iou_type: str,
    is_iou_type_stated: bool,
    box_format: str,
) -> Tables:
    """Of two lists, with only the shapes that will be compared."""
    outputs = outputs.in_pixels(targets.shapes, targets.is_padded)
    sides = Stack(targets, TRUTH, box_format), Stack(outputs, DETECTIONS, box_format)

    def is_offered(key: str) -> bool:
        is_mentioned = not is_iou_type_stated and any(side.mentions(key) for side in sides)
        return is_mentioned and all(side.has(key) for side in sides)

    iou_type = "obb" if is_offered("polygons") else iou_type
    shapes = [COLUMN_OF[iou_type]] if iou_type in COLUMN_OF else []
    own_ids = np.arange(len(targets)) if ids is None else ids
    return Tables(
        sides[0].as_truth(own_ids, ids is not None, shapes),
        sides[1].as_detections(own_ids, shapes),
        not shapes and is_offered("masks") and all(side.mentions("masks") for side in sides),
    )


def check_same_names(earlier: dict[Id, str], names: dict[Id, str], side: str) -> None:
    """Batches are added up by class id, so an id must keep its meaning."""
    if names.items() <= earlier.items():
        return
    for key, name in names.items():
        if folded_name(earlier.get(key, name)) != folded_name(name):
            raise InputError(
                f"class {key!r} of the {side} is {name!r} here, but was {earlier[key]!r} before: "
                "number the classes alike in every batch and evaluator"
            )


def with_class_names(table: AnyTable, names: dict[Id, str]) -> AnyTable:
    """Under an evaluator's names, unless the table has others."""
    if table.class_names and not table.class_names.items() <= names.items():
        return table
    classes = with_listed_classes(table.classes, names)
    if isinstance(table, GroundTruth) and (
        unnamed := {
            key for key in set(classes.tolist()) - names.keys() if plain_id(key) not in names
        }
    ):
        raise InputError(
            f"the ground truth has class {a_few(sorted(unnamed))}, which class_names lacks. A list "
            "starts at class 0: for other numbers, give a mapping from class to name"
        )
    if are_names(classes):  # the join finds those that are listed
        return table
    return table.replace_unchecked(classes=classes, class_names=names)


def with_listed_classes(classes: Array, names: dict[Id, str]) -> Array:
    """With the id of each class that is a listed name. A batch may have listed only its own."""
    if not is_text(classes) or not names:
        return classes
    keys: dict[str, list[Id]] = {}
    for key, name in names.items():
        keys.setdefault(folded_name(name), []).append(key)
    distinct, codes = np.unique(classes, return_inverse=True)
    present = set(map(plain_id, distinct.tolist()))

    def listed_as(text: str) -> Id:
        if text in names:
            return text
        if plain_id(text) in names:
            return plain_id(text)
        fits = keys.get(folded_name(text.removesuffix(UNLISTED)), [])
        is_name = isinstance(plain_id(text), str)
        # A class that the batch has already told apart from this one stays apart.
        return fits[0] if is_name and len(fits) == 1 and fits[0] not in present else text

    listed: Array = as_ids(list(map(listed_as, distinct.tolist())), "classes")[codes]
    return listed
