"""The sizes of images, from a CSV file or from the images' own headers."""

import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from detkit._core.arrays import Shape
from detkit._core.errors import InputError, blaming
from detkit.formats.csv_tables import read_csv
from detkit.tables.ids import Id, plain_id
from detkit.tables.image_names import IMAGE_SUFFIXES, stem_of

NAME_HEADINGS = ("filename", "file", "image", "imagename", "name", "stem", "path", "imageid", "id")
COLUMNS = {
    "image": NAME_HEADINGS,
    "id": ("imageid", "id"),
    "width": ("width", "w", "imagewidth"),
    "height": ("height", "h", "imageheight"),
}
QUARTER_TURNS = {5, 6, 7, 8}  # the EXIF orientations that swap width and height


Listing = dict[Id, list[Path | Shape]]


def read_image_sizes(source: Path, stems: Iterable[str]) -> list[Shape]:
    """The (height, width) of the image that each stem names, by its file name or its id."""
    with blaming(source):
        _, listings = _listings(source)
        return [_shape_in(listings, stem_of(stem)) for stem in stems]


def read_all_sizes(source: Path) -> dict[str, Shape]:
    """By the stem of every image there."""
    with blaming(source):
        names, listings = _listings(source)
        return {stem: _shape_in(listings, stem) for stem in map(stem_of, names)}


def _shape_in(listings: list[Listing], stem: str) -> Shape:
    key = plain_id(stem)
    entries = next((listing[key] for listing in listings if key in listing), None)
    if entries is None:
        raise InputError(f"there is no size for image {stem!r}{near_miss(stem, listings[0])}")
    sizes = {image_shape(each) if isinstance(each, Path) else each for each in entries}
    if len(sizes) > 1:
        raise InputError(f"image {stem!r} has several sizes: {sorted(sizes)}")
    return sizes.pop()


def near_miss(stem: str, known: Iterable[Id]) -> str:
    """For a message: a name that differs only in its letter case."""
    alike = [each for each in known if str(each).casefold() == stem.casefold()]
    return f" (there is {alike[0]!r}, in another letter case)" if alike else ""


def images_in(folder: Path) -> list[Path]:
    names = sorted(os.listdir(folder))  # noqa: PTH208 - paths take ten times as long to sort
    suffixes = tuple(IMAGE_SUFFIXES)
    return [
        folder / name
        for name in names
        if name.lower().endswith(suffixes) and not name.startswith(".")
    ]


def _listings(source: Path) -> tuple[list[str], list[Listing]]:
    """The images' names, and where to look one up."""
    if not source.is_dir():
        return _csv_listings(source)
    paths = images_in(source)
    names = [path.name for path in paths]
    return names, [_listing(zip(names, paths, strict=True))]


def _listing(entries: Iterable[tuple[str, Path | Shape]]) -> Listing:
    listing: Listing = {}
    for name, entry in entries:
        listing.setdefault(plain_id(stem_of(name)), []).append(entry)
    return listing


def _csv_listings(path: Path) -> tuple[list[str], list[Listing]]:
    table = read_csv(path, COLUMNS, optional=["id"])
    for column in ("height", "width"):
        for (line, _), text in zip(table.rows, table.texts(column), strict=True):
            # "1,080" and "1.080" would be read as a fraction, and "1,000" as 1.
            if not re.fullmatch(r"[1-9]\d{0,8}([.,]0{1,2})?", text):
                raise InputError(f"line {line}, {column}: {text!r} is not a plain whole number")
    heights, widths = (map(int, table.numbers(column)) for column in ("height", "width"))
    shapes = list(zip(heights, widths, strict=True))
    keys = [table.texts(column) for column in ("image", "id") if column in table.places]
    return keys[0], [_listing(zip(names, shapes, strict=True)) for names in keys]


def image_shape(path: Path) -> Shape:
    """As the image is displayed: cameras store a rotation beside the pixels."""
    from PIL import ExifTags, Image

    try:
        # Only the header is read, so Pillow's warning about huge images does not apply.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            # The base class's method: PNG's own would decode the whole image to look further.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
            width, height = image.size
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the size of {path.name}: {error}") from None
    return (width, height) if orientation in QUARTER_TURNS else (height, width)
