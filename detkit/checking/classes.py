"""Faults in class names, and the balance of a split."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from detkit._core.arrays import as_ids
from detkit._core.errors import counted
from detkit.checking.findings import Finding, SplitSummary
from detkit.checking.parts import Part
from detkit.formats.faults import Place
from detkit.geometry.boxes import SIZE_EDGES, SIZES
from detkit.tables.class_names import folded_name
from detkit.tables.ids import Id, find_ids

TYPO_LENGTHS = range(5, 64)  # shorter words that differ by a letter are other words: cat, cart
LEAST_AREAS = dict(zip(SIZES, (0, *SIZE_EDGES), strict=True))
CROWDING = {"0": 0, "1": 1, "2 to 5": 2, "6 to 20": 6, "21 to 100": 21, "over 100": 101}


def unlisted_classes(part: Part) -> Iterator[Finding]:
    if not (listed := part.record.class_names):
        return
    is_unlisted = find_ids(part.classes, as_ids(list(listed), "classes"), "classes") < 0
    for row in np.flatnonzero(is_unlisted[part.class_of]).tolist():
        key = part.classes[part.class_of[row]]
        yield part.at_row(row, "class", f"class {key} is not among the {len(listed)} listed")


def renumbered_classes(parts: Sequence[Part]) -> Iterator[Finding]:
    """A model learns the ids, so every split must mean the same by them."""
    names: dict[Id, tuple[str, str]] = {}
    keys: dict[str, tuple[Id, str]] = {}
    for part in parts:
        listed = part.record.class_names or {}
        for key, name in listed.items():
            first_name, named_in = names.get(key, (name, ""))
            first_key, listed_in = keys.get(name, (key, ""))
            if first_name != name:
                other = f"but {first_name!r} in {named_in}"
            elif key not in names and first_key != key:
                other = f"which is class {first_key} in {listed_in}"
            else:
                continue
            message = f"class {key} is {name!r} here, {other}"
            yield part.at(Place(), "class", message, class_name=name)
        split = part.split or "no split"
        names = {key: (name, split) for key, name in listed.items()} | names
        keys = {name: (key, split) for key, name in listed.items()} | keys


def spellings(parts: Sequence[Part]) -> Iterator[Finding]:
    """The rarer spelling is the fault. It is reported once, at its first object."""
    counts: Counter[str] = Counter()
    shared: dict[str, Finding] = {}  # one list of classes may serve every split
    for part in parts:
        counts.update(class_counts(part))
        for finding in _shared_names(part):
            first = shared.setdefault(finding.message, finding)
            shared[finding.message] = first if first is finding else first._replace(split=None)
    yield from shared.values()
    seen: dict[str, str] = {}
    shortened: dict[str, str] = {}
    for name, count in counts.most_common():
        key = _letters(name)
        alike = [key, key + "s", key.removesuffix("s")] if len(key) > 2 else [key]
        shorter, swapped = _typos(key) if count else ([], [])
        usual = next((seen[each] for each in (*alike, *shorter, *swapped) if each in seen), None)
        usual = usual or (shortened.get(key) if count else None)
        if usual is None:
            seen[key] = name
            shortened |= dict.fromkeys(shorter, name)
            continue
        message = (
            f"{name!r} ({counted(count, 'object')}) may be a spelling of {usual!r} "
            f"({counts[usual]:,})"
        )
        user = next((each for each in parts if name in each.class_names), None)
        if user is None:
            yield parts[0].at(Place(), "spelling", message, class_name=name)
        else:
            row = int((user.class_of == user.class_names.index(name)).argmax())
            yield user.at_row(row, "spelling", message)


def _shared_names(part: Part) -> Iterator[Finding]:
    keys: dict[str, object] = {}
    listed = part.record.class_names or {}
    for key, name in listed.items():
        is_parent = key == 0 and 0 not in part.classes.tolist()  # Roboflow's, of all classes
        if not is_parent and (first := keys.setdefault(name, key)) != key:
            message = f"classes {first} and {key} are both called {name!r}"
            yield part.at(Place(), "spelling", message, class_name=name)


def _letters(name: str) -> str:
    """Without case, accents, or what separates words. Numbers stay as they are."""
    bare = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", folded_name(name)))
    return re.sub(r"(?<=\D)[\s_.-]+|[\s_.-]+(?=\D|$)", "", bare) or name


def _typos(key: str) -> tuple[list[str], list[str]]:
    """With a letter left out, and with two swapped. A changed letter makes house of horse."""
    if len(key) not in TYPO_LENGTHS or not (key.isalpha() and key.isascii()):
        return [], []
    inner = range(1, len(key) - 1)
    shorter = [key[:at] + key[at + 1 :] for at in inner if len(key) - 1 in TYPO_LENGTHS]
    return shorter, [key[:at] + key[at + 1] + key[at] + key[at + 2 :] for at in inner]


def class_counts(part: Part) -> dict[str, int]:
    counts = dict.fromkeys((part.record.class_names or {}).values(), 0)
    for name, count in zip(part.class_names, np.bincount(part.class_of).tolist(), strict=True):
        counts[name] = counts.get(name, 0) + count
    return counts


def summarize(part: Part) -> SplitSummary:
    with np.errstate(all="ignore"):
        x1, y1, x2, y2 = part.boxes.T
        areas = ((x2 - x1) * (y2 - y1))[part.in_pixels & (x2 >= x1) & (y2 >= y1)]
    per_image = np.bincount(part.image_of, minlength=len(part.names))
    sizes, crowding = (
        dict(zip(bins, np.histogram(values, [*bins.values(), np.inf])[0].tolist(), strict=True))
        for values, bins in ((areas, LEAST_AREAS), (per_image, CROWDING))
    )
    objects = len(part.image_of)
    sizes["unknown"] = objects - sum(sizes.values())
    return SplitSummary(
        part.split,
        len(part.names),
        len(part.thumbnails),
        objects,
        class_counts(part),
        sizes,
        crowding,
    )
