"""Find images by the names of their files."""

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit.tables.ids import find_ids, is_text, plain_id
from detkit.tables.truth import GroundTruth

IMAGE_SUFFIXES = {
    ".avif",
    ".bmp",
    ".gif",
    ".jpeg",
    ".jpg",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}


def stem_of(name: str) -> str:
    """A file's name without its folders or image suffix. Other dots are part of the name."""
    file = name.replace("\\", "/").rpartition("/")[2]
    stem, dot, suffix = file.rpartition(".")
    return stem if (dot + suffix).lower() in IMAGE_SUFFIXES else file


def image_keys(file_names: list[str]) -> list[str]:
    """Ids for images that have only names: their stems, unless those repeat."""
    stems = [stem_of(name) for name in file_names]
    return stems if len(set(stems)) == len(set(file_names)) else file_names


def places_by_name(names: Array, truth: GroundTruth) -> Array:
    """Where each file name is in `truth.all_image_ids`; -1 unless it names exactly one image."""
    places: dict[str, int] = {}
    for place, name in enumerate([] if truth.image_names is None else truth.image_names.tolist()):
        stem = stem_of(name)
        places[stem] = -1 if stem in places else place
    return np.array([places.get(stem_of(name), -1) for name in names.tolist()], int)


def as_truth_ids(ids: Array, truth: GroundTruth) -> Array:
    """Distinct image ids, with those that are stems of the truth's files turned into its ids."""
    listed = truth.all_image_ids
    if listed is None or not is_text(ids) or (is_text(listed) and np.isin(ids, listed).all()):
        return ids
    by_name, by_id = places_by_name(ids, truth), find_ids(ids, listed, "image_ids")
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
