"""The options of gates: the least that a user will take, and the thresholds to count at."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from detkit._core.arrays import as_number
from detkit._core.errors import InputError, a_few, counted
from detkit.cli.options import Option
from detkit.evaluation.operating_points import ScoreThresholds
from detkit.evaluation.result import Result
from detkit.formats.sidecars.thresholds import read_thresholds

FailUnder = Annotated[
    list[str] | None,
    Option(
        metavar="METRIC=N",
        help="Exit with 1 if below: METRIC=0.4, CLASS:METRIC=0.4, or '*:METRIC=0.4' for every "
        "class. Repeat it for more.",
    ),
]
Score = Annotated[
    float | None, Option(help="Count the detections with a greater score. By default 0.25.")
]
ThresholdsPath = Annotated[
    Path | None, Option(help="A CSV with a score threshold for each class, from `thresholds`.")
]
GATE = re.compile(r"\s*(.+?)\s*=\s*(0,\d+|\d+(?:\.\d+)?|\.\d+)\s*(?:,|$)", re.DOTALL)


LOWER_IS_BETTER = ("fp", "fn", "fpr", "eer")


class Minimum(NamedTuple):
    class_name: str
    """Empty for the whole result."""
    metric: str
    least: float


def score_thresholds(score: float | None, path: Path | None) -> ScoreThresholds | None:
    """From `--score` or `--thresholds`; None without either."""
    if path is None:
        return None if score is None else as_number(score, "--score")
    if score is not None:
        raise InputError("give --score or --thresholds, but not both")
    return read_thresholds(path)


@contextmanager
def judging(results: Iterable[Result], is_asked: bool) -> Iterator[bool]:
    """Whether to judge a gate. Without some of the photos it gets no verdict: the numbers are
    printed, and then the command fails."""
    unread = max(each.found.origin.unread_photos for each in results)
    yield is_asked and not unread
    if is_asked and unread:
        raise InputError(
            f"the gate has no verdict, as {counted(unread, 'photo')} could not be read. Repair "
            "them, or list the others in a file for --images"
        )


def parse(texts: list[str] | None) -> list[Minimum]:
    gates = []
    for text in texts or ():
        if not text or GATE.sub("", text):
            raise InputError(
                f"--fail-under takes METRIC=NUMBER or CLASS:METRIC=NUMBER; got {text!r}"
            )
        for subject, number in GATE.findall(text):
            class_name, _, metric = subject.rpartition(":")
            gates.append(
                Minimum(class_name.strip(), metric.strip(), float(number.replace(",", ".")))
            )
    return gates


def failures(gates: list[Minimum], data: dict[str, Any]) -> list[str] | None:
    """What fell short, in a command's JSON data; None without gates. An undefined metric fails."""
    if not gates:
        return None
    return [
        f"{subject} is {_beside(value, gate.least)}, and must be at least {gate.least:g}"
        for gate in gates
        for subject, value in _values(gate, data)
        if not value >= gate.least
    ]


def _beside(value: float, least: float) -> str:
    if math.isnan(value):
        return "undefined"
    return (
        f"{value:.4g}" if float(f"{value:.4g}") < least and isinstance(value, float) else str(value)
    )


def _values(gate: Minimum, data: dict[str, Any]) -> list[tuple[str, float]]:
    """What the gate holds to its metric, and that metric's value for each."""
    if not gate.class_name:
        return [_metric(gate, data["metrics"] | data.get("counts", {}))]
    values = [(each, *_metric(gate, each)) for each in _classes(gate, data.get("classes", []))]
    if gate.class_name == "*":
        # A class cannot fall short without objects, or in a size of which it has none.
        values = [
            (each, name, value)
            for each, name, value in values
            if any(map(each.get, ("support", "tp", "fn")))
            and (name == "precision" or not math.isnan(value))
        ]
    subjects = [(f"{name} of {each['name']!r}", value) for each, name, value in values]
    return subjects or [(f"{gate.metric} of every class", math.nan)]


def _metric(gate: Minimum, record: dict[str, Any]) -> tuple[str, float]:
    metrics = [name for name in record if name not in ("id", "name", *LOWER_IS_BETTER)]
    if not (names := _called(gate.metric, metrics)):
        raise InputError(
            f"--fail-under: there is no metric {gate.metric!r} to keep high, only "
            f"{', '.join(metrics)}. For a class, write CLASS:METRIC"
        )
    if gate.least > 1 and isinstance(record[names[0]], float):
        raise InputError(
            f"--fail-under: {names[0]} is a fraction, so it cannot reach {gate.least:g}"
        )
    return names[0], record[names[0]]


def _classes(gate: Minimum, classes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if gate.class_name == "*":
        return classes
    names = [each["name"] for each in classes]
    wanted = _called(gate.class_name, names)
    found = [each for each in classes if each["name"] in wanted] or [
        each for each in classes if str(each["id"]) == gate.class_name
    ]
    if not found:
        raise InputError(
            f"--fail-under: there is no class {gate.class_name!r}; there are "
            f"{a_few(names) or 'none'}"
        )
    return found


def _called(name: str, names: list[str]) -> list[str]:
    """In any letter case, unless one is spelled exactly so."""
    return (
        [name] if name in names else [each for each in names if each.casefold() == name.casefold()]
    )
