"""TFLite's own metadata, as the Task Library and MediaPipe write it.

Fields go by their slots in `metadata_schema.fbs` and `object_detector_metadata_schema.fbs`. No
library ships readers for those without a whole framework.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit.models.declared import Declared, packed_text

ROLES = {
    **dict.fromkeys(("location", "locations"), "boxes"),
    **dict.fromkeys(("category", "categories", "classes"), "classes"),
    **dict.fromkeys(("score", "scores"), "scores"),
    "number of detections": "count",
}
NORMALIZATION, SCORE_CALIBRATION = 1, 2  # kinds of process unit
BOX_PROPERTIES = 3  # a kind of content
LABEL_FILES = (2, 3)  # for an axis, and for values
BOX_FORMATS = {1: "xyxy", 2: "xywh", 3: "cxcywh"}
X_FIRST, Y_FIRST = [0, 1, 2, 3], [1, 0, 3, 2]


class Table:
    """A flatbuffer's table, read through the `flatbuffers` package."""

    def __init__(self, data: bytes, position: int | None = None) -> None:
        from flatbuffers.table import Table

        self.data = data
        self._table = Table(
            data, struct.unpack_from("<I", data)[0] if position is None else position
        )

    def _offset(self, slot: int) -> int:
        return int(self._table.Offset(4 + 2 * slot))

    def number(self, slot: int, code: str) -> Any:
        offset = self._offset(slot)
        return offset and struct.unpack_from(f"<{code}", self.data, self._table.Pos + offset)[0]

    def numbers(self, slot: int, code: str) -> Array:
        if not (offset := self._offset(slot)):
            return np.empty(0, code)
        count, start = self._table.VectorLen(offset), self._table.Vector(offset)
        return np.frombuffer(self.data, f"<{code}", count, start)

    def text(self, slot: int) -> str:
        return self.numbers(slot, "B").tobytes().decode()

    def table(self, slot: int) -> "Table":
        if not (offset := self._offset(slot)):
            raise LookupError(slot)
        return Table(self.data, self._table.Indirect(self._table.Pos + offset))

    def tables(self, slot: int) -> list["Table"]:
        steps = self.numbers(slot, "I").tolist()
        start = self._table.Vector(self._offset(slot)) if steps else 0
        return [Table(self.data, start + 4 * index + step) for index, step in enumerate(steps)]

    def has(self, slot: int) -> bool:
        return bool(self._offset(slot))


def declared(path: Path) -> Declared:
    try:
        model = Table(path.read_bytes())
        buffers = {each.text(0): each.number(1, "I") for each in model.tables(6)}
        if "TFLITE_METADATA" not in buffers:
            return Declared()
        data = model.tables(4)[buffers["TFLITE_METADATA"]].numbers(0, "B").tobytes()
        return _of_subgraph(Table(data).tables(3)[0], path)
    except InputError:
        raise
    except (struct.error, LookupError, ValueError, TypeError):
        raise InputError("its TFLITE_METADATA is damaged") from None


def _of_subgraph(subgraph: Table, path: Path) -> Declared:
    inputs, outputs = subgraph.tables(2), subgraph.tables(3)
    options: dict[str, Any] = {}
    for unit in _units(inputs[:1], NORMALIZATION):
        options |= {"scale": 1, "mean": unit.numbers(0, "f"), "std": unit.numbers(1, "f")}
    files = [each for output in outputs for each in output.tables(6)]
    for file in [each for each in files if each.number(2, "b") in LABEL_FILES][:1]:
        if text := packed_text(path, file.text(0)):
            options["class_names"] = dict(enumerate(map(str.strip, text.rstrip().splitlines())))
    if _units(outputs, SCORE_CALIBRATION):
        raise InputError("its metadata calibrates the scores, which detkit does not apply")

    roles = tuple(ROLES.get(output.text(0).lower()) for output in outputs)
    if len(roles) != 4:
        return Declared("TFLite", None, {}, options)
    head: dict[str, Any] = {"order": roles} if set(roles) == set(ROLES.values()) else {}
    for content in (each.table(3) for each in outputs if each.has(3)):
        if content.number(0, "B") == BOX_PROPERTIES:
            head |= _box_options(content.table(1))
    return Declared("TFLite", "tflite", head, options)


def _units(tensors: list[Table], kind: int) -> list[Table]:
    units = (unit for tensor in tensors for unit in tensor.tables(4))
    return [unit.table(1) for unit in units if unit.number(0, "B") == kind]


def _box_options(box: Table) -> dict[str, Any]:
    order = box.numbers(0, "I").tolist() or X_FIRST
    if order not in (X_FIRST, Y_FIRST) or box.number(1, "b") not in BOX_FORMATS:
        raise InputError(f"its metadata has boxes in the order {order}, which detkit cannot read")
    return {
        "box_format": BOX_FORMATS[box.number(1, "b")],
        "swap_axes": order == Y_FIRST,
        "normalized": not box.number(2, "b"),
    }
