"""Plots of a detector's result."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from detkit._core.arrays import Array
from detkit._core.curves import Curve
from detkit._core.errors import check_choice
from detkit.analysis.confusion import DetectionConfusion
from detkit.analysis.errors import ErrorBreakdown
from detkit.evaluation.result import Result, state_of
from detkit.plots.parts import (
    BLUE,
    MOST_CLASSES,
    MOST_NUMBERED,
    ORANGE,
    axes,
    bars,
    heat_map,
    on_axis,
    short,
)
from detkit.tables.ids import Id

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LINES = 10  # as many as there are colors; more classes are drawn as bands
STEPS = 401
BEST_SHOWN, WORST_SHOWN = 8, 20


def plot_precision_recall(
    result: Result,
    iou_threshold: float = 0.5,
    classes: Sequence[Id] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot precision-recall curves: of all classes pooled, and of each class.

    Each shows the best precision at or beyond each recall.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        iou_threshold: The least IoU of a match.
        classes: The classes to draw, by id or name. By default all that have objects. Many are
            drawn as their median and spread.
        ax: The Matplotlib axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: If one of `classes` is unknown.
    """
    recalls = np.linspace(0, 1, STEPS)

    def envelope(curve: Curve) -> Array:
        best = np.maximum.accumulate(np.append(curve.precision, 0)[::-1])[::-1]
        precisions: Array = best[np.searchsorted(curve.recall, recalls)]
        return precisions

    ax = _curves(ax, result, result.curve(iou_threshold), iou_threshold, classes, recalls, envelope)
    ax.set(xlabel="recall", ylabel=f"precision at IoU {iou_threshold:g}")
    return _with_legend(ax)


