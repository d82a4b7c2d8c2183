"""Panoptic quality, from each image's sums."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, mean_of
from detkit._core.shown import Shown
from detkit._kernels.segments import FN, FP, IOU, TP
from detkit.panoptic.classes import Classes
from detkit.panoptic.matching import ImageSums, fault_warnings
from detkit.tables.class_names import distinct_names
from detkit.tables.ids import Id

QUALITIES = "PQ", "SQ", "RQ"
GROUPS = {"all": "", "things": "_things", "stuff": "_stuff"}
"""The ending of each group's metrics."""


class Outcomes(NamedTuple):
    """A row for each class of each image."""

    images: Array
    classes: Array
    sums: Array


@dataclass(frozen=True, eq=False)
class PanopticResult(Shown):
    """Panoptic quality (PQ), and its factors: segmentation (SQ) and recognition quality (RQ)."""

    metrics: dict[str, float]
    """PQ, SQ and RQ, and the same ending in `_things` and `_stuff`. Each is a mean over the classes
    with any true positive, false positive or false negative, and NaN if there is none."""
    per_class: dict[int, dict[str, float]] = field(repr=False)
    """By class id: PQ, SQ, RQ, tp, fp and fn."""
    class_names: dict[int, str] = field(repr=False)
    """The name of each class, by class id."""
    is_thing: dict[int, bool] = field(repr=False)
    """By class id: True for a thing, which has instances, and False for stuff."""
    image_ids: list[Id] = field(repr=False)
    """The ids of the images. Those that were given no id have their place, from 0."""
    outcomes: Outcomes = field(repr=False)
    """Each image's sums, from which intervals are drawn."""
    warnings: list[str]
    """Faults of the input that did not stop the evaluation."""
    inputs: tuple[Path, ...] = field(repr=False)
    """The files that it came from. No export writes over them."""

    def to_dict(self, prefix: str = "", *, per_class: bool = False) -> dict[str, float]:
        """Flat numbers for a logger. Undefined ones are left out.

        Args:
            prefix: Put before every key, such as "val/".
            per_class: Also give keys such as "PQ/person". Classes that share a name get their id
                after it.

        Returns:
            The metrics by name.
        """
        values = dict(self.metrics)
        for key, label in distinct_names(self.class_names).items() if per_class else ():
            values |= {f"{each}/{label}": self.per_class[key][each] for each in QUALITIES}
        return {prefix + key: value for key, value in values.items() if not math.isnan(value)}


def qualities(sums: Array) -> dict[str, Array]:
    """From sums along the last axis. NaN without any outcome, but SQ is 0 without a match."""
    tp, iou = sums[..., TP], sums[..., IOU]
    weight = tp + (sums[..., FP] + sums[..., FN]) / 2
    weight = np.where(weight > 0, weight, np.nan)
    sq = np.where(weight > 0, iou / np.maximum(tp, 1), np.nan)
    return {"PQ": iou / weight, "SQ": sq, "RQ": tp / weight}


def group_members(is_thing: list[bool]) -> dict[str, Array]:
    """Which classes count, by the ending of the metric's name."""
    things = np.array(is_thing, bool)
    return dict(zip(GROUPS.values(), (np.ones_like(things), things, ~things), strict=True))


def result_of(
    images: list[ImageSums], classes: Classes, warnings: list[str], inputs: tuple[Path, ...] = ()
) -> PanopticResult:
    outcomes = Outcomes(
        np.repeat(np.arange(len(images)), [len(each.classes) for each in images]),
        np.concatenate([np.zeros(0, np.int64), *(each.classes for each in images)]),
        np.concatenate([np.zeros((0, 4)), *(each.sums for each in images)]),
    )
    sums = np.zeros((len(classes.rows), 4))
    np.add.at(sums, outcomes.classes, outcomes.sums)
    by_class = qualities(sums)
    metrics = {
        name + ending: mean_of(values[members])
        for ending, members in group_members(classes.is_thing).items()
        for name, values in by_class.items()
    }
    columns = by_class | dict(zip(("tp", "fp", "fn"), sums.T[:IOU].astype(int), strict=True))
    image_ids = [at if each.image_id is None else each.image_id for at, each in enumerate(images)]
    return PanopticResult(
        metrics,
        {
            key: {name: column[row].item() for name, column in columns.items()}
            for key, row in classes.rows.items()
        },
        dict(zip(classes.rows, classes.names, strict=True)),
        dict(zip(classes.rows, classes.is_thing, strict=True)),
        image_ids,
        outcomes,
        warnings + fault_warnings(images, image_ids),
        inputs,
    )
