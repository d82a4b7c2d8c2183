"""Check a data set's labels and photos."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from detkit._core.collector import paused_collector
from detkit._core.errors import InputError, blaming, check_choice, counted, option
from detkit._core.files import PathLike
from detkit.checking.boxes import box_findings, repeated_images
from detkit.checking.classes import renumbered_classes, spellings, summarize, unlisted_classes
from detkit.checking.findings import KINDS, LabelCheck
from detkit.checking.leaks import leaks
from detkit.checking.parts import Part, Source
from detkit.checking.photos import pair_photos, photo_findings
from detkit.checking.reading import Reading, read_splits
from detkit.checking.shapes import shape_findings
from detkit.formats.format import TRUTH, Request
from detkit.formats.registry import FORMATS, format_names
from detkit.formats.sidecars.names import as_names_option, files_of
from detkit.formats.sidecars.sizes import Sizes, photos_in
from detkit.formats.sources import Entry, entry_of, open_source
from detkit.geometry.boxes import BOX_FORMATS
from detkit.tables import GroundTruth
from detkit.tables.ids import ClassNames


def check(
    truth: PathLike | GroundTruth,
    *,
    photos: PathLike | None = None,
    split: str | None = None,
    format: str | None = None,
    names: PathLike | ClassNames | None = None,
    image_sizes: PathLike | None = None,
    box_format: str | None = None,
    class_field: str | None = None,
) -> LabelCheck:
    """List every fault in a data set's labels and photos. It needs no model.

    Args:
        truth: Anything that `read_truth` takes. Reading goes on past faults.
        photos: The folder of the images, if they are not where such data sets keep them.
        split: Check this split alone. By default all are checked, and compared for leaks.
        format: The name of the format, such as "coco", "yolo", "voc" or "csv". By default it is
            recognized.
        names: The names of the classes, as a file, a list from class 0, or a mapping. They name
            classes that are numbers, or list those that are names.
        image_sizes: A CSV file of the images' sizes, or a folder of the images, for labels that
            lack them.
        box_format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh" (center and
            size). By default the format's own.
        class_field: The column or attribute that holds the class, where several could.

    Returns:
        The findings, and each split's class balance, sizes and objects an image.

    Raises:
        InputError: If an option is wrong, or the path holds no labels in a known format.
    """
    if box_format is not None:
        check_choice("box_format", box_format, BOX_FORMATS)
    if format is not None:
        check_choice("format", format := format.lower(), format_names(TRUTH))
    given, sizes = as_names_option(names), None if image_sizes is None else Sizes.read(image_sizes)
    pool = _photos_below(photos) if photos is not None else sizes.inputs if sizes else []
    with ExitStack() as stack:  # an archive stays open for its photos
        stack.enter_context(paused_collector())
        if isinstance(truth, GroundTruth):
            reading = Reading(Source(), [Part.of_table(truth)], inputs=list(truth.origin.inputs))
        else:
            stack.enter_context(blaming(truth))
            root = stack.enter_context(open_source(truth))
            request = Request(root, TRUTH, is_format_stated=bool(format), box_format=box_format)
            request.class_field, request.names = class_field, given
            request.consulted = files_of(given)
            request.consulted += [] if image_sizes is None else [entry_of(image_sizes)]
            stated = FORMATS[format] if format else None
            reading = read_splits(Source(root, Path(truth).as_posix()), request, stated, split)
        if sizes and not sizes.inputs:
            for part in reading.parts:
                _add_sizes(part, sizes)
        return _examine(reading, pool)


def _photos_below(folder: PathLike) -> list[Entry]:
    with blaming(folder):
        if not (found := photos_in(entry_of(folder).walk())):
            raise InputError("this is no folder with images in it")
        return found


def _add_sizes(part: Part, sizes: Sizes) -> None:
    places = sizes.find(part.names)
    found = np.flatnonzero(places >= 0)
    part.shapes[found] = np.reshape(sizes.shapes(places[found].tolist()), (-1, 2))


def _examine(reading: Reading, photos: list[Entry]) -> LabelCheck:
    parts, findings = reading.parts, reading.findings
    findings += pair_photos(parts, photos, reading.is_whole)
    findings += photo_findings(parts)
    for part in parts:
        findings += [*shape_findings(part), *box_findings(part)]
        findings += [*unlisted_classes(part), *repeated_images(part)]
    findings += [*renumbered_classes(parts), *spellings(parts), *leaks(parts)]
    ranks = {kind: rank for rank, kind in enumerate(KINDS)}
    findings.sort(
        key=lambda each: (
            ranks[each.kind],
            each.file or "",
            each.line or each.record or each.object or 0,
        )
    )
    warnings = list(dict.fromkeys([*reading.warnings, *_limits(parts)]))
    summaries = list(map(summarize, parts))
    return LabelCheck(findings, summaries, reading.title, warnings, tuple(reading.inputs))


def _limits(parts: list[Part]) -> list[str]:
    """What could not be looked at, although the labels were read."""
    limits = []
    if bare := [part for part in parts if not part.photos and part.names]:
        which = (
            f" of {', '.join(part.split or 'no split' for part in bare)}"
            if len(bare) < len(parts)
            else ""
        )
        limits.append(
            f"No photos{which} were found, so they were not checked: give their folder with "
            f"{option('photos')}."
        )
    if count := sum(len(part.photos) - len(part.thumbnails) for part in parts):
        limits.append(
            f"Not compared for leaks, as damaged or too large: {counted(count, 'photo')}."
        )
    if count := sum(int((~part.is_sized).sum()) for part in parts):
        limits.append(
            f"Checked only in part, as their images' sizes are unknown: {counted(count, 'box')}."
        )
    return limits