def plot_f1(
    result: Result,
    iou_threshold: float = 0.5,
    classes: Sequence[Id] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot F1 against the score threshold, with the best one marked.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        iou_threshold: The least IoU of a match.
        classes: The classes to draw, by id or name. By default all that have objects. Many are
            drawn as their median and spread.
        ax: The Matplotlib axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: If one of `classes` is unknown.
    """
    pooled = result.curve(iou_threshold)
    ends = np.array([pooled.scores.min(initial=0), pooled.scores.max(initial=1)])
    low, high = on_axis(ends)
    scores = np.linspace(low, high, STEPS)

    def f1(curve: Curve) -> Array:
        values: Array = np.append(0, curve.f1)[np.searchsorted(-curve.scores, -scores)]
        return values

    ax = _curves(ax, result, pooled, iou_threshold, classes, scores, f1)
    threshold, counts = pooled.best_f1()
    if counts.tp:
        ax.plot(
            on_axis(np.array(threshold)),
            counts.f1,
            "o",
            color=ORANGE,
            mec="black",
            zorder=4,
            label=f"best: {counts.f1:.2f} at {threshold:.3g}",
        )
    ax.set(xlabel="score threshold", ylabel=f"F1 at IoU {iou_threshold:g}")
    return _with_legend(ax)


def _curves(
    ax: "Axes | None",
    result: Result,
    pooled: Curve,
    iou_threshold: float,
    classes: Sequence[Id] | None,
    x: Array,
    y_of: Callable[[Curve], Array],
) -> "Axes":
    ax, state = axes(ax, 6, 4.4), state_of(result)
    matches, outcomes = state.matches, state.outcomes(iou_threshold)
    shown = np.flatnonzero(matches.object_counts[0]).tolist()
    if shown:
        ax.plot(x, y_of(pooled), color="black", linewidth=2, zorder=3, label="all pooled")
    if classes is not None:
        classes = [classes] if isinstance(classes, str | int) else classes
        shown = [index for index in map(state.class_index, classes) if index in shown]
    lines = [y_of(matches.curve(outcomes, index)) for index in shown]
    if len(lines) <= MOST_LINES:
        for index, line in zip(shown, lines, strict=True):
            # The space keeps Matplotlib from hiding a name that starts with an underscore.
            name = short(result.class_names[result.classes[index]])
            ax.plot(x, line, linewidth=1.1, label=f" {name}" if name.startswith("_") else name)
    else:
        tenth, quarter, median, *upper = np.percentile(lines, [10, 25, 50, 75, 90], axis=0)
        ax.plot(x, median, color=BLUE, label=f"median of {len(lines):,} classes")
        ax.fill_between(
            x, quarter, upper[0], color=BLUE, alpha=0.3, lw=0, label="middle 50% of them"
        )
        ax.fill_between(x, tenth, upper[1], color=BLUE, alpha=0.12, lw=0, label="middle 80%")
    ax.set(xlim=(x[0], x[-1]), ylim=(0, 1.02))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _with_legend(ax: "Axes") -> "Axes":
    if ax.get_legend_handles_labels()[0]:
        legend = ax.legend(
            loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=8
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax


def plot_class_ap(result: Result, metric: str = "AP", ax: "Axes | None" = None) -> "Axes":
    """Plot each class's AP, the worst first, against the mAP.

    Of many classes, it shows the two ends of the list.

    Args:
        result: The result of `evaluate`, or of an `Evaluator`.
        metric: A key of `result.metrics`. "AP" is mAP.
        ax: The Matplotlib axes to draw on. By default those of a new figure.

    Returns:
        The axes.

    Raises:
        InputError: If there is no such metric.
    """
    check_choice("metric", metric, result.metrics)
    ranked = sorted(
        (values[metric], result.class_names[key])
        for key, values in result.per_class.items()
        if not np.isnan(values[metric])
    )
    if len(ranked) > MOST_CLASSES:
        between = ranked[WORST_SHOWN:-BEST_SHOWN]
        gap = np.nan, f"{len(between):,} more, {between[0][0]:.2f} to {between[-1][0]:.2f}"
        ranked[WORST_SHOWN:-BEST_SHOWN] = [gap]
    ax = bars(ax, np.array([value for value, _ in ranked]), [name for _, name in ranked])
    ax.axvline(result.metrics[metric], color=ORANGE, label=f"mean {result.metrics[metric]:.3f}")
    ax.set(xlim=(0, 1.08), xlabel=metric)
    return _with_legend(ax)


def plot_detection_confusion(confusion: DetectionConfusion, ax: "Axes | None" = None) -> "Axes":
    """Plot a detector's confusion matrix: counts, shaded by their share of the row.

    Of many classes, it shows those most often confused.

    Args:
        confusion: The result of `detection_confusion`.
        ax: The Matplotlib axes to draw on. By default those of a new figure.

    Returns:
        The axes.
    """
    table, count = confusion.table, len(confusion.names)
    totals = table.sum(axis=0) + table.sum(axis=1)
    mixed = (totals - table[-1] - table[:, -1] - 2 * table.diagonal())[:count]
    used = np.flatnonzero(totals[:count])
    shown = np.sort(used[np.lexsort([-totals[used], -mixed[used]])[: MOST_NUMBERED - 2]])
    labels = [confusion.names[index] for index in shown]
    if len(used) > len(shown):
        labels.append(f"({len(used) - len(shown):,} others)")
    labels.append("(background)")
    places = np.full(count + 1, len(shown))
    places[shown], places[-1] = range(len(shown)), len(labels) - 1
    counts = np.zeros((len(labels), len(labels)), int)
    rows, columns = np.nonzero(table)
    np.add.at(counts, (places[rows], places[columns]), table[rows, columns])
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    title = f"Counts at IoU {confusion.iou_threshold:g} and score > {confusion.score_threshold:g}"
    return heat_map(ax, shares, labels, labels, title, counts)


def plot_errors(errors: ErrorBreakdown, ax: "Axes | None" = None) -> "Axes":
    """Plot the mAP that each kind of error costs, the largest first.

    Args:
        errors: The result of `error_breakdown`.
        ax: The Matplotlib axes to draw on. By default those of a new figure.

    Returns:
        The axes.
    """
    kinds = sorted(errors.counts, key=lambda kind: -errors.costs[kind])
    costs = np.array([errors.costs[kind] for kind in kinds])
    ax = bars(ax, costs, [f"{kind} ({errors.counts[kind]:,})" for kind in kinds], digits=3)
    ax.set_xlim(0, max(np.nan_to_num(costs).max() * 1.15, 0.01))
    ax.set_xlabel(f"AP gained by fixing it (now {errors.ap:.3f} at IoU {errors.iou_threshold:g})")
    return ax
