"""Check the files to be read, and write others so that a failure loses nothing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from detkit._core.errors import InputError, blaming

PathLike: TypeAlias = str | os.PathLike[str]

MAX_FILE_BYTES = 4 * 2**30  # ten times COCO's training annotations


def check_input(path: Path) -> None:
    if not path.is_file():
        raise InputError("this is not an ordinary file" if path.exists() else "no such file")
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"the file has {size:,} bytes, and the limit is 4 GiB")
    if not size:
        raise InputError("the file is empty")


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written.

    An input such as `labels/*.txt` stands for the files of that suffix anywhere below its folder.
    """
    with blaming(path):
        if not path.parent.is_dir():
            raise InputError(f"the folder {path.parent} does not exist")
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
