"""What the decorators note at import, for compilations that may never come."""

import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]

new_helpers: dict[Callable[..., Any], bool] = {}
"""Those that Numba has not been told of, and whether each allocates."""

# Imported before the hook below is set, logging takes its own lock after this one at a fork. The
# other way round, a compilation that logs would never end.
log = logging.getLogger("detkit")
lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child forked in mid-compilation would inherit held locks
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


def _stamp(source: Path) -> int | None:
    try:
        return source.stat().st_mtime_ns
    except FileNotFoundError:
        return None


_sources = [*PACKAGE.glob("_kernels/*.py"), *PACKAGE.glob("_compiling/*.py")]
_sources.append(PACKAGE / "_core/arrays.py")  # its limits are compiled in
stamps_at_import = {each: _stamp(each) for each in _sources}


def is_as_imported() -> bool:
    """A new file can matter only if one of the others has changed, to import it."""
    return all(_stamp(source) == stamp for source, stamp in stamps_at_import.items())
