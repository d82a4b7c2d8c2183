"""What a module provides for one library's objects, and what it is given to read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

from detkit._core.arrays import Array, ArrayLike
from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations
from detkit.formats.format import TRUTH
from detkit.formats.named_columns import COLUMNS
from detkit.formats.parsing.csv_tables import heading_key
from detkit.formats.splits import Split
from detkit.tables import GroundTruth
from detkit.tables.ids import Id
from detkit.tables.origin import Origin

OPTIONAL_FIELDS = {
    **dict.fromkeys(COLUMNS["crowd"], "iscrowd"),
    **dict.fromkeys(COLUMNS["ignore"], "ignore"),
    **dict.fromkeys(("area", "areas"), "area"),
}


class ReadOptions(NamedTuple):
    """What the user has said of the data."""

    side: str
    box_format: str | None
    iou_type: str | None
    class_field: str | None
    split: Split
    image_ids: ArrayLike | None
    truth: GroundTruth | None
    """That the detections are of."""

    @property
    def is_truth(self) -> bool:
        return self.side == TRUTH


class DataSetSource(NamedTuple):
    """Objects whose rows say which image they are on."""

    title: str
    recognize: Callable[[Any], bool]
    read: Callable[[Any, ReadOptions], tuple[Annotations, Origin]]


@dataclass(frozen=True)
class ImageDicts:
    """A dict for each image, with torchvision's keys: the form that every library's list takes."""

    dicts: Sequence[Mapping[str, Any]]
    box_format: str | None = None
    """None where the library leaves it to the user."""
    class_names: dict[Id, str] | None = None
    file_names: list[str] | None = None
    shapes: Array | None = None
    """Each image's (height, width)."""
    is_normalized: bool = False
    is_padded: bool = False
    """Whether the model is known to have seen the images with padding."""
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.dicts)

    def only(self, index: int) -> Self:
        one = slice(index, index + 1)
        return replace(
            self,
            dicts=self.dicts[one],
            file_names=self.file_names and self.file_names[one],
            shapes=None if self.shapes is None else self.shapes[one],
        )

    def in_pixels(self, shapes: Array | None, is_padded: bool) -> Self:
        """Detections in fractions, on images of the ground truth's `shapes`."""
        if not self.is_normalized:
            return self
        if shapes is None or not shapes.all():
            raise InputError(
                "a model's raw outputs are fractions, and need ground truth with each image's size"
            )
        if is_padded:
            raise InputError(
                "the images were padded, and raw outputs may be fractions of the image or of the "
                "padded input, by how the model was trained. Give what the processor's "
                "post_process_object_detection makes of them, or resize without padding"
            )
        dicts = [
            {**each, "boxes": each["boxes"] * [width, height, width, height]}
            for each, (height, width) in zip(self.dicts, shapes.tolist(), strict=True)
        ]
        return replace(self, dicts=dicts, is_normalized=False)


class ImageSource(NamedTuple):
    """Objects that each hold one image, or a batch of them in order."""

    title: str
    recognize: Callable[[Any], bool]
    read: Callable[[Any], ImageDicts]


@lru_cache(maxsize=256)
def optional_field(key: object) -> str | None:
    """The field of the ground truth that a key stands for. It is spelled as freely as a heading."""
    return OPTIONAL_FIELDS.get(heading_key(str(key)))


def as_list(source: Any) -> Sequence[Any]:
    return source if isinstance(source, list | tuple) else [source]


def all_have(source: Any, *attributes: str) -> bool:
    """Whether it is one object with these attributes, or a list of such."""
    items = as_list(source)
    return bool(items) and all(hasattr(each, name) for each in items for name in attributes)


def are_dicts(source: Any, *keys: str) -> bool:
    """Whether it is a list of dicts, of which the first has one of these keys."""
    return (
        isinstance(source, list | tuple)
        and any(isinstance(first, Mapping) and key in first for first in source[:1] for key in keys)
        and all(isinstance(each, Mapping) for each in source)
    )


def add_names(names: dict[Id, str], pairs: Any, index: int) -> None:
    """Of one image of a list. All of them must number their classes alike."""
    for key, name in pairs:
        if names.setdefault(key, name) != name:
            raise InputError(
                f"class {key} is {name!r} in image {index} of the batch, but {names[key]!r} before"
            )
