"""The reliability diagram."""

import textwrap
from typing import TYPE_CHECKING

from detkit._core.errors import check_choice
from detkit.analysis.calibration import Calibration
from detkit.plots.parts import BLUE, GRAY, ORANGE, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TITLE_WIDTH = 48  # characters


def plot_reliability(
    calibration: Calibration, metric: str = "D-ECE", ax: "Axes | None" = None
) -> "Axes":
    """Plot a reliability diagram: what each bin of scores achieves, with classes pooled.

    Args:
        calibration: The result of `calibration`.
        metric: "D-ECE" for precision, or "LaECE" for IoU.
        ax: The Matplotlib axes to draw on. By default those of a new figure.

    Returns:
        The axes. Points below the diagonal are overconfident.

    Raises:
        InputError: If `metric` is neither of those.
    """
    check_choice("metric", metric, calibration.bins)
    ax, bins = axes(ax, 5, 5), calibration.bins[metric]
    filled, shares = bins["count"] > 0, bins["count"] / max(bins["count"].sum(), 1)
    ax.bar(
        bins["low"],
        shares,
        bins["high"] - bins["low"],
        align="edge",
        color=ORANGE,
        edgecolor="white",
        alpha=0.4,
        label=f"share of {bins['count'].sum():,} detections",
    )
    ax.plot([0, 1], [0, 1], "--", color=GRAY, linewidth=1, label="calibrated")
    points = bins["score"][filled], bins["target"][filled]
    ax.plot(*points, "o-", color=BLUE, markersize=4, clip_on=False, label="measured")
    if metric == "D-ECE":
        achieved = f"precision at IoU {calibration.iou_threshold:g}"
    else:
        achieved = "mean IoU, with 0 for a false positive"
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="score", ylabel=achieved)
    mean = " (mean of classes)" if metric == "LaECE" else ""
    scope = textwrap.fill(calibration.scope, TITLE_WIDTH)
    ax.set_title(f"{metric} {calibration.metrics[metric]:.3f}{mean}\n{scope}", size=9)
    ax.legend(loc="upper left", fontsize=8)
    return ax
