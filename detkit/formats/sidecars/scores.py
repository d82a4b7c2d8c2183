"""Files of labels and scores."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_floats, as_texts
from detkit._core.collector import paused_collector
from detkit._core.errors import InputError, blaming
from detkit.formats.parsing.arrays import read_arrays
from detkit.formats.parsing.csv_tables import heading_key, read_csv
from detkit.formats.parsing.numbers import has_decimal_commas, number
from detkit.formats.sources import entry_of

LABEL_HEADINGS = (
    "label",
    "labels",
    "ytrue",
    "truth",
    "target",
    "decision",
    "class",
    "actual",
    "same",
    "match",
    "genuine",
    "y",
)
SCORE_HEADINGS = (
    "score",
    "scores",
    "yscore",
    "probability",
    "prob",
    "confidence",
    "similarity",
    "prediction",
    "ypred",
)
DISTANCE_HEADINGS = ("distance", "distances", "dist")


class Samples(NamedTuple):
    labels: Array
    scores: Array
    are_distances: bool = False
    """Whether the file says so."""


@paused_collector()
def read_samples(
    paths: list[Path], label_column: str | None = None, score_column: str | None = None
) -> Samples:
    """One CSV or array file with both; a file of labels and one of scores; or genuine, then
    impostor."""
    if len(paths) > 2:
        raise InputError("give one file, or two: labels and scores, or genuine and impostor scores")
    if len(paths) == 1:
        with blaming(paths[0]):
            if _is_array(paths[0]):
                return _from_arrays(read_arrays(paths[0]), label_column, score_column)
            return _from_csv(paths[0], label_column, score_column)
    first, second = map(_column, paths)
    for labels, scores in ((first, second), (second, first)):
        is_whole = (
            labels.ndim == 1 and len(labels) == len(scores) and (labels == labels.round()).all()
        )
        if is_whole and (scores.ndim == 2 or len(np.unique(labels)) == 2 or (scores % 1).any()):
            return Samples(labels.astype(np.int64), scores)
    if (
        first.ndim != 1
        or second.ndim != 1
        or any(set(np.unique(each)[:3]) == {0, 1} for each in (first, second))
    ):
        raise InputError(
            f"{paths[0]} and {paths[1]} look like labels and scores, but have shapes "
            f"{first.shape} and {second.shape}"
        )
    return Samples(
        np.arange(len(first) + len(second)) < len(first), np.concatenate([first, second])
    )


def _is_array(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz")


def _column(path: Path) -> Array:
    with blaming(path):
        if _is_array(path):
            values = as_floats(next(iter(read_arrays(path).values()), []), "the array")
            return np.atleast_1d(values.squeeze())
        # Score files often name the pair first, and may have a heading.
        lines = [
            (index + 1, line.split()[-1])
            for index, line in enumerate(entry_of(path).text().splitlines())
            if line.strip()
        ]
        lines = (
            lines[1:]
            if lines
            and lines[0][1].strip("_").isalpha()
            and lines[0][1].lower() not in ("nan", "inf")
            else lines
        )
        if not lines:
            raise InputError("there are no numbers in it")
        commas = has_decimal_commas(word for _, word in lines)
        return np.array([number(word, f"line {line}", commas) for line, word in lines])


def _headings(label: str | None, score: str | None) -> dict[str, tuple[str, ...]]:
    """What the label, and then the score, may be called."""
    labels = (heading_key(label),) if label else LABEL_HEADINGS
    scores = (heading_key(score),) if score else SCORE_HEADINGS + DISTANCE_HEADINGS
    return {"the label (--label-column)": labels, "the score (--score-column)": scores}


def _from_arrays(
    arrays: dict[str, Array], label_name: str | None, score_name: str | None
) -> Samples:
    if len(arrays) == 1 and (rows := next(iter(arrays.values()))).ndim == 2 and rows.shape[1] == 2:
        is_label = [bool(np.isin(column, (-1, 0, 1)).all()) for column in rows.T]
        if any(is_label):
            return Samples(rows[:, is_label.index(True)], rows[:, 1 - is_label.index(True)])
    by_key = {heading_key(name): name for name in arrays}
    wanted = _headings(label_name, score_name).values()
    labels, scores = (next((key for key in keys if key in by_key), None) for keys in wanted)
    if labels is None or scores is None:
        raise InputError(
            "expected arrays called labels and scores, or rows of label and score; there are "
            f"{list(arrays)}"
        )
    return Samples(arrays[by_key[labels]], arrays[by_key[scores]], scores in DISTANCE_HEADINGS)


def _from_csv(path: Path, label_column: str | None, score_column: str | None) -> Samples:
    columns = _headings(label_column, score_column)
    table, (label, score) = read_csv(entry_of(path), columns), columns
    are_distances = heading_key(table.header[table.places[score]]) in DISTANCE_HEADINGS
    labels, codes = table.coded_texts_at(table.places[label])
    return Samples(as_texts(labels).take(codes), table.numbers(score), are_distances)
