"""A file, a folder or an archive, as one tree of entries. Every limit on size is checked here.

Nothing is ever unpacked to disk.
"""

import io
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from detkit._core.errors import InputError
from detkit._core.files import MAX_FILE_BYTES, PathLike

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_TEXT_BYTES = 2**30
"""For one file of XML or text, and for all the labels in an archive."""
MAX_BYTES = {
    **dict.fromkeys((".json", ".npy", ".parquet"), MAX_FILE_BYTES - 64),
    **dict.fromkeys((".yaml", ".yml", ".data", ".ini"), 2**21),
}
MAX_MEMBERS = 5_000_000  # of an archive; ImageNet has 1.4 million images
MAX_DEPTH = 100  # of folders
TEXT_SUFFIXES = (".xml", ".json", ".jsonl", ".txt", ".csv", ".yaml", ".yml", ".names", ".labels")
OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


def _open_file(path: str) -> tuple[int, int]:
    """Its descriptor and size. A pipe is refused, not waited for."""
    descriptor = os.open(path, OPEN_FLAGS)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise InputError("this is not an ordinary file")
    return descriptor, status.st_size


class Disk:
    name = ""
    """Of its topmost folder."""

    def listing(self, folder: str) -> tuple[list[str], list[str]] | None:
        """The names of its files, and of its folders; None if it is no folder."""
        try:
            with os.scandir(folder) as entries:
                found = [(entry.name, entry.is_dir()) for entry in entries]
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        return [name for name, is_dir in found if not is_dir], [n for n, is_dir in found if is_dir]

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)  # noqa: PTH112 - this one takes any text

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)  # noqa: PTH113

    def identity(self, folder: str) -> object:
        """The same for two paths that links lead to one folder."""
        return os.path.realpath(folder)

    def open(self, path: str) -> tuple[IO[bytes], int]:
        """With its size."""
        descriptor, size = _open_file(path)
        return io.BufferedReader(io.FileIO(descriptor)), size

    def read(self, path: str, check_size: Callable[[int], None]) -> bytes:
        """Without a stream, which would double the time for a folder of small files."""
        descriptor, size = _open_file(path)
        try:
            check_size(size)
            return b"".join(iter(partial(os.read, descriptor, size + 1), b""))
        finally:
            os.close(descriptor)

    def position(self, path: str) -> int:
        """Files are read fastest in this order."""
        return 0


class Archive(Disk):
    def __init__(self, path: Path) -> None:
        self.path, self._room = path, MAX_TEXT_BYTES
        self.name = path.stem.removesuffix(".tar")
        self._members: dict[str, tuple[Callable[[], IO[bytes]], int, int]] = {}
        self._folders: dict[str, tuple[list[str], list[str]]] = {"/": ([], [])}
        with _reading_archive():
            self._archive = self._zip() if path.suffix.lower() == ".zip" else self._tar()

    def _zip(self) -> Any:
        import zipfile

        archive = zipfile.ZipFile(self.path)
        for member in archive.infolist():
            # Without its flag for UTF-8, a name has the bytes that it had on disk.
            is_unicode = member.flag_bits & 0x800
            name = member.filename if is_unicode else os.fsdecode(member.filename.encode("cp437"))
            self._add(name, member.file_size, partial(archive.open, member))
        return archive

    def _tar(self) -> Any:
        """Compressed, it can only be read forwards, so the labels are kept on the way."""
        import tarfile

        archive = tarfile.open(self.path)  # noqa: SIM115 - `close` does

        def stream(member: tarfile.TarInfo) -> IO[bytes]:
            file = archive.extractfile(member)
            return io.BytesIO(file.read() if file else b"")

        for member in archive:
            if member.size > MAX_FILE_BYTES:
                raise InputError(f"{member.name} unpacks to more than the limit of 4 GiB")
            if member.isdir():
                self._add(f"{member.name}/", 0, io.BytesIO)
                continue
            path = self._add(member.name, member.size, partial(stream, member))
            if path and path.lower().endswith(TEXT_SUFFIXES):
                content = stream(member).read()
                self._members[path] = partial(io.BytesIO, content), len(content), 0
        return archive

    def _add(self, name: str, size: int, opener: Callable[[], IO[bytes]]) -> str | None:
        path = posixpath.normpath("/" + name.replace("\\", "/").lstrip("/"))
        if path.count("/") > MAX_DEPTH or len(self._members) > MAX_MEMBERS:
            raise InputError(f"the limits are {MAX_MEMBERS:,} files and {MAX_DEPTH} levels")
        if name.endswith(("/", "\\")):
            self._add_folder(path)
            return None
        if path in self._members:
            raise InputError(f"it holds two files called {name!r}")
        if path.lower().endswith(TEXT_SUFFIXES):
            self._room -= size
            if self._room < 0:
                raise InputError("its labels unpack to more than the limit of 1 GiB")
        folder, file = posixpath.split(path)
        self._add_folder(folder)[0].append(file)
        self._members[path] = opener, size, len(self._members)
        return path

    def _add_folder(self, path: str) -> tuple[list[str], list[str]]:
        if path not in self._folders:
            parent, name = posixpath.split(path)
            self._add_folder(parent)[1].append(name)
        return self._folders.setdefault(path, ([], []))

    def listing(self, folder: str) -> tuple[list[str], list[str]] | None:
        return self._folders.get(folder)

    def is_folder(self, path: str) -> bool:
        return path in self._folders

    def is_file(self, path: str) -> bool:
        return path in self._members

    def identity(self, folder: str) -> object:
        return folder

    def open(self, path: str) -> tuple[IO[bytes], int]:
        opener, size, _ = self._members[path]
        with _reading_archive():
            return opener(), size

    def read(self, path: str, check_size: Callable[[int], None]) -> bytes:
        opener, size, _ = self._members[path]
        check_size(size)
        with _reading_archive(), opener() as stream:
            return stream.read()

    def position(self, path: str) -> int:
        return self._members[path][2]

    def close(self) -> None:
        self._archive.close()


@contextmanager
def _reading_archive() -> Iterator[None]:
    import lzma
    import tarfile
    import zipfile
    import zlib

    damage = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError)
    try:
        yield
    except (*damage, RuntimeError, UnicodeError) as error:
        raise InputError(f"the archive cannot be read: {error}") from None


DISK = Disk()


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
                with _reading_archive():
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
