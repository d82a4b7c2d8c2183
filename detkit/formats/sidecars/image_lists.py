"""Lists of images, such as a VOC image set."""

import re
from collections.abc import Sequence
from pathlib import Path

from detkit._core.errors import InputError, blaming, option
from detkit._core.files import PathLike
from detkit.formats.annotations import factorize
from detkit.formats.image_join import places_of_names
from detkit.formats.sources import Entry, entry_of
from detkit.tables import GroundTruth
from detkit.tables.ids import Id


def read_image_list(path: PathLike, truth: GroundTruth) -> list[Id]:
    """The truth's ids for a file with an image on each line."""
    with blaming(path):
        if Path(path).is_dir():
            raise InputError(
                f"this must be a file of names. For a folder of images, use {option('photos')}"
            )
        return listed_ids(names_in(entry_of(path)), truth)


def names_in(file: Entry) -> list[str]:
    lines = filter(None, map(str.strip, file.text().splitlines()))
    # A class's own image set has a flag after each name.
    return [re.sub(r"\s(-1|0|1)$", "", line).rstrip() for line in lines]


def listed_ids(names: Sequence[str], truth: GroundTruth) -> list[Id]:
    """The truth's id for each of these ids or file names."""
    distinct, codes = factorize(names)
    listed: list[Id] = truth.listed_images[places_of_names(distinct, truth)[codes]].tolist()
    return listed
