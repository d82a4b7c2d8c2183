"""The photos of a page: copied into it within a budget, or linked."""

import io
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote

from detkit._core.arrays import ArrayLike, Shape
from detkit._core.errors import InputError
from detkit._core.files import PathLike
from detkit._core.threads import thread_map
from detkit.formats.sidecars.photos import read_photo
from detkit.formats.sidecars.sizes import ORIENTATION, image_shape
from detkit.formats.sources import entry_of
from detkit.report.html import data_url
from detkit.report.pictures import as_rgb

Photos: TypeAlias = PathLike | Mapping[Any, ArrayLike]
"""A folder of the images, or their pixels by image id."""
BUDGET_MB = 20
LONGEST_SIDE = 1280  # of a copy: most data sets' photos stay whole, at 50 to 200 kB
QUALITY = 72
AT_ONCE = 16
BROWSERS_SHOW = ("JPEG", "MPO", "PNG", "WEBP", "BMP", "GIF")


class Photo(NamedTuple):
    url: str = ""
    shape: Shape = (0, 0)
    """Of the original."""
    fault: str = ""
    """Why there is no `url`."""


def copied(source: Path | ArrayLike) -> Photo:
    from PIL import Image

    try:
        pixels = read_photo(source) if isinstance(source, Path) else as_rgb(source)
    except InputError as error:
        return Photo(fault=str(error))
    picture = Image.fromarray(pixels)
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture.save(file := io.BytesIO(), "JPEG", quality=QUALITY)
    return Photo(data_url("image/jpeg", file.getvalue()), (pixels.shape[0], pixels.shape[1]))


def linked(source: Path, page: Path) -> Photo | None:
    """By a relative address, so that the page can move with its photos. None if a browser would
    not show it as it is read here."""
    from PIL import Image

    try:
        shape = image_shape(entry_of(source))
        with Image.open(source) as image:
            if image.format not in BROWSERS_SHOW or image.mode.startswith(("I", "F")):
                return None
            if image.format == "WEBP" and image.getexif().get(ORIENTATION, 1) != 1:
                return None  # Chromium does not turn it
    except (InputError, OSError, Image.DecompressionBombError) as error:
        return Photo(fault=str(error))
    url = source.resolve().as_uri()
    with suppress(ValueError):  # on Windows, no relative path leads to another drive
        relative = os.path.relpath(source.parent.resolve() / source.name, page.parent.resolve())
        url = "./" + quote(os.fsencode(Path(relative).as_posix()))
    return Photo(url, shape)


def gather(
    sources: Mapping[int, Path | ArrayLike], budget_mb: float, links_from: Path | None = None
) -> dict[int, Photo]:
    """Copies of the first sources, as many as the budget holds. With the path of a page, links to
    all that a browser can show, and copies of the rest."""
    photos = {
        key: link
        for key, source in sources.items()
        if links_from and isinstance(source, Path) and (link := linked(source, links_from))
    }
    rest, room = [key for key in sources if key not in photos], budget_mb * 1e6
    for start in range(0, len(rest), AT_ONCE):
        keys = rest[start : start + AT_ONCE]
        for key, photo in zip(
            keys, thread_map(lambda key: copied(sources[key]), keys), strict=True
        ):
            if (room := room - len(photo.url)) < 0:
                return photos
            photos[key] = photo
    return photos
