"""A text file for each image, with a class and fractions of the image in each row."""

import numpy as np

from detkit._core.arrays import Array
from detkit._core.errors import option
from detkit._core.ragged import Ragged
from detkit.formats.annotations import Annotations
from detkit.formats.faults import Place
from detkit.formats.format import DETECTIONS, TRUTH, Format, Request, mostly
from detkit.formats.parsing.numbers import float_or_nan, is_number
from detkit.formats.parsing.rows import Rows
from detkit.formats.sidecars.sizes import photos_in
from detkit.formats.sources import Entry
from detkit.formats.yolo import layout, writing
from detkit.formats.yolo.row_forms import form_of
from detkit.geometry.boxes import LARGEST_FRACTION, convert_boxes
from detkit.geometry.outlines import Outlines
from detkit.tables.ids import as_class_names

FIELDS = ("class", "x", "y", "width", "height", "a further number")


def recognize(request: Request) -> bool:
    if not request.lines:
        return request.files[0].suffix == ".txt"  # images without objects
    are_fractions = mostly(
        len(words) >= 5
        and float_or_nan(words[0]).is_integer()
        and not any(word[0].isalpha() and not is_number(word) for word in words[5:10])
        and sum(abs(float_or_nan(word)) <= LARGEST_FRACTION for word in words[1:5]) >= 3
        and not any(abs(float_or_nan(word)) > LARGEST_FRACTION for word in words[1:5])
        for words in request.words
    )
    if not are_fractions or request.is_truth or any(len(words) != 6 for words in request.words):
        return are_fractions
    # All six are fractions, and the score comes second or last: real boxes lie within their image.
    values = np.array([list(map(float_or_nan, words[1:])) for words in request.words])
    with np.errstate(all="ignore"):
        last, second = (
            (np.abs(box[:, :2] - 0.5) + box[:, 2:] / 2 < 0.52).all(axis=1).mean()
            for box in (values[:, :4], values[:, 1:])
        )
    ends_in_id = (values[:, 4] > 1).any() and (values[:, 4] == values[:, 4].round()).all()
    return bool((last >= second or ends_in_id) and request.box_format in (None, "cxcywh"))


def read(request: Request) -> Annotations:
    rows = Rows(request.files, request.faults)
    rows.check_all_numbers(FIELDS)
    classes = rows.values[rows.starts]
    rows.refuse((classes % 1 != 0) | (classes < 0) | (classes > 2**31), "a class number first")
    widths, keypoint_shape = form_of(rows, request)
    names = request.class_names()
    record = Annotations(
        rows.file_of,
        classes.astype(np.int64),
        rows.numbers(1, FIELDS[1:5]),
        "cxcywh",
        normalized=True,
        file_names=request.image_names() + request.unlabeled,
        class_names=as_class_names(names.classes, np.empty(0, int)) if names else None,
        options={"first_class": 0},
        where=rows.where,
        image_place=lambda image: Place(
            request.files[image] if image < len(request.files) else None
        ),
    )
    if request.is_truth:
        record.photos = _photos(request) if request.photos is None else request.photos
        record.lists_all_images = not request.is_whole_set
    else:
        record.scores = rows.values[rows.starts + 1 + widths]
    if keypoint_shape:
        record.keypoints = _keypoints(rows, *keypoint_shape)
        record.options["kpt_shape"] = keypoint_shape
    elif (widths > 4).any():
        _add_polygons(record, rows, widths)
        if (
            request.is_truth
            and not record.photos
            and not request.has_sizes
            and record.polygons is None
        ):
            record.warnings.append(
                f"Without {option('image_sizes')}, the polygons are read as boxes."
            )
    is_far = (np.abs(record.boxes) > LARGEST_FRACTION).any(axis=1)  # type: ignore[arg-type]
    rows.refuse(is_far, "fractions of the image, from 0 to 1", "outside")
    return record


def _photos(request: Request) -> list[Entry]:
    """Where Ultralytics has them, or among the labels, as Darknet does."""
    if request.has_sizes:
        return []
    folders = {file.path.rpartition("/")[0]: file for file in request.files}
    tops = (
        {request.folder.path: request.folder}
        if _twin(request.folder)
        else {path: file.parent for path, file in folders.items()}
    )
    twins = {twin.path: twin for twin in map(_twin, tops.values()) if twin}
    own = {photo.path: photo for twin in twins.values() for photo in photos_in(twin.walk())}
    return list(own.values()) or [
        each for each in request.photos_beside() if each.path.rpartition("/")[0] in folders
    ]


def _twin(labels: Entry) -> Entry | None:
    twins = (layout.twin_of(labels, ("labels", "Labels"), name) for name in layout.IMAGE_FOLDERS)
    return next(filter(None, twins), None)


def _keypoints(rows: Rows, count: int, depth: int) -> Array:
    points = rows.numbers(5, FIELDS[5:] * (count * depth)).reshape(len(rows), count, depth)
    if depth == 3:
        return points
    # A missing point is at (0, 0) or, for Ultralytics, negative.
    return np.dstack([points, (points != 0).any(axis=2) & (points >= 0).all(axis=2)])


def _add_polygons(record: Annotations, rows: Rows, widths: Array) -> None:
    is_drawn = widths > 4
    firsts = rows.starts[is_drawn] + 1
    own = Ragged(rows.values, np.column_stack([firsts, firsts + widths[is_drawn]])).packed()
    outlines = Outlines(own, Ragged.of_lengths(own.lengths, np.ones(len(own), int)))
    boxes = np.asarray(record.boxes)
    boxes[is_drawn] = convert_boxes(outlines.enclosing_boxes(), "xyxy", "cxcywh")
    if is_drawn.all():
        record.outlines, record.polygons = outlines, outlines.quadrilaterals()
    else:
        record.warnings.append("Some rows are boxes, so the polygons are read as boxes too.")


FORMAT = Format(
    "yolo",
    "YOLO text",
    (TRUTH, DETECTIONS),
    (".txt",),
    recognize,
    read,
    companion_stems=(
        *("train", "val", "valid", "validation", "test", "trainval", "default"),
        *("train2017", "val2017", "test-dev2017"),
    ),
    yields_to=("kitti",),
    locate=layout.locate,
    write_truth=writing.write_truth,
    holds=writing.HOLDS,
)
