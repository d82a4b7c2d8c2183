"""Find images by the names of their files."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from detkit._core.arrays import Array, is_text
from detkit._core.errors import InputError
from detkit.tables.ids import find_ids, plain_id
from detkit.tables.truth import GroundTruth

IMAGE_SUFFIXES = frozenset(
    {
        *(".avif", ".bmp", ".dng", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg"),
        *(".mpo", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
    }
)


def stem_of(name: str) -> str:
    """A file's name without its folders or image suffix. Other dots are part of the name."""
    if name.isalnum() and name.isascii():
        return name
    file = name.replace("\\", "/").rpartition("/")[2]
    stem, dot, suffix = file.rpartition(".")
    stem = stem if (dot + suffix).lower() in IMAGE_SUFFIXES else file
    return stem if stem.isascii() else unicodedata.normalize("NFC", stem)  # macOS splits accents


def image_keys(file_names: list[str]) -> list[str]:
    """Ids for images that have only names: their stems, unless those repeat."""
    stems = [stem_of(name) for name in file_names]
    return stems if len(set(stems)) == len(set(file_names)) else file_names


def _endings(name: str) -> list[str]:
    """Ways to name a file, from its stem alone to its whole path."""
    *folders, _ = name.replace("\\", "/").split("/")
    parts = [*folders, stem_of(name)]
    return ["/".join(parts[start:]) for start in reversed(range(len(parts)))]


def find_names(names: Sequence[str], among: Sequence[str]) -> Array:
    """The place in `among` of the one file that each name fits best; -1 for none or several.

    Stems must agree. Among equal stems the folders decide, and then the suffix.
    """
    exact = {name: place for place, name in enumerate(among)}
    if len(exact) == len(among) and all(map(exact.__contains__, names)):
        return np.fromiter(map(exact.__getitem__, names), int, len(names))
    by_stem: dict[str, int] = {}
    by_ending: dict[str, list[int]] = {}
    for place, name in enumerate(among):
        if (first := by_stem.setdefault(stem := stem_of(name), place)) != place:
            for each in (place,) if stem in by_ending else (first, place):
                for ending in _endings(among[each]):
                    by_ending.setdefault(ending, []).append(each)

    def best(name: str) -> int:
        if (stem := stem_of(name)) not in by_ending:
            return by_stem.get(stem, -1)
        places = next(by_ending[each] for each in reversed(_endings(name)) if each in by_ending)
        if 1 < len(places) <= len(IMAGE_SUFFIXES):
            same = [each for each in places if among[each] == name]
            suffix = name[name.rfind(".") :] if stem != file_of(name) else None
            places = same or [each for each in places if suffix and among[each].endswith(suffix)]
        return places[0] if len(places) == 1 else -1

    return np.array([best(name) for name in names], int)


def file_of(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def places_by_name(names: Sequence[str], truth: GroundTruth) -> Array:
    """Where each file name is in `truth.all_image_ids`; -1 unless it names exactly one image."""
    return find_names(names, [] if truth.image_names is None else truth.image_names.tolist())


def as_truth_ids(ids: Array, truth: GroundTruth) -> Array:
    """Distinct image ids, with those that are names of the truth's files turned into its ids."""
    listed = truth.all_image_ids
    if listed is None or not is_text(ids):
        return ids
    if is_text(listed) and set(ids.tolist()) <= set(listed.tolist()):
        return ids
    by_name, by_id = places_by_name(ids.tolist(), truth), find_ids(ids, listed, "image_ids")
    clash = (by_name >= 0) & (by_id >= 0) & (by_name != by_id)
    if (by_name >= 0).all():
        # Nobody pads an id with zeros, and "000002" is a common stem.
        is_stem = any(text != str(plain_id(text)) for text in ids.tolist())
        if is_stem or not clash.any() or (by_id < 0).any():
            named: Array = listed[by_name]
            return named
    if clash.any() and (by_id >= 0).all():
        raise InputError(
            f"image {str(ids[clash][0])!r} could be the ground truth's image of that id, or the "
            "other one whose file has that name. Give ids as numbers, or names with their suffix"
        )
    return ids


def names_or_ids(truth: GroundTruth, image_ids: Array) -> list[str]:
    """These images' file names where the truth has them, else their ids."""
    names = truth.file_names_of(image_ids)
    listed = [""] * len(image_ids) if names is None else names.tolist()
    return [name or str(key) for name, key in zip(listed, image_ids.tolist(), strict=True)]
