"""COCO's codings of masks, polygons and run lengths, to spans of pixels and back."""

import struct
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.ragged import Ragged
from detkit._core.threads import thread_map
from detkit._kernels import rle as kernels
from detkit.geometry.outlines import Outlines

MAX_PIXELS = 2**31 - 1  # a pixel's number is an int32
MAX_POLYGON_COORDINATE = 1e8
MAX_CROSSINGS = 10_000_000  # of one mask's outlines with the columns of pixels
MASKS_PER_TASK = 2000


class Coded(NamedTuple):
    """Some masks of a column, all in one coding."""

    rows: Array
    decode: Callable[[Any, Array], Ragged]
    codes: Any
    shapes: Array


class _BadMaskError(Exception):
    """Which of a decoder's masks, and why."""


def encode(spans: Array, height: int, width: int) -> dict[str, Any]:
    """Compressed, with the counts as text, as in a results file."""
    from pycocotools.mask import frPyObjects

    # Spans that meet, as at the end of a column, are one run: their common edge drops out.
    edges, repeats = np.unique(spans, return_counts=True)
    edges = edges[(repeats % 2 == 1) & (edges < height * width)]
    plain = {"size": [height, width], "counts": np.diff(edges, prepend=0, append=height * width)}
    return {"size": [height, width], "counts": frPyObjects(plain, height, width)["counts"].decode()}


def by_coding(segmentations: Sequence[Any], shapes: Array) -> list[Coded]:
    """From lists of flat polygons, drawn at `shapes` (N, 2), and from RLE dicts of either form."""
    rows_by_decoder: dict[Any, list[int]] = {}
    decode: Any
    for row, each in enumerate(segmentations):
        if isinstance(each, dict) and "counts" in each and "size" in each:
            decode = from_compressed if isinstance(each["counts"], str | bytes) else from_counts
        elif isinstance(each, list):
            decode = from_outlines
        else:
            raise InputError(f"record {row} has no segmentation, as polygons or as RLE")
        rows_by_decoder.setdefault(decode, []).append(row)
    try:
        return [
            _coded(np.array(rows), decode, [segmentations[row] for row in rows], shapes)
            for decode, rows in rows_by_decoder.items()
        ]
    except (TypeError, ValueError, OverflowError, struct.error) as error:
        raise InputError(
            f"a segmentation is neither polygons of numbers nor RLE: {error}"
        ) from None


def _coded(rows: Array, decode: Any, own: list[Any], shapes: Array) -> Coded:
    if decode is from_outlines:
        return Coded(rows, decode, Outlines.from_lists(own), shapes[rows])
    counts = [each["counts"] for each in own]
    if decode is from_compressed:
        codes = Ragged.of_bytes(
            [each.encode() if isinstance(each, str) else each for each in counts]
        )
    else:
        runs = np.fromiter(chain.from_iterable(counts), np.int32)
        codes = Ragged.of_lengths(runs, list(map(len, counts)))
    sizes = np.array([each["size"] for each in own], float).reshape(len(own), 2)
    return Coded(rows, decode, codes, sizes)


def decode_all(groups: Sequence[Coded], numbers: Array | None = None) -> tuple[Ragged, Array]:
    """Each row's spans and shape. `numbers` are the rows' places in their file, for messages."""
    groups, parts = [group for group in groups if len(group.rows)], []
    if not groups:
        return Ragged.of_lengths(np.empty((0, 2), np.int32), []), np.empty((0, 2), np.int64)
    for rows, decode, codes, shapes in groups:
        try:
            parts.append(decode(codes, _checked_shapes(shapes)))
        except _BadMaskError as error:
            row = rows[error.args[0]]
            number = row if numbers is None else numbers[row]
            raise InputError(f"record {number}, segmentation: {error.args[1]}") from None
    shapes = np.concatenate([group.shapes for group in groups]).astype(np.int64)
    if len(parts) == 1:
        return parts[0], shapes
    order = np.argsort(np.concatenate([group.rows for group in groups]))
    return Ragged.concatenate(parts)[order], shapes[order]


def _checked_shapes(sizes: Array) -> Array:
    shapes = sizes.astype(float).clip(-1, 2.0 * MAX_PIXELS)
    if (odd := ~((shapes >= 1).all(axis=1) & (shapes.prod(axis=1) <= MAX_PIXELS))).any():
        raise _BadMaskError(
            odd.argmax(),
            f"its image needs a size of 1 to 2**31 - 1 pixels; got {sizes[odd][0].tolist()}",
        )
    return shapes.astype(np.int64)


def _as_spans(edges: Array, ends: Array) -> Ragged:
    bounds = np.column_stack([np.append(0, ends[:-1]), ends]) // 2
    return Ragged(edges[: ends[-1]].reshape(-1, 2), bounds)


def from_compressed(texts: Ragged, shapes: Array) -> Ragged:
    texts = texts.packed()
    characters, text_ends = np.frombuffer(texts.values.data.toreadonly(), np.uint8), texts.ends

    def unpack(start: int) -> Ragged:
        own = text_ends[start : start + MASKS_PER_TASK + 1]
        counts, ends = np.empty(own[-1] - own[0], np.int32), np.empty(len(own) - 1, np.int64)
        kernels.unpack_counts(characters[own[0] :], own[1:] - own[0], counts, ends)
        return _from_runs(counts, ends, shapes[start : start + MASKS_PER_TASK], start)

    return Ragged.concatenate(thread_map(unpack, range(0, len(texts), MASKS_PER_TASK)))


def from_counts(counts: Ragged, shapes: Array) -> Ragged:
    return _from_runs(counts.packed().values.copy(), counts.ends[1:], shapes)


def _from_runs(counts: Array, ends: Array, shapes: Array, first: int = 0) -> Ragged:
    """Turns the `counts` into edges where they are."""
    if (bad := kernels.counts_to_edges(counts, ends, shapes.prod(axis=1))) >= 0:
        problem = f"its counts do not add up to its size, {shapes[bad].tolist()}"
        raise _BadMaskError(first + bad, problem)
    return _as_spans(counts, ends)


def from_outlines(outlines: Outlines, shapes: Array) -> Ragged:
    points, lengths = outlines.coordinates.packed().values, outlines.polygon_lengths.packed()
    point_ends, polygon_ends = np.append(0, lengths.values.cumsum()), lengths.ends
    for is_bad, ends, problem in (
        (lengths.values % 2 == 1, polygon_ends, "a polygon has an odd count of numbers"),
        (
            ~(np.abs(points) < MAX_POLYGON_COORDINATE),
            point_ends[polygon_ends],
            "a corner is not finite, or too far out",
        ),
    ):
        if is_bad.any():
            raise _BadMaskError(np.searchsorted(ends, is_bad.argmax(), "right") - 1, problem)
    crossings = np.empty(len(outlines), np.int64)
    kernels.count_crossings(points, point_ends, polygon_ends, shapes, crossings)
    if crossings.max() > MAX_CROSSINGS or crossings.sum() > 100 * MAX_CROSSINGS:
        raise _BadMaskError(crossings.argmax(), "the outlines are too long")

    def trace(start: int) -> Ragged:
        part = slice(start, start + MASKS_PER_TASK)
        edges, ends = np.empty(crossings[part].sum(), np.int32), np.empty_like(crossings[part])
        kernels.polygons_to_edges(
            points, point_ends, polygon_ends[start:], shapes[part], crossings[part], edges, ends
        )
        return _as_spans(edges, ends)

    return Ragged.concatenate(thread_map(trace, range(0, len(outlines), MASKS_PER_TASK)))
