"""A file, a folder or an archive, as one tree of entries, each within a limit on its size."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from detkit._core.errors import InputError
from detkit._core.files import MAX_FILE_BYTES, PathLike
from detkit.formats.stores import DISK, MAX_DEPTH, MAX_TEXT_BYTES, Archive, Disk, reading_archive

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_BYTES = {
    **dict.fromkeys((".json", ".npy", ".parquet"), MAX_FILE_BYTES - 64),
    **dict.fromkeys((".yaml", ".yml", ".data", ".ini"), 2**21),
}


class Entry:
    """A file or a folder, on disk or in an archive. Its `path` is absolute, with forward
    slashes."""

    __slots__ = ("_content", "name", "path", "stem", "store", "suffix")

    def __init__(self, store: Disk, path: str) -> None:
        self.store, self.path = store, path
        self.name = as_valid_text(path.rpartition("/")[2] or store.name)
        stem, dot, suffix = self.name.rpartition(".")
        self.stem = stem or self.name
        self.suffix = (dot + suffix).lower() if stem else ""
        """In lower case."""
        self._content: bytes | None = None

    def __truediv__(self, relative: str) -> "Entry":
        joined = posixpath.join(self.path, relative.replace("\\", "/"))
        return Entry(self.store, posixpath.normpath(joined))

    @property
    def parent(self) -> "Entry":
        return Entry(self.store, posixpath.dirname(self.path))

    @property
    def on_disk(self) -> Path:
        """Itself, or the archive that holds it."""
        return self.store.path if isinstance(self.store, Archive) else Path(self.path)

    def below(self, folder: "Entry") -> str:
        """Its path from that folder."""
        return as_valid_text(self.path.removeprefix(folder.path.rstrip("/") + "/"))

    def is_folder(self) -> bool:
        return self.store.is_folder(self.path)

    def is_file(self) -> bool:
        return self.store.is_file(self.path)

    def files(self) -> list["Entry"]:
        """In this folder, by name, without hidden ones."""
        return self._children()[0]

    def folders(self) -> list["Entry"]:
        return self._children()[1]

    def _children(self) -> tuple[list["Entry"], list["Entry"]]:
        start = self.path.rstrip("/") + "/"
        files, folders = (
            [Entry(self.store, start + name) for name in sorted(names) if not _is_hidden(name)]
            for names in self.store.listing(self.path) or ([], [])
        )
        return files, folders

    def walk(self, above: tuple[object, ...] = ()) -> list["Entry"]:
        """Its files, and those of all the folders below it."""
        if (identity := self.store.identity(self.path)) in above:
            return []  # a link back up
        if len(above) > MAX_DEPTH:
            raise InputError(f"its folders are nested more than {MAX_DEPTH} deep")
        files, folders = self._children()
        return files + [file for folder in folders for file in folder.walk((*above, identity))]

    @contextmanager
    def opened(self, limit: int | None = None) -> Iterator[tuple[IO[bytes], int]]:
        """The stream and its size, which is within the limit for a file of its kind."""
        stream, size = self.store.open(self.path)
        with stream:
            self._check_size(size, limit)
            if isinstance(self.store, Archive):
                with reading_archive():
                    yield stream, size
            else:
                yield stream, size

    def _check_size(self, size: int, limit: int | None = None) -> None:
        if size > (limit := limit or MAX_BYTES.get(self.suffix, MAX_TEXT_BYTES)):
            most = f"{limit / 2**30:.0f} GiB" if limit >= 2**30 else f"{limit >> 20} MB"
            raise InputError(f"{self.name} has {size:,} bytes, and the limit is {most}")

    def start(self, length: int) -> bytes:
        """Its first bytes. A file that is no longer is not read again."""
        if self._content is not None:
            return self._content[:length]
        with self.opened() as (stream, size):
            start = stream.read(min(length, size))
        self._content = start if size <= length else None
        return start

    def read(self) -> bytes:
        if self._content is not None:
            return self._content
        return self.store.read(self.path, self._check_size)

    def text(self) -> str:
        try:
            return self.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(
                f"{self.name} is not UTF-8 text: save it again with that encoding"
            ) from None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def as_valid_text(name: str) -> str:
    """A name in another encoding has its stray bytes spelled out, the same way every time."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def entry_of(path: PathLike) -> Entry:
    """A file or folder on disk, which must exist."""
    if not os.path.exists(path):  # noqa: PTH110 - this one takes any text
        raise InputError("no such file or folder")
    place = Path(path)
    place = place.resolve() if ".." in place.parts else place.absolute()
    return Entry(DISK, place.as_posix())


@contextmanager
def open_source(path: PathLike) -> Iterator[Entry]:
    """The same, but an archive is the folder that it holds."""
    entry = entry_of(path)
    if not entry.name.lower().endswith(ARCHIVE_SUFFIXES) or entry.is_folder():
        yield entry
        return
    if not entry.is_file():
        raise InputError("this is not an ordinary file")
    archive = Archive(Path(entry.path))
    try:
        yield Entry(archive, "/")
    finally:
        archive.close()
