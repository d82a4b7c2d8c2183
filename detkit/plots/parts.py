"""What several plots share. Users' names are never parsed as mathematics."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from detkit._core.arrays import Array
from detkit._core.text import printable
from detkit.plots.figures import new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GRAY = "#1f6fb2", "#d9730d", "#555555"
MOST_CLASSES = 40  # beyond this, only some are shown
MOST_NUMBERED = 22
LONGEST_NAME = 30
FARTHEST = 1e30  # Matplotlib's arithmetic on an axis overflows near the largest floats


def on_axis(values: Array) -> Array:
    clipped: Array = values.clip(-FARTHEST, FARTHEST)
    return clipped


def axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    return new_figure(width, height).add_subplot() if ax is None else ax


def short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."


def bars(ax: "Axes | None", values: Array, names: Sequence[str], digits: int = 2) -> "Axes":
    """From the top down, each with its value. NaN leaves a gap."""
    ax, places = axes(ax, 6, max(1.8 + 0.19 * len(names), 3)), range(len(names))
    ax.bar_label(
        ax.barh(places, np.nan_to_num(values), color=BLUE),
        ["" if np.isnan(value) else f"{value:.{digits}f}" for value in values],
        padding=2,
        bbox={"facecolor": "white", "linewidth": 0, "pad": 0.5},  # over any lines
        size=8,
    )
    ax.set_yticks(places, list(map(short, names)), size=8, parse_math=False)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def heat_map(
    ax: "Axes | None",
    shares: Array,
    rows: Sequence[str],
    columns: Sequence[str],
    title: str,
    numbers: Array | None = None,
) -> "Axes":
    """Shaded by percentages. The cells show `numbers`, or else those."""
    ax, numbers = axes(ax, *[3.5 + 0.2 * len(rows)] * 2), shares if numbers is None else numbers
    ax.imshow(shares if shares.size else [[0]], cmap="Blues", vmin=0, vmax=100)
    for row, column in np.argwhere(numbers >= 0.5) if len(rows) <= MOST_NUMBERED else ():
        number = numbers[row, column]
        text = f"{number:.0f}" if number < 1000 or len(rows) <= 8 else f"{number / 1000:.0f}k"
        color = "white" if shares[row, column] > 55 else "black"
        ax.text(column, row, text, ha="center", va="center", size=7, color=color)
    turn = 90 if max(map(len, columns), default=0) > 3 else 0
    ax.set_xticks(
        range(len(columns)), list(map(short, columns)), rotation=turn, size=8, parse_math=False
    )
    ax.set_yticks(range(len(rows)), list(map(short, rows)), size=8, parse_math=False)
    ax.set(xlabel="predicted", ylabel="true")
    ax.set_title(title, size=10)
    return ax
