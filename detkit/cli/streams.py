"""Write to standard streams whose reader may have gone."""

import os
import sys
from typing import TextIO


def write_error(text: str) -> None:
    """A message that nobody can read must not change the exit status."""
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Drop what a failed stream still holds, or it fails again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
