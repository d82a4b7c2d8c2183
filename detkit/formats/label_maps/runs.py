"""Maps of segment ids, as runs of equal pixels."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from detkit._core.arrays import Array, as_ids
from detkit._core.errors import InputError, blaming
from detkit._kernels.segments import color_runs
from detkit.formats.label_maps.images import decode_image


class Runs(NamedTuple):
    values: Array
    """int64, with a row for each run."""
    ends: Array
    """Counted in pixels, row by row."""
    shape: tuple[int, ...]


def runs_of(pixels: Array) -> Runs:
    """Of an array whose last axis holds each pixel's channels. `values` keeps that axis."""
    if pixels.dtype.kind not in "iubf" or not pixels.size:
        raise InputError(f"a map must hold whole numbers; got {pixels.dtype} {pixels.shape}")
    channels, flat = pixels.shape[-1], pixels.reshape(-1)
    changes = np.flatnonzero(flat[channels:] != flat[:-channels]) // channels
    changes = np.append(changes, len(flat) // channels - 1)
    lasts = changes[np.diff(changes, prepend=-1) > 0]
    values = as_ids(flat.reshape(-1, channels).take(lasts, axis=0), "a map's ids")
    return Runs(values, lasts + 1, pixels.shape[:-1])


def read_segment_ids(path: Path) -> Runs:
    """An id is R + 256 G + 65536 B, or the value in a gray image."""
    with blaming(path):
        pixels, palette = decode_image(path)
        if pixels.shape[2:] == (3,) and pixels.dtype == np.uint8:  # as panopticapi writes them
            return Runs(*color_runs(pixels.ravel()), pixels.shape[:2])
        runs = runs_of(np.atleast_3d(pixels))
    values = runs.values
    if palette is not None:  # as PNG optimizers save an image of few colors
        values = np.array(palette)[values] >> [16, 8, 0] & 255
    if values.shape[1] < 3:
        return runs._replace(values=values[:, 0].copy())
    return runs._replace(values=values[:, 0] | values[:, 1] << 8 | values[:, 2] << 16)
