"""The photos behind a data set."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, blaming
from detkit.formats.sidecars.sizes import ORIENTATION, photos_in
from detkit.formats.sources import entry_of
from detkit.tables.ids import Id, plain_id
from detkit.tables.image_names import find_names, image_keys, stem_of


def images_in(folder: Path) -> list[Path]:
    with blaming(folder):
        return [each.on_disk for each in photos_in(entry_of(folder).files())]


def images_below(folder: Path) -> list[Path]:
    with blaming(folder):
        if not folder.is_dir():
            raise InputError("no such folder")
        return [each.on_disk for each in photos_in(entry_of(folder).walk())]


def photos_by_image(paths: Sequence[Path]) -> dict[Id, Path]:
    """These images and those below these folders, by stem, or by path if stems repeat."""
    files: dict[Path, Path] = {}
    for path in paths:
        listed = images_below(path) if path.is_dir() else [path]
        if not listed or not path.exists():
            raise InputError(f"{path}: {'no such file' if listed else 'the folder has no images'}")
        files |= {each.absolute(): each for each in listed}
    keys = image_keys(relative_names(list(files)))
    numbers = list(map(plain_id, keys))
    are_numbers = all(isinstance(each, int) for each in numbers) and len(set(numbers)) == len(keys)
    return dict(zip(numbers if are_numbers else keys, files.values(), strict=True))


def relative_names(files: Sequence[Path]) -> list[str]:
    """From the deepest folder that holds them all."""
    if not files:
        return []
    top = os.path.commonpath({each.parent.absolute() for each in files})
    return [each.absolute().relative_to(top).as_posix() for each in files]


def find_photos(source: Path | Sequence[Path], names: Mapping[Id, str]) -> dict[Id, Path]:
    """By image id, the one file that each name fits, among these files or below this folder."""
    found: dict[Id, Path] = {}
    if isinstance(source, Path):
        for key, name in names.items():
            is_inside = ".." not in Path(name).parts and not Path(name).anchor
            if is_inside and os.path.isfile(source / name):  # noqa: PTH113 - it takes any name
                found[key] = source / name
        if len(found) == len(names):
            return found
    files = images_below(source) if isinstance(source, Path) else source
    among = [each.as_posix() for each in files]
    for spelling in (str, _loosely):
        keys = [key for key in names if key not in found]
        places = find_names([spelling(names[key]) for key in keys], list(map(spelling, among)))
        found |= {key: files[place] for key, place in zip(keys, places, strict=True) if place >= 0}
    return _without_namesakes({key: found[key] for key in names if key in found}, names, files)


def _without_namesakes(
    found: dict[Id, Path], names: Mapping[Id, str], files: Sequence[Path]
) -> dict[Id, Path]:
    """cam2/7.jpg must not stand in for a missing cam1/7.jpg."""
    paths = {key: PurePosixPath(names[key].replace("\\", "/")) for key in found}
    folders, claims = {each.parent.name for each in files}, defaultdict(set)
    for key, file in found.items():
        claims[file].add(paths[key].parent)

    def fits(name: PurePosixPath, file: Path) -> bool:
        if len(claims[file]) > 1:
            parts = name.parent.parts
            return not parts or file.parent.parts[-len(parts) :] == parts
        return name.parent.name in ("", file.parent.name) or name.parent.name not in folders

    return {key: file for key, file in found.items() if fits(paths[key], file)}


def _loosely(name: str) -> str:
    """Without letter case, or the zeros before a number."""
    return str(plain_id(stem_of(name).casefold()))


def read_photo(path: Path, *, exif: bool = True, for_display: bool = True) -> Array:
    """`pixels_of` a file."""
    from PIL import Image

    try:
        with Image.open(path) as image:
            return pixels_of(image, exif=exif, for_display=for_display)
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"the photo cannot be read: {error}") from None


def pixels_of(image: Any, *, exif: bool = True, for_display: bool = True) -> Array:
    """A Pillow image in RGB, turned as it is displayed.

    More than 8 bits are spread over the whole range `for_display`. Otherwise 16 bits lose their
    lower 8, as in OpenCV, with which models are trained.
    """
    from PIL import Image, ImageOps

    image.load()  # which already turns a TIFF
    if exif and image.getexif().get(ORIENTATION, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip them to white
        if for_display:
            pixels = np.nan_to_num(np.asarray(image, float))
            image = Image.fromarray(np.interp(pixels, (pixels.min(), pixels.max()), (0, 255)))
        elif image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        else:
            raise InputError(
                "its pixels have 32 bits, and nothing says which is white: convert it to 8 bits"
            )
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
