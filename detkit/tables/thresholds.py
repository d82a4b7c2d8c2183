"""Score thresholds by class, and the way from a data set's classes to a model's."""

from collections.abc import Mapping, Sequence

from detkit._core.errors import InputError, a_few
from detkit.tables.ids import Id, plain_id


class ClassThresholds(dict[Id, float | None]):
    """A dict from class id to score threshold, where None leaves a class out.

    `postprocess` and `Result.counts` take it as it is.

    Attributes:
        overall: The threshold of any class that is not listed, or None.
        class_names: The name of each class, by class id.
    """

    def __init__(
        self,
        thresholds: Mapping[Id, float | None],
        overall: float | None = None,
        class_names: Mapping[Id, str] | None = None,
    ) -> None:
        super().__init__(thresholds)
        self.overall, self.class_names = overall, dict(class_names or {})

    def in_order_of(self, classes: Sequence[Id]) -> list[float | None]:
        """Text is a class's name, if there is one such, and else its id."""
        by_id = {plain_id(key): key for key in self}
        by_name: dict[Id, Id] = {name: key for key, name in self.class_names.items()}
        keys = [by_name.get(each, by_id.get(plain_id(each))) for each in classes]
        unused = self.keys() - keys
        if strays := [
            key for key in self if key in unused and self[key] not in (None, self.overall)
        ]:
            names = [self.class_names.get(key, key) for key in strays]
            raise InputError(f"class {a_few(names)} has a threshold, but is not among the model's")
        return [self.overall if key is None else self[key] for key in keys]
