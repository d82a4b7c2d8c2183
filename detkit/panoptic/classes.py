"""The classes of a panoptic data set: things and stuff."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self, TypeAlias

from detkit._core.arrays import as_count
from detkit._core.errors import InputError
from detkit.formats.label_maps.panoptic import Category

ClassIds: TypeAlias = Iterable[int] | Mapping[int, str]
"""Class ids, or their names by id."""


class Classes(NamedTuple):
    rows: dict[int, int]
    """Each id's place in the two lists. The ids rise."""
    names: list[str]
    is_thing: list[bool]

    @classmethod
    def of_categories(cls, categories: list[Category]) -> Self:
        ordered, rows = sorted(categories, key=lambda each: each.id), dict[int, int]()
        for row, each in enumerate(ordered):
            if rows.setdefault(each.id, row) != row:
                raise InputError(f"class {each.id} is listed twice among the things and stuff")
        names = [each.name or str(each.id) for each in ordered]
        return cls(rows, names, [bool(each.isthing) for each in ordered])

    @classmethod
    def of_ids(cls, things: ClassIds, stuff: ClassIds) -> Self:
        categories = []
        for name, ids in (("things", things), ("stuff", stuff)):
            if not isinstance(ids, Iterable):
                raise InputError(f"{name} must be class ids, such as range(80); got {ids!r}")
            for each in ids:
                key = as_count(each, f"each class id in {name}")
                label = str(ids[each]) if isinstance(ids, Mapping) else None
                categories.append(Category(key, name == "things", label))
        if not categories:
            raise InputError("arrays need the classes' ids: give things= and stuff=")
        return cls.of_categories(categories)
