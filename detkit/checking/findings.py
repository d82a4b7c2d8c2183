"""What a check gives."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from detkit._core.errors import check_choice, counted
from detkit._core.shown import Shown

KINDS = {
    "unchecked": "Labels that could not be read, so that faults in them are unknown",
    "malformed": "Rows, records or files that cannot be read",
    "leak": "The same photo in two splits",
    "id": "An id or an image that is listed twice",
    "class": "A class that is not in the list of classes, or whose id differs between splits",
    "spelling": "Class names that differ only in spelling",
    "duplicate": "Two boxes of one class in the same place",
    "conflict": "Two boxes of different classes in the same place",
    "empty": "A box with no area, or one that is inverted or not finite",
    "outside": "A box that reaches beyond its image",
    "tiny": "A box under 2 pixels wide or high",
    "thin": "A box over 20 times as long as it is wide",
    "no-image": "Labels without an image",
    "no-labels": "An image without labels",
    "unreadable": "A photo that cannot be decoded",
    "size": "A stated image size that is missing, or is not the photo's",
}
"""Gravest first."""
PHOTO_KINDS = ("leak", "no-image", "no-labels", "unreadable", "size")
Box = tuple[float, float, float, float]


class Finding(NamedTuple):
    """One fault. What does not apply to it is None."""

    kind: str
    """Such as "duplicate", "empty", "outside" or "leak"."""
    message: str
    """What is wrong, for people."""
    split: str | None = None
    """The split that it is in."""
    file: str | None = None
    """The label file or the photo."""
    line: int | None = None
    """The line in a text file, from 1."""
    record: int | None = None
    """The place in a JSON list, from 0."""
    object: int | None = None
    """The place among an XML file's objects, from 0."""
    where: str = ""
    """The file, and the line, record or object, in words."""
    image: str | None = None
    """The image's name."""
    class_name: str | None = None
    """The name of the box's class."""
    box: Box | None = None
    """x1, y1, x2, y2: in pixels, or in fractions if a YOLO image's size is unknown."""
    photo: str | None = None
    """The photo's path, if it is a file of its own."""
    other: "Finding | None" = None
    """The other box of a duplicate or a conflict, or the other photo of a leak."""


class SplitSummary(NamedTuple):
    """What could be read of one split."""

    name: str
    """The split's name; empty if the data set has no splits."""
    images: int
    """How many images it has."""
    photos: int
    """How many of their photos were decoded."""
    objects: int
    """How many objects it has."""
    classes: dict[str, int]
    """Objects by class name, with the listed classes that have none."""
    sizes: dict[str, int]
    """Objects by the area of their box: COCO's small, medium and large, and unknown."""
    objects_per_image: dict[str, int]
    """Images by how many objects they have."""


@dataclass(frozen=True)
class LabelCheck(Shown):
    """What `check` found."""

    findings: list[Finding]
    """Every fault, the gravest kinds first."""
    splits: list[SplitSummary]
    """Class balance, sizes and objects an image."""
    read_as: str
    """The format, in words."""
    warnings: list[str]
    """What the readers noticed, and which checks had nothing to work with."""
    inputs: tuple[Path, ...]
    """The files that it came from. No export writes over them."""

    @property
    def counts(self) -> dict[str, int]:
        """Findings by kind, for the kinds that have any."""
        return dict(Counter(each.kind for each in self.findings))

    def failures(self, kinds: str | Iterable[str] = "any") -> list[str]:
        """Why a gate on these kinds fails. Unchecked labels fail every gate.

        A gate that names a kind that needs photos also fails if a split has none that was read.

        Args:
            kinds: A list, a text with commas between, or "any".

        Returns:
            A sentence for each kind that was found, and one for missing photos.

        Raises:
            InputError: If a kind is unknown.
        """
        named = as_kinds(kinds)
        gated = {"unchecked", *(KINDS if "any" in named else named)}
        counts = self.counts.items()
        reasons = [
            f"{counted(count, 'finding')} of kind {kind}" for kind, count in counts if kind in gated
        ]
        blind = [kind for kind in PHOTO_KINDS if kind in named]
        bare = [each.name for each in self.splits if each.images and not each.photos]
        if blind and bare:
            which = f" of {', '.join(filter(None, bare))}" if any(bare) else ""
            reasons.append(f"no photo{which} was read, so {', '.join(blind)} cannot be ruled out")
        return reasons


def as_kinds(kinds: str | Iterable[str]) -> list[str]:
    listed = [
        each.strip().lower() for each in (kinds.split(",") if isinstance(kinds, str) else kinds)
    ]
    for kind in listed:
        check_choice("a kind of finding", kind, ["any", *KINDS])
    return listed
