"""A calibrator as plain, versioned JSON."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, TypeAlias

import msgspec

from detkit._core.errors import InputError, blaming
from detkit._core.files import atomic_write, check_input
from detkit.formats.parsing.json_documents import as_kind, encode_json, parse_json
from detkit.tables.ids import Id, plain_id

FORMAT, VERSION = "detkit-calibrator", 1
LARGEST = 1e300  # any finite number that a logit cannot make overflow
Fraction: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Platt(Record, frozen=True, tag_field="method", tag="platt"):
    """`sigmoid(a * logit(score) + b)`."""

    a: Annotated[float, msgspec.Meta(ge=0, le=LARGEST)]
    b: Annotated[float, msgspec.Meta(ge=-LARGEST, le=LARGEST)]


class Isotonic(Record, frozen=True, tag_field="method", tag="isotonic"):
    """Linear between the knots, and constant beyond them."""

    scores: list[Fraction]
    values: list[Fraction]

    def __post_init__(self) -> None:
        if not len(self.scores) == len(self.values) > 0:
            raise ValueError("there must be as many scores as values, and at least one")
        if any(a >= b for a, b in pairwise(self.scores)) or self.values != sorted(self.values):
            raise ValueError("the scores must rise, and the values must not fall")


ScoreMap: TypeAlias = Platt | Isotonic


class Steps(Record, frozen=True):
    """Keep scores of at least `min_score_before`, map them, and keep `min_score_after` or more."""

    min_score_before: Fraction
    mapping: ScoreMap | None
    """None stands for the pooled one."""
    min_score_after: Fraction


class ClassSteps(Steps, frozen=True):
    id: Id
    name: str


class CalibratorFile(Record, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    target: str
    """What a calibrated score predicts, in words."""
    pooled: Steps
    """For classes that are not listed. Without a mapping, scores stay as they are."""
    classes: list[ClassSteps]


def read_calibrator(path: Path) -> CalibratorFile:
    with blaming(path):
        check_input(path)
        document = parse_json(path.read_bytes())
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise InputError(f'this is no calibrator: it lacks "format": "{FORMAT}"')
        if (version := document.get("version")) != VERSION:
            raise InputError(f"its version is {version!r}, and this detkit reads {VERSION}")
        file: CalibratorFile = as_kind(document, CalibratorFile)
        if len({plain_id(each.id) for each in file.classes}) < len(file.classes):
            raise InputError("a class is listed twice")
    return file


def write_calibrator(file: CalibratorFile, path: Path) -> None:
    with atomic_write(path) as output:
        output.write(encode_json(file) + b"\n")
