"""Where a YOLO data set keeps its names, labels and images."""

from pathlib import Path
from typing import Any, NamedTuple

from detkit._core.errors import InputError, blaming
from detkit.formats.csv_tables import read_text
from detkit.tables.ids import Id

MAX_YAML_BYTES = 2**21
YAML_SUFFIXES = (".yaml", ".yml")
NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "classes.names")


class Settings(NamedTuple):
    names: dict[Id, str] | None
    keypoint_shape: tuple[int, int] | None = None
    entries: dict[str, Any] | None = None


def read_settings(path: Path) -> Settings:
    """From a data.yaml, or from a file with a name on each line."""
    with blaming(path):
        text = read_text(path)
        if path.suffix.lower() not in YAML_SUFFIXES:
            return Settings(dict(enumerate(filter(None, map(str.strip, text.splitlines())))))
        entries = _parse_yaml(text)
        names, shape = entries.get("names"), entries.get("kpt_shape")
        names = dict(enumerate(names)) if isinstance(names, list) else names
        if names is not None and not (
            isinstance(names, dict)
            and all(
                str(key).isdecimal() and len(str(key)) < 10 and isinstance(name, str)
                for key, name in names.items()
            )
        ):
            raise InputError("names: expected a list of names, or a mapping from class to name")
        if shape is not None and not (
            isinstance(shape, list)
            and len(shape) == 2
            and all(isinstance(each, str) for each in shape)
            and shape[0].isdecimal()
            and shape[1] in ("2", "3")
        ):
            raise InputError("kpt_shape: expected [count, 2 or 3]")
        return Settings(
            names and {int(key): name for key, name in names.items()},
            (int(shape[0]), int(shape[1])) if shape else None,
            entries,
        )


def _parse_yaml(text: str) -> dict[str, Any]:
    import yaml

    if len(text) > MAX_YAML_BYTES:
        raise InputError("a YAML file may have at most 2 MB")
    try:
        entries = yaml.load(text, yaml.BaseLoader)  # all stays text: a class may be called "no"
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(entries, dict):
        raise InputError("expected a mapping, with `names` and `val`")
    return entries


def find_settings(labels: Path) -> Path | None:
    """In the labels' folder, or up to two above it, as in `valid/labels` or `labels/val`."""
    folder = labels.absolute()
    depth = next(
        (
            index + 2
            for index, each in enumerate((folder, folder.parent))
            if each.name.lower() == "labels"
        ),
        1,
    )
    for candidate in [folder, *folder.parents][: 3 if depth > 1 else 1]:
        present = (
            {path.name.lower(): path for path in candidate.iterdir()} if candidate.is_dir() else {}
        )
        if name := next((name for name in NAME_FILES if name in present), None):
            return present[name]
    return None


def _swapped(folder: Path, old: str, new: str) -> Path | None:
    """With the last part that is `old` replaced, if there is such a folder."""
    parts = list(folder.absolute().parts)
    for index in range(len(parts) - 1, max(len(parts) - 4, 0), -1):
        if parts[index].lower() == old:
            other = Path(*parts[:index], new, *parts[index + 1 :])
            return other if other.is_dir() else None
    return None


def images_beside(labels: Path) -> Path | None:
    return _swapped(labels, "labels", "images") or (labels if labels.is_dir() else None)


def labels_of(path: Path, settings: Settings, split: str) -> Path:
    """The folder of a split's labels. `path` in the file is often another machine's."""
    entries = settings.entries or {}
    images, root = entries.get(split), entries.get("path")
    if not isinstance(images, str) or "\0" in images or images.endswith(".txt"):
        raise InputError(f"{split}: expected one folder of images. Name the labels' folder instead")
    home, parts = path.absolute().parent, Path(images.replace("\\", "/")).parts
    candidates = [home / root / images] if isinstance(root, str) and "\0" not in root else []
    # Roboflow writes ../valid/images for what is valid/images, and others an absolute path.
    candidates += [home.joinpath(*parts[start:]) for start in range(len(parts))]
    for candidate in candidates:
        if labels := _swapped(candidate, "images", "labels"):
            return labels
    raise InputError(f"{split}: there is no folder of labels beside {images!r}")
