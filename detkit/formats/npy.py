"""pycocotools' array of results: rows of image id, x, y, width, height, score and class."""

import io

from detkit._core.arrays import Array, as_floats, as_ids
from detkit._core.errors import InputError
from detkit.formats.annotations import Annotations
from detkit.formats.format import DETECTIONS, Format, Request
from detkit.formats.parsing.arrays import parse_arrays, read_arrays
from detkit.formats.stores import DISK
from detkit.geometry.ids import number_ids


def recognize(request: Request) -> bool:
    return request.files[0].start(6) == b"\x93NUMPY"


def read(request: Request) -> Annotations:
    (file,) = request.files
    arrays = (
        read_arrays(file.on_disk) if file.store is DISK else parse_arrays(io.BytesIO(file.read()))
    )
    if len(arrays) != 1:
        raise InputError(f"expected one array; there are {len(arrays)}")
    return annotations_of(as_floats(arrays.popitem()[1], "the array").astype(float))


def annotations_of(rows: Array) -> Annotations:
    if rows.ndim != 2 or rows.shape[1] != 7:
        raise InputError(
            f"expected (N, 7): image, x, y, width, height, score, class; got {rows.shape}"
        )
    ids = as_ids(rows[:, 0], "image ids")
    image_of, first_rows = number_ids(ids)
    classes = as_ids(rows[:, 6], "classes")
    return Annotations(
        image_of,
        classes,
        rows[:, 1:5].copy(),
        "xywh",
        scores=rows[:, 5].copy(),
        image_ids=ids[first_rows],
    )


FORMAT = Format("npy", "NumPy results", (DETECTIONS,), (".npy",), recognize, read, is_one_file=True)
