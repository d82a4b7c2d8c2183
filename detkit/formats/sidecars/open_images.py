"""Open Images' hierarchy of classes, and its labels of whole images."""

import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from detkit._core.arrays import Array, as_texts
from detkit._core.collector import paused_collector
from detkit._core.errors import InputError, a_few, blaming, counted, option
from detkit._core.files import PathLike
from detkit.formats.annotations import factorize
from detkit.formats.parsing.csv_tables import read_csv
from detkit.formats.parsing.json_documents import parse_json
from detkit.formats.sources import entry_of
from detkit.tables import GroundTruth
from detkit.tables.ids import Id, find_ids
from detkit.tables.image_names import places_by_name

COLUMNS = {"image": ("imageid",), "class": ("labelname",), "confidence": ("confidence",)}
MOST_UNBOXED = 0.25  # of the images with a present class; nearly all of those have boxes
DEEPEST = 50  # levels; Open Images has 5


class _Node(msgspec.Struct, rename="pascal"):
    """Its parts are not kinds of it, so `Part` means nothing here."""

    label_name: str
    subcategory: list["_Node"] = []


class Hierarchy(NamedTuple):
    ancestors: dict[str, list[str]]
    descendants: dict[str, list[str]]

    @classmethod
    def read(cls, path: PathLike) -> "Hierarchy":
        """A class may be in several places. As in the official code, each place counts alone."""
        with blaming(path):
            root = parse_json(entry_of(path).text().encode(), _Node)
            above: dict[str, set[str]] = defaultdict(set)
            pending: list[tuple[_Node, list[str]]] = [(each, []) for each in root.subcategory]
            while pending:
                node, line = pending.pop()
                if len(line) > DEEPEST:
                    raise InputError(f"the hierarchy has more than {DEEPEST} levels")
                above[node.label_name].update(each for each in line if each != node.label_name)
                pending += ((each, [*line, node.label_name]) for each in node.subcategory)
        below: dict[str, list[str]] = {name: [] for name in above}
        for name, ancestors in above.items():
            for ancestor in ancestors:
                below[ancestor].append(name)
        return cls({name: sorted(above[name]) for name in sorted(above)}, below)

    def check_has(self, classes: list[str]) -> None:
        if strays := [name for name in classes if name not in self.ancestors]:
            raise InputError(
                f"the hierarchy lacks {counted(len(strays), 'class')} of the labels: "
                f"{a_few(strays, 3)}. It has {a_few(list(self.ancestors), 3)}"
            )


def expanded(
    truth: GroundTruth, hierarchy_path: PathLike | None, labels_path: PathLike | None
) -> GroundTruth:
    if hierarchy_path is None and labels_path is None:
        return truth
    for name, given in (("hierarchy", hierarchy_path), ("image_labels", labels_path)):
        if not isinstance(given, str | os.PathLike | None):
            raise InputError(f"{name} must be the path of a file, not {type(given).__name__}")
    origin, hierarchy, warnings = truth.origin, None, list[str]()
    if hierarchy_path is not None:
        hierarchy, count = Hierarchy.read(hierarchy_path), len(truth)
        with blaming(hierarchy_path):
            truth = _with_ancestors(truth, hierarchy)
        truth = truth.replace_unchecked(verified_classes=truth.verified_classes or {})
        copies = f", with {len(truth) - count:,} boxes copied up the hierarchy"
        origin = origin._replace(description=origin.description + copies)
    if labels_path is not None:
        with paused_collector():
            truth, warnings = _with_image_labels(truth, labels_path, hierarchy)
    inputs = (Path(each) for each in (hierarchy_path, labels_path) if each is not None)
    return truth.replace_unchecked(
        origin=origin._replace(
            inputs=(*origin.inputs, *inputs), warnings=(*origin.warnings, *warnings)
        )
    )


def _with_ancestors(truth: GroundTruth, hierarchy: Hierarchy) -> GroundTruth:
    """Each object is followed by a copy for each class above its own."""
    names, codes = factorize(map(str, truth.classes.tolist()))
    hierarchy.check_has(names)
    lines = [[name, *hierarchy.ancestors[name]] for name in names]
    lengths = np.array(list(map(len, lines)), int)
    rows = np.arange(len(truth)).repeat(lengths[codes])
    steps = np.arange(len(rows)) - np.searchsorted(rows, rows)
    listed = as_texts([name for line in lines for name in line])
    classes = listed[(lengths.cumsum() - lengths)[codes[rows]] + steps]
    whole = truth[rows].replace_unchecked(classes=classes)
    _refuse_expanded(truth, whole[np.flatnonzero(steps)[:100]])
    return _listing_classes(whole, list(hierarchy.ancestors))


