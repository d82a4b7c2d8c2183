"""From a model's class numbers to a data set's."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from detkit._core.arrays import Array, as_ids, is_text
from detkit._core.errors import InputError, a_few, check_choice, option
from detkit.tables.class_names import clean_name
from detkit.tables.ids import Id, common_spelling, find_ids, plain_id

ClassMap: TypeAlias = str | Mapping[Any, Id] | Sequence[Id]

# COCO numbers its 80 classes from 1 to 90: ten were planned and never labelled.
_UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
_COCO_IDS = [number for number in range(1, 91) if number not in _UNUSED_COCO_IDS]
NAMED_MAPS = {
    "coco80": dict(enumerate(_COCO_IDS)),
    "coco91": {key: index for index, key in enumerate(_COCO_IDS)},
}


def renumber(classes: Array, offset: int | None, class_map: ClassMap | None) -> Array:
    """Add `offset` to the classes, then look them up in `class_map`."""
    if offset:
        classes, shift = common_spelling([classes, as_ids([offset], "class_offset")], "classes")
        if is_text(classes):
            raise InputError("class_offset needs classes that are numbers, not names")
        classes = classes + shift
    if class_map is None:
        return classes
    if isinstance(class_map, str):
        check_choice("class_map", class_map, NAMED_MAPS)
        class_map = NAMED_MAPS[class_map]
    table = class_map if isinstance(class_map, Mapping) else dict(enumerate(class_map))
    places = find_ids(classes, as_ids(list(table), "class_map"), "classes")
    if (places < 0).any():
        raise InputError(
            f"{option('class_map')} has no entry for class "
            f"{a_few(np.unique(classes[places < 0]).tolist())}. If the classes are mapped "
            f"already, leave it out"
        )
    mapped: Array = as_ids(list(table.values()), "class_map")[places]
    return mapped


def is_by_name(class_map: ClassMap | None) -> TypeGuard[Mapping[str, Id]]:
    return isinstance(class_map, Mapping) and any(
        isinstance(plain_id(key), str) for key in class_map
    )


def rename(
    classes: Array, names: dict[Id, str] | None, new_names: Mapping[str, Id]
) -> tuple[Array, dict[Id, str] | None]:
    """The classes, and their names. Those that `new_names` leaves out keep theirs."""
    if not is_text(classes) and not names:
        raise InputError(f"{option('class_map')} has names, but the classes are numbers")
    table = {clean_name(str(old)): str(new) for old, new in new_names.items()}
    if is_text(classes):
        distinct, codes = np.unique(classes, return_inverse=True)
        own = [table.get(clean_name(name), name) for name in distinct.tolist()]
        return as_ids(own, "classes")[codes], None
    return classes, {key: table.get(clean_name(name), name) for key, name in (names or {}).items()}
