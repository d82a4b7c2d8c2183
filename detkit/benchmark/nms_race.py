"""Race NMS implementations, and check that they keep the same boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from detkit._core.arrays import as_floats, as_ids
from detkit._core.errors import InputError, blaming
from detkit._core.text import duration, printable, table
from detkit._core.timer import race
from detkit.benchmark.peers import ADAPTERS, Call
from detkit.benchmark.scenes import Candidates
from detkit.formats.parsing.arrays import read_arrays
from detkit.formats.read import read_detections
from detkit.geometry.boxes import check_corners
from detkit.plots.figures import new_figure
from detkit.plots.parts import BLUE
from detkit.tables import Detections

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Entry:
    library: str
    seconds: float
    """For one image."""
    relative: float
    """This library's time over detkit's."""
    kept: int
    differing: int
    """Boxes that this library or detkit keeps, but not both."""


@dataclass(frozen=True)
class Heat:
    scene: str
    entries: list[Entry]
    """Fastest first."""
    absent: dict[str, str]
    """Why each other library did not run."""


def run_heat(name: str, images: Sequence[Candidates], threshold: float, seconds: float) -> Heat:
    calls, kept, absent = {}, {}, {}
    for library, adapter in ADAPTERS.items():
        try:
            prepared = [adapter(image, threshold) for image in images]
            kept[library] = [np.asarray(call(), np.int64) for call in prepared]
        except ModuleNotFoundError as error:
            absent[library] = f"{error.name} is not installed"
        except Exception as error:  # a peer that refuses these boxes must not end the race
            if library == "detkit":
                raise
            absent[library] = f"failed with {type(error).__name__}: {error}"
        else:
            calls[library] = prepared[0] if len(prepared) == 1 else partial(_call_all, prepared)

    times = race(calls, seconds)
    entries = [
        Entry(
            library,
            times[library] / len(images),
            times[library] / times["detkit"],
            sum(map(len, kept[library])),
            sum(map(len, map(np.setxor1d, kept[library], kept["detkit"]))),
        )
        for library in sorted(times, key=times.__getitem__)
    ]
    return Heat(name, entries, absent)


def _call_all(calls: Sequence[Call]) -> None:
    for call in calls:
        call()


def read_candidates(path: Path, class_agnostic: bool = False) -> list[Candidates]:
    """Each image's candidates, from COCO results or from arrays of corners."""
    found = read_detections(path) if path.suffix.lower() == ".json" else None
    with blaming(path):
        found = _from_arrays(path) if found is None else found
        if not len(found):
            raise InputError("there are no boxes in it")
        check_corners(found.xyxy, "box")
    _, classes = np.unique(found.classes, return_inverse=True)
    by_image = np.argsort(found.image_ids, kind="stable")
    _, starts = np.unique(found.image_ids[by_image], return_index=True)
    boxes, one_class = found.xyxy, class_agnostic or not classes.any()
    return [
        Candidates(boxes[rows], found.scores[rows], None if one_class else classes[rows])
        for rows in np.split(by_image, starts[1:])
    ]


def _from_arrays(path: Path) -> Detections:
    arrays = read_arrays(path)
    if len(arrays) == 1:
        rows = as_floats(next(iter(arrays.values())), "the array")
        if rows.ndim == 2 and rows.shape[1] in (5, 6):
            return Detections(rows[:, :4], rows[:, 4], rows[:, 5] if rows.shape[1] == 6 else None)
    if not {"boxes", "scores"} <= arrays.keys():
        raise InputError(
            "expected rows of x1, y1, x2, y2, score[, class], or an .npz file with boxes and scores"
        )
    images = arrays.get("image_ids")
    if "offsets" in arrays:
        offsets = as_ids(arrays["offsets"], "offsets").ravel()
        if offsets.dtype.kind != "i" or (offsets[1:] < offsets[:-1]).any():
            raise InputError("offsets must be the rising row numbers at which the images start")
        images = np.searchsorted(offsets, np.arange(arrays["scores"].size), side="right")
    classes = arrays.get("classes", arrays.get("labels"))
    return Detections(arrays["boxes"], arrays["scores"], classes, images)


def as_text(heats: Sequence[Heat]) -> str:
    header = ["library", "time per image", "against detkit", "kept", "differing"]
    sections = []
    for heat in heats:
        rows = [
            [e.library, duration(e.seconds), f"{e.relative:.1f}x", e.kept, e.differing]
            for e in heat.entries
        ]
        sections.append(f"{printable(heat.scene)}\n{table(header, rows)}")
    notes = {f"Left out: {name} ({why})" for heat in heats for name, why in heat.absent.items()}
    legend = "Differing: boxes that either the library or detkit keeps, but not both."
    return "\n\n".join([*sections, "\n".join([legend, *map(printable, sorted(notes))])])


def as_figure(heats: Sequence[Heat]) -> "Figure":
    figure = new_figure(7.5, sum(0.75 + 0.26 * len(heat.entries) for heat in heats) + 0.4)
    panels = figure.subplots(len(heats), sharex=True, squeeze=False)[:, 0]
    times = [entry.seconds * 1e6 for heat in heats for entry in heat.entries]
    for panel, heat in zip(panels, heats, strict=True):
        names = [entry.library for entry in heat.entries]
        colors = [BLUE if name == "detkit" else "#b5bcc4" for name in names]
        bars = panel.barh(names, [entry.seconds * 1e6 for entry in heat.entries], color=colors)
        labels = [
            f"{duration(entry.seconds)}, {entry.relative:.1f}x"
            + (f", {entry.differing:,} differ" if entry.differing else "")
            for entry in heat.entries
        ]
        panel.bar_label(bars, labels, padding=3, fontsize=8)
        panel.set(
            xscale="log", xlim=(min(times) / 2, max(times) * (max(times) / min(times)) ** 0.3 * 2)
        )
        panel.set_title(printable(heat.scene), loc="left", fontsize=10, parse_math=False)
        panel.invert_yaxis()
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("microseconds per image (log scale; shorter is better)")
    return figure
