"""Plots of label maps, classifiers and scores."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit.classification.matrix import ConfusionMatrix
from detkit.classification.roc import Roc
from detkit.plots.parts import BLUE, GRAY, MOST_CLASSES, ORANGE, axes, bars, heat_map, on_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def class_labels(matrix: ConfusionMatrix, names: Sequence[str] | None) -> list[str]:
    """Name the rows of a confusion matrix, as the plots do.

    Args:
        matrix: The result of `confusion_matrix`.
        names: The names of the classes, from class 0. By default their labels are shown.

    Returns:
        The text for each of `matrix.classes`.

    Raises:
        InputError: If there are too few names.
    """
    classes = matrix.classes.tolist()
    if names is None or matrix.classes.dtype.kind == "U":
        return [str(each) for each in classes]
    if classes and classes[-1] >= len(names):
        raise InputError(f"there are {len(names)} names, but a class {classes[-1]}")
    return [names[each] for each in classes]


def _shown(matrix: ConfusionMatrix, names: Sequence[str] | None) -> tuple[Array, list[str], str]:
    """The classes to draw, their labels, and a remark if that is not all of them."""
    iou, labels = matrix.iou, class_labels(matrix, names)
    defined = np.flatnonzero(~np.isnan(iou))
    rows = np.sort(defined[np.argsort(iou[defined], kind="stable")[:MOST_CLASSES]])
    remark = (
        f" (the worst {len(rows)} of {len(defined):,} classes)" if len(rows) < len(defined) else ""
    )
    return rows, [labels[row] for row in rows], remark


def plot_confusion(
    matrix: ConfusionMatrix, names: Sequence[str] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot a confusion matrix, with each row as percentages of its true class.

    Args:
        matrix: The result of `confusion_matrix`.
        names: The names of the classes, from class 0. By default their labels are shown.
        ax: The Matplotlib axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: If there are too few names.
    """
    rows, labels, remark = _shown(matrix, names)
    counts, columns = matrix.table[np.ix_(rows, rows)], labels
    if matrix.rejected.any():
        counts, columns = np.column_stack([counts, matrix.rejected[rows]]), [*labels, "(rejected)"]
    shares = 100 * counts / np.maximum(matrix.support[rows], 1)[:, None]
    return heat_map(ax, shares, labels, columns, f"% of each true class{remark}")


def plot_class_iou(
    matrix: ConfusionMatrix, names: Sequence[str] | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot each class's IoU, the worst first, against the mIoU and the accuracy.

    Args:
        matrix: The result of `confusion_matrix`.
        names: The names of the classes, from class 0. By default their labels are shown.
        ax: The Matplotlib axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: If there are too few names.
    """
    rows, labels, remark = _shown(matrix, names)
    order = np.argsort(matrix.iou[rows], kind="stable")
    ax = bars(ax, matrix.iou[rows][order], [labels[index] for index in order])
    ax.axvline(matrix.mean_iou, color=ORANGE, label=f"mean IoU {matrix.mean_iou:.3f}")
    ax.axvline(matrix.accuracy, color=GRAY, linestyle=":", label=f"accuracy {matrix.accuracy:.3f}")
    ax.set(xlim=(0, 1.08), xlabel=f"IoU{remark}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def plot_roc(curve: Roc, threshold: float | None = None, ax: "Axes | None" = None) -> "Axes":
    """Plot the ROC curve, with its AUC and equal error rate.

    Args:
        curve: The result of `roc`.
        threshold: A threshold to mark.
        ax: The Matplotlib axes to draw on. By default those of a new figure.

    Returns:
        The axes.
    """
    ax = axes(ax, 4.5, 4.5)
    ax.plot([0, 1], [0, 1], color=GRAY, linestyle=":", linewidth=1)
    ax.plot(
        np.append(0, curve.fpr),
        np.append(0, curve.tpr),
        color=BLUE,
        label=f"AUC {curve.auc:.4f}, EER {curve.eer:.4f}",
    )
    if threshold is not None:
        counts = curve.at(threshold)
        ax.plot(counts.fpr, counts.tpr, "o", color=ORANGE, label=f"threshold {threshold:g}")
    ax.set(
        xlabel="false positive rate", ylabel="true positive rate", xlim=(-0.02, 1), ylim=(0, 1.02)
    )
    ax.legend(loc="lower right")
    return ax


def plot_densities(curve: Roc, threshold: float | None = None, ax: "Axes | None" = None) -> "Axes":
    """Plot histograms of the positives' and the negatives' scores, each with an area of 1.

    Args:
        curve: The result of `roc`.
        threshold: A threshold to mark.
        ax: The Matplotlib axes to draw on. By default those of a new figure.

    Returns:
        The axes.
    """
    ax = axes(ax, 6, 4)
    values = on_axis(curve.values.astype(float))
    edges = np.histogram_bin_edges(values, int(np.clip(len(values) ** 0.5 * 2, 5, 60)))
    for totals, label, color in ((curve.fp, "negatives", ORANGE), (curve.tp, "positives", BLUE)):
        if totals.any():
            heights, _ = np.histogram(
                values, edges, weights=np.diff(totals, prepend=0), density=True
            )
            ax.stairs(
                heights, edges, fill=True, alpha=0.55, color=color, label=f"{totals[-1]:,} {label}"
            )
    if threshold is not None:
        place = float(on_axis(np.array(threshold)))
        ax.axvline(place, color="black", linestyle="--", label=f"threshold {threshold:g}")
    ax.set(xlabel="distance" if curve.distances else "score", ylabel="density")
    ax.legend()
    return ax
