"""Find classes by their names, since two sources rarely number them alike."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from detkit._core.arrays import Array, as_ids, is_text
from detkit._core.errors import InputError, option
from detkit.tables.ids import Id, are_names, find_ids, plain_id

Key = TypeVar("Key", bound=Id)
UNLISTED = " (unlisted)"


def clean_name(name: str) -> str:
    """One spelling for text that looks the same: composed accents, and single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def folded_name(name: str) -> str:
    """Also without letter case, and with full-width letters and the like as plain ones."""
    return clean_name(unicodedata.normalize("NFKC", name)).casefold()


def names_of(classes: Array, names: dict[Id, str]) -> dict[Id, str]:
    """A name for every class: its own id where there is no other."""
    labels = list(names.values())
    places = find_ids(classes, as_ids(list(names), "classes"), "classes")
    return {
        key: labels[place] if place >= 0 else str(key)
        for key, place in zip(classes.tolist(), places.tolist(), strict=True)
    }


def as_truth_classes(
    seen: Array,
    own_names: dict[Id, str] | None,
    labeled: Array,
    names: dict[Id, str] | None,
    is_whole: bool = True,
) -> Array:
    """The distinct detected classes `seen`, as the truth would have labeled them.

    A batch, which is not the whole data set, cannot show what its letter case means.
    """
    if not len(seen) or not (len(labeled) or names):
        return seen
    if own_names and are_names(seen) and own_names.keys().isdisjoint(seen.tolist()):
        own_names = None  # they name ids, and these classes are names already
    is_truth_declared, is_declared = bool(names), bool(own_names)
    if not names and are_names(labeled):
        names = {name: name for name in labeled.tolist()}
    if names and own_names and set(names.values()).isdisjoint(own_names.values()):
        names, own_names = (None if _are_only_ids(each) else each for each in (names, own_names))
    if not names:
        if are_names(seen):
            raise _only_one_side_has_names("detections", "ground truth", "names")
        return seen
    if not own_names:
        if is_text(seen) and not names.keys().isdisjoint(set(seen.tolist()) - set(names.values())):
            return seen  # ids that are text, as Open Images has
        if not is_text(seen) and all(isinstance(plain_id(key), str) for key in names):
            raise _only_one_side_has_names("ground truth", "detections", "detection-names")
        if not (are_names(seen) or (is_text(seen) and set(seen.tolist()) <= set(names.values()))):
            return seen
        own_names, is_declared = {name: name for name in seen.tolist()}, False
    if own_names == names and not (is_whole and not is_declared and _case_twins(names.values())):
        return seen

    spellings = [{clean_name(name) for name in each.values()} for each in (names, own_names)]
    twins = [_case_twins(each) for each in spellings]
    if is_whole:
        _refuse_stray_twins(twins, (is_truth_declared, is_declared))
    ignores_case = not any(twins) and (is_whole or is_truth_declared)

    def key_of(name: str) -> str:
        return folded_name(name) if ignores_case else clean_name(name)

    keys_by_name: dict[str, list[Id]] = {}
    for key, name in names.items():
        keys_by_name.setdefault(key_of(name), []).append(key)
    translated = []
    for key, name in names_of(seen, own_names).items():
        keys = keys_by_name.get(key_of(name), [])
        if len(keys) > 1 and 0 in keys and 0 not in labeled.tolist():
            keys = [each for each in keys if each != 0]  # Roboflow's parent of all classes
        if len(keys) > 1 and key not in keys:
            raise InputError(f"classes {keys} are all called {name!r}: use their ids")
        translated.append((key if key in keys else keys[0]) if keys else _unlisted(name))
    return as_ids(translated, "classes")


def _are_only_ids(names: dict[Id, str]) -> bool:
    """Categories without names go by their numbers."""
    return all(isinstance(key, int) and name == str(key) for key, name in names.items())


def _unlisted(name: str) -> str:
    """A name of digits must not be taken for the id of another class."""
    return name if isinstance(plain_id(name), str) else name + UNLISTED


def _case_twins(names: Iterable[str]) -> list[str]:
    """Two names that differ only in letter case, if there are such."""
    first: dict[str, str] = {}
    for name in sorted(set(map(clean_name, names))):
        if (other := first.setdefault(folded_name(name), name)) != name:
            return [other, name]
    return []


def refuse_case_twins(labeled: Collection[str], seen: Collection[str]) -> None:
    """For classes that were joined by their exact names, once all of them are known."""
    twins = [_case_twins(labeled), _case_twins(seen)]
    _refuse_stray_twins(twins, (False, False))
    if not any(twins) and (pair := _case_twins({*labeled, *seen})):
        raise InputError(
            f"the two sides spell {pair[0]!r} and {pair[1]!r} in different letter case: give the "
            "ground truth its class_names, and they are joined"
        )


def _refuse_stray_twins(twins: list[list[str]], is_declared: tuple[bool, bool]) -> None:
    """Case tells classes apart if a list of classes says so, or if both sides use it so."""
    if all(twins) or any(pair and listed for pair, listed in zip(twins, is_declared, strict=True)):
        return
    sides = ("ground truth has", "names"), ("detections have", "detection-names")
    for pair, (side, flag) in zip(twins, sides, strict=True):
        if pair:
            raise InputError(
                f"the {side} classes {pair[0]!r} and {pair[1]!r}, which differ only in letter "
                f"case, and the other side has no such pair. List the classes in "
                f"{option('names', flag=flag)}: one spelling to merge the two, or both to keep "
                "them apart"
            )


def _only_one_side_has_names(named: str, numbered: str, flag: str) -> InputError:
    return InputError(
        f"the classes of the {named} are names, but those of the {numbered} are numbers: give "
        f"class_names to the {numbered}, with {option('names', flag=flag)}"
    )


def distinct_names(names: Mapping[Key, str]) -> dict[Key, str]:
    """With its id after each name that several classes share."""
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else f"{name}_{key}" for key, name in names.items()}
