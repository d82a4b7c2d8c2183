"""Where a data.yaml, or Darknet's obj.data, says that a split's images and labels are."""

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from detkit._core.errors import InputError, a_few, blaming, counted, option
from detkit.formats.faults import Place
from detkit.formats.format import Request
from detkit.formats.sidecars.names import (
    NAME_FILES,
    YAML_SUFFIXES,
    is_data_yaml,
    lists_names,
    read_names,
)
from detkit.formats.sidecars.sizes import photos_in
from detkit.formats.sources import Entry
from detkit.formats.splits import split_in
from detkit.formats.stores import DISK
from detkit.tables.image_names import IMAGE_SUFFIXES

IMAGE_FOLDERS = ("images", "JPEGImages", "Images")
NO_SPLITS = ("path", "names", "nc", "download", "kpt_shape", "flip_idx", "backup", "classes")


class NotThereError(InputError):
    """The data set's own file names a place that does not exist."""


def locate(request: Request) -> bool:
    root = request.root
    if not request.is_truth or (manifest := _manifest(root)) is None:
        return False
    try:
        with blaming(manifest.name if root.is_folder() else None):
            _follow(manifest, request)
    except NotThereError:
        if not root.is_folder():
            raise
        # The folder may still hold labels, laid out otherwise, but no other split's will do.
        is_divided = any(
            split_in(file.parent.below(root))
            for file in root.walk()
            if file.parent.path != root.path
        )
        named = request.split.chosen[0] if is_divided and request.split.chosen else None
        request.split.start_over(request.split.wanted or (named and split_in(named)))
        return False
    return True


def _manifest(root: Entry) -> Entry | None:
    if not root.is_folder():
        return root if root.suffix in (*YAML_SUFFIXES, ".data") else None
    while not (files := root.files()) and len(folders := root.folders()) == 1:
        root = folders[0]  # as an archive often has around its content
    found = [file for file in files if file.name in NAME_FILES and file.suffix in YAML_SUFFIXES]
    found = found or [file for file in files if is_data_yaml(file)]
    found = found or [
        file for file in files if file.suffix == ".data" and b"names" in file.start(4096)
    ]
    if len(found) > 1:
        raise InputError(f"{a_few([file.name for file in found])} could each describe it: name one")
    return found[0] if found else None


def _follow(manifest: Entry, request: Request) -> None:
    if manifest.suffix == ".data":
        pairs = (line.partition("=") for line in manifest.text().splitlines())
        entries: dict[str, Any] = {key.strip(): value.strip() for key, _, value in pairs if value}
        file = next(
            filter(Entry.is_file, _places(entries.get("names", "?"), [], manifest.parent)), None
        )
        names = read_names(file) if file else None
    else:
        names = read_names(manifest)
        entries = names.entries or {}
    splits = [
        key for key, value in entries.items() if key not in NO_SPLITS and split_in(key) and value
    ]
    splits += [key for key in entries if key == request.split.wanted and key not in splits]
    if not splits:
        raise NotThereError("it names no split, such as `val: images/val`")
    home, labels, photos = manifest.parent, dict[str, Entry](), dict[str, Entry]()
    for split in request.split.choose(splits, "val" if "val" in splits else None):
        listed = entries[split] if isinstance(entries[split], list) else [entries[split]]
        if not all(isinstance(each, str) and "\0" not in each for each in listed):
            raise InputError(f"{split}: expected a folder, a list of images, or several of those")
        for text in listed:
            with blaming(split):
                own_labels, own_photos = _images_at(
                    text, _roots(entries.get("path"), home), home, request
                )
            labels |= {file.path: file for file in own_labels}
            photos |= {file.path: file for file in own_photos}
    if not labels and not photos:
        raise NotThereError("its split has no images and no labels")
    request.files, request.photos = list(labels.values()), list(photos.values())
    request.consulted += [manifest, *filter(None, [names and names.file])]
    if names and request.names:
        names = request.names._replace(
            keypoint_shape=request.names.keypoint_shape or names.keypoint_shape
        )
    request.names = names or request.names


def _roots(path: object, home: Entry) -> list[Entry]:
    """Where `path` may lead. It is often another machine's, and then `home` is the root."""
    if not isinstance(path, str) or "\0" in path:
        return [home]
    roots = [home / path]
    if home.store is DISK:
        roots += [Entry(DISK, Path.cwd().as_posix()) / path] if path.strip("./") else []
    roots += [home.parent / path, home.parent / "datasets" / path] if path.strip("./") else []
    return [*roots, home, home / posixpath.basename(path.replace("\\", "/").rstrip("/"))]


