"""Class and image ids: whole numbers, or text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_ids, check_column, is_text
from detkit._core.errors import InputError

Id: TypeAlias = int | str
ClassNames: TypeAlias = Mapping[int, str] | Mapping[str, str] | Mapping[Id, str] | Sequence[str]


def plain_id(value: Id) -> Id:
    """One spelling for an id: "000139", a file's stem, is the number 139."""
    if isinstance(value, str):
        digits = value.removeprefix("-")
        if digits.isascii() and digits.isdigit() and len(digits) <= 18:
            return int(value)
    return value


def are_names(ids: Array) -> bool:
    return is_text(ids) and any(isinstance(plain_id(text), str) for text in ids.tolist())


def id_column(values: ArrayLike, name: str, length: int) -> Array:
    """A column of ids that nobody else holds, from one id for each row or one for all."""
    ids = as_ids(values, name)
    return np.full(length, ids) if ids.ndim == 0 else check_column(ids, name, length).copy()


def common_spelling(columns: Iterable[Array], name: str) -> list[Array]:
    """The columns with one dtype, such that equal ids compare equal.

    Where all are text they are left as they are. Where numbers meet text, text made of digits
    counts as that number.
    """
    columns = list(columns)
    kinds = {is_text(column) for column in columns if len(column)}
    if len(kinds) <= 1:
        dtype = str if True in kinds else np.int64
        return [column if len(column) else np.empty(0, dtype) for column in columns]
    respelled = [respell(column, name) if is_text(column) else column for column in columns]
    if any(is_text(column) for column in respelled):
        return [column if is_text(column) else column.astype(str) for column in respelled]
    return respelled


def respell(column: Array, name: str) -> Array:
    """Text ids with `plain_id`'s spelling: numbers, if all of them are."""
    distinct, inverse = np.unique(column, return_inverse=True)
    spellings: dict[Id, str] = {}
    for text in distinct.tolist():
        if (other := spellings.setdefault(plain_id(text), text)) != text:
            raise InputError(
                f"{name} {other!r} and {text!r} are the same number, and other {name} are "
                "numbers. Give all of them as numbers, or all as text"
            )
    return as_ids(list(spellings), name)[inverse]


def find_ids(ids: Array, among: Array, name: str) -> Array:
    """The position of each id in `among`, which is unsorted and distinct; -1 if it is absent."""
    ids, among = common_spelling([ids, among], name)
    if not len(among):
        return np.full(len(ids), -1)
    if not is_text(among) and (span := int(among.max()) - int(among.min())) < 50 * len(ids):
        # A table of the whole range is ten times as fast as a search. Strays fall off either end.
        low, table = among.min(), np.full(span + 2, -1, np.int32)
        table[among - low] = np.arange(len(among))
        places: Array = table.take(np.minimum((ids - low).view(np.uint64), span + 1).view(np.int64))
        return places.astype(int)
    if len(ids) == len(among) and (ids == among).all():  # as when both came from one list
        return np.arange(len(ids))
    order = np.argsort(among)
    nearest = order[np.searchsorted(among, ids, sorter=order).clip(max=len(among) - 1)]
    return np.where(among[nearest] == ids, nearest, -1)


def as_class_names(names: ClassNames | None, classes: Array) -> dict[Id, str] | None:
    """Names by class, from such a mapping or from a list that starts at class 0."""
    if names is None:
        return None
    if isinstance(names, Mapping):
        keys = as_ids(list(names), "the keys of class_names")
        if not are_names(classes) or is_text(keys):
            return dict(zip(keys.tolist(), map(str, names.values()), strict=True))
        names = list(names.values())
    if isinstance(names, str | set) or not isinstance(names, Iterable):
        raise InputError(f"class_names must be a list or a mapping of names; got {names!r}")
    listed = [str(name) for name in names]
    if are_names(classes):
        return {name: name for name in listed}
    if listed and not is_text(classes) and (odd := (classes < 0) | (classes >= len(listed))).any():
        raise InputError(
            f"class_names lists classes 0 to {len(listed) - 1}, but there is a class "
            f"{classes[odd][0]}. For other numbers, give a mapping from class to name"
        )
    return dict(enumerate(listed))
