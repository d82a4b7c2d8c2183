"""Which of a folder's files are of the split that is wanted."""

import posixpath
import re
from collections.abc import Callable
from functools import cache

from detkit._core.errors import InputError, a_few, option
from detkit.formats.faults import Place
from detkit.formats.format import Request
from detkit.formats.sources import Entry
from detkit.formats.splits import ALL, split_in

MOST_SPLIT_FILES = 20  # more files than this are one for each image


def of_one_split(
    labels: list[Entry], everything: list[Entry], request: Request
) -> tuple[list[Entry], list[Entry]]:
    """Both lists, without the files of other splits.

    A split is a folder that is named after one, or a file of many images that is. What all of the
    labels lie in divides nothing, whatever it is called.
    """
    paths = [file.path for file in labels]
    if not paths:
        return labels, everything
    shared = posixpath.commonpath(list({path.rpartition("/")[0] or "/" for path in paths}))
    by_folder: dict[str, str | None] = {}

    def folder_split(file: Entry) -> str | None:
        folder = file.path.rpartition("/")[0]
        if folder not in by_folder:
            top = shared if f"{folder}/".startswith(f"{shared.rstrip('/')}/") else request.root.path
            parts = folder.removeprefix(top.rstrip("/")).split("/")
            by_folder[folder] = next(filter(split_in, parts), None)
        return by_folder[folder]

    splits = [folder_split(file) or _file_split(file, len(labels)) for file in labels]
    present = sorted(set(filter(None, splits)))
    if not present:
        named = [part for part in shared.split("/")[-2:] if split_in(part)]
        return labels, _without_others(everything, named, folder_split) if named else everything
    if None in splits and request.split.wanted is None and present == ["train"]:
        return labels, everything  # a folder for each class, one of them "train"
    if not request.is_truth and len(present) > 1 and [*map(split_in, present)].count("val") != 1:
        raise InputError(f"it holds {a_few(present, 10)}: name the file or folder of one run")
    chosen = request.split.choose(present)
    own = [file for file, split in zip(labels, splits, strict=True) if split in chosen]
    loose = [file for file, split in zip(labels, splits, strict=True) if split is None]
    suffixes = {file.suffix for file in own}
    strays = [file.below(request.root) for file in loose if file.suffix in suffixes]
    if strays and request.split.in_turn:
        for file in loose:
            if file.suffix in suffixes:
                problem = "this file is in no split: check it by its own path, or move it"
                request.faults.report("unchecked", Place(file), problem)
        loose = [file for file in loose if file.suffix not in suffixes]
    elif strays and not request.split.is_all:
        raise InputError(
            f"the splits {a_few(present)} leave out {a_few(strays, 3)}: name one split's own file "
            f"or folder, or read everything with {option('split', ALL)}"
        )
    return own + loose, _without_others(everything, chosen, folder_split)


def _file_split(file: Entry, file_count: int) -> str | None:
    """`instances_val.json` is a split, and LabelMe's `val_003.json` is an image."""
    if file_count > MOST_SPLIT_FILES or file.suffix == ".txt" or not split_in(file.stem):
        return None
    is_one_image = re.search(rb'"shapes"|<annotation[\s>]', file.start(4096))
    return None if is_one_image else file.stem


def check_split_was_read(request: Request) -> None:
    """If nothing was chosen, all was read. That is the wanted split only if its path says so."""
    wanted = (request.split.wanted or ALL).lower()
    if wanted == ALL or request.split.chosen:
        return
    parts = [request.folder.parent.name, request.folder.name]
    parts += [request.files[0].stem] if len(request.files) == 1 else []
    named = next(filter(split_in, reversed(parts)), "")  # the nearest decides
    if wanted not in map(str.lower, parts) and (split_in(wanted) or wanted) != split_in(named):
        raise InputError(
            f"it has no split {request.split.wanted!r}"
            + (f", only {named!r}" if named else f": to read all of it, omit {option('split')}")
        )


def _without_others(
    files: list[Entry], chosen: list[str], split_of: Callable[[Entry], str | None]
) -> list[Entry]:
    kinds = set(map(split_in, chosen))
    is_kept = cache(lambda split: split is None or split_in(split) in kinds)
    return [file for file in files if is_kept(split_of(file))]
