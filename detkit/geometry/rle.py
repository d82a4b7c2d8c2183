"""COCO's run-length coding of masks."""

from typing import Any

import numpy as np

from detkit.geometry.masks import Masks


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
