"""Find classes by their names, since two sources rarely number them alike."""

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit.tables.ids import Id, are_names, find_ids, is_text


def names_of(classes: Array, names: dict[Id, str]) -> dict[Id, str]:
    """A name for every class: its own id where there is no other."""
    labels, places = list(names.values()), find_ids(classes, np.array(list(names)), "classes")
    return {
        key: labels[place] if place >= 0 else str(key)
        for key, place in zip(classes.tolist(), places.tolist(), strict=True)
    }


def as_truth_classes(
    seen: Array, own_names: dict[Id, str] | None, labelled: Array, names: dict[Id, str] | None
) -> Array:
    """The distinct detected classes `seen`, as the truth would have labelled them."""
    if not len(seen) or not (len(labelled) or names):
        return seen
    if not names and are_names(labelled):
        names = {name: name for name in labelled.tolist()}
    if not names:
        if are_names(seen):
            raise _only_one_side_has_names("detections", "ground truth")
        return seen
    if own_names is None:
        if not is_text(seen) and all(are_names(np.array([key])) for key in names):
            raise _only_one_side_has_names("ground truth", "detections")
        if not (are_names(seen) or (is_text(seen) and set(seen.tolist()) <= set(names.values()))):
            return seen
        own_names = {name: name for name in seen.tolist()}

    keys_by_name: dict[str, list[Id]] = {}
    for key, name in names.items():
        keys_by_name.setdefault(name, []).append(key)
    every_name = set(own_names.values())
    translated = []
    for key, name in names_of(seen, own_names).items():
        keys = keys_by_name.get(name, [])
        if key in keys or (not keys and key in names and names[key] not in every_name):
            translated.append(key)  # the same class, perhaps spelled another way
        elif len(keys) > 1:
            raise InputError(f"classes {keys} are all called {name!r}: use their ids")
        else:
            translated.append(keys[0] if keys else name)  # an unknown name gets the usual warning
    return np.array(translated)


def _only_one_side_has_names(named: str, numbered: str) -> InputError:
    return InputError(
        f"the classes of the {named} are names, but those of the {numbered} are numbers: give "
        f"class_names to the {numbered} (--names, --detection-names)"
    )
