"""torchmetrics' keys and tensors, from matches."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import torch

from detkit._core.arrays import Array, mean_of
from detkit.compat.accumulation import arrays_of
from detkit.evaluation.grids import sample
from detkit.evaluation.join import Join
from detkit.evaluation.matches import Matches
from detkit.evaluation.protocols import Protocol, at_zero_iou
from detkit.evaluation.similarities import similarities_of

SIZES = {"small": 1, "medium": 2, "large": 3}
"""Each one's index among a protocol's area ranges."""


def as_tensor(values: Any) -> Any:
    """float32, with -1 for what is undefined."""
    return torch.tensor(np.nan_to_num(values, nan=-1), dtype=torch.float32)


def headline(matches: Matches, caps: Sequence[int], ap_cap: int) -> dict[str, Any]:
    """COCO's twelve metrics. `ap_cap` is for "map" alone."""

    @cache
    def precision(area_range: int, cap: int) -> Any:
        return sample(matches, area_range, cap)

    def recall(area_range: int, cap: int) -> Array:
        if cap == caps[-1]:
            return np.asarray(precision(area_range, cap).recall)
        return sample(matches, area_range, cap, "recall").recall

    grids = {"map": precision(0, ap_cap).precision}
    for name, threshold in (("map_50", 0.5), ("map_75", 0.75)):
        index = matches.protocol.threshold_index(threshold)
        grids[name] = np.empty(0) if index is None else precision(0, caps[-1]).precision[index]
    grids |= {f"map_{size}": precision(at, caps[-1]).precision for size, at in SIZES.items()}
    grids |= {f"mar_{cap}": recall(0, cap) for cap in caps}
    grids |= {f"mar_{size}": recall(at, caps[-1]) for size, at in SIZES.items()}
    return {name: as_tensor(mean_of(grid)) for name, grid in grids.items()}


def undefined_headline(caps: Sequence[int]) -> dict[str, Any]:
    names = ["map", *(f"map_{each}" for each in (50, 75, *SIZES))]
    return {name: as_tensor(-1) for name in names + [f"mar_{each}" for each in (*caps, *SIZES)]}


def per_class(matches: Matches, ap_cap: int, ar_cap: int) -> tuple[Any, Any]:
    """Each class's AP and AR."""
    return (
        as_tensor(sample(matches, 0, ap_cap).precision.mean(axis=(0, 2))),
        as_tensor(sample(matches, 0, ar_cap, "recall").recall.mean(axis=0)),
    )


def extended(joined: Join, matches: Matches, caps: Sequence[int]) -> dict[str, Any]:
    arrays = arrays_of([(matches, index) for index in (0, *SIZES.values())], caps)
    return {"ious": _ious(joined, matches.protocol)} | {
        name: torch.tensor(np.ascontiguousarray(array)) for name, array in arrays.items()
    }


def _ious(joined: Join, protocol: Protocol) -> dict[tuple[int, int], Any]:
    """For each image and class: (detection, object), the best detection first; or an empty list."""
    keys = list(product(joined.images.tolist(), joined.classes.tolist()))
    ious: dict[tuple[int, int], Any] = {key: [] for key in keys}
    rows, objects, values = similarities_of(joined, at_zero_iou(protocol)).pairs
    truth_groups = joined.truth.images.astype(np.int64) * len(joined.classes) + joined.truth.classes
    groups, widths = truth_groups[objects], np.bincount(truth_groups)
    order = np.lexsort((objects, rows, -joined.found_table.scores[rows], groups))
    present, starts = np.unique(groups[order], return_index=True)
    for group, block in zip(present, np.split(values[order], starts)[1:], strict=True):
        matrix = block.reshape(-1, widths[group])[: protocol.caps[-1]]
        ious[keys[group]] = torch.from_numpy(matrix.astype(np.float32))
    return ious
