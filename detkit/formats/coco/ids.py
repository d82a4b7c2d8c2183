"""The ids that a COCO file gave its annotations."""

from typing import Any

import msgspec
import numpy as np

from detkit._core.arrays import Array, as_texts
from detkit.formats.parsing.json_documents import parse_json
from detkit.tables import GroundTruth


class _Record(msgspec.Struct):
    id: Any = None


def annotation_ids(truth: GroundTruth) -> Array:
    """For each object: whole numbers with -1 for none, or else texts with "" for none."""
    if truth.extras is None:
        return np.full(len(truth), -1)
    ids = [parse_json(record, _Record).id for record in truth.extras.byte_rows()]
    if all(each is None or (type(each) is int and abs(each) < 2**63) for each in ids):
        return np.array([-1 if each is None else each for each in ids], np.int64)
    return as_texts(["" if each is None else each for each in ids])
