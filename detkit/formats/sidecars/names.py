"""Files that name a data set's classes."""

import os
import re
from typing import Any, NamedTuple

from detkit._core.errors import InputError, a_few, blaming, option
from detkit._core.files import PathLike
from detkit.formats.parsing.json_documents import parse_json
from detkit.formats.sources import Entry, entry_of
from detkit.tables.ids import ClassNames, Id

YAML_SUFFIXES = (".yaml", ".yml")
NAME_FILES = (
    *("data.yaml", "data.yml", "dataset.yaml"),
    "notes.json",  # Label Studio's has the ids, which its classes.txt need not follow
    *("classes.txt", "obj.names", "classes.names", "_darknet.labels", "_classes.txt", "labels.txt"),
)
MAX_CLASSES, MAX_KEYPOINTS = 10**6, 10**4
NUMBER = re.compile(rb"[-\d.e]+")


class Names(NamedTuple):
    classes: ClassNames | None
    keypoint_shape: tuple[int, int] | None = None
    entries: dict[str, Any] | None = None
    """All of a data.yaml."""
    file: Entry | None = None


def as_names_option(given: PathLike | ClassNames | None) -> Names | None:
    if not isinstance(given, str | os.PathLike):
        return None if given is None else Names(given)
    with blaming(given):
        return read_names(entry_of(given))


def files_of(names: Names | None) -> list[Entry]:
    return [names.file] if names and names.file else []


def read_class_names(path: PathLike) -> dict[Id, str]:
    with blaming(path):
        return dict(read_names(entry_of(path)).classes or {})  # type: ignore[arg-type]


def read_names(file: Entry) -> Names:
    """From a data.yaml, Label Studio's notes.json, Open Images' descriptions, or a name a line."""
    if file.suffix in YAML_SUFFIXES:
        entries = parse_yaml(file.text())
        return Names(_yaml_names(entries), _keypoint_shape(entries), entries, file)
    if file.suffix == ".json":
        return Names(_categories(parse_json(file.read())), file=file)
    lines = [line.strip() for line in file.text().strip().splitlines()]
    if not lines:
        raise InputError("the file is empty")
    lines = lines if any(lines[1::2]) else lines[::2]  # double-spaced
    if not all(lines):
        raise InputError(
            f"the line after {lines[lines.index('') - 1]!r} is blank, and tools differ on whether "
            "that is a class: remove it, or give it a name"
        )
    if described := _descriptions(lines):
        return Names(described, file=file)
    numbered = [re.fullmatch(rf"{key}\s*[:,\t]\s*(.+)", line) for key, line in enumerate(lines)]
    lines = [match[1] for match in numbered if match] if all(numbered) else lines
    return Names(dict(enumerate(lines)), file=file)


def _descriptions(lines: list[str]) -> dict[Id, str] | None:
    """Open Images' table of ids and names, with or without its header."""
    pairs = [re.fullmatch(r'"?(/[a-z]+/\w+)"?\s*[,;\t]\s*"?(.+?)"?', line) for line in lines]
    if not all(pairs[1:]) or not pairs[-1]:
        return None
    if not pairs[0] and not lines[0].lower().lstrip('"').startswith("labelname"):
        return None
    return {pair[1]: pair[2] for pair in pairs if pair}


def parse_yaml(text: str) -> dict[str, Any]:
    import yaml

    try:
        entries = yaml.load(text, yaml.BaseLoader)  # all stays text: a class may be called "no"
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(entries, dict):
        raise InputError("expected a mapping, with `names` and `val`")
    return {key: value for key, value in entries.items() if value not in ("", "null", "~", "None")}


def _whole(text: object, most: int) -> int | None:
    digits = text.removesuffix(".0") if isinstance(text, str) else ""
    return int(digits) if digits.isdecimal() and len(digits) < 10 and int(digits) <= most else None


def _yaml_names(entries: dict[str, Any]) -> dict[int, str] | None:
    names, count = entries.get("names"), _whole(entries.get("nc"), MAX_CLASSES)
    if names is None:
        return {key: str(key) for key in range(count)} if count else None
    names = {str(key): name for key, name in enumerate(names)} if isinstance(names, list) else names
    if not isinstance(names, dict) or not all(
        _whole(key, 10**9) is not None and isinstance(name, str) for key, name in names.items()
    ):
        raise InputError("names: expected a list of names, or a mapping from class to name")
    if count is not None and count != len(names):
        raise InputError(f"nc is {count}, but there are {len(names)} names: is a comma missing?")
    return {int(float(key)): name for key, name in names.items()}