def _refuse_expanded(truth: GroundTruth, copies: GroundTruth) -> None:
    def keys(table: GroundTruth) -> set[tuple[object, ...]]:
        columns = table.image_ids, table.classes, *table.boxes.T
        return set(zip(*(each.tolist() for each in columns), strict=True))

    if len(copies) and keys(copies) <= keys(truth.for_images(copies.image_ids)):
        raise InputError(
            "the boxes already have a copy for each ancestor, and would get a second: leave out "
            f"{option('hierarchy')}, or give the files that were not expanded"
        )


def _with_image_labels(
    truth: GroundTruth, path: PathLike, hierarchy: Hierarchy | None
) -> tuple[GroundTruth, list[str]]:
    """A present class verifies those above it, and an absent one those below. Images that have only
    such labels join the ground truth."""
    with blaming(path):
        table = read_csv(entry_of(path), COLUMNS)
        images, classes = table.texts("image"), table.texts("class")
        confidences = table.numbers("confidence")
        if (is_odd := (confidences != 0) & (confidences != 1)).any():
            raise InputError(
                f"{table.where(int(is_odd.argmax()))}: the confidence is {confidences[is_odd][0]:g}"
                ". Give the human-verified labels, which have 0 or 1"
            )
        distinct = list(dict.fromkeys(classes))
        if hierarchy:
            hierarchy.check_has(distinct)
        elif len(truth) and set(map(str, truth.classes.tolist())).isdisjoint(distinct):
            raise InputError(
                f"it has none of the boxes' classes: {a_few(distinct, 3)}, where they have "
                f"{a_few(np.unique(truth.classes).tolist(), 3)}"
            )
        names, codes = factorize(images)
        boxed = len(truth.listed_images)
        truth, places = _with_images(truth, names)
    ids, warnings = truth.listed_images[places], []
    with_objects = np.unique(codes[confidences > 0])
    if (unboxed := np.count_nonzero(places[with_objects] >= boxed)) > MOST_UNBOXED * len(
        with_objects
    ):
        warnings.append(
            f"In {unboxed:,} of {len(with_objects):,} images with a class verified as present "
            "there is no box, so each detection of it there is wrong. Check that the boxes and "
            "the labels are of the same images."
        )
    implied = [
        {name: [name, *relatives.get(name, ())] for name in distinct}
        for relatives in ((hierarchy.descendants, hierarchy.ancestors) if hierarchy else ({}, {}))
    ]
    verified: list[list[Id]] = [[] for _ in names]
    for code, name, is_present in zip(
        codes.tolist(), classes, (confidences > 0).tolist(), strict=True
    ):
        verified[code] += implied[is_present][name]
    by_image = dict(zip(ids.tolist(), verified, strict=True))
    return _listing_classes(truth, distinct).replace_unchecked(verified_classes=by_image), warnings


def _with_images(truth: GroundTruth, names: list[str]) -> tuple[GroundTruth, Array]:
    """The truth, listing these images too, and the place of each among them."""
    listed, given = truth.listed_images, as_texts(names)
    places = find_ids(given, listed, "image_ids")
    if truth.image_names is not None and (lacking := np.flatnonzero(places < 0)).size:
        places[lacking] = places_by_name(given[lacking].tolist(), truth)
    is_new = places < 0
    if len(listed) and is_new.all():
        raise InputError(
            f"it has none of the ground truth's images: {a_few(names, 3)}, where that has "
            f"{a_few(listed.tolist(), 3)}"
        )
    if not is_new.any():
        return truth, places
    shape = (1, 1) if truth.is_normalized else None
    extra = GroundTruth(
        [], all_image_ids=given[is_new], image_names=given[is_new], image_shapes=shape
    )
    whole = GroundTruth.concatenate([truth, extra])
    places[is_new] = len(listed) + np.arange(is_new.sum())
    return whole, places


def _listing_classes(truth: GroundTruth, classes: list[str]) -> GroundTruth:
    if len(truth) and truth.classes.dtype.kind == "i":
        raise InputError("Open Images' files name their classes, but the boxes have numbers")
    every = [*np.unique(truth.classes).tolist(), *classes]
    return truth.replace_unchecked(
        class_names={key: key for key in every} | (truth.class_names or {})
    )
