"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

import tokenize
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.files import MAX_FILE_BYTES, check_input

_DAMAGED = (
    ValueError,
    EOFError,
    MemoryError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_arrays(path: Path, names: Sequence[str] | None = None) -> dict[str, Array]:
    """An archive's arrays in their saved order, or those named; or a .npy file's one array."""
    check_input(path)
    return parse_arrays(path, names)


def parse_arrays(source: Path | BinaryIO, names: Sequence[str] | None = None) -> dict[str, Array]:
    is_file = isinstance(source, Path)
    try:
        content = np.load(source, mmap_mode="r" if is_file else None, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return {source.stem if isinstance(source, Path) else "": np.asarray(content)}
        with content:
            if sum(member.file_size for member in content.zip.infolist()) > MAX_FILE_BYTES:
                raise InputError("the archive unpacks to more than the limit of 4 GiB")
            if missing := [name for name in names or () if name not in content.files]:
                raise InputError(f"there is no array {missing[0]!r}, only {content.files}")
            return {name: np.asarray(content[name]) for name in names or content.files}
    except InputError:
        raise
    except _DAMAGED:
        raise InputError(
            "this is not a whole .npy or .npz file of numbers. Save plain arrays, with numpy.save "
            "or numpy.savez"
        ) from None
