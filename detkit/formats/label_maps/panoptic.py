"""COCO's panoptic format: a JSON file that lists the segments, and a PNG of ids for each image."""

import os
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from detkit._core.arrays import as_ids
from detkit._core.errors import InputError, blaming, option
from detkit._core.files import PathLike, check_input
from detkit.formats.parsing.json_documents import parse_json
from detkit.tables.class_names import as_truth_classes, names_of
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


class _NamedCategory(msgspec.Struct):
    id: Number
    name: str | None = None


class _Predictions(msgspec.Struct):
    annotations: list[Annotation]
    categories: list[_NamedCategory] | None = None


class _Truth(msgspec.Struct):
    annotations: list[Annotation]
    categories: list[Category]


class PanopticFile(NamedTuple):
    path: Path
    folder: Path
    annotations: dict[Id, Annotation]
    categories: list[Category]
    """Of ground truth only."""
    class_names: dict[Id, str]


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
        names: dict[Id, str] = {}
        for each in document.categories or ():
            if each.name and names.setdefault(each.id, each.name) != each.name:
                raise InputError(
                    f"class {each.id} is listed twice, as {names[each.id]!r} and {each.name!r}"
                )
    categories = document.categories if is_truth else []
    return PanopticFile(path, Path(folder), annotations, categories, names)


def renumber_classes(predicted: PanopticFile, truth: PanopticFile) -> None:
    """Where both files name their classes, give each predicted segment the truth's id."""
    if not predicted.class_names or not truth.class_names:
        return
    segments = [each for image in predicted.annotations.values() for each in image.segments_info]
    seen = sorted({each.category_id for each in segments})
    listed = as_ids([each.id for each in truth.categories], "categories")
    names = names_of(listed, truth.class_names)
    joined = as_truth_classes(as_ids(seen, "category_id"), predicted.class_names, listed, names)
    new_ids = dict(zip(seen, map(plain_id, joined.tolist()), strict=True))
    for each in segments:
        if not isinstance(key := new_ids[each.category_id], int):
            raise InputError(
                f"the ground truth has no class called {key!r}: name the categories as it does, or "
                "leave them out to go by their ids"
            )
        each.category_id = key


def refuse_shared_maps(truth: PanopticFile, predicted: PanopticFile) -> None:
    """Two files in one folder may both find the truth's PNGs, which would then match themselves."""
    if truth.path.samefile(predicted.path):
        return
    if shared := _map_paths(truth) & _map_paths(predicted):
        raise InputError(
            f"{truth.path} and {predicted.path} would both read {min(shared)}: give the folder of "
            f"the predicted PNGs with {option('predicted_folder')}"
        )


def _map_paths(file: PanopticFile) -> set[str]:
    folder = file.folder.resolve()
    return {os.path.normpath(folder / each.file_name) for each in file.annotations.values()}


def _folder_of(path: Path, first_name: str, is_truth: bool) -> Path:
    if (named := path.with_suffix("")).is_dir():
        return named
    if (path.parent / first_name).is_file():
        return path.parent
    raise InputError(
        f"there is no folder {named} with its PNGs, and {first_name!r} is not beside it: give "
        f"their folder with {option('truth_folder' if is_truth else 'predicted_folder')}"
    )
