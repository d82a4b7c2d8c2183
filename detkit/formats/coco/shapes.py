"""The shapes in COCO's records, from the JSON of their fields.

Each function also takes the records' places in their file, which a slice of a table has lost.
"""

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit._core.ragged import Ragged
from detkit.formats.parsing.json_columns import PAIR, SPAN, Schema
from detkit.formats.parsing.json_scanner import scan_at
from detkit.formats.parsing.json_values import first_bytes, number_lists, scannable, strings
from detkit.geometry import rle
from detkit.geometry.masks import Masks
from detkit.geometry.outlines import Outlines
from detkit.tables.shapes import as_keypoints, shape_columns

LIST, OBJECT, STRING = b'[{"'
RLE = Schema(size=PAIR, counts=SPAN)


def is_filled(values: Ragged) -> Array:
    """Which are neither absent nor an empty list, with or without white space."""
    filled = values.lengths > 2
    short = np.flatnonzero(filled & (values.lengths < 8))
    filled[short] = [bool(each.strip(b"[] \t\r\n")) for each in values[short].byte_rows()]
    return filled


def outlines(segmentations: Ragged, numbers: Array) -> Outlines:
    """A list of numbers is one polygon. A mask in RLE has none."""
    rows = np.flatnonzero(first_bytes(segmentations) == LIST)
    own = Ragged(segmentations.values, segmentations.bounds[rows])
    coordinates, lengths = number_lists(own, numbers[rows], "segmentation")
    counts = np.zeros(len(segmentations), np.int64)
    counts[rows] = lengths.lengths
    if (is_odd := lengths.values % 2 == 1).any():
        row = np.searchsorted(counts.cumsum(), is_odd.argmax(), "right")
        raise InputError(
            f"record {numbers[row]}, segmentation: a polygon has an odd count of numbers"
        )
    return Outlines.from_flat(coordinates, Ragged.of_lengths(lengths.values, counts))


def masks(segmentations: Ragged, numbers: Array, image_shapes: Array) -> Masks:
    segmentations = scannable(segmentations)
    text, kinds = segmentations.values, first_bytes(segmentations)
    if (is_odd := (kinds != LIST) & (kinds != OBJECT)).any():
        raise InputError(f"record {numbers[is_odd][0]} has no segmentation, as polygons or as RLE")
    drawn, coded = np.flatnonzero(kinds == LIST), np.flatnonzero(kinds == OBJECT)
    own = outlines(Ragged(text, segmentations.bounds[drawn]), numbers[drawn])
    groups = [rle.Coded(drawn, rle.from_outlines, own, image_shapes[drawn])]

    records = scan_at(text, segmentations.bounds[coded, 0], RLE)
    counts = records.spans("counts")
    kinds = first_bytes(counts)
    if (is_odd := ((kinds != LIST) & (kinds != STRING)) | ~records.present("size")).any():
        raise InputError(
            f"record {numbers[coded][is_odd][0]}, segmentation: RLE needs size and counts"
        )
    sizes, is_text = records.numbers("size"), kinds == STRING
    texts = strings(Ragged(text, counts.bounds[is_text]))
    groups.append(rle.Coded(coded[is_text], rle.from_compressed, texts, sizes[is_text]))
    values, lengths = number_lists(
        Ragged(text, counts.bounds[~is_text]), numbers[coded][~is_text], "counts"
    )
    runs = np.where(
        (values >= 0) & (values <= rle.MAX_PIXELS) & (values == values.round()), values, -1
    )
    listed = Ragged(runs.astype(np.int32), Outlines.from_flat(values, lengths).coordinates.bounds)
    groups.append(rle.Coded(coded[~is_text], rle.from_counts, listed, sizes[~is_text]))
    return Masks.from_coded(groups, numbers)


def _equal_lists(values: Ragged, numbers: Array, key: str, may_lack: bool) -> Array | None:
    rows = np.flatnonzero(values.lengths)
    flat, lists = number_lists(Ragged(values.values, values.bounds[rows]), numbers[rows], key)
    lengths = np.zeros(len(values), np.int64)
    lengths[rows] = Outlines.from_flat(flat, lists).coordinates.lengths
    if not (length := lengths.max(initial=0)):
        return None
    if (is_odd := (lengths != length) & ~(may_lack & (lengths == 0))).any():
        raise InputError(f"record {numbers[is_odd][0]}, {key}: expected a list of {length} numbers")
    if lengths.all():
        return flat.reshape(len(values), length)
    table = np.zeros((len(values), length))
    table[lengths > 0] = flat.reshape(-1, length)
    return table


def keypoints(values: Ragged, numbers: Array) -> Array | None:
    """Objects of a class without keypoints have none labeled."""
    points = _equal_lists(values, numbers, "keypoints", may_lack=True)
    return None if points is None else as_keypoints(points)


def polygons(values: Ragged, numbers: Array) -> Array | None:
    corners = _equal_lists(values, numbers, "poly", may_lack=False)
    return shape_columns(None, None, corners).get("polygons")
