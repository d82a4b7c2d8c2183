"""Write a data set that Ultralytics loads, once its images are in `images`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError, counted, option
from detkit.formats.dataset import UPRIGHT, Dataset
from detkit.geometry.boxes import convert_boxes

HOLDS = frozenset({"fractions", "keypoints", "oriented boxes", "masks", "classes without objects"})
TOLERANCE = 0.01  # Ultralytics drops an image with a number further than this outside 0 to 1


def write_truth(data: Dataset) -> Iterator[tuple[str, bytes]]:
    import yaml

    truth = data.truth
    sizes = truth.shapes_of(truth.image_ids)[:, ::-1]
    if not sizes.all():
        raise InputError(f"YOLO holds fractions: read the labels with {option('image_sizes')}")
    settings: dict[str, Any] = {
        "train": "images",
        "val": "images",
        "names": dict(enumerate(data.names)),
    }
    if truth.keypoints is not None:
        settings["kpt_shape"] = list(truth.keypoints.shape[1:])
    values = _rows(data, sizes)
    if truth.crowd.any():
        data.losses.append("Crowds are left out, as Ultralytics' own converter does.")
    for path, rows in zip(data.label_paths(), data.by_image(), strict=True):
        lines = (
            " ".join([str(data.class_of[row]), *map(_short, values[row])]) + "\n"
            for row in rows[~truth.crowd[rows]].tolist()
        )
        yield f"labels/{path}.txt", "".join(lines).encode()
    text = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    yield "data.yaml", text.encode(errors="backslashreplace")


def _short(value: float) -> str:
    return f"{value:.12f}".rstrip("0").rstrip(".") or "0"


def _rows(data: Dataset, sizes: Array) -> list[list[float]]:
    """A row is a box, a box with keypoints, or a polygon, and a data set has one kind."""
    truth, corners = data.truth, data.truth.xyxy / np.tile(sizes, 2)
    polygons = _polygons(data) if truth.keypoints is None else None
    if polygons is not None:
        shapes = [polygon / size for polygon, size in zip(polygons, sizes, strict=True)]
        _note_clipped(data, sum(map(_is_refused, shapes)))
        return [
            (each.clip(0, 1) if _is_refused(each) else each).ravel().tolist() for each in shapes
        ]
    if data.has_regions or data.has_turned_boxes:
        data.losses.append(
            "YOLO holds masks only as polygons, and not beside keypoints: the boxes are written."
        )
    boxes = convert_boxes(truth.xywh, "xywh", "cxcywh") / np.tile(sizes, 2)
    is_refused = (np.abs(boxes - 0.5) > 0.5 + TOLERANCE).any(axis=1)
    boxes[is_refused] = convert_boxes(corners[is_refused].clip(0, 1), "xyxy", "cxcywh")
    if truth.keypoints is not None:
        points = truth.keypoints / np.pad(sizes, [(0, 0), (0, 1)], constant_values=1)[:, None]
        is_outside = (np.abs(points[..., :2] - 0.5) > 0.5 + TOLERANCE).any(axis=2)
        points[is_outside] = 0
        is_refused |= is_outside.any(axis=1)
        boxes = np.hstack([boxes, points.reshape(len(truth), points.shape[1] * 3)])
    _note_clipped(data, int((is_refused & ~truth.crowd).sum()))
    return boxes.tolist()  # type: ignore[no-any-return]


def _is_refused(points: Array) -> bool:
    return bool((np.abs(points - 0.5) > 0.5 + TOLERANCE).any())


def _note_clipped(data: Dataset, count: int) -> None:
    if count:
        data.losses.append(
            f"Cut at the image's edge, as Ultralytics needs: {counted(count, 'object')}."
        )


def _polygons(data: Dataset) -> list[Array] | None:
    """One for each object: its box, if it has no other."""
    truth = data.truth
    if data.has_turned_boxes and truth.polygons is not None:
        return list(truth.polygons)
    if (
        not data.has_regions
        or truth.outlines is None
        or not truth.outlines.coordinates.lengths.any()
    ):
        return None
    outlines = [[each for each in own if len(each) >= 6] for own in truth.outlines.tolist()]
    counts = np.array(list(map(len, outlines)))[~truth.crowd]
    if lacking := int((counts == 0).sum()):
        data.losses.append(
            f"Written as rectangles, as they have no polygon: {counted(lacking, 'object')}."
        )
    if split := int((counts > 1).sum()):
        data.losses.append(
            f"Joined into one polygon each, by thin lines: the parts of {counted(split, 'object')}."
        )
    return [
        _joined([np.reshape(each, (-1, 2)) for each in own or [box]])
        for own, box in zip(outlines, truth.xyxy[:, UPRIGHT].tolist(), strict=True)
    ]


def _joined(parts: list[Array]) -> Array:
    """Each further part is reached from the first corner and left the same way, which adds no
    area."""
    first = parts[0][:1]
    return np.concatenate(
        [parts[0], *(each for part in parts[1:] for each in (first, part, part[:1]))]
    )
