"""COCO's codings of masks: polygons, and run lengths."""

import struct
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.threads import thread_map
from detkit._kernels import rle as kernels
from detkit.geometry.masks import MAX_PIXELS, Masks

MAX_POLYGON_COORDINATE = 1e8
MAX_CROSSINGS = 10_000_000  # of one mask's outlines with the columns of pixels
MASKS_PER_TASK = 2000
Reader = Callable[[list[Any], Array], Masks]


def to_rle(masks: Masks) -> list[dict[str, Any]]:
    """Compressed, with the counts as text, as in a results file."""
    from pycocotools.mask import frPyObjects

    records = []
    for (start, stop), (height, width) in zip(
        masks.bounds.tolist(), masks.shapes.tolist(), strict=True
    ):
        # Spans that meet, as at the end of a column, are one run: their common edge drops out.
        edges, repeats = np.unique(masks.spans[start:stop], return_counts=True)
        edges = edges[(repeats % 2 == 1) & (edges < height * width)]
        plain = {
            "size": [height, width],
            "counts": np.diff(edges, prepend=0, append=height * width),
        }
        packed = frPyObjects(plain, height, width)["counts"]
        records.append({"size": [height, width], "counts": packed.decode()})
    return records


def from_coco(segmentations: Sequence[Any], shapes: Array) -> Masks:
    """From lists of flat polygons, drawn at `shapes` (N, 2), and from RLE dicts of either form."""
    rows_by_reader: dict[Reader, list[int]] = {}
    reader: Reader
    for row, each in enumerate(segmentations):
        if isinstance(each, dict) and "counts" in each and "size" in each:
            reader = _from_text if isinstance(each["counts"], str | bytes) else _from_counts
        elif isinstance(each, list):
            reader = _from_polygons
        else:
            raise InputError(f"record {row} has no segmentation, as polygons or as RLE")
        rows_by_reader.setdefault(reader, []).append(row)

    parts = []
    for reader, rows in rows_by_reader.items():
        own = [segmentations[row] for row in rows]
        try:
            parts.append(
                reader(
                    own,
                    _checked_shapes(
                        shapes[rows] if reader is _from_polygons else [each["size"] for each in own]
                    ),
                )
            )
        except _BadMaskError as error:
            raise InputError(
                f"record {rows[error.args[0]]}, segmentation: {error.args[1]}"
            ) from None
        except (TypeError, ValueError, OverflowError, struct.error) as error:
            raise InputError(
                f"a segmentation is neither polygons of numbers nor RLE: {error}"
            ) from None
    if len(parts) <= 1:
        return parts[0] if parts else Masks.from_edges([], [])
    in_order: Masks = Masks.concatenate(parts)[
        np.argsort(np.concatenate(list(rows_by_reader.values())))
    ]
    return in_order


class _BadMaskError(Exception):
    """Which of a reader's masks, and why."""


def _checked_shapes(sizes: Any) -> Array:
    shapes = np.array(sizes, float).reshape(len(sizes), 2)
    if (odd := ~((shapes >= 1).all(axis=1) & (shapes.prod(axis=1) <= MAX_PIXELS))).any():
        size = shapes[odd][0].tolist()
        raise _BadMaskError(
            odd.argmax(), f"its image needs a size of 1 to 2**31 - 1 pixels; got {size}"
        )
    return shapes.astype(np.int64)


def _ends_of(sequences: Sequence[Any]) -> Array:
    return np.cumsum(np.fromiter(map(len, sequences), np.int64, len(sequences)))


def _as_masks(edges: Array, ends: Array, shapes: Array) -> Masks:
    bounds = np.column_stack([np.append(0, ends[:-1]), ends]) // 2
    return Masks(edges[: ends[-1]].reshape(-1, 2), bounds, shapes)


def _from_text(records: list[Any], shapes: Array) -> Masks:
    texts = [each["counts"] for each in records]
    texts = [text if isinstance(text, bytes) else text.encode() for text in texts]
    characters = np.frombuffer(b"".join(texts), np.uint8)
    counts, ends = np.empty(len(characters), np.int32), np.empty(len(texts), np.int64)
    kernels.unpack_counts(characters, _ends_of(texts), counts, ends)
    return _from_runs(counts, ends, shapes)


def _from_counts(records: list[Any], shapes: Array) -> Masks:
    lists = [each["counts"] for each in records]
    return _from_runs(np.fromiter(chain.from_iterable(lists), np.int32), _ends_of(lists), shapes)


def _from_runs(counts: Array, ends: Array, shapes: Array) -> Masks:
    edges = np.empty(ends[-1], np.int32)
    if (bad := kernels.counts_to_edges(counts, ends, shapes.prod(axis=1), edges)) >= 0:
        raise _BadMaskError(bad, f"its counts do not add up to its size, {shapes[bad].tolist()}")
    return _as_masks(edges, ends, shapes)


def _from_polygons(records: list[Any], shapes: Array) -> Masks:
    polygons = list(chain.from_iterable(records))
    point_ends, polygon_ends = (np.append(0, _ends_of(each)) for each in (polygons, records))
    points = np.frombuffer(b"".join([struct.pack(f"{len(each)}d", *each) for each in polygons]))
    for is_bad, ends, problem in (
        (point_ends[1:] % 2 == 1, polygon_ends, "a polygon has an odd count of numbers"),
        (
            ~(np.abs(points) < MAX_POLYGON_COORDINATE),
            point_ends[polygon_ends],
            "a corner is not finite, or too far out",
        ),
    ):
        if is_bad.any():
            raise _BadMaskError(np.searchsorted(ends, is_bad.argmax(), "right") - 1, problem)
    crossings = np.empty(len(records), np.int64)
    kernels.count_crossings(points, point_ends, polygon_ends, shapes, crossings)
    if crossings.max() > MAX_CROSSINGS or crossings.sum() > 100 * MAX_CROSSINGS:
        raise _BadMaskError(crossings.argmax(), "the outlines are too long")

    def trace(start: int) -> Masks:
        part = slice(start, start + MASKS_PER_TASK)
        edges, ends = np.empty(crossings[part].sum(), np.int32), np.empty_like(crossings[part])
        kernels.polygons_to_edges(
            points, point_ends, polygon_ends[start:], shapes[part], crossings[part], edges, ends
        )
        return _as_masks(edges, ends, shapes[part])

    return Masks.concatenate(thread_map(trace, range(0, len(records), MASKS_PER_TASK)))
