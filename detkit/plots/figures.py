"""Make and save Matplotlib figures without touching pyplot's global state."""

from pathlib import Path
from typing import TYPE_CHECKING

from detkit._core.errors import check_choice
from detkit._core.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def check_picture_name(path: Path) -> None:
    check_choice(f"the suffix of {path}", path.suffix.lower(), PICTURE_SUFFIXES)


def save_figure(figure: "Figure", path: Path) -> None:
    check_picture_name(path)
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix.lower()[1:])
