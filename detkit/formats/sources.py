"""A file, a folder or an archive, as a list of files."""

import os
import re
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from detkit._core.errors import InputError, a_few

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
LABEL_SUFFIXES = (".xml", ".json", ".txt", ".csv")
LABEL_FOLDERS = ("annotations", "labels", "labeltxt")
MAX_LABEL_BYTES = 2**30
"""For one file of XML or text, and for all the labels in an archive."""
STRAY_STEMS = {
    "classes",
    "labels",
    "notes",
    "readme",
    "license",
    "licence",
    "train",
    "val",
    "valid",
    "test",
    "trainval",
}


class File(NamedTuple):
    name: str
    read: Callable[[], bytes]

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name

    def text(self) -> str:
        try:
            return self.read().decode("utf-8").removeprefix("\ufeff")
        except UnicodeDecodeError:
            raise InputError(
                f"{self.name} is not UTF-8 text: save it again with that encoding"
            ) from None


def _read(path: str | Path) -> bytes:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path for each file doubles the time
        if os.fstat(file.fileno()).st_size > MAX_LABEL_BYTES:
            raise InputError(f"{Path(path).name} is larger than the limit of 1 GiB")
        return file.readall()


def one_file(path: Path) -> File:
    return File(path.name, partial(_read, path))


def is_collection(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(ARCHIVE_SUFFIXES)


def label_files(path: Path) -> tuple[list[File], Path]:
    """The files of the commonest kind of label, by name, and the folder that holds them."""
    if not path.is_dir():
        return _commonest(_archive_members(path)), path
    with os.scandir(path) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(".")]
    folders = sorted(entry.name for entry in entries if entry.is_dir())
    files = _commonest(
        [File(entry.name, partial(_read, entry.path)) for entry in entries if entry.is_file()]
    )
    if len(files) <= 1 and (usual := [name for name in folders if name.lower() in LABEL_FOLDERS]):
        return label_files(path / usual[0])
    if not files and folders:
        raise InputError(f"the folder has no label files of its own: name one of {a_few(folders)}")
    return files, path


def _commonest(files: list[File]) -> list[File]:
    by_suffix: dict[str, list[File]] = {suffix: [] for suffix in LABEL_SUFFIXES}
    for file in files:
        stem, _, suffix = file.name.lower().rpartition(".")
        is_stray = suffix in ("txt", "json") and (stem in STRAY_STEMS or stem.startswith("readme."))
        if f".{suffix}" in by_suffix and (not is_stray or _holds_labels(file)):
            by_suffix[f".{suffix}"].append(file)
    chosen = max(by_suffix.values(), key=len)
    chosen.sort(key=lambda file: file.name)
    for stem, count in Counter(file.stem for file in chosen).most_common(1):
        if count > 1:
            raise InputError(f"{count} files are called {stem!r}")
    return chosen


def _holds_labels(file: File) -> bool:
    """An image may be called `test` too."""
    start = file.read()[:4096].lstrip()
    numbers = [
        word for word in start.partition(b"\n")[0].split() if re.fullmatch(rb"[-\d.,e]+", word)
    ]
    return b'"shapes"' in start if start.startswith(b"{") else len(numbers) >= 4


def _archive_members(path: Path) -> list[File]:
    """Read into memory: nothing is ever unpacked to disk."""
    files, room = [], MAX_LABEL_BYTES

    def take(name: str, size: int, read: Callable[[], bytes]) -> None:
        nonlocal room
        member = PurePosixPath(name)
        if member.suffix.lower() in LABEL_SUFFIXES and not member.name.startswith("."):
            if (room := room - size) < 0:
                raise InputError("its labels unpack to more than the limit of 1 GiB")
            files.append(File(member.name, partial(bytes, read())))

    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                for entry in archive.infolist():
                    take(entry.filename, entry.file_size, partial(archive.read, entry))
        else:
            with tarfile.open(path) as bundle:
                for member in bundle:
                    if member.isfile() and (stream := bundle.extractfile(member)):
                        take(member.name, member.size, stream.read)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"the archive cannot be read: {error}") from None
    return files
