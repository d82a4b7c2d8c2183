"""Tell a data set's splits by their names, and choose one."""

import re
from collections.abc import Collection

from detkit._core.errors import InputError, a_few, option

ALL = "all"
_KINDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",
    "minival": "minival",
}


def split_in(name: str) -> str | None:
    """The split that a name speaks of, as `val2017` and `obj_valid_data` do of "val"."""
    return next(filter(None, map(_KINDS.get, re.findall(r"[a-z]+", name.lower()))), None)


class Split:
    """The split that the user has named, if any, and those that were then chosen and left."""

    def __init__(self, wanted: str | None = None, in_turn: bool = False) -> None:
        self.in_turn = in_turn
        """Whether the caller will read all that are `present`: any may then come first, and ""
        names the images that are in none."""
        self.start_over(wanted)

    def start_over(self, wanted: str | None) -> None:
        self.wanted, self.is_all = wanted, (wanted or "").lower() == ALL
        self.present: list[str] = []
        self.chosen: list[str] = []
        self.others: list[str] = []

    def choose(self, present: Collection[str], default: str | None = None) -> list[str]:
        """Unless one is named: the `default`, the only one, or the one for validation."""
        is_first_choice, self.present = not self.present, self.present or list(present)
        if self.in_turn and not is_first_choice:  # a file of one split, with splits of its own
            return list(present)
        if self.in_turn and not self.wanted:
            self.chosen = [self.present[0] if self.wanted is None else ""]
        else:
            wanted = self.wanted or default
            self.chosen = list(present) if self.is_all else [_one_of(present, wanted)]
        self.others = [each or "unassigned" for each in present if each not in self.chosen]
        return self.chosen

    @property
    def description(self) -> str:
        left = f" (not {', '.join(self.others)})" if self.others else ""
        return f"split {' and '.join(self.chosen)}{left}" if any(self.chosen) else ""


def _one_of(present: Collection[str], wanted: str | None) -> str:
    advice = f"choose with {option('split')}, or read them together with {option('split', ALL)}"
    if wanted is None and len(present) == 1:
        return next(iter(present))
    if wanted is None and "" in present:
        raise InputError(
            f"some images are in no split, and others in {a_few(list(filter(None, present)))}: "
            f"{advice}"
        )
    name = (wanted or "val").lower()
    # Unasked, `val` is no better than `val2`: Ultralytics gives that name to the oldest run.
    fitting = [each for each in present if wanted and name == each.lower()]
    fitting = fitting or [each for each in present if _KINDS.get(name, name) == split_in(each)]
    if len(fitting) != 1:
        raise InputError(
            f"it has the splits {a_few(fitting or present, 10)}, and no single one is {name!r}: "
            f"{advice}"
        )
    return fitting[0]
