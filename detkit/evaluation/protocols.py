"""The rules of an evaluation, as data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from detkit._core.arrays import ArrayLike, as_count, as_floats, as_number
from detkit._core.errors import InputError, check_choice


class Figure(NamedTuple):
    """A headline number: the mean of a slice of the precision or recall grid."""

    statistic: Literal["precision", "recall"]
    area_range: int
    cap: int
    iou_threshold: float | None = None


def _coco_ranges() -> dict[str, tuple[float, float]]:
    return {"s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, math.inf)}


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The settings of an evaluation. The defaults are COCO's for boxes."""

    name: str = "coco"
    # np.linspace, as in COCO: the ninth threshold is 0.8999999999999999, and 0.7 is not a point.
    iou_thresholds: Sequence[float] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    recall_points: Sequence[float] = field(
        default=tuple(np.linspace(0, 1, 101).tolist()), repr=False
    )
    area_ranges: Mapping[str, tuple[float, float]] = field(default_factory=_coco_ranges)
    """Both ends count. A key ends its figures' names, as in "APs". All areas are always scored."""
    max_detections: Sequence[int] = (1, 10, 100)
    """Caps for each image and class. Each gives an AR; AP uses the largest."""

    def __post_init__(self) -> None:
        thresholds = [as_match_threshold(t) for t in _listed(self.iou_thresholds, "iou_thresholds")]
        points = _listed(self.recall_points, "recall_points")
        if points != sorted(points) or not 0 <= points[0] <= points[-1] <= 1:
            raise InputError("recall_points must rise from 0 to 1")
        caps = {
            as_count(cap, "max_detections", 1) for cap in np.ravel(self.max_detections).tolist()
        }
        if not caps:
            raise InputError("max_detections needs at least one cap")
        if not isinstance(self.area_ranges, Mapping):
            raise InputError("area_ranges must map names to (least, most)")
        ranges = {}
        for name, ends in self.area_ranges.items():
            limits = _listed(ends, f"area range {name!r}")
            if len(limits) != 2 or not limits[0] <= limits[1]:
                raise InputError(f"area range {name!r} must be (least, most); got {ends!r}")
            if not name or str(name).isdigit():
                raise InputError(f"an area range called {name!r} would share another figure's name")
            ranges[str(name)] = (limits[0], limits[1])
        vars(self).update(
            iou_thresholds=tuple(thresholds),
            recall_points=tuple(points),
            area_ranges=ranges,
            max_detections=tuple(sorted(caps)),
        )

    @property
    def all_ranges(self) -> list[tuple[float, float]]:
        return [(-math.inf, math.inf), *self.area_ranges.values()]

    @property
    def figures(self) -> dict[str, Figure]:
        cap, ranges = self.max_detections[-1], list(enumerate(self.area_ranges, start=1))
        return {
            "AP": Figure("precision", 0, cap),
            "AP50": Figure("precision", 0, cap, 0.5),
            "AP75": Figure("precision", 0, cap, 0.75),
            **{f"AP{name}": Figure("precision", index, cap) for index, name in ranges},
            **{f"AR{each}": Figure("recall", 0, each) for each in self.max_detections},
            **{f"AR{name}": Figure("recall", index, cap) for index, name in ranges},
        }

    def threshold_index(self, iou_threshold: float) -> int | None:
        """Where a threshold is in the list, allowing for how the list was computed."""
        gaps = np.abs(np.subtract(self.iou_thresholds, iou_threshold))
        return int(gaps.argmin()) if gaps.min() < 1e-7 else None


def as_match_threshold(value: float) -> float:
    threshold = as_number(value, "an IoU threshold")
    if not 0 < threshold <= 1:
        raise InputError(f"an IoU threshold must be above 0 and at most 1; got {value}")
    return threshold


def _listed(values: ArrayLike, name: str) -> list[float]:
    numbers: list[float] = as_floats(values, name).ravel().tolist()
    if not numbers:
        raise InputError(f"{name} needs at least one value")
    return numbers


PROTOCOLS = {"coco": Protocol()}


def as_protocol(protocol: Protocol | str) -> Protocol:
    if isinstance(protocol, Protocol):
        return protocol
    name = protocol.lower() if isinstance(protocol, str) else protocol
    check_choice("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]