def _keypoint_shape(entries: dict[str, Any]) -> tuple[int, int] | None:
    if (shape := entries.get("kpt_shape")) is None:
        return None
    count = _whole(shape[0], MAX_KEYPOINTS) if isinstance(shape, list) and len(shape) == 2 else None
    if not count or shape[1] not in ("2", "3"):
        raise InputError(f"kpt_shape: expected [a count up to {MAX_KEYPOINTS:,}, 2 or 3]")
    return count, int(shape[1])


def _categories(document: Any) -> dict[int, str]:
    try:
        return {int(each["id"]): str(each["name"]) for each in document["categories"]}
    except (LookupError, TypeError, ValueError, OverflowError):
        raise InputError('expected "categories", each with an "id" and a "name"') from None


def is_names_file(name: str) -> bool:
    """By its name in lower case."""
    return name in NAME_FILES or name.endswith(".names")


def holds_rows(file: Entry) -> bool:
    """An image may be called `test` too."""
    start = file.start(4096).lstrip()
    words = re.split(rb"[\s,]+", start.partition(b"\n")[0])
    return b'"shapes"' in start or sum(bool(NUMBER.fullmatch(word)) for word in words) >= 4


def lists_names(file: Entry) -> bool:
    """Not the labels of an image that is called `classes`."""
    return is_names_file(file.name.lower()) and not (file.suffix == ".txt" and holds_rows(file))


def find_names(folder: Entry, root: Entry, below: list[Entry], looks_up: bool) -> Names | None:
    """In the labels' folders; or above them, as for `valid/labels` and `obj_train_data`."""
    inside = f"{folder.path.rstrip('/')}/"
    own = [
        each for each in below if each.path.startswith(inside) and is_names_file(each.name.lower())
    ]
    if not root.is_folder():
        own = [each for each in folder.files() if is_names_file(each.name.lower())]
    by_folder: dict[str, list[Entry]] = {}
    for file in own:
        by_folder.setdefault(file.parent.path, []).append(file)
    found = list(filter(None, map(_names_among, by_folder.values())))
    if differing := [each.file for each in found if each.classes != found[0].classes]:
        files = [each.below(root) for each in (found[0].file, differing[0]) if each]
        raise InputError(
            f"{' and '.join(files)} number the classes differently: read each folder alone"
        )
    if found or not looks_up:
        return found[0] if found else None
    parts = [each.lower() for each in folder.path.split("/")[-3:]]
    is_usual = any(each == "labels" or each.startswith("obj") for each in parts)
    for level in range(100):
        is_within = folder.path.startswith(f"{root.path.rstrip('/')}/") and root.is_folder()
        if (
            not (is_within or (is_usual and level < 2 + (parts[0] == "labels")))
            or folder.path == "/"
        ):
            return None
        if names := _names_among((folder := folder.parent).files()):
            return names
    return None


def _names_among(files: list[Entry]) -> Names | None:
    by_name = {file.name.lower(): file for file in files if lists_names(file)}
    usual = [by_name[name] for name in NAME_FILES if name in by_name]
    usual = [
        each for each in usual if each.suffix != ".json" or b'"categories"' in each.start(4096)
    ]
    others = [file for file in files if file.suffix == ".names" or is_data_yaml(file)]
    if not usual and len(others) > 1:
        names = a_few([file.name for file in others])
        raise InputError(f"{names} could each name the classes: choose with {option('names')}")
    for file in (usual or others)[:1]:
        with blaming(file.name):
            return read_names(file)
    return None


def is_data_yaml(file: Entry) -> bool:
    """Not the arguments of a run, and not a model."""
    if file.suffix not in YAML_SUFFIXES:
        return False
    lines = [line.lstrip(b"\xef\xbb\xbf {\"'") for line in file.read().splitlines()]
    return any(line.startswith((b"names", b"nc:")) for line in lines) and not any(
        line.startswith(b"backbone:") for line in lines
    )
