"""Where machine code is kept: in a precompiled package, or in a cache that is safe to share.

Each version of a kernel has a file of its own, with a checksum, written atomically. Its folder is
named after all that the code depends on, which the releases of Python and Numba are not.
"""

import hashlib
import os
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

from detkit._compiling.signatures import Kind
from detkit._compiling.state import PACKAGE, log, stamps_at_import
from detkit._core.files import atomic_write

PRECOMPILED = PACKAGE / "_precompiled"
SETTINGS = ("NUMBA_BOUNDSCHECK", "NUMBA_OPT", "NUMBA_LOOP_VECTORIZE", "NUMBA_SLP_VECTORIZE")
CHECKSUM_BYTES = 32


def read(name: str, signature: Kind, levels: Iterable[str]) -> bytes | None:
    for level in levels:
        for root in (PRECOMPILED, cache_folder()):
            with suppress(OSError):
                content = (root / _place(name, signature, level)).read_bytes()
                checksum, code = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
                if hashlib.sha256(code).digest() == checksum:
                    return code
    return None


def write(name: str, signature: Kind, level: str, code: bytes) -> None:
    """A cache that cannot be written costs only a compilation in each process."""
    path = cache_folder() / _place(name, signature, level)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(hashlib.sha256(code).digest() + code)
    except Exception as error:
        log.debug("cannot save %s: %r", path, error)


@cache
def cache_folder() -> Path:
    if chosen := os.environ.get("DETKIT_CACHE_DIR"):
        return Path(chosen).absolute()
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "detkit").absolute()
    return platformdirs.user_cache_path("detkit", appauthor=False)


def _place(name: str, signature: Kind, level: str) -> Path:
    return Path(_edition(), level, f"{name}-{_digest([repr(signature).encode()])}.kernel")


@cache
def _edition() -> str:
    layouts = sys.platform, platform.machine(), object.__basicsize__, np.__version__.split(".")[0]
    facts = repr((layouts, [os.environ.get(each) for each in SETTINGS])).encode()
    return _digest([facts, *(path.read_bytes() for path in sorted(stamps_at_import))])


def _digest(parts: list[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]
