"""COCO's panoptic format: a JSON file that lists the segments, and a PNG of ids for each image."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from detkit._core.errors import InputError, blaming, option
from detkit._core.files import PathLike, check_input
from detkit.formats.parsing.json_documents import parse_json
from detkit.tables.ids import Id, plain_id

Number = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class Segment(msgspec.Struct, gc=False):
    id: Number
    category_id: Number
    iscrowd: bool | int = 0
    area: float | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    file_name: str
    segments_info: list[Segment]


class Category(msgspec.Struct):
    id: Number
    isthing: bool | int
    name: str | None = None


class _Predictions(msgspec.Struct):
    annotations: list[Annotation]


class _Truth(_Predictions):
    categories: list[Category]


class PanopticFile(NamedTuple):
    path: Path
    folder: Path
    annotations: dict[Id, Annotation]
    categories: list[Category]
    """Of ground truth only."""


def read_panoptic(path: Path, folder: PathLike | None, *, is_truth: bool) -> PanopticFile:
    """The JSON. Its PNGs are in `folder`, else in the one of its name, else beside it."""
    with blaming(path):
        if path.is_dir():
            raise InputError("this is a folder: give the JSON file that lists its segments")
        check_input(path)
        try:
            document: Any = parse_json(path.read_bytes(), _Truth if is_truth else _Predictions)
        except InputError as error:
            kind = "ground truth" if is_truth else "predictions"
            raise InputError(f"expected COCO's panoptic {kind}, but {error}") from None
        annotations: dict[Id, Annotation] = {}
        for each in document.annotations:
            if annotations.setdefault(plain_id(each.image_id), each) is not each:
                raise InputError(f"image {each.image_id!r} has more than one annotation")
        if not annotations:
            raise InputError("it has no annotations")
        if folder is None:
            folder = _folder_of(path, document.annotations[0].file_name, is_truth)
    return PanopticFile(path, Path(folder), annotations, document.categories if is_truth else [])


def _folder_of(path: Path, first_name: str, is_truth: bool) -> Path:
    if (named := path.with_suffix("")).is_dir():
        return named
    if (path.parent / first_name).is_file():
        return path.parent
    raise InputError(
        f"there is no folder {named} with its PNGs, and {first_name!r} is not beside it: give "
        f"their folder with {option('truth_folder' if is_truth else 'predicted_folder')}"
    )
