"""What a model file says about itself."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detkit._core.errors import InputError

MAX_METADATA_BYTES = 2**22  # the names of 20,000 classes take an eighth of it


@dataclass(frozen=True)
class Declared:
    source: str = ""
    """Whose metadata it is."""
    head: str | None = None
    """None where the metadata does not tell."""
    head_options: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    """Others that `Detector` takes."""


def packed_text(path: Path, name: str) -> str | None:
    """A file from the ZIP archive that may follow a TFLite model."""
    if not zipfile.is_zipfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if name not in archive.namelist():
                return None
            with archive.open(name) as file:
                data = file.read(MAX_METADATA_BYTES + 1)
        check_metadata_size(len(data))
        return data.decode("utf-8-sig")
    except (zipfile.BadZipFile, zlib.error, UnicodeError, RuntimeError, EOFError) as error:
        raise InputError(f"its packed file {name} cannot be read: {error}") from None


def check_metadata_size(size: int) -> None:
    if size > MAX_METADATA_BYTES:
        raise InputError("its metadata is over the limit of 4 MiB")
