"""The photos behind a data set."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, blaming
from detkit.formats.sidecars.sizes import photos_in
from detkit.formats.sources import entry_of
from detkit.tables.ids import Id, plain_id
from detkit.tables.image_names import stem_of


def images_in(folder: Path) -> list[Path]:
    with blaming(folder):
        return [each.on_disk for each in photos_in(entry_of(folder).files())]


def find_photos(folder: Path, names: Mapping[Id, str]) -> dict[Id, Path]:
    """By image id, the files that have those names. None is looked for outside the folder."""
    by_stem = {plain_id(stem_of(path.name).casefold()): path for path in images_in(folder)}
    found = {}
    for key, name in names.items():
        stated = folder / name  # it may have folders of its own
        is_inside = ".." not in Path(name).parts and not Path(name).anchor
        if is_inside and os.path.isfile(stated):  # noqa: PTH113 - this one takes any name
            found[key] = stated
        elif path := by_stem.get(plain_id(stem_of(name).casefold())):
            found[key] = path
    return found


def read_photo(path: Path) -> Array:
    """RGB, turned as it is displayed."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith(("I", "F")):  # Pillow would clip 16 bits to white
                pixels = np.nan_to_num(np.asarray(upright, float))
                upright = Image.fromarray(np.interp(pixels, (pixels.min(), pixels.max()), (0, 255)))
            return np.asarray(upright.convert("RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"the photo cannot be read: {error}") from None