def _places(text: str, roots: list[Entry], home: Entry) -> Iterator[Entry]:
    """Roboflow writes ../valid/images for valid/images, CVAT a data/ that does not exist, and
    others a path of another machine. So less and less of its start is tried too."""
    yield from (root / text for root in roots)
    parts = [part for part in text.replace("\\", "/").split("/") if part]
    for start in range(len(parts)):
        if parts[start] != "..":
            yield home / "/".join(parts[start:])


def twin_of(folder: Entry, old: tuple[str, ...], new: str) -> Entry | None:
    """With the last part of its path that is one of `old` replaced, if that folder exists."""
    parts = folder.path.split("/")
    for index in reversed(range(len(parts))):
        if parts[index] in old:
            twin = Entry(folder.store, "/".join([*parts[:index], new, *parts[index + 1 :]]))
            return twin if twin.is_folder() else None
    return None


def _labels_folder(images: Entry) -> Entry | None:
    return twin_of(images, IMAGE_FOLDERS, "labels") or (images if images.is_folder() else None)


def _images_at(
    text: str, roots: list[Entry], home: Entry, request: Request
) -> tuple[list[Entry], list[Entry]]:
    """The label files, and the images."""
    for place in _places(text, roots, home):
        if place.suffix == ".txt" and place.is_file():
            request.consulted.append(place)
            return _of_list(place, [place.parent, *roots], home, request)
        if place.suffix != ".txt" and (folder := _labels_folder(place)):
            files = folder.walk()
            lost_split = split_in(text) and not any(
                map(split_in, place.path.split("/")[-text.count("/") - 1 :])
            )
            if lost_split and any(split_in(each.name) for each in folder.folders()):
                continue  # what is left of the path holds all of the splits
            labels = [each for each in files if each.suffix == ".txt" and not lists_names(each)]
            photos = photos_in(files if folder.path == place.path else place.walk())
            return _with_images(labels, folder, photos, place, request), photos
    raise NotThereError(f"{text!r} is not there, and no folder of labels beside it")


def _with_images(
    labels: list[Entry], folder: Entry, photos: list[Entry], images: Entry, request: Request
) -> list[Entry]:
    """Ultralytics starts from the images, and so never sees a label file without one."""
    stems = {photo.below(images).rpartition(".")[0].casefold() for photo in photos}
    has_image = [file.below(folder)[:-4].casefold() in stems for file in labels]
    if not any(has_image) or all(has_image) or request.has_sizes or request.faults.reads_on:
        return labels
    strays = [file.name for file, is_kept in zip(labels, has_image, strict=True) if not is_kept]
    request.warnings.append(
        f"Left out, as Ultralytics does: {counted(len(strays), 'label file')} without an image "
        f"({a_few(strays, 3)}). With {option('image_sizes')} they are read."
    )
    return [file for file, is_kept in zip(labels, has_image, strict=True) if is_kept]


def _of_list(
    file: Entry, roots: list[Entry], home: Entry, request: Request
) -> tuple[list[Entry], list[Entry]]:
    labels, photos, folders = [], [], dict[str, tuple[Entry, Entry]]()
    seen: set[str] = set()
    for number, line in enumerate(map(str.strip, file.text().splitlines()), 1):
        if not line:
            continue
        text, _, name = line.replace("\\", "/").rpartition("/")
        stem, dot, suffix = name.rpartition(".")
        if (dot + suffix).lower() not in IMAGE_SUFFIXES or "\0" in line:
            raise InputError(f"{file.name}: {line[:80]!r} is not the path of an image")
        if text not in folders:
            places = _places(text, [*roots, *_roots(".", home)], home)
            found = ((place, own) for place in places if (own := _labels_folder(place)))
            if (pair := next(found, None)) is None:
                raise NotThereError(f"{file.name}: {text!r} is not there, and no labels beside it")
            folders[text] = pair
        photo, label = folders[text][0] / name, folders[text][1] / f"{stem}.txt"
        if photo.path in seen and request.faults.reads_on:
            problem = f"the image {name!r} is listed twice"
            request.faults.report("id", Place(file, "line", number), problem)
            continue
        seen.add(photo.path)
        photos += [photo] if photo.is_file() else []
        labels += [label] if label.is_file() else []
        if not photo.is_file() and not label.is_file():
            request.unlabeled.append(name)
    return labels, photos
