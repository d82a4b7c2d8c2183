"""pycocotools' arrays and summary, from matches or from `evalImgs`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.threads import thread_map
from detkit._kernels.matching import WORD_BITS
from detkit._kernels.sorting import sort_by_score
from detkit.compat.params import Params
from detkit.compat.results import Record
from detkit.evaluation.grids import sample
from detkit.evaluation.join import THREADS_FROM
from detkit.evaluation.matches import Matches
from detkit.evaluation.protocols import Protocol
from detkit.evaluation.ranking import Ranking

LARGE_GRID = 500_000  # values, which take milliseconds to fill however few the detections


def arrays_of(sources: Sequence[tuple[Matches, int]], caps: Sequence[int]) -> dict[str, Array]:
    """From each area range's matches and its index in them. Undefined values are -1."""
    protocol, class_count = sources[0][0].protocol, sources[0][0].object_counts.shape[1]
    shape = (
        len(sources),
        len(caps),
        len(protocol.iou_thresholds),
        class_count,
        len(protocol.recall_points),
    )
    precision, scores, recall = np.empty(shape), np.empty(shape), np.empty(shape[:4])
    padded = {id(matches): np.append(matches.ranking.scores, [0.0]) for matches, _ in sources}

    def fill(place: tuple[int, ...]) -> None:
        matches, area_range = sources[place[0]]
        sampled = sample(matches, area_range, caps[place[1]], wanted="positions")
        starts = matches.ranking.class_starts
        has_detections = (np.diff(starts) > 0) & (caps[place[1]] > 0)
        # A recall of 0 is reached by a class's first detection, whatever became of it.
        sampled.reached_at[..., np.equal(protocol.recall_points, 0)] = np.where(
            has_detections, starts[:-1], -1
        )[:, None]
        precision[place], recall[place] = sampled[:2]
        padded[id(matches)].take(sampled.reached_at, out=scores[place], mode="wrap")
        for grid in (precision, recall, scores):
            grid[place][:, matches.object_counts[area_range] == 0] = -1

    thread_map(
        fill,
        list(np.ndindex(shape[:2])),
        worthwhile=len(sources[0][0].ranking.rows) >= THREADS_FROM or scores.size >= LARGE_GRID,
    )
    axes = (2, 4, 3, 0, 1)
    return {
        "precision": precision.transpose(axes),
        "recall": recall.transpose(2, 3, 0, 1),
        "scores": scores.transpose(axes),
    }


def at_recalls(arrays: dict[str, Array], points: Any) -> dict[str, Array]:
    """From the rising points within 0 to 1 to those given. As in pycocotools, a curve ends at the
    first point that it does not reach."""
    points = np.asarray(points, float)
    if np.array_equal(points, np.sort(points.clip(0, 1))):
        return arrays
    recall, places = arrays["recall"][:, None], points.argsort().argsort()
    reached = np.logical_and.accumulate(points[:, None, None, None] <= recall, axis=1)
    return arrays | {
        name: np.where(reached | (recall < 0), arrays[name][:, places], 0.0)
        for name in ("precision", "scores")
    }


def matches_of(by_class: Sequence[Sequence[Record | None]], protocol: Protocol) -> Matches:
    """From the `evalImgs` entries of one area range, for each class."""
    entries = [[entry for entry in row if entry is not None] for row in by_class]
    flat = [entry for row in entries for entry in row]
    thresholds = len(protocol.iou_thresholds)
    starts = np.cumsum(
        [0, *(sum(len(entry["dtScores"]) for entry in row) for row in entries)]
    ).astype(np.int32)
    scores = np.array([score for entry in flat for score in entry["dtScores"]], float)
    ranks = np.array([rank for entry in flat for rank in range(len(entry["dtScores"]))], np.int32)
    rows = np.arange(len(scores), dtype=np.int32)
    sort_by_score(scores, rows, starts)

    def outcomes(key: str) -> Array:
        parts = [np.zeros((thresholds, 0), bool), *(np.asarray(entry[key]) != 0 for entry in flat)]
        if any(len(part) != thresholds for part in parts):
            raise InputError("evalImgs were made with other iouThrs: evaluate again")
        return np.concatenate(parts, axis=1)

    matched, ignored = outcomes("dtMatches"), outcomes("dtIgnore")
    at = 0
    for entry in flat:
        count = len(entry["dtScores"])
        matched[:, at : at + count] |= entry.get("dtMatchesIdZero", False)
        at += count
    counts = [
        sum(int(np.count_nonzero(np.equal(entry["gtIgnore"], 0))) for entry in row)
        for row in entries
    ]
    classes = np.arange(len(counts)).repeat(counts)
    ranking = Ranking(rows, starts, scores[rows], rows, ranks[rows])
    bits = _packed((matched & ~ignored)[:, rows]), _packed(ignored[:, rows])
    images = np.zeros_like(classes)  # nothing here asks for them
    return Matches(protocol, ranking, *bits, images, classes, np.ones((1, len(classes)), bool))


def _packed(outcomes: Array) -> Array:
    """(1, word, detection), from (threshold, detection)."""
    bits = (outcomes << (np.arange(len(outcomes)) % WORD_BITS)[:, None]).astype(np.uint16)
    words = [
        np.bitwise_or.reduce(bits[start : start + WORD_BITS])
        for start in range(0, len(bits), WORD_BITS)
    ]
    return np.array([words])


def summary_lines(arrays: dict[str, Any], params: Params) -> list[tuple[str, float]]:
    """Each line of pycocotools' summary, and its metric."""
    caps, is_pose = list(params.maxDets), params.iouType == "keypoints"
    sizes = ["medium", "large"] if is_pose else ["small", "medium", "large"]
    usual = 20 if is_pose else 100
    headline = usual if usual in caps else caps[-1]  # where pycocotools would give -1
    cap = headline if is_pose else caps[:3][-1]
    at_levels = [(0.5, "all", cap), (0.75, "all", cap)]
    by_size = [(None, size, cap) for size in sizes]
    precisions = [(None, "all", headline), *at_levels, *by_size]
    by_cap = [(None, "all", each) for each in (caps + caps[-1:] * 2)[:3]]
    recalls = precisions if is_pose else [*by_cap, *by_size]
    return [
        _line(arrays[statistic], statistic, params, *place)
        for statistic, places in (("precision", precisions), ("recall", recalls))
        for place in places
    ]


def _line(
    grid: Array, statistic: str, params: Params, threshold: float | None, size: str, cap: int
) -> tuple[str, float]:
    thresholds, value = np.asarray(params.iouThrs), -1.0
    if size in params.areaRngLbl:
        caps = np.flatnonzero(np.equal(params.maxDets, cap))  # a repeated one rounds otherwise
        values = grid[..., list(params.areaRngLbl).index(size), caps]
        values = values if threshold is None else values[np.abs(thresholds - threshold) < 1e-7]
        values = np.ascontiguousarray(values)
        defined = values[values > -1]
        value = float(defined.mean()) if len(defined) else value
    level = (
        f"{thresholds[0]:0.2f}:{thresholds[-1]:0.2f}" if threshold is None else f"{threshold:0.2f}"
    )
    title = f"{'Average ' + statistic.title():<18} (A{statistic[0].upper()})"
    return f" {title} @[ IoU={level:<9} | area={size:>6} | maxDets={cap:>3} ] = {value:0.3f}", value
