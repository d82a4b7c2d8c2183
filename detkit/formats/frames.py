"""Videos, in which each frame is an image."""

import re
from collections.abc import Sequence

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit.formats.parsing.rows import Rows

MAX_FRAMES = 5_000_000  # two days at 30 a second


def frame_name(sequence: str, frame: int, digits: int = 6) -> str:
    """As the frame's own file is called, within a folder for its sequence."""
    return f"{sequence}/{frame:0{digits}}"


def check_frame_count(count: float) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"there are {count:,.0f} frames, and the limit is {MAX_FRAMES:,}")


def frames_of(
    rows: Rows, sequences: Sequence[str], first: int, lengths: Sequence[int] = (), digits: int = 6
) -> tuple[list[str], Array]:
    """For a file for each sequence, with the frame first in each row: the name of every frame,
    and each row's place among them. Without its length, a sequence ends at its last row."""
    frames = rows.numbers(0, ["frame"])[:, 0]
    rows.refuse((frames < 0) | (frames % 1 != 0), "a frame number first")
    check_frame_count(frames.max(initial=0))
    starts, stops = (
        np.full(len(sequences), first),
        first + np.array(lengths or [0] * len(sequences)),
    )
    np.minimum.at(starts, rows.file_of, frames.astype(int))
    np.maximum.at(stops, rows.file_of, frames.astype(int) + 1)
    check_frame_count((stops - starts).sum())
    names = [
        frame_name(sequence, frame, digits)
        for sequence, start, stop in zip(sequences, starts.tolist(), stops.tolist(), strict=True)
        for frame in range(start, stop)
    ]
    if len(set(sequences)) < len(sequences):
        raise InputError("two of its files are of one sequence: name the folder of one run")
    offsets = np.cumsum(stops - starts) - stops
    return names, frames.astype(int) + offsets[rows.file_of]


def is_other_sequence(name: str, other: str) -> bool:
    """Of two frames. A results file may have any name, but MOT17-04 is not MOT17-02."""
    own, theirs = (
        each.replace("\\", "/").rpartition("/")[0].rpartition("/")[2] for each in (name, other)
    )
    are_alike = re.sub(r"\d", "", own) == re.sub(r"\d", "", theirs) or (
        "." in own and "." in theirs
    )
    return own != theirs and are_alike
