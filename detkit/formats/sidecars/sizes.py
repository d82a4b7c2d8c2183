"""The sizes of images, from a CSV file or from the images' own headers."""

import posixpath
import re
import struct
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError, blaming
from detkit._core.files import PathLike
from detkit.formats.parsing.csv_tables import read_csv
from detkit.formats.sources import Entry, entry_of
from detkit.tables.ids import plain_id
from detkit.tables.image_names import IMAGE_SUFFIXES, find_names, stem_of

NAME_HEADINGS = ("filename", "file", "image", "imagename", "name", "stem", "path", "imageid", "id")
COLUMNS = {
    "image": NAME_HEADINGS,
    "id": ("imageid", "id"),
    "width": ("width", "w", "imagewidth"),
    "height": ("height", "h", "imageheight"),
}
ORIENTATION, TIFF_WIDTH, TIFF_HEIGHT = 274, 256, 257  # tags
QUARTER_TURNS = {5, 6, 7, 8}  # the EXIF orientations that swap width and height
ANY_SIZE = 2**62  # only the header of an image is read


class Sizes:
    """Images by name. Several entries may have one name, but then must have one size."""

    def __init__(
        self, names: Sequence[str], entries: Sequence[Entry | Shape], ids: Sequence[str] = ()
    ) -> None:
        by_stem: dict[str, list[int]] = {}
        for row, name in enumerate(names):
            by_stem.setdefault(f"{posixpath.dirname(name)}/{stem_of(name)}", []).append(row)
        self.names = [names[rows[0]] for rows in by_stem.values()]
        self._rows, self._entries, self._ids = list(by_stem.values()), entries, ids

    @classmethod
    def of_photos(cls, photos: Sequence[Entry]) -> "Sizes":
        folders = list({photo.path.rpartition("/")[0] or "/" for photo in photos})
        folder = Entry(photos[0].store, posixpath.commonpath(folders)) if photos else None
        return cls([photo.below(folder) for photo in photos] if folder else [], photos)

    @classmethod
    def read(cls, source: PathLike) -> "Sizes":
        with blaming(source):
            entry = entry_of(source)
            if not entry.is_folder():
                return cls._of_table(entry)
            files = photos_in(entry.files()) or photos_in(entry.walk())
            return cls.of_photos(files)

    @classmethod
    def _of_table(cls, file: Entry) -> "Sizes":
        table = read_csv(file, COLUMNS, optional=["id"])
        for column in ("height", "width"):
            for line, text in zip(table.lines, table.texts(column), strict=True):
                # "1,080" and "1.080" would be read as a fraction, and "1,000" as 1.
                if not re.fullmatch(r"[1-9]\d{0,8}([.,]0{1,2})?", text):
                    raise InputError(f"line {line}, {column}: {text!r} is not a plain whole number")
        heights, widths = (map(int, table.numbers(column)) for column in ("height", "width"))
        ids = table.texts("id") if "id" in table.places else ()
        return cls(table.texts("image"), list(zip(heights, widths, strict=True)), ids)

    @property
    def inputs(self) -> list[Entry]:
        return [each for each in self._entries if isinstance(each, Entry)]

    def photos_at(self, place: int) -> list[Entry]:
        return [each for row in self._rows[place] if isinstance(each := self._entries[row], Entry)]

    def find(self, names: Sequence[str]) -> Array:
        """Each name's place in `names`, or -1. A number fits however many zeros it starts with."""
        places = find_names(names, self.names)
        if (places < 0).any():
            keys = [
                (self._ids[rows[0]], place) for place, rows in enumerate(self._rows) if self._ids
            ]
            keys += [(stem_of(name), place) for place, name in enumerate(self.names)]
            by_id: dict[object, int] = {}
            for key, place in keys:
                by_id[plain_id(key)] = place if by_id.get(plain_id(key), place) == place else -1
            for row in np.flatnonzero(places < 0).tolist():
                places[row] = by_id.get(plain_id(stem_of(names[row])), -1)
        return places

    def shapes(self, places: Iterable[int]) -> list[Shape]:
        places = list(places)
        entries = {row: self._entries[row] for place in places for row in self._rows[place]}
        photos = [(row, each) for row, each in entries.items() if isinstance(each, Entry)]
        photos.sort(key=lambda each: each[1].store.position(each[1].path))
        with warnings.catch_warnings(action="ignore"):  # Pillow's, of metadata that is not needed
            known: dict[int, Any] = entries | {row: image_shape(photo) for row, photo in photos}
        for place in places:
            if len(rows := self._rows[place]) > 1 and len(own := {known[row] for row in rows}) > 1:
                raise InputError(f"image {self.names[place]!r} has several sizes: {sorted(own)}")
        return [known[self._rows[place][0]] for place in places]

    def near_miss(self, name: str) -> str:
        """For a message: a name that differs only in its letter case, or in its folder."""
        stem = stem_of(name)
        alike = [each for each in self.names if stem_of(each).casefold() == stem.casefold()]
        if not alike:
            return ""
        how = "folder" if stem_of(alike[0]) == stem else "letter case"
        return f" (there is {alike[0]!r}, in another {how})"


def read_image_sizes(source: Path, names: Sequence[str]) -> list[Shape]:
    """The (height, width) of each image, by its file name or its id."""
    sizes = Sizes.read(source)
    with blaming(source):
        if ((places := sizes.find(names)) < 0).any():
            name = names[int(places.argmin())]
            raise InputError(f"there is no size for image {name!r}{sizes.near_miss(name)}")
        return sizes.shapes(places.tolist())


def photos_in(files: Iterable[Entry]) -> list[Entry]:
    return [file for file in files if file.suffix in IMAGE_SUFFIXES]


def image_shape(photo: Entry, exif: bool = True) -> Shape:
    """As the image is displayed: cameras store a rotation beside the pixels."""
    from PIL import Image

    try:
        with photo.opened(ANY_SIZE) as (stream, _):
            image = _header_of(stream)
            # The base class's method: PNG's own would decode the whole image to look further.
            has_tags = image.format == "TIFF" or "exif" in image.info
            tags = Image.Image.getexif(image) if has_tags else {}
            is_tiff = image.format == "TIFF"  # whose size, in newer Pillows, is turned already
            width, height = (tags[TIFF_WIDTH], tags[TIFF_HEIGHT]) if is_tiff else image.size
            is_turned = exif and tags.get(ORIENTATION) in QUARTER_TURNS
            return (width, height) if is_turned else (height, width)
    except (OSError, ValueError, SyntaxError, LookupError, TypeError, struct.error) as error:
        raise InputError(f"cannot read the size of {photo.name}: {error}") from None


def _header_of(stream: IO[bytes]) -> Any:
    """`Image.open` would refuse a large aerial image, although no pixel is to be decoded."""
    from PIL import Image

    start = stream.read(16)
    for load_plugins in (Image.preinit, Image.init):
        load_plugins()
        for name in Image.ID:
            plugin, accepts = Image.OPEN[name]
            if accepts and accepts(start) is True:
                stream.seek(0)
                return plugin(stream, "")
    raise ValueError("it is no image that Pillow knows")
