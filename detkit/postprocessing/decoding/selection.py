"""Which (row, class) pairs become candidates."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from detkit._core.advice import by_interface
from detkit._core.arrays import FLOAT32, INT64, Array, ArrayLike, as_fraction, as_ids
from detkit._core.errors import InputError, a_few
from detkit.tables.thresholds import ClassThresholds

ScoreThreshold: TypeAlias = float | Sequence[float | None] | Mapping[Any, float | None]


def _how_to_renumber() -> str:
    return "For a data set's classes, say which are the model's with " + by_interface(
        ".for_model(...)", "--names, --class-map or --class-offset (0 if they are the same)"
    )


class Selection(NamedTuple):
    score_threshold: float
    """The lowest of any class."""
    multi_label: bool
    classes: tuple[int, ...] | None
    by_class: tuple[tuple[int, float], ...] = ()
    others: float | None = None
    """The threshold of a class that `by_class` lacks; None if that is an error."""

    @classmethod
    def of(cls, threshold: Any, multi_label: bool, classes: ArrayLike | None) -> "Selection":
        if classes is not None:
            classes = _numbers(list(classes) if isinstance(classes, set) else classes, "classes")
        others = None
        if type(threshold) is not float:
            threshold, others = _with_others(threshold)
        if type(threshold) is float or not isinstance(threshold, Mapping):
            lowest = as_fraction(threshold, "score_threshold")
            return cls(lowest, bool(multi_label), classes, (), lowest)
        keys = _numbers(list(threshold), "score_threshold's keys", f". {_how_to_renumber()}")
        values = [_as_threshold(each) for each in threshold.values()]
        lowest = min([*values, 1.0, 1.0 if others is None else others])
        return cls(
            lowest, bool(multi_label), classes, tuple(zip(keys, values, strict=True)), others
        )

    @property
    def is_uniform(self) -> bool:
        return self.classes is None and not self.by_class and self.others is not None

    def thresholds(self, classes: Array) -> Array:
        """For each of these classes; infinite for those that are not wanted."""
        distinct, places = np.unique(classes, return_inverse=True)
        own = dict(self.by_class)
        values = {
            key: own.get(key, self.others)
            if self.classes is None or key in self.classes
            else np.inf
            for key in distinct.tolist()
        }
        if lacking := [key for key, value in values.items() if value is None]:
            raise InputError(
                f"score_threshold has none for class {a_few(lacking)}: give None to leave a "
                f"class out. {_how_to_renumber()}"
            )
        return np.array(list(values.values()), FLOAT32)[places]

    def check(self, classes: range) -> None:
        """Against the classes that the model has."""
        for name, named, advice in (
            ("classes", self.classes or (), ""),
            ("score_threshold", dict(self.by_class), f". {_how_to_renumber()}"),
        ):
            if unknown := [each for each in named if each not in classes]:
                raise InputError(
                    f"{name} has class {a_few(unknown)}, but the model's are {classes[0]} to "
                    f"{classes[-1]}{advice}"
                )


def _with_others(given: Any) -> tuple[Any, float | None]:
    """A number or a mapping, and the threshold of any class that the mapping lacks."""
    if not isinstance(given, ClassThresholds):
        return dict(enumerate(given)) if np.ndim(given) else given, None
    if given.overall is not None:
        return given.overall if set(given.values()) <= {given.overall} else given, given.overall
    # A class that the data never showed has no safe threshold. But without a class 0 the data may
    # be numbered otherwise than the model, so a gap is then an error, as in any mapping.
    return given, np.inf if 0 in given else None


def _as_threshold(value: float | None) -> float:
    return np.inf if value is None else as_fraction(value, "a score threshold")


def _numbers(classes: ArrayLike, name: str, advice: str = "") -> tuple[int, ...]:
    numbers = as_ids(classes, name)
    if numbers.dtype != INT64:
        raise InputError(f"{name} must be the model's class numbers, not names{advice}")
    return tuple(numbers.ravel().tolist())
