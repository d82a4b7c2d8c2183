"""A dict by class id that also answers to the classes' names."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeVar

from detkit.tables.ids import Id

Value = TypeVar("Value")


class ByClass(dict[Id, Value]):
    """Its keys are the ids. A name that several classes share finds none."""

    def __init__(self, by_id: Mapping[Id, Value], names: Mapping[Id, str]) -> None:
        super().__init__(by_id)
        uses = Counter(names.values())
        self._ids: dict[Id, Id] = {name: key for key, name in names.items() if uses[name] == 1}

    def __missing__(self, name: Id) -> Value:
        return self[self._ids[name]]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self._ids

    def get(self, key: Id, default: Any = None) -> Any:
        return self[key] if key in self else default
