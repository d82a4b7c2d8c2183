"""Tables with a row for each box, whose headings say what the columns mean."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from detkit._core.arrays import Array, as_ids, is_text
from detkit._core.errors import InputError, a_few, option
from detkit.formats.annotations import Annotations, as_classes, as_size, factorize
from detkit.formats.faults import Fault, Place, RowError
from detkit.formats.frames import frame_name
from detkit.formats.parsing.csv_tables import heading_key, places_in
from detkit.formats.parsing.numbers import as_flag
from detkit.formats.splits import Split, split_in
from detkit.geometry.boxes import LARGEST_FRACTION
from detkit.tables import Detections
from detkit.tables.class_names import names_of
from detkit.tables.ids import Id, plain_id
from detkit.tables.image_names import file_of, stem_of

CLASS_HEADINGS = (
    *("class", "classname", "label", "labelname", "category", "categoryname"),
    *("categoryid", "classid", "labelid", "cls", "classes", "labels", "name"),
)
COLUMNS = {
    "file": ("filename", "file", "image", "imagename", "imagepath", "filepath", "path", "img"),
    "image id": ("imageid",),
    "video": ("video", "videoid", "videoname", "sequence", "seq", "folder"),
    "frame": ("frame", "frameid", "framenumber", "frameindex", "frameidx", "frameno", "videoframe"),
    "split": ("split", "subset", "set"),
    "score": ("score", "confidence", "conf", "probability", "prob", "scores"),
    "x1": ("xmin", "x1", "left", "xtl", "x", "bboxx", "bboxleft"),
    "y1": ("ymin", "y1", "top", "ytl", "y", "bboxy", "bboxtop"),
    "x2": ("xmax", "x2", "right", "xbr"),
    "y2": ("ymax", "y2", "bottom", "ybr"),
    "cx": ("cx", "xc", "xcenter", "xcentre", "centerx", "centrex"),
    "cy": ("cy", "yc", "ycenter", "ycentre", "centery", "centrey"),
    "w": ("bboxwidth", "boxwidth", "bboxw", "w", "width"),
    "h": ("bboxheight", "boxheight", "bboxh", "h", "height"),
    **{name: (name,) for name in ("x3", "y3", "x4", "y4")},
    "angle": ("angle", "rotation", "theta"),
    "image width": ("imagewidth", "imgwidth", "width"),
    "image height": ("imageheight", "imgheight", "height"),
    "crowd": ("iscrowd", "isgroupof", "crowd"),
    "ignore": ("difficult", "ignore"),
    "area": ("objectarea",),
}
IMAGE_COLUMNS = ("file", "image id", "video", "frame")
BOX_COLUMNS = {
    "corners": ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"),
    "xyxy": ("x1", "y1", "x2", "y2"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "xywh": ("x1", "y1", "w", "h"),
}
Value = TypeVar("Value")


class Columns(Protocol):
    header: list[str]

    def __len__(self) -> int: ...
    def take(self, rows: Array) -> Self: ...
    def distinct(self, places: Iterable[int]) -> tuple[Self, Array]: ...
    def where(self, row: int) -> Place | str: ...
    def texts_at(self, place: int, may_be_empty: bool = False) -> list[str]: ...
    def numbers_at(self, place: int) -> Array: ...
    def is_empty_at(self, place: int) -> Array: ...


def _read_distinct(
    table: Columns, places: Iterable[int], read: Callable[[Columns], Value]
) -> tuple[Value, Array]:
    """What `read` makes of the rows that differ in these columns, and each row's place in them."""
    rows, codes = table.distinct(places)
    try:
        return read(rows), codes
    except RowError:
        read(table)  # for the same error with every row that is at fault
        raise


def _row_error(message: str, table: Columns, problems: Iterable[tuple[int, str]]) -> RowError:
    """With the rows that `check` can leave out, which are those that are lines of a file."""
    error = RowError(message)
    placed = ((table.where(row), problem) for row, problem in problems)
    error.faults = (Fault("malformed", at, text) for at, text in placed if isinstance(at, Place))
    return error


