"""The rules of an evaluation, as data."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from detkit._core.arrays import NO_CAP, ArrayLike, as_count, as_floats, as_number, as_positive
from detkit._core.errors import InputError, check_choice, option
from detkit.evaluation.rulebooks import RULEBOOKS, Rulebook
from detkit.geometry.boxes import SIZE_EDGES
from detkit.geometry.keypoints import COCO_SIGMAS

CHOICES = {
    "iou_type": ("bbox", "segm", "boundary", "keypoints", "obb"),
    "cap_scope": ("image and class", "image", "class"),
    "rules": tuple(RULEBOOKS),
    "interpolation": ("points", "area", "trapezoid"),
}
Statistic = Literal["precision", "recall"]


class Metric(NamedTuple):
    """A headline number: the mean of a slice of the precision or recall grid."""

    statistic: Statistic
    area_range: int
    cap: int
    iou_threshold: float | None = None
    frequency: str | None = None
    """LVIS: only the rare, common or frequent classes."""


def _coco_ranges() -> dict[str, tuple[float, float]]:
    return dict(zip("sml", pairwise([0, *SIZE_EDGES, math.inf]), strict=True))


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The settings of an evaluation. The defaults are COCO's for boxes; `named` gives others.

    A setting that is unknown or out of range raises `InputError`.
    """

    name: str = "coco"
    """The name that summaries show."""
    iou_type: str = "bbox"
    """What is compared: "bbox", "segm" (masks), "boundary", "keypoints" or "obb" (polygons)."""
    # np.linspace, as in COCO: the ninth threshold is 0.8999999999999999, and 0.7 is not a point.
    iou_thresholds: Sequence[float] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    """The least IoUs of a match, over which AP is averaged. By default 0.5 to 0.95 in steps of
    0.05.
    """
    recall_points: Sequence[float] = field(
        default=tuple(np.linspace(0, 1, 101).tolist()), repr=False
    )
    """The rising recalls at which precision is taken. By default 0 to 1 in steps of 0.01."""
    area_ranges: Mapping[str, tuple[float, float]] = field(default_factory=_coco_ranges, hash=False)
    """The (low, high) areas of each size, in square pixels. Both ends count. A key ends its
    metrics' names, as in "APs". All areas together are always scored.
    """
    max_detections: Sequence[int] = (1, 10, 100)
    """Caps on the detections. Each gives an AR, and AP uses the largest. There may be none."""
    cap_scope: str = "image and class"
    """What a cap counts within: "image and class", "image" or "class"."""
    rules: str = "coco"
    """Whose rules of matching apply: "coco", "voc", "lvis", "openimages", "ultralytics" or
    "ultralytics-8.4.277"."""
    interpolation: str = "points"
    """AP is the mean at the recall "points", the exact "area", or a "trapezoid" over the points."""
    class_agnostic: bool = False
    """Treat all classes as one."""
    sigmas: Sequence[float] = field(default=COCO_SIGMAS, repr=False)
    """For each keypoint, how far its labels scatter, as a share of the object's size."""
    dilation_ratio: float = field(default=0.02, repr=False)
    """For "boundary": the band's width as a share of the image's diagonal; Cityscapes has 0.005."""

    def __post_init__(self) -> None:
        for setting, choices in CHOICES.items():
            check_choice(setting, getattr(self, setting), choices)
        if self.iou_type not in self.rulebook.iou_types:
            raise InputError(
                f"{self.name}'s rules for {self.iou_type} are not supported: use coco's"
            )
        if self.rulebook.group_boxes and self.area_ranges:
            raise InputError(f"{self.name}'s rules have no ranges of size")
        if not 0 < as_number(self.dilation_ratio, "dilation_ratio") < 1:
            raise InputError(f"{option('dilation_ratio')} must be a share, such as 0.02")
        thresholds = [as_match_threshold(t) for t in _listed(self.iou_thresholds, "iou_thresholds")]
        points = _listed(self.recall_points, "recall_points")
        if points != sorted(points) or not 0 <= points[0] <= points[-1] <= 1:
            raise InputError("recall_points must rise from 0 to 1")
        caps = {
            as_count(cap, "max_detections", 1) for cap in np.ravel(self.max_detections).tolist()
        }
        if max(_listed(self.sigmas, "sigmas")) > 1:
            raise InputError(
                "a sigma is above 1: COCO's own are listed times ten, and then divided"
            )
        vars(self).update(
            iou_thresholds=tuple(thresholds),
            recall_points=tuple(points),
            area_ranges=_checked_ranges(self.area_ranges),
            max_detections=tuple(sorted(caps)),
            sigmas=tuple(as_positive(sigma, "a sigma") for sigma in _listed(self.sigmas, "sigmas")),
        )

    @staticmethod
    def named(name: "Protocol | str", **changes: Any) -> "Protocol":
        """Get a protocol by name, with any settings changed.

        Args:
            name: "coco", "voc07", "voc12", "dota", "lvis", "lvis-fixed", "openimages",
                "ultralytics" or "ultralytics-8.4.277"; or a `Protocol` to start from.
            **changes: New values for any fields. None changes nothing.

        Returns:
            The protocol.

        Raises:
            InputError: If the name is unknown, or a setting does not fit the protocol.
        """
        if isinstance(name, Protocol):
            protocol = name
        else:
            name = name.lower() if isinstance(name, str) else name
            check_choice("protocol", name, PROTOCOLS)
            protocol = PROTOCOLS[name]
        changes = {key: value for key, value in changes.items() if value is not None}
        if "sigmas" in changes and changes.get("iou_type", protocol.iou_type) != "keypoints":
            raise InputError(f"sigmas are for keypoints: set {option('iou_type', 'keypoints')} too")
        if "dilation_ratio" in changes and changes.get("iou_type", protocol.iou_type) != "boundary":
            raise InputError(f"a dilation ratio needs {option('iou_type', 'boundary')} too")
        if changes.get("iou_type") == "keypoints" != protocol.iou_type:
            ranges = {key: ends for key, ends in protocol.area_ranges.items() if key != "s"}
            changes = {"area_ranges": ranges} | changes
            if protocol.max_detections == Protocol.max_detections:
                changes.setdefault("max_detections", [20])
        is_same = all(
            np.array_equal(getattr(protocol, key, ()), value) for key, value in changes.items()
        )
        return protocol if is_same else replace(protocol, **changes)

    @property
    def rulebook(self) -> Rulebook:
        """What `rules` decides."""
        return RULEBOOKS[self.rules]

    @property
    def compares_masks(self) -> bool:
        return self.iou_type in ("segm", "boundary")

    @property
    def title(self) -> str:
        """The name and what is compared, such as "coco, bbox"."""
        ratio = f" at {self.dilation_ratio:g}" if self.iou_type == "boundary" else ""
        return f"{self.name}, {self.iou_type}{ratio}" + (
            ", class-agnostic" if self.class_agnostic else ""
        )

    @property
    def all_ranges(self) -> list[tuple[float, float]]:
        return [(-math.inf, math.inf), *self.area_ranges.values()]

    @property
    def caps(self) -> Sequence[int]:
        return self.max_detections or (NO_CAP,)

    @property
    def metrics(self) -> dict[str, Metric]:
        """Under each reference's own names."""
        cap, ranges = self.caps[-1], list(enumerate(self.area_ranges, start=1))
        levels = {
            name: at
            for name, at in (("50", 0.5), ("75", 0.75))
            if self.threshold_index(at) is not None
        }
        metrics = {
            "AP": Metric("precision", 0, cap),
            **{f"AP{name}": Metric("precision", 0, cap, at) for name, at in levels.items()},
            **{f"AP{name}": Metric("precision", index, cap) for index, name in ranges},
        }
        ending = f"@{cap}" if self.rulebook.cap_in_recall_names and self.max_detections else ""
        if self.rulebook.federated:
            metrics |= {f"AP{group}": Metric("precision", 0, cap, None, group) for group in "rcf"}
        if (
            self.rulebook.recall_at_each_cap
            and self.iou_type != "keypoints"
            and self.max_detections
        ):
            metrics |= {f"AR{each}": Metric("recall", 0, each) for each in self.caps}
        else:
            metrics[f"AR{ending}"] = Metric("recall", 0, cap)
        if self.iou_type == "keypoints":
            metrics |= {f"AR{name}": Metric("recall", 0, cap, at) for name, at in levels.items()}
        return metrics | {
            f"AR{name}{ending}": Metric("recall", index, cap) for index, name in ranges
        }

    def threshold_index(self, iou_threshold: float) -> int | None:
        """Where a threshold is in the list, allowing for how the list was computed."""
        gaps = [abs(each - iou_threshold) for each in self.iou_thresholds]
        return gaps.index(min(gaps)) if min(gaps) < 1e-7 else None


