"""Where files lie: on disk, or in an archive. Nothing is ever unpacked to disk."""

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
from detkit._core.files import MAX_FILE_BYTES

MAX_TEXT_BYTES = 2**30
"""For one file of XML or text, and for all the labels in an archive."""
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
        with reading_archive():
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
        with reading_archive():
            return opener(), size

    def read(self, path: str, check_size: Callable[[int], None]) -> bytes:
        opener, size, _ = self._members[path]
        check_size(size)
        with reading_archive(), opener() as stream:
            return stream.read()

    def position(self, path: str) -> int:
        return self._members[path][2]

    def close(self) -> None:
        self._archive.close()


@contextmanager
def reading_archive() -> Iterator[None]:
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