def _dissenters(images: Iterable[Any], values: Iterable[Any]) -> Iterator[tuple[int, Any, Any]]:
    """The rows whose value is not their image's most usual one: each with both values."""
    pairs = list(zip(images, values, strict=True))
    usual = dict(pair for pair, _ in reversed(Counter(pairs).most_common()))
    for row, (image, value) in enumerate(pairs):
        if value != usual[image]:
            yield row, value, usual[image]


def box_layout(places: Mapping[str, int]) -> str | None:
    return next((key for key, names in BOX_COLUMNS.items() if set(names) <= places.keys()), None)


def read_columns(
    table: Columns,
    is_truth: bool,
    class_field: str | None,
    split: Split,
    remarks: list[str],
    keeps_ids: bool = False,
) -> Annotations:
    """A row with an image and nothing else lists an image without objects.

    Ground truth goes by its images' names, unless it `keeps_ids` as detections do.
    """
    places, keys = places_in(table.header, COLUMNS), list(map(heading_key, table.header))
    candidates = [place for name in CLASS_HEADINGS for place, key in enumerate(keys) if key == name]
    if not places.keys() & {"file", "image id", "frame"} and "name" in keys and len(candidates) > 1:
        candidates.remove(places.setdefault("file", keys.index("name")))
    if class_field is not None:
        candidates = [place for place, key in enumerate(keys) if key == heading_key(class_field)]
    layout = box_layout(places)
    needs = {
        "the image (filename)": places.keys() & {"file", "image id", "frame"},
        f"the class ({class_field or 'class'})": candidates,
        "the box (xmin, ymin, xmax, ymax; or x, y, w, h; or cx, cy, w, h)": layout,
        "the score": is_truth or "score" in places,
    }
    if (missing := [what for what, is_met in needs.items() if not is_met]) or layout is None:
        raise InputError(
            f"expected a column for {' and for '.join(missing)}; there are {table.header}"
        )
    if is_truth and "split" in places:
        table = _of_one_split(table, places["split"], split)

    box_places = [places[name] for name in BOX_COLUMNS[layout]]
    is_listing = np.all(
        [table.is_empty_at(place) for place in (*box_places, candidates[0])], axis=0
    )
    record, spread = _read_distinct(
        table,
        [places[name] for name in IMAGE_COLUMNS if name in places],
        lambda rows: _images(rows, places, keeps_ids or not is_truth),
    )
    image_count = int(record.image_of.max(initial=-1)) + 1
    record.image_of = record.image_of[spread]
    sides = [places[name] for name in ("image height", "image width") if name in places]
    if len(sides) == 2 and set(sides).isdisjoint(box_places):
        record.image_shapes = _sizes(table, sides, box_places, record.image_of, image_count)
    objects = table.take(np.flatnonzero(~is_listing)) if is_listing.any() else table
    record.image_of, record.where = record.image_of[~is_listing], objects.where
    (classes, record.class_names), spread = _read_distinct(
        objects, candidates, lambda rows: _classes(rows, candidates, is_truth)
    )
    record.classes = classes[spread]
    record.numbers_may_be_names = not (record.class_names or keys[candidates[0]].endswith("id"))
    record.boxes = np.column_stack([objects.numbers_at(place) for place in box_places])
    record.box_format = layout
    if layout == "corners":
        record.set_corners(record.boxes)
    if "angle" in places and objects.numbers_at(places["angle"]).any():
        raise InputError(
            f"the column {table.header[places['angle']]!r} does not say how it turns the boxes: "
            "give their corners, as x1, y1 to x4, y4"
        )
    if is_truth:
        record.columns = {
            name: _flags(objects, places[name]) for name in ("crowd", "ignore") if name in places
        }
        if "area" in places:
            record.columns["areas"] = objects.numbers_at(places["area"])
    else:
        record.scores = objects.numbers_at(places["score"])
    is_open_images = keys[candidates[0]] == "labelname"
    are_fractions = record.boxes.size and record.boxes.max() <= LARGEST_FRACTION
    record.normalized = bool(are_fractions and (is_truth or is_open_images))
    used = {*places.values(), *candidates}
    if unused := [
        heading for place, heading in enumerate(table.header) if place not in used and keys[place]
    ]:
        remarks.append(f"without the columns {a_few(unused)}")
    return record