def as_match_threshold(value: float) -> float:
    threshold = as_number(value, "an IoU threshold")
    if not 0 < threshold <= 1:
        raise InputError(f"an IoU threshold must be above 0 and at most 1; got {value}")
    return threshold


def at_zero_iou(protocol: Protocol) -> Protocol:
    """For calibration alone: even disjoint shapes match, so no user's protocol may say this."""
    unchecked = copy.copy(protocol)
    vars(unchecked).update(iou_thresholds=(0.0,), area_ranges={})
    return unchecked


def _listed(values: ArrayLike, name: str) -> list[float]:
    numbers: list[float] = as_floats(values, name).ravel().tolist()
    if not numbers:
        raise InputError(f"{name} needs at least one value")
    return numbers


def _checked_ranges(given: Mapping[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    if not isinstance(given, Mapping):
        raise InputError("area_ranges must map names to (least, most)")
    ranges = {}
    for name, ends in given.items():
        limits = _listed(ends, f"area range {name!r}")
        if len(limits) != 2 or not limits[0] <= limits[1]:
            raise InputError(f"area range {name!r} must be (least, most); got {ends!r}")
        if not name or str(name).isdigit():
            raise InputError(f"an area range called {name!r} would share another metric's name")
        ranges[str(name)] = (limits[0], limits[1])
    return ranges


_VOC12 = Protocol(
    name="voc12",
    rules="voc",
    iou_thresholds=[0.5],
    area_ranges={},
    max_detections=[],
    interpolation="area",
)
_VOC07 = replace(
    _VOC12, name="voc07", interpolation="points", recall_points=np.arange(0, 1.1, 0.1).tolist()
)
_LVIS = Protocol(name="lvis", rules="lvis", max_detections=[300], cap_scope="image")
PROTOCOLS = {
    "coco": Protocol(),
    "voc07": _VOC07,
    "voc12": _VOC12,
    "dota": replace(_VOC07, name="dota", iou_type="obb"),
    "lvis": _LVIS,
    "lvis-fixed": replace(_LVIS, name="lvis-fixed", max_detections=[10_000], cap_scope="class"),
    "openimages": replace(_VOC12, name="openimages", rules="openimages", max_detections=[10_000]),
    "ultralytics": Protocol(
        name="ultralytics 8.4.190",
        rules="ultralytics",
        iou_thresholds=np.linspace(0.5, 0.95, 10).astype(np.float32).tolist(),
        area_ranges={},
        max_detections=[300],
        cap_scope="image",
        interpolation="trapezoid",
    ),
}
PROTOCOLS["ultralytics-8.4.277"] = replace(
    PROTOCOLS["ultralytics"],
    name="ultralytics 8.4.277",
    rules="ultralytics-8.4.277",
    interpolation="points",
)
