"""For `check`: report the faulty records of a COCO file, so that the rest can be read."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit.formats.faults import Faults, Place
from detkit.formats.parsing.json_columns import Records
from detkit.tables.ids import common_spelling, find_ids


def screened(lists: dict[str, Records], faults: Faults) -> dict[str, Records]:
    """The same lists, without the records at which reading would stop."""
    lists = dict(lists)
    for name, screen in (("images", _images), ("categories", _categories)):
        if lists.get(name):
            lists[name] = screen(lists[name], faults)
    records = lists["annotations"]
    if "category_id" in records:  # otherwise they are no objects, as the reader will say
        lists["annotations"] = _annotations(records, lists.get("images"), faults)
    return lists


def _report(records: Records, faults: Faults, kind: str, problems: dict[int, str]) -> None:
    for row, problem in problems.items():
        faults.report(kind, Place(None, records.noun, int(records.places[row])), problem)


def _without(records: Records, faults: Faults, kind: str, problems: dict[int, str]) -> Records:
    _report(records, faults, kind, problems)
    return records.without(list(problems))


def _well_formed(
    records: Records, faults: Faults, needed: Iterable[str], optional: Iterable[str] = ()
) -> Records:
    problems: dict[int, str] = {}
    for keys, is_needed in ((optional, False), (needed, True)):
        for key in keys:
            problems |= records.problems(key, is_needed)
    return _without(records, faults, "malformed", problems)


def _where(is_odd: Array, values: Array, problem: str) -> dict[int, str]:
    rows = np.flatnonzero(is_odd)
    return dict(zip(rows.tolist(), map(problem.format, values[rows].tolist()), strict=True))


def _repeated_ids(records: Records) -> dict[int, str]:
    ids = records.ids("id")
    if (ids[1:] > ids[:-1]).all():
        return {}
    _, firsts, codes = np.unique(ids, return_index=True, return_inverse=True)
    return {
        row: f"the id {ids[row]} is also that of record {records.places[firsts[codes[row]]]}"
        for row in np.flatnonzero(firsts[codes] != np.arange(len(ids))).tolist()
    }


def _categories(records: Records, faults: Faults) -> Records:
    records = _well_formed(records, faults, ["id"])
    return _without(records, faults, "id", _repeated_ids(records))


def _images(records: Records, faults: Faults) -> Records:
    records = _well_formed(records, faults, ["id"], ["height", "width"])
    records = _without(records, faults, "id", _repeated_ids(records))
    sizes = np.column_stack([records.numbers(key, is_needed=False) for key in ("width", "height")])
    problem = "its width and height are {}, which is no size of an image"
    is_odd: Any = ~((sizes >= 0) & (sizes < 2**31)).all(axis=1)
    _report(records, faults, "size", _where(~is_odd & ~sizes.all(axis=1), sizes, problem))
    return _without(records, faults, "size", _where(is_odd, sizes, problem))


def _annotations(records: Records, images: Records | None, faults: Faults) -> Records:
    numbered = records.without(list(records.problems("id", is_needed=True)))
    _report(numbered, faults, "id", _repeated_ids(numbered))
    flags = "iscrowd", "ignore"
    records = _well_formed(records, faults, ["bbox", "category_id", "image_id"], ["area", *flags])

    areas = records.numbers("area", is_needed=False)
    problems = _where(~np.isfinite(areas), areas, "area: {} is not finite")
    for key in filter(records.__contains__, flags):
        values: Any = records.numbers(key, is_needed=False)
        problems |= _where((values != 0) & (values != 1), values, key + ": expected 0 or 1, got {}")
    records = _without(records, faults, "malformed", problems)
    if not images:
        return records
    seen, codes = records.coded_ids("image_id")
    seen, listed = common_spelling([seen, images.ids("id")], "image_id")
    is_stray = (find_ids(seen, listed, "image_id") < 0)[codes]
    problems = _where(is_stray, seen[codes], "its image_id {!r} is not in the list of images")
    return _without(records, faults, "no-image", problems)