def _of_one_split(table: Columns, place: int, split: Split) -> Columns:
    names, codes = factorize(table.texts_at(place, may_be_empty=True))
    if not any(map(split_in, names)) and split.wanted is None:
        return table
    chosen = split.choose(names)
    return table.take(np.flatnonzero(np.isin(codes, [names.index(each) for each in chosen])))


def _images(table: Columns, places: Mapping[str, int], keeps_ids: bool) -> Annotations:
    """A record of the images alone."""
    texts = {
        name: table.texts_at(places[name], may_be_empty=name == "frame" and "file" in places)
        for name in IMAGE_COLUMNS
        if name in places
    }
    names = texts.get("file") or texts.get("image id") or texts.get("frame") or []
    is_photo = all(stem_of(name) != file_of(name) for name in set(names))
    names = (
        names
        if "file" not in texts
        else [name.replace("\\", "/").removeprefix("./") for name in names]
    )
    frames = texts.get("frame", [])
    sources = texts.get("video") if names is frames else names
    is_keyed = "file" not in texts or is_photo
    tells_apart = len(set(zip(names, frames, strict=False))) > len(set(names))
    are_frames = bool(
        sources and frames and all(frames) and (names is frames or tells_apart or not is_keyed)
    )
    if are_frames and sources:
        names = [
            frame_name(source, number)
            if isinstance(number := plain_id(frame), int)
            else f"{source}/{frame}"
            for source, frame in zip(sources, frames, strict=True)
        ]
    elif "video" in texts and len(set(zip(names, texts["video"], strict=True))) > len(set(names)):
        names = [f"{video}/{name}" for video, name in zip(texts["video"], names, strict=True)]
    distinct, image_of = factorize(names)
    record = Annotations(
        image_of, [], [], file_names=distinct, lists_all_images=False, are_frames=are_frames
    )
    keys = (
        [plain_id(name) for name in distinct]
        if keeps_ids and "".join(distinct[:1]).lstrip("-").isdecimal()
        else []
    )
    if (
        keeps_ids
        and names is texts.get("image id")
        and [str(key) for key in keys if isinstance(key, int)] == distinct
    ):
        record.image_ids, record.file_names = np.array(keys, np.int64), None
    if "file" in texts and "image id" in texts and not are_frames:
        by_name: dict[str, str] = {}
        for row, (name, key) in enumerate(zip(names, texts["image id"], strict=True)):
            if by_name.setdefault(name, key) != key:
                problem = "images {} and {} are both called {!r}".format
                clashes = (
                    (each, problem(usual, own, names[each]))
                    for each, own, usual in _dissenters(names, texts["image id"])
                )
                message = f"{table.where(row)}: {problem(by_name[name], key, name)}"
                raise _row_error(message, table, clashes)
        keys = [plain_id(key) for key in by_name.values()]
        if len(set(keys)) == len(keys) and keeps_ids:
            record.image_ids = as_ids(keys, "image_id")
    return record


