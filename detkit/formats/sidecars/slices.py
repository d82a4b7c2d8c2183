"""A table that puts images into named slices."""

import unicodedata
from pathlib import Path

from detkit._core.errors import InputError, blaming
from detkit.formats.parsing.csv_tables import read_csv
from detkit.formats.sidecars.image_lists import listed_ids
from detkit.formats.sidecars.sizes import NAME_HEADINGS
from detkit.formats.sources import entry_of
from detkit.tables import GroundTruth
from detkit.tables.ids import Id

COLUMNS = {"image": NAME_HEADINGS, "slice": ("slice", "group", "tag", "subset", "split")}


def read_slices(path: Path, truth: GroundTruth) -> dict[str, list[Id]]:
    """The truth's ids for each slice. An image may have several rows, or none."""
    slices: dict[str, list[Id]] = {}
    spellings: dict[str, str] = {}
    with blaming(path):
        table = read_csv(entry_of(path), COLUMNS)
        images = listed_ids(table.texts("image"), truth)
        for image, name in zip(images, table.texts("slice", may_be_empty=True), strict=True):
            if name:
                slices.setdefault(
                    spellings.setdefault(unicodedata.normalize("NFKC", name).casefold(), name), []
                ).append(image)
        if not slices:
            raise InputError("it puts no image in a slice")
    return slices
