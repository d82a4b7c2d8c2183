"""Faults in COCO's polygons, masks and keypoints, which reading leaves coded."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.ragged import Ragged
from detkit.checking.findings import Finding
from detkit.checking.parts import Part
from detkit.formats.coco import shapes
from detkit.formats.faults import Place
from detkit.formats.parsing.json_values import first_bytes
from detkit.geometry.rle import MAX_POLYGON_COORDINATE
from detkit.tables.shapes import Deferred, decoded

AT_ONCE = 16384  # rows, which bounds the memory of their decoded shapes
NULL = ord("n")


def shape_findings(part: Part) -> Iterator[Finding]:
    """Drops oriented boxes that cannot be decoded, so that the upright ones can be checked."""
    record = part.record
    if isinstance(record.outlines, Deferred):
        yield from _segmentations(part, *record.outlines.inputs)
    if isinstance(record.keypoints, Deferred):
        yield from _points(part, shapes.keypoints, *record.keypoints.inputs)
    if isinstance(coded := record.polygons, Deferred):
        try:
            record.polygons = decoded(coded)
        except InputError as error:
            record.polygons = None
            own = list(_points(part, shapes.polygons, *coded.inputs))
            yield from own or [part.at(Place(), "malformed", str(error))]


def _segmentations(part: Part, values: Ragged, numbers: Array) -> Iterator[Finding]:
    def outlines(rows: Array) -> None:
        points = shapes.outlines(_take(values, rows), numbers[rows]).coordinates.packed().values
        if not (np.abs(points) < MAX_POLYGON_COORDINATE).all():
            raise InputError("segmentation: a corner is not finite, or too far out")

    def mask_sizes(rows: Array) -> Array:
        return shapes.masks(_take(values, rows), numbers[rows], stated[rows]).shapes

    kinds, stated = first_bytes(values), part.shapes[part.image_of]
    is_drawn = kinds == shapes.LIST
    is_coded = shapes.is_filled(values) & ~is_drawn & (kinds != NULL)
    faults: list[Finding] = []
    _decode(part, outlines, np.flatnonzero(is_drawn), faults)
    for rows, sizes in _decode(part, mask_sizes, np.flatnonzero(is_coded), faults):
        differs = (sizes != stated[rows]).any(axis=1) & part.is_sized[rows]
        for row, (height, width) in zip(rows[differs].tolist(), sizes[differs], strict=True):
            image = f"{stated[row, 1]} x {stated[row, 0]}"
            yield part.at_row(row, "size", f"its mask is {width} x {height}, but its image {image}")
    yield from faults


def _points(
    part: Part, decode: Callable[[Ragged, Array], Array | None], values: Ragged, numbers: Array
) -> list[Finding]:
    """All objects must have as many points. The rarer count is the fault."""

    def count_points(rows: Array) -> int:
        points = decode(_take(values, rows), numbers[rows])
        return 0 if points is None else int(points.shape[1])

    faults: list[Finding] = []
    runs = _decode(part, count_points, np.flatnonzero(shapes.is_filled(values)), faults)
    counts: Counter[int] = Counter()
    for rows, count in runs:
        counts[count] += len(rows)
    usual = next((count for count, _ in counts.most_common() if count), 0)
    for rows, count in runs:
        if count not in (0, usual):
            message = f"its count of points is {count}, where the others' is {usual}"
            faults += [part.at_row(row, "malformed", message) for row in rows.tolist()]
    return faults


def _take(values: Ragged, rows: Array) -> Ragged:
    return Ragged(values.values, values.bounds[rows])


def _decode(
    part: Part, decode: Callable[[Array], Any], rows: Array, faults: list[Finding]
) -> list[tuple[Array, Any]]:
    """The runs of rows that can be decoded, with their results. A decoder stops at its first
    fault, so a run that fails is halved, down to the rows that are added to `faults`."""
    waiting = [rows[start : start + AT_ONCE] for start in range(0, len(rows), AT_ONCE)][::-1]
    sound = []
    while waiting:
        run = waiting.pop()
        try:
            sound.append((run, decode(run)))
        except InputError as error:
            if len(run) > 1:
                waiting += np.array_split(run, 2)[::-1]
            else:
                problem = re.sub(r"^record \d+[,:]? ", "", str(error))
                faults.append(part.at_row(int(run[0]), "malformed", problem))
    return sound
