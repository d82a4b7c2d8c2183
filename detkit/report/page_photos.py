"""Which photos the report shows, and the size of each image."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, ArrayLike, as_ids, as_number
from detkit._core.errors import InputError, a_few, counted, option
from detkit._core.files import check_output
from detkit.formats.sidecars.photos import find_photos
from detkit.report.photos import BUDGET_MB, Photo, Photos, gather
from detkit.tables import GroundTruth
from detkit.tables.ids import find_ids

UNKNOWN_SIDE = 1000  # pixels, for boxes in fractions of an image that has no photo


class PhotoOptions(NamedTuple):
    source: Photos | None = None
    link: bool = False
    budget_mb: float = BUDGET_MB

    def check(self) -> None:
        if as_number(self.budget_mb, "photo_budget") < 0:
            raise InputError(f"{option('photo_budget')} must be at least 0")
        if self.link and (self.source is None or isinstance(self.source, Mapping)):
            raise InputError(f"{option('link_photos')} needs {option('photos')}, a folder")


class PagePhotos(NamedTuple):
    urls: dict[int, str]
    shapes: Array
    """(image, 2): height and width; 0 where they are unknown."""
    scales: Array
    """(image, 2): what turns the tables' x and y into pixels."""
    note: str
    warnings: list[str]


def page_photos(
    truth: GroundTruth,
    image_ids: Array,
    names: Sequence[str],
    order: Array,
    options: PhotoOptions,
    page: Path,
) -> PagePhotos:
    """`order` lists the images' places, with those that most need a photo first."""
    sources = _sources(image_ids, names, options.source)
    check_output(page, [each for each in sources.values() if isinstance(each, Path)])
    ordered = {place: sources[place] for place in order.tolist() if place in sources}
    photos = gather(ordered, options.budget_mb, page if options.link else None)
    shapes = np.array(truth.shapes_of(image_ids)) * (not truth.is_normalized)
    faults = {place: _fault(photo, shapes[place]) for place, photo in photos.items()}
    urls = {place: photo.url for place, photo in photos.items() if not faults[place]}
    complaints = [f"{names[place]}: {fault}" for place, fault in faults.items() if fault]
    if options.source is not None and len(image_ids) and not urls:
        if not sources:
            raise InputError(f"the photos include none of the images: {a_few(names, 3)}")
        if complaints:
            raise InputError(complaints[0])
    for place in urls:
        shapes[place] = photos[place].shape
    scales = np.ones(shapes.shape, np.float32)
    if truth.is_normalized:
        shapes[shapes == 0] = UNKNOWN_SIDE
        scales[:] = shapes[:, ::-1]
    warnings = []
    if sources and (lacking := [name for at, name in enumerate(names) if at not in sources]):
        warnings.append(f"There is no photo of {counted(len(lacking), 'image')}: {a_few(lacking)}.")
    if complaints:
        warnings.append(f"Not shown: {counted(len(complaints), 'photo')}, as {complaints[0]}.")
    note = _note(len(urls), len(sources) - len(photos), bool(sources), options)
    return PagePhotos(urls, shapes, scales, note, warnings)


def _sources(
    image_ids: Array, names: Sequence[str], source: Photos | None
) -> Mapping[int, Path | ArrayLike]:
    """By place. Without a source, photos are never copied into a page that may be passed on."""
    if source is None:
        return {}
    if isinstance(source, Mapping):
        places = find_ids(as_ids(list(source), "photos"), image_ids, "image_ids").tolist()
        return {at: pixels for at, pixels in zip(places, source.values(), strict=True) if at >= 0}
    files = find_photos(Path(source), dict(enumerate(names)))
    return {int(place): path for place, path in files.items()}


def _fault(photo: Photo, stated: Array) -> str:
    if photo.fault or not stated.all() or photo.shape == tuple(stated):
        return photo.fault
    height, width = photo.shape
    return f"the photo is {width} x {height}, but its labels are for {stated[1]} x {stated[0]}"


def _note(shown: int, left_out: int, has_source: bool, options: PhotoOptions) -> str:
    if not has_source:
        return f"No photos were given ({option('photos')}), so the boxes are drawn alone."
    note = f"{counted(shown, 'photo')} {'linked' if options.link else 'copied into this page'}."
    if left_out:
        note += (
            f" {left_out:,} more would exceed {options.budget_mb:g} MB: raise "
            f"{option('photo_budget')}"
            + ("." if options.link else f", or use {option('link_photos')}.")
        )
    return note
