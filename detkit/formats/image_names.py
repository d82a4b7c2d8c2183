"""Find images by the names of their files."""

from pathlib import PurePosixPath

import numpy as np

from detkit._core.arrays import Array
from detkit.geometry.ids import number_ids
from detkit.tables import GroundTruth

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
    path = PurePosixPath(name.replace("\\", "/"))
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name


def ids_by_name(names: Array, truth: GroundTruth) -> Array | None:
    """The truth's image id for each file name, if each names exactly one of its images."""
    if truth.image_names is None or truth.all_image_ids is None:
        return None
    places: dict[str, int] = {}
    for place, name in enumerate(truth.image_names.tolist()):
        stem = stem_of(name)
        places[stem] = -1 if stem in places else place
    codes, first_rows = number_ids(names)
    found = np.array([places.get(stem_of(name), -1) for name in names[first_rows].tolist()], int)
    return None if (found < 0).any() else truth.all_image_ids[found][codes]