def _sizes(
    table: Columns, places: list[int], box_places: list[int], image_of: Array, count: int
) -> Array | None:
    """`width` and `height` beside corners are the image's, unless they are just the box's."""
    stated = np.flatnonzero(~(table.is_empty_at(places[0]) | table.is_empty_at(places[1])))
    rows = np.column_stack([table.take(stated).numbers_at(place) for place in places])
    objects = np.flatnonzero(~table.is_empty_at(box_places[0])[stated])
    corners = np.column_stack(
        [table.take(stated[objects]).numbers_at(place) for place in box_places[:4]]
    )
    is_own_size = np.abs(corners[:, 2:] - corners[:, :2] - rows[objects, ::-1]) <= 1
    if is_own_size.all() and corners[:, :2].max(initial=0) > 1:
        return None
    shapes = np.zeros((count, 2))
    shapes[image_of[stated]] = rows
    if (differs := (shapes[image_of[stated]] != rows).any(axis=1)).any():
        problem = "its image is {1:g} x {0:g} here, but {3:g} x {2:g} in another row".format
        raise _row_error(
            f"{table.where(int(stated[differs][0]))}: a later row gives its image another size",
            table.take(stated),
            (
                (row, problem(*own, *usual))
                for row, own, usual in _dissenters(image_of[stated], map(tuple, rows.tolist()))
            ),
        )
    try:
        return np.array([as_size(*each) for each in shapes.tolist()], np.int64).reshape(-1, 2)
    except InputError as error:
        problems = _refused(rows.tolist(), lambda size: as_size(*size))
        raise _row_error(str(error), table.take(stated), problems) from None


def _refused(values: Iterable[Any], read: Callable[[Any], object]) -> Iterator[tuple[int, str]]:
    for row, value in enumerate(values):
        try:
            read(value)
        except InputError as error:
            yield row, str(error)


def _classes(
    table: Columns, candidates: list[int], is_truth: bool
) -> tuple[Array, dict[Id, str] | None]:
    """A column of numbers may have one of names beside it."""
    filled = [place for place in candidates[1:] if not table.is_empty_at(place).any()]
    classes, *others = (as_classes(table.texts_at(place)) for place in (candidates[0], *filled))
    names = None
    for place, other in zip(filled, others, strict=True):
        pairs = set(zip(classes.tolist(), other.tolist(), strict=True))
        if len(pairs) == len(dict(pairs)) == len({value for _, value in pairs}):
            if is_text(other) and not is_text(classes):
                names = names or dict(sorted(pairs))
        elif heading_key(table.header[place]) != "name":  # which may be each object's own
            flag = "class-field" if is_truth else "detection-class-field"
            raise InputError(
                f"the columns {table.header[candidates[0]]!r} and {table.header[place]!r} could "
                f"each be the class, and they disagree: choose with "
                f"{option('class_field', flag=flag)}"
            )
    return classes, names


def _flags(table: Columns, place: int) -> Array:
    flags, codes = _read_distinct(table, [place], lambda rows: _flag_of_each_row(rows, place))
    return flags.take(codes)


def _flag_of_each_row(table: Columns, place: int) -> Array:
    cells, heading = table.texts_at(place, may_be_empty=True), table.header[place].strip()
    texts, codes = factorize(cells)
    try:
        flags = [
            as_flag(text, f"{table.where(int((codes == code).argmax()))}, {heading}")
            for code, text in enumerate(texts)
        ]
    except InputError as error:
        problems = _refused(cells, lambda cell: as_flag(cell, heading))
        raise _row_error(str(error), table, problems) from None
    return np.array(flags, bool)[codes]


def detection_columns(found: Detections, file_names: Mapping[Id, str]) -> dict[str, Any]:
    """As they are written: boxes as COCO has them, which is how they are scored."""
    columns: dict[str, Any] = {"image_id": found.image_ids.tolist()}
    if file_names:
        columns["filename"] = [file_names.get(key, str(key)) for key in columns["image_id"]]
    columns["class" if is_text(found.classes) else "class_id"] = found.classes.tolist()
    if found.class_names and not is_text(found.classes):
        names = names_of(np.unique(found.classes), found.class_names)
        columns["name"] = [names[key] for key in columns["class_id"]]
    boxes = dict(zip("xywh", found.xywh.T.tolist(), strict=True))
    return columns | {"score": found.scores.tolist()} | boxes
