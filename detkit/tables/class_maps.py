"""From a model's class numbers to a data set's."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from detkit._core.arrays import Array, as_ids, is_text
from detkit._core.errors import InputError, a_few, check_choice, option
from detkit.tables.class_names import clean_name
from detkit.tables.ids import ClassNames, Id, as_class_names, common_spelling, find_ids, plain_id

ClassMap: TypeAlias = str | Mapping[Any, Id] | Sequence[Id]

# COCO numbers its 80 classes from 1 to 90: ten were planned and never labeled.
_UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
_COCO_IDS = [number for number in range(1, 91) if number not in _UNUSED_COCO_IDS]
NAMED_MAPS = {
    "coco80": dict(enumerate(_COCO_IDS)),
    "coco91": {key: index for index, key in enumerate(_COCO_IDS)},
}


def as_table(class_map: ClassMap) -> Mapping[Any, Id]:
    if isinstance(class_map, str):
        check_choice("class_map", class_map, NAMED_MAPS)
        return NAMED_MAPS[class_map]
    if not np.iterable(class_map):
        raise InputError(f"class_map must be a map's name, a mapping or a list; got {class_map!r}")
    return class_map if isinstance(class_map, Mapping) else dict(enumerate(class_map))


def check_fits(class_map: ClassMap | None, own: range | None, offset: int = 0) -> None:
    """A model with COCO's 91 ids would pass under "coco80", until it found a late class."""
    if isinstance(class_map, str) and class_map == "coco80" and own and own[-1] + offset >= 80:
        raise InputError(
            f"{option('class_map', 'coco80')} is for a model with classes 0 to 79, and this has "
            "others"
        )


def relabel(
    classes: Array, own: range | None, class_map: ClassMap | None, class_names: ClassNames | None
) -> tuple[Array, dict[Id, str] | None]:
    """A model's classes after `class_map`, and their names. `own` is all that it has, if known."""
    check_fits(class_map, own)
    names = as_class_names(class_names, classes)
    if own is None and isinstance(class_map, str):
        own = range(max(as_table(class_map)) + 1)
    if names and own:
        is_short = not isinstance(class_names, Mapping) and len(names) < own.stop
        if is_short or not all(key in range(own.stop) for key in names):
            raise InputError(
                f"class_names must name the model's classes, {own[0]} to {own[-1]}, before any "
                f"class_map; it runs from {next(iter(names))!r} to {list(names)[-1]!r}"
            )
    if class_map is None:
        return classes, names
    table = as_table(class_map)
    if is_by_name(table):
        if not names:
            raise InputError("a class_map from names needs the model's class_names")
        return rename(classes, names, table)
    mapped = renumber(classes, None, table)
    if not names or is_text(mapped):
        return mapped, None
    merged: dict[Id, list[str]] = {}
    for old, new in table.items():
        if (name := names.get(plain_id(old))) is not None:
            merged.setdefault(plain_id(new), []).append(name)
    return mapped, {key: "/".join(dict.fromkeys(parts)) for key, parts in merged.items()}


def renumber(classes: Array, offset: int | None, class_map: ClassMap | None) -> Array:
    """Add `offset` to the classes, then look them up in `class_map`."""
    if offset:
        classes, shift = common_spelling([classes, as_ids([offset], "class_offset")], "classes")
        if is_text(classes):
            raise InputError("class_offset needs classes that are numbers, not names")
        classes = classes + shift
    if class_map is None:
        return classes
    table = as_table(class_map)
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
