"""Images whose pixels are classes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, a_few, blaming, option
from detkit._core.files import PathLike, check_input
from detkit.formats.label_maps.color_tables import ColorTable, as_color_table
from detkit.formats.parsing.arrays import read_arrays

SUFFIXES = {".png", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".npy", ".jpg", ".jpeg"}
GRAY = 0x010101


class LabelMap(NamedTuple):
    labels: Array
    palette: list[int] | None = None
    """The color of each index, where the labels are a palette image's indices."""


def read_label_map(path: PathLike, colours: PathLike | ColorTable | None = None) -> Array:
    """Read an image or an array whose pixels are classes.

    Args:
        path: A palette image, a gray image or a NumPy file; with `colours`, a color image.
        colours: For color images, a file with each class's name and color, in the order of the
            classes.

    Returns:
        (height, width) classes: the palette indices, the values, or each color's place in
        `colours`.

    Raises:
        InputError: If the file cannot be read as a label map.
    """
    return load_label_map(Path(path), as_color_table(colours)).labels


def load_label_map(path: Path, table: ColorTable | None) -> LabelMap:
    with blaming(path):
        if path.suffix.lower() == ".npy":
            return LabelMap(next(iter(read_arrays(path).values()), np.empty(0)).squeeze())
        pixels, palette = decode_image(path)
        if palette is not None and table is None:
            return LabelMap(pixels, palette)
        if palette is not None:
            used = np.bincount(pixels.ravel(), minlength=1) > 0
            lookup = np.zeros(len(used), np.int32)
            lookup[used] = _classes_of(np.array(palette)[: len(used)][used], table)
            return LabelMap(lookup[pixels])
        if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
            pixels, alpha = pixels[..., :-1], pixels[..., -1]
            if np.ptp(alpha) and (pixels == pixels[0, 0]).all():
                raise InputError("the mask is in its alpha channel: save that as a gray image")
        if pixels.ndim == 2 or pixels.shape[2] < 3:
            return LabelMap(_from_gray(pixels.reshape(pixels.shape[:2]), table))
        if table is None and (pixels[..., :2] == pixels[..., 1:3]).all():
            return LabelMap(pixels[..., 0])  # gray, saved as color
        red, green, blue = (pixels[..., channel].astype(np.int32) for channel in range(3))
        return LabelMap(_classes_of(red << 16 | green << 8 | blue, table))


def _from_gray(pixels: Array, table: ColorTable | None) -> Array:
    """Its values are the classes, unless each is one of the table's grays."""
    if table is None or pixels.dtype != np.uint8:
        return pixels
    used = np.unique(pixels).astype(np.int32)
    if not np.isin(used * GRAY, table.colors).all():
        return pixels
    if used[-1] < len(table.names) and (_classes_of(used * GRAY, table) != used).any():
        raise InputError("its values could be classes or the table's grays: save it in color")
    return _classes_of(pixels.astype(np.int32) * GRAY, table)


def decode_image(path: Path) -> tuple[Array, list[int] | None]:
    """The pixels, and the palette if they are its indices."""
    from PIL import Image

    check_input(path)
    try:
        with Image.open(path) as image:
            if image.format in ("JPEG", "MPO"):
                raise InputError(
                    "JPEG smears labels into other values at every edge: save them as PNG"
                )
            if (pages := getattr(image, "n_frames", 1)) > 1:
                raise InputError(f"it has {pages} pages: save each alone, or all as one .npy array")
            colors = (
                bytes(image.getpalette() or ()).ljust(768, b"\0") if image.mode == "P" else None
            )
            palette = colors and [int.from_bytes(colors[at : at + 3]) for at in range(0, 768, 3)]
            pixels = (
                np.asarray(image.convert("L")) // 255 if image.mode == "1" else np.asarray(image)
            )
            return pixels, palette or None
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"it cannot be read as an image: {error}") from None


def _classes_of(colors: Array, table: ColorTable | None) -> Array:
    known = np.array([] if table is None else table.colors, np.int32)
    order = np.argsort(known)
    places = np.searchsorted(known[order], colors)
    if (unknown := np.append(known[order], -1)[places] != colors).any():
        strays = [f"#{each:06x}" for each in np.unique(colors[unknown]).tolist()]
        cause = (
            "Resizing with smoothing, or saving as JPEG, makes such colors"
            if len(strays) > 256
            else "Add them to the table of colors"
            if table
            else f"Give a table of the classes' colors with {option('colors')}"
        )
        raise InputError(f"it has colors that stand for no class: {a_few(strays)}. {cause}")
    classes: Array = order.astype(np.int32)[places]
    return classes


def files_by_stem(folder: Path, suffix: str = "") -> dict[str, str]:
    """File names, by their stem without `suffix`. With a suffix, other files are passed over."""
    with blaming(folder):
        files: dict[str, str] = {}
        for path in sorted(folder.iterdir()):
            is_map = path.suffix.lower() in SUFFIXES and not path.name.startswith(".")
            if is_map and path.stem.endswith(suffix):
                other = files.setdefault(path.stem.removesuffix(suffix), path.name)
                if other != path.name:
                    raise InputError(f"{other} and {path.name} have the same stem")
        if not files:
            raise InputError(
                "the folder has no label maps"
                + (f" whose stem ends in {suffix!r}" if suffix else "")
            )
        return files
