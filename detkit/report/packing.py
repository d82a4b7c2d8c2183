"""Columns of numbers for a page's script, which `web/data.js` unpacks."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._core.threads import thread_map


def packed(columns: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    return dict(zip(columns, thread_map(_packed, list(columns.values())), strict=True))


def _packed(values: Array) -> dict[str, Any]:
    """The first byte of every number, then the second, and so on: the high ones deflate well."""
    least = 0
    if values.dtype.kind != "f":
        least = int(values.min(initial=0))
        values = values.astype(np.int64) - least
        values = values.astype(np.min_scalar_type(values.max(initial=0)))
    planes = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8)
    deflate = zlib.compressobj(strategy=zlib.Z_RLE)  # as small here as a search, and much quicker
    content = deflate.compress(planes.reshape(-1, values.itemsize).T.tobytes()) + deflate.flush()
    return {"type": values.dtype.name, "least": least, "data": base64.b64encode(content).decode()}
