"""Where a table came from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class ImageList(NamedTuple):
    """The list, with an entry for each image, that some ground truth was made of."""

    length: int
    has_ids: bool
    """False where the images' ids are just their places in it."""
    is_padded: bool
    """Whether the model is known to have seen the images with padding."""


class Origin(NamedTuple):
    format: str = ""
    """The name that `format=` takes; empty for arrays."""
    description: str = ""
    """How the files were read. It is for people: nothing may depend on it."""
    inputs: tuple[Path, ...] = ()
    """What no output may replace, as `check_output` takes it."""
    options: Mapping[str, Any] = {}
    """What the reader did to the source's numbers, by its keywords, and what the source
    declared."""
    warnings: tuple[str, ...] = ()
    """What the reader noticed. `evaluate` passes them on."""
    has_boxes: bool = True
    """False where the source had only other shapes, which the boxes were made to enclose."""
    has_noted_repeats: bool = False
    """Whether the warnings already cover repeated rows, with their places in the files."""
    is_ranked: bool = False
    """Whether the source's order of rows says which of two equal scores comes first."""
    photos: Sequence[str] = ()
    """The paths of the images, where the data set says where they are."""
    stray_images: int = 0
    """How many images' detections were left out, as Open Images' rules have no labels there."""
    unread_photos: int = 0
    """How many images a model's detections lack, because their files could not be read."""
    has_source_ids: bool = False
    """Whether a file or a data set in memory named the images, which a batch only numbers."""
    image_list: ImageList | None = None
    """A list of detections can be paired with such ground truth by position."""


FROM_ARRAYS = Origin()


def merged(origins: Sequence[Origin]) -> Origin:
    """The first one, with the inputs and warnings of all."""
    return origins[0]._replace(
        inputs=tuple(dict.fromkeys(path for each in origins for path in each.inputs)),
        photos=tuple(dict.fromkeys(path for each in origins for path in each.photos)),
        warnings=tuple(dict.fromkeys(text for each in origins for text in each.warnings)),
    )
