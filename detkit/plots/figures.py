"""Make and save Matplotlib figures without touching pyplot's global state."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from detkit._core.files import atomic_write, check_output, check_suffix

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def check_plot(path: Path, inputs: Iterable[Path]) -> None:
    """Before any work is done."""
    check_suffix(path, PICTURE_SUFFIXES)
    check_output(path, inputs)


def save_figure(figure: "Figure", path: Path) -> None:
    check_suffix(path, PICTURE_SUFFIXES)
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix.lower()[1:])
