"""Check the files to be read, and write others so that a failure loses nothing."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from detkit._core.errors import InputError, blaming, check_choice

PathLike: TypeAlias = str | os.PathLike[str]

MAX_FILE_BYTES = 4 * 2**30  # ten times COCO's training annotations


def check_input(path: Path) -> None:
    if not path.is_file():
        raise InputError("this is not an ordinary file" if path.exists() else "no such file")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"the file has {size:,} bytes, and the limit is 4 GiB")
    if not size:
        raise InputError("the file is empty")


def check_suffix(path: Path, suffixes: Collection[str]) -> None:
    check_choice(f"the suffix of {path}", path.suffix.lower(), suffixes)


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written.

    An input such as `labels/*.txt` stands for the files of that suffix anywhere below its folder.
    """
    with blaming(path):
        if not path.parent.is_dir():
            raise InputError(f"the folder {path.parent} does not exist")
        if not os.access(path.resolve().parent, os.W_OK):
            raise InputError(f"the folder {path.parent} cannot be written to")
        if not path.exists():
            return
        if not path.is_file():
            raise InputError("the output must be an ordinary file")
        if any(is_input(path, source) for source in inputs):
            raise InputError("this is also an input; write the output somewhere else")


def is_input(path: Path, source: Path) -> bool:
    if not source.name.startswith("*."):
        return source.exists() and path.samefile(source)
    # With and without following the file's own link: data sets are often made of links.
    places = path.resolve(), path.parent.resolve() / path.name
    return any(
        place.suffix.lower() == source.suffix and place.is_relative_to(source.parent.resolve())
        for place in places
    )


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    check_output(Path(path))
    target = Path(path).resolve()  # write through a link, not over it
    draft = target.with_name(f".detkit-{os.urandom(8).hex()}")
    with blaming(path):
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_folder(path: Path, files: Mapping[str, bytes]) -> None:
    """A folder that gets all of these files at once. Whatever else it holds stays."""
    target = path.resolve()
    if target.exists() and not target.is_dir():
        raise InputError("the output must be a folder")
    # A folder that is in use cannot be exchanged, so the finished files are moved into it.
    is_in_use = target.is_mount() or Path.cwd().is_relative_to(target)
    draft = (target if is_in_use else target.parent) / f".detkit-{os.urandom(8).hex()}"
    old = draft.with_name(f"{draft.name}-old")
    try:
        if target.exists() and not is_in_use:
            shutil.copytree(target, draft, symlinks=True, copy_function=_link_or_copy)
        for folder in {draft, *((draft / name).parent for name in files)}:
            folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (draft / name).unlink(missing_ok=True)  # it may be a link to the old file
            (draft / name).write_bytes(content)
        if is_in_use:
            for name in files:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).replace(target / name)
            return
        try:
            if target.exists():
                target.rename(old)
            draft.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # as on FAT
        shutil.copy2(source, target)
