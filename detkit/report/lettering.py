"""Text as pixels, in any script that a font on this machine has."""

import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from detkit._core.arrays import Array
from detkit._core.text import printable

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

LONGEST_TEXT = 200  # characters; no picture is wide enough for more


def set_words(columns: Sequence[Sequence[str]], size: int) -> tuple[Array, Array]:
    """A strip of ink with each distinct word once, and (label, column, 2) of where they are."""
    distinct = list(dict.fromkeys(chain.from_iterable(columns)))
    strips = [_ink_of(word, size) for word in distinct]
    ends = np.array(list(accumulate((strip.shape[1] for strip in strips), initial=0)))
    number_of = {word: number for number, word in enumerate(distinct)}
    numbers = np.array([[number_of[word] for word in column] for column in columns])
    places = ends[numbers.T[..., None] + [0, 1]]
    return np.concatenate(strips, axis=1), np.ascontiguousarray(places)


@lru_cache(2048)  # rendering takes far longer than painting, and names and scores come back
def _ink_of(word: str, size: int) -> Array:
    """uint8 (height, width), with a margin. A character that no font has is spelled as its code."""
    from PIL import Image, ImageDraw

    text = printable(unicodedata.normalize("NFC", word[:LONGEST_TEXT]))
    text = "".join(char if _font_with(char) else ascii(char)[1:-1] for char in text)
    runs = [(_font(path, size), "".join(chars)) for path, chars in groupby(text, _font_with)]
    starts = list(accumulate((font.getlength(run) for font, run in runs), initial=size // 5))
    strip = Image.new("L", (round(starts[-1]) + size // 5, round(1.35 * size)))
    for (font, run), x in zip(runs, starts, strict=False):
        ImageDraw.Draw(strip).text((x, round(1.02 * size)), run, 255, font, anchor="ls")
    return np.array(strip)


@lru_cache(32)
def _font(path: str, size: int) -> "FreeTypeFont":
    from PIL import ImageFont

    return ImageFont.truetype(path, size)


@cache
def _font_with(char: str) -> str | None:
    """Matplotlib's DejaVu Sans if it has the character, so that pictures look alike everywhere."""
    import matplotlib

    usual = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
    if char.isascii() or ord(char) in _characters_of(usual):
        return usual
    return next((path for path in _system_fonts() if ord(char) in _characters_of(path)), None)


@cache
def _system_fonts() -> list[str]:
    """Plain ones first: a variant has a longer name. Last Resort has only placeholders."""
    from matplotlib.font_manager import findSystemFonts

    paths = [path for path in findSystemFonts() if "lastresort" not in path.lower()]
    return sorted(paths, key=lambda path: ("Regular" not in path, len(Path(path).name), path))


@cache
def _characters_of(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):  # a broken font has none
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())
