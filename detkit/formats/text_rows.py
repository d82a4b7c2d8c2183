"""Folders of text files with a row for each box: YOLO, DOTA, the VOC devkit, and plain lists."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import InputError
from detkit.formats.labels import Labels, as_classes, enclosing
from detkit.formats.numbers import float_or_nan, has_decimal_commas, number
from detkit.formats.sources import File
from detkit.geometry.boxes import LARGEST_FRACTION
from detkit.tables.shapes import shape_columns

PER_CLASS = "a file for each class"
DOTA_HEADER = ("imagesource:", "gsd:", "#")
PER_CLASS_NAME = re.compile(
    r"(?:comp\d+(?:_[-\w]+?)?_det_[^_]+_|det_[^_]+_|task[12]_)(.+)", re.IGNORECASE
)


class Rows:
    """Every line that holds something, split into words."""

    def __init__(self, files: list[File]) -> None:
        self.files, counts = files, []
        self.words: list[list[str]] = []
        for file in files:
            own = [line.split() for line in self._lines(file) if _is_row(line)]
            self.words += own
            counts.append(len(own))
        self.file_of = np.arange(len(files)).repeat(counts)
        self.widths = np.fromiter(map(len, self.words), int, len(self.words))

    @staticmethod
    def _lines(file: File) -> list[str]:
        return file.text().splitlines()

    def where(self, row: int) -> str:
        file = self.files[self.file_of[row]]
        place = row - np.searchsorted(self.file_of, self.file_of[row])
        numbers = [index + 1 for index, line in enumerate(self._lines(file)) if _is_row(line)]
        return f"{file.name}: line {numbers[place]}"

    def refuse(self, odd: Array, expected: str) -> None:
        if odd.any():
            row = int(odd.argmax())
            raise InputError(
                f"{self.where(row)}: expected {expected}; got {' '.join(self.words[row])[:80]!r}"
            )

    def numbers(self, parts: Sequence[Sequence[str]], fields: Sequence[str]) -> Array:
        """A part of each row, flat. `fields` names its words; the last name stands for any more."""
        try:
            values = np.array(list(map(float, chain.from_iterable(parts))), float)
            if np.isfinite(values).all():
                return values
        except ValueError:
            pass
        slowly: list[float] = []  # with decimal commas, or to find the word at fault
        commas = has_decimal_commas(chain.from_iterable(parts))
        for row, part in enumerate(parts):
            try:
                slowly += [
                    number(word, fields[min(index, len(fields) - 1)], commas)
                    for index, word in enumerate(part)
                ]
            except InputError as error:
                raise InputError(f"{self.where(row)}, {error}") from None
        return np.array(slowly, float)

    def labels(self, kind: str, **fields: Any) -> Labels:
        return Labels(
            kind,
            [file.stem for file in self.files],
            image_of=self.file_of,
            where=self.where,
            **fields,
        )

    def sample(self) -> list[list[str]]:
        return self.words[:: len(self.words) // 1000 + 1]


def _is_row(line: str) -> bool:
    return bool(line) and not line.isspace() and not line.startswith(DOTA_HEADER)


def _mostly(flags: Sequence[bool]) -> bool:
    """A few broken rows must not change what the files are taken for."""
    return 2 * sum(flags) >= len(flags)


def _are_fractions(rows: Rows) -> bool:
    return _mostly(
        [
            words[0][0].isdecimal()
            and not any(float_or_nan(word) > LARGEST_FRACTION for word in words[1:5])
            for words in rows.sample()
        ]
    )


def truth_dialect(rows: Rows) -> str:
    if _are_fractions(rows):
        return "yolo"
    is_dota = [
        len(words) > 8 and not math.isnan(sum(map(float_or_nan, words[:8])))
        for words in rows.sample()
    ]
    return "dota" if _mostly(is_dota) else "text"


def detection_dialect(rows: Rows, known_images: set[str] | None, box_format: str | None) -> str:
    stems = [file.stem for file in rows.files]
    if (
        rows.words
        and (
            all(map(PER_CLASS_NAME.fullmatch, stems))
            or (
                known_images and known_images.isdisjoint(stems) and rows.words[0][0] in known_images
            )
        )
        and not (known_images and known_images.issuperset(stems))
    ):
        return "per-class"
    if not _are_fractions(rows):
        return "text"
    if not rows.words or (rows.widths != 6).any():
        return "yolo"
    # All six are fractions, and the score comes second or last: real boxes lie within their image.
    values = np.array([list(map(float_or_nan, words[1:])) for words in rows.sample()])
    last, second = (
        (np.abs(box[:, :2] - 0.5) + box[:, 2:] / 2 < 0.52).all(axis=1).mean()
        for box in (values[:, :4], values[:, 1:])
    )
    return "text" if second > last or box_format not in (None, "cxcywh") else "yolo"


def read_yolo(rows: Rows, has_scores: bool, keypoint_shape: Sequence[int] | None) -> Labels:
    """Boxes, polygons, oriented boxes or poses; as detections, each with its score last."""
    widths = rows.widths - 1 - has_scores
    if has_scores and len(widths) and (widths == 3).all():
        raise InputError("these rows have no scores: save the predictions with save_conf=True")
    if not has_scores and len(widths) and (widths == 5).all():
        raise InputError(
            "these rows have a sixth number, like detections. The ground truth comes first"
        )
    rows.refuse(widths < 4, "a class and four or more numbers")
    values = rows.numbers(rows.words, ("class", "x", "y", "width", "height", "a further number"))
    starts = np.cumsum(rows.widths) - rows.widths
    classes, boxes = values[starts], values[starts[:, None] + np.arange(1, 5)]
    rows.refuse(
        (classes != classes.round()) | (classes < 0) | (classes > 2**31), "a class number first"
    )
    labels = rows.labels(
        "YOLO text",
        classes=classes.astype(np.int64),
        boxes=boxes,
        box_format="cxcywh",
        normalized=True,
    )
    labels.scores = values[starts + rows.widths - 1] if has_scores else None

    is_uniform = len(widths) and (widths == widths[0]).all()
    further = (
        values.reshape(len(widths), -1)[:, 5 : 1 + widths[0]] if is_uniform else np.empty((0, 0))
    )
    if keypoint_shape is None and _look_like_poses(further, has_scores):
        keypoint_shape = further.shape[1] // 3, 3
    if keypoint_shape is not None and (widths > 4).any():
        rows.refuse(
            widths != 4 + math.prod(keypoint_shape), f"a box and {keypoint_shape[0]} keypoints"
        )
        points = further.reshape(len(widths), *keypoint_shape)
        labels.keypoints = shape_columns(None, points, None)["keypoints"]
    elif (widths > 4).any():
        rows.refuse(widths % 2 == 1, "a box, or the corners of a polygon")
        outlines = {
            row: values[starts[row] + 1 : starts[row] + 1 + widths[row]].tolist()
            for row in np.flatnonzero(widths > 4)
        }
        corners = np.array([enclosing(polygon) for polygon in outlines.values()])
        boxes[list(outlines)] = np.hstack(
            [(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]
        )
        labels.outlines = (
            [[polygon] for polygon in outlines.values()] if len(outlines) == len(boxes) else None
        )
        if labels.outlines is None:
            labels.warnings.append("Some rows are boxes, so the polygons are read as boxes too.")
        labels.polygons = (
            np.reshape(labels.outlines or [], (-1, 4, 2)) if (widths == 8).all() else None
        )
    rows.refuse(
        (np.abs(boxes) > LARGEST_FRACTION).any(axis=1), "fractions of the image, from 0 to 1"
    )
    return labels


def _look_like_poses(further: Array, has_scores: bool) -> bool:
    """Labels give each point a visibility of 0, 1 or 2. Predictions are known by COCO's 17
    points."""
    if not further.size or further.shape[1] % 3:
        return False
    return (
        further.shape[1] % 2 == 1
        if has_scores
        else bool(np.isin(further[:, 2::3], (0, 1, 2)).all())
    )


def read_dota(rows: Rows) -> Labels:
    rows.refuse(rows.widths < 9, "eight numbers, a class and perhaps a difficult flag")
    flags = [words[-1] if len(words) > 9 and words[-1].isdecimal() else "" for words in rows.words]
    names = [
        " ".join(words[8 : len(words) - bool(flag)])
        for words, flag in zip(rows.words, flags, strict=True)
    ]
    labels = rows.labels("DOTA", classes=names, ignore=[flag not in ("", "0") for flag in flags])
    return _with_polygons(labels, rows.numbers([words[:8] for words in rows.words], ("a corner",)))


def _with_polygons(labels: Labels, corners: Array) -> Labels:
    labels.polygons = corners.reshape(-1, 4, 2)
    labels.boxes = np.hstack([labels.polygons.min(axis=1), labels.polygons.max(axis=1)])
    return labels


def read_plain(rows: Rows, has_scores: bool) -> Labels:
    """`class [score] x1 y1 x2 y2 [difficult]`. Counted from the right, a class may have spaces."""
    fields = ("score",) * has_scores + ("x1", "y1", "x2", "y2")
    words, ignore = rows.words, None
    if not has_scores:
        flagged = [each[-1].lower() == "difficult" or _is_flag(each) for each in words]
        ignore = [flag and each[-1] != "0" for each, flag in zip(words, flagged, strict=True)]
        words = [each[:-1] if flag else each for each, flag in zip(words, flagged, strict=True)]
    rows.refuse(np.array([len(each) <= len(fields) for each in words]), f"class {' '.join(fields)}")
    values = rows.numbers([each[-len(fields) :] for each in words], fields).reshape(-1, len(fields))
    names = [" ".join(each[: -len(fields)]) for each in words]
    if not has_scores:
        rows.refuse(
            np.array(
                [" " in name and 0 < float_or_nan(name.rpartition(" ")[2]) < 1 for name in names]
            ),
            "no score: the ground truth comes first",
        )
    scores = values[:, 0] if has_scores else None
    return rows.labels(
        "text",
        classes=as_classes(names),
        boxes=values[:, -4:],
        scores=scores,
        ignore=ignore,
        is_format_fixed=False,
    )


def _is_flag(words: list[str]) -> bool:
    """No box ends at y = 0 or 1 after five numbers, but a flag does."""
    return len(words) > 5 and words[-1] in ("0", "1") and not math.isnan(float_or_nan(words[-5]))


def read_per_class(rows: Rows) -> Labels:
    """A file for each class, with rows of `image score` and a box or four corners."""
    count = (
        9 if len(rows.widths) and Counter(rows.widths.tolist()).most_common(1)[0][0] >= 10 else 5
    )
    rows.refuse(rows.widths <= count, f"an image, a score and {count - 1} numbers")
    values = rows.numbers([words[-count:] for words in rows.words], ("score", "a corner")).reshape(
        -1, count
    )
    names = [
        match[1] if (match := PER_CLASS_NAME.fullmatch(file.stem)) else file.stem
        for file in rows.files
    ]
    images: dict[str, int] = {}
    image_of = [images.setdefault(" ".join(words[:-count]), len(images)) for words in rows.words]
    labels = Labels(
        PER_CLASS,
        list(images),
        image_of=image_of,
        where=rows.where,
        is_format_fixed=count == 9,
    )
    labels.classes = as_classes(names)[rows.file_of]
    labels.scores = values[:, 0]
    labels.boxes = values[:, 1:5]
    return _with_polygons(labels, values[:, 1:]) if count == 9 else labels
