"""Overlap between upright boxes."""

import numpy as np

from detkit._core.arrays import FLOAT64, Array, ArrayLike
from detkit._core.errors import InputError, check_choice
from detkit._core.threads import thread_map
from detkit._kernels import boxes as kernels
from detkit.geometry.boxes import as_corners, check_corners

KINDS = {
    "iou": kernels.IOU,
    "ioa": kernels.IOA,
    "giou": kernels.GIOU,
    "diou": kernels.DIOU,
    "ciou": kernels.CIOU,
}
PAIRS_PER_TASK = 2_000_000  # about 0.2 ms: less is not worth waking a thread for


def box_iou(
    a: ArrayLike, b: ArrayLike, *, kind: str = "iou", box_format: str = "xyxy", paired: bool = False
) -> Array:
    """The (N, M) overlaps of boxes `a` (N, 4) and `b` (M, 4); if `paired`, (N,), row by row.

    `kind` is "iou"; "ioa", the intersection over the area of the box from `b`; or the generalised,
    distance or complete IoU, "giou", "diou" and "ciou". Boxes without area have IoU 0. The result
    is float32 if both inputs are float32 or float16, else float64.
    """
    check_choice("kind", kind, KINDS)
    a, b = as_corners(a, box_format, "a"), as_corners(b, box_format, "b")
    if a.itemsize != b.itemsize:
        a, b = a.astype(FLOAT64, copy=False), b.astype(FLOAT64, copy=False)
    if paired and len(a) != len(b):
        raise InputError(f"paired=True needs equal lengths; got {len(a)} and {len(b)} boxes")

    overlaps = np.empty(len(a) if paired else (len(a), len(b)), a.dtype)
    if paired:
        sound = kernels.paired_overlap(a, b, KINDS[kind], overlaps)
    elif overlaps.size <= PAIRS_PER_TASK:
        sound = kernels.pairwise_overlap(a, b, KINDS[kind], overlaps)
    else:
        sound = _in_strips(a, b, KINDS[kind], overlaps)
    if not sound:
        check_corners(a, "a: box")
        check_corners(b, "b: box")
    return overlaps


def _in_strips(a: Array, b: Array, kind: int, out: Array) -> bool:
    step = max(PAIRS_PER_TASK // len(b), 64)
    strips = [slice(start, start + step) for start in range(0, len(a), step)]
    return all(
        thread_map(lambda rows: kernels.pairwise_overlap(a[rows], b, kind, out[rows]), strips)
    )
