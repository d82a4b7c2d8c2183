"""Detections or labels, read with no ground truth to say what their images are."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from detkit._core.errors import InputError, option
from detkit._core.files import PathLike
from detkit.formats.annotations import Annotations
from detkit.formats.format import DETECTIONS
from detkit.formats.read import read_detections, read_truth, reading
from detkit.formats.registry import format_names
from detkit.formats.sidecars.names import as_names_option, files_of
from detkit.formats.sidecars.sizes import Sizes
from detkit.formats.tabulation import to_truth
from detkit.geometry.ids import number_ids
from detkit.tables import Detections, GroundTruth
from detkit.tables.base import Table
from detkit.tables.origin import Origin

FLAG_FOR_SCORE = ("mot", "visdrone")  # their labels have 0 or 1 where results have the score
OF_LABELS = ("format", "names", "box_format", "swap_axes", "undo", "class_field", "iou_type")


class Unpaired(NamedTuple):
    found: Detections
    """Labels have a score of 1."""
    images: GroundTruth
    """Lists its images, with their file names and sizes where it has them."""
    has_scores: bool


def as_unpaired(source: Any, iou_type: str | None = None) -> Unpaired:
    """From a path, either table, or anything else that `read_detections` takes."""
    if isinstance(source, Unpaired):
        return source
    if isinstance(source, str | os.PathLike):
        return read_unpaired(source, iou_type=iou_type)
    if isinstance(source, GroundTruth):
        shared = (*Table.ROW_COLUMNS, "box_format", "class_names", "origin")
        fields = {name: value for name, value in vars(source).items() if name in shared}
        return Unpaired(Detections.unchecked(**fields, scores=np.ones(len(source))), source, False)
    found = source if isinstance(source, Detections) else read_detections(source)
    ids = found.image_ids[number_ids(found.image_ids)[1]]
    return Unpaired(found, GroundTruth([], all_image_ids=ids), True)


def read_unpaired(
    path: PathLike,
    image_sizes: PathLike | None = None,
    for_labels: Mapping[str, Any] = {},
    **options: Any,
) -> Unpaired:
    """As detections if it has scores, and else as labels.

    `options` are `read_detections`'s, and hold for labels too. `for_labels` are `read_truth`'s.
    """
    try:
        side = _read_results(path, image_sizes, options)
    except InputError as error:
        try:
            return _read_labels(path, image_sizes, for_labels, options)
        except InputError as other:
            if str(other) == str(error):
                raise
            stated = options.get("format")
            if stated and stated.lower() not in format_names(DETECTIONS):
                raise
            reasons = (str(each).removeprefix(f"{path}: ") for each in (error, other))
            raise InputError(
                "{}: it reads neither as detections ({}) nor as labels ({})".format(path, *reasons)
            ) from None
    if side.found.origin.format in FLAG_FOR_SCORE and np.isin(side.found.scores, (0, 1)).all():
        return _read_labels(path, image_sizes, for_labels, options)
    return side


def _read_labels(
    path: PathLike,
    image_sizes: PathLike | None,
    for_labels: Mapping[str, Any],
    options: dict[str, Any],
) -> Unpaired:
    own = {name: options[name] for name in OF_LABELS if name in options}
    side = as_unpaired(read_truth(path, image_sizes=image_sizes, **{**own, **for_labels}))
    if options.get("normalized"):
        raise InputError(f"{option('normalized', True)} is for detections")
    numbering: dict[str, Any] = {name: options.get(name) for name in ("class_offset", "class_map")}
    if any(value is not None for value in numbering.values()):
        return side._replace(found=read_detections(side.found, **numbering))
    return side


def _read_results(path: PathLike, image_sizes: PathLike | None, given: dict[str, Any]) -> Unpaired:
    """A table of detections holds no file names or sizes, so those are read first."""
    names, sizes = as_names_option(given.get("names")), image_sizes and Sizes.read(image_sizes)
    with reading(
        path,
        DETECTIONS,
        given.get("format"),
        given.get("box_format"),
        given.get("iou_type"),
        class_field=given.get("class_field"),
        names=names,
        consulted=files_of(names),
    ) as (record, _):
        listing = Annotations(
            [],
            [],
            [],
            normalized=bool(given.get("normalized")) or record.normalized,
            file_names=record.file_names,
            image_ids=record.image_ids,
            image_shapes=record.image_shapes,
        )
        images = to_truth(listing, Origin(), sizes=sizes or None)
    by = "name" if record.image_ids is None else "id"
    return Unpaired(read_detections(path, images, join_images=by, **given), images, True)
