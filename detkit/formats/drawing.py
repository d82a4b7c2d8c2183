"""Collect the shapes of a drawing tool: boxes, polygons, ellipses and painted masks."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from detkit._core.arrays import Array, Shape
from detkit._core.errors import InputError, counted
from detkit._core.ragged import Ragged
from detkit.formats.annotations import Annotations, as_names, as_size
from detkit.formats.faults import Place
from detkit.formats.tabulation import draw_outlines
from detkit.geometry.masks import Masks, check_mask_shape, edges_of
from detkit.geometry.outlines import Outline, Outlines
from detkit.geometry.rle import MAX_POLYGON_COORDINATE
from detkit.tables.shapes import Deferred

ELLIPSE_CORNERS = 64
MAX_PAINTED_PIXELS = 2**28  # of one mask's own rectangle


class Drawing:
    """Each shape goes on the image that was added last, unless it names another."""

    def __init__(self) -> None:
        self.file_names: list[str] = []
        self.image_shapes: list[Shape] = []
        self.place: Place | None = None
        """Of the shapes that are added next."""
        self._places: list[Place | None] = []
        self._objects: dict[Hashable, int] = {}
        self._image_of: list[int] = []
        self._labels: list[str] = []
        self._outlines: list[Outline] = []
        self._painted: dict[int, list[Array]] = {}
        self._skipped: Counter[str] = Counter()

    def add_image(self, name: str, height: float = 0, width: float = 0) -> int:
        self.file_names.append(name)
        self.image_shapes.append(as_size(height, width))
        return len(self.file_names) - 1

    def add(
        self, label: str, polygon: list[float], group: Hashable = None, image: int = -1
    ) -> None:
        """Shapes of one image, label and group are one object."""
        if len(polygon) < 4 or len(polygon) % 2:
            raise InputError("points: expected two or more pairs of numbers")
        if not all(abs(value) < MAX_POLYGON_COORDINATE for value in polygon):
            raise InputError("points: a corner is not finite, or too far out")
        self._outlines[self._row(label, group, image)].append(polygon)

    def paint(
        self, label: str, pixels: Array, corner: Shape, group: Hashable = None, image: int = -1
    ) -> None:
        """Boolean pixels, with their (top, left) in the image."""
        height, width = self.image_shapes[image]
        if not height * width:
            raise InputError("a painted mask needs the size of its image")
        check_mask_shape((height, width))
        top, left = max(corner[0], 0), max(corner[1], 0)
        inside = pixels[top - corner[0] :, left - corner[1] :]
        inside = inside[: max(height - top, 0), : max(width - left, 0)]
        edges = edges_of(inside, (top, left), height) if inside.size else np.empty(0, np.int32)
        self._painted.setdefault(self._row(label, group, image), []).append(edges.reshape(-1, 2))

    def skip(self, kind: str) -> None:
        self._skipped[kind] += 1

    def _row(self, label: str, group: Hashable, image: int) -> int:
        if not label.strip():
            raise InputError("a shape has no label")
        image, row = image % len(self.file_names), len(self._labels)
        if group is not None and (
            row := self._objects.setdefault((image, label, group), row)
        ) < len(self._labels):
            return row
        self._image_of.append(image)
        self._labels.append(label)
        self._places.append(self.place)
        self._outlines.append([])
        return row

    def finished(self, **fields: Any) -> Annotations:
        outlines, image_of = Outlines.from_lists(self._outlines), np.array(self._image_of, int)
        boxes, names = outlines.enclosing_boxes(), self.file_names
        places = self._places
        record = Annotations(
            image_of,
            as_names(self._labels),
            boxes,
            file_names=names,
            image_shapes=self.image_shapes,
            where=lambda row: places[row] or f"image {names[image_of[row]]!r}",
            **fields,
        )
        if self._painted:
            rows = list(self._painted)
            spans = self._painted_spans(outlines[rows], image_of[rows])
            shapes = np.array(self.image_shapes)[image_of]
            boxes[rows] = Masks(spans.values, spans.bounds, shapes[rows]).boxes[:]
            bounds = np.full((len(boxes), 2), -1)
            bounds[rows] = spans.bounds
            for row in rows:
                self._outlines[row] = []
            outlines = Outlines.from_lists(self._outlines)
            record.masks = Deferred(_masks, outlines, Ragged(spans.values, bounds.clip(0)))
        if len(outlines):
            record.outlines, record.polygons = outlines, outlines.quadrilaterals()
        if self._skipped:
            kinds = ", ".join(
                counted(count, f"{kind} shape") for kind, count in self._skipped.items()
            )
            record.warnings.append(f"Left out, as they are no boxes or regions: {kinds}.")
        return record

    def _painted_spans(self, outlines: Outlines, images: Array) -> Ragged:
        """Of the objects with painted parts, together with their polygons."""
        drawn = draw_outlines(outlines, np.array(self.image_shapes)[images])
        own = Ragged(drawn.spans, drawn.bounds).rows()
        merged = [
            _union(np.concatenate([spans, *parts], dtype=np.int32))
            for spans, parts in zip(own, self._painted.values(), strict=True)
        ]
        return Ragged.of_lengths(np.concatenate(merged), list(map(len, merged)))


def _union(spans: Array) -> Array:
    starts, stops = np.sort(spans[:, 0]), np.sort(spans[:, 1])
    is_gap = starts[1:] > stops[:-1]
    keeps = np.ones((2, len(spans)), bool)
    keeps[0, 1:] = keeps[1, :-1] = is_gap
    return np.column_stack([starts[keeps[0]], stops[keeps[1]]])


def _masks(outlines: Outlines, painted: Ragged, sizes: Array) -> Masks:
    drawn, is_painted = draw_outlines(outlines, sizes), painted.lengths > 0
    both = Masks.concatenate([drawn, Masks(painted.values, painted.bounds, drawn.shapes)])
    picked: Masks = both[np.arange(len(drawn)) + len(drawn) * is_painted]
    return picked


def check_painted_size(height: float, width: float) -> Shape:
    if not (height >= 1 and width >= 1 and height * width <= MAX_PAINTED_PIXELS):
        raise InputError(f"a painted mask must have 1 to 2**28 pixels; got {width:g} x {height:g}")
    return int(height), int(width)


def rectangle(x1: float, y1: float, x2: float, y2: float) -> list[float]:
    return [x1, y1, x2, y1, x2, y2, x1, y2]


def around(points: Sequence[float]) -> list[float]:
    """The upright rectangle, for one that may have been drawn from any corner."""
    return rectangle(min(points[0::2]), min(points[1::2]), max(points[0::2]), max(points[1::2]))


def turned(polygon: list[float], x: float, y: float, radians: float) -> list[float]:
    """Clockwise on the screen, about that point."""
    if not radians:
        return polygon
    with np.errstate(all="ignore"):  # `Drawing.add` refuses what is not finite
        points = (np.array(polygon).view(complex) - complex(x, y)) * np.exp(1j * radians)
        corners: list[float] = (points + complex(x, y)).view(float).tolist()
    return corners


def ellipse(x: float, y: float, across: float, down: float, radians: float = 0) -> list[float]:
    turns = np.linspace(0, 2 * np.pi, ELLIPSE_CORNERS, endpoint=False)
    with np.errstate(all="ignore"):
        points = np.column_stack([x + across * np.cos(turns), y + down * np.sin(turns)])
    return turned(points.ravel().tolist(), x, y, radians)
