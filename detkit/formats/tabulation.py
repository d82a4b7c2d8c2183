"""The one step from a reader's record to a table."""

from collections import Counter
from typing import Any

import numpy as np

from detkit._core.arrays import MAX_COORDINATE, Array, as_ids, as_texts, is_text
from detkit._core.errors import InputError, counted, option
from detkit.formats.annotations import Annotations
from detkit.formats.image_join import join_images
from detkit.formats.sidecars.sizes import Sizes
from detkit.geometry import rle
from detkit.geometry.boxes import is_inverted
from detkit.geometry.coordinates import FRACTIONS, affine_of, move_boxes, parse_undo, swap_box_axes
from detkit.geometry.masks import Masks
from detkit.geometry.outlines import Outlines
from detkit.tables import Detections, GroundTruth
from detkit.tables.base import SHAPES
from detkit.tables.class_names import folded_name
from detkit.tables.ids import ClassNames, Id, as_class_names, find_ids
from detkit.tables.image_names import IMAGE_SUFFIXES, image_keys, stem_of
from detkit.tables.origin import Origin
from detkit.tables.shapes import Deferred, decoded, enclosing_boxes

CHECKED_BY_TABLE = ("crowd", "ignore", "any_class", "areas")


def to_truth(
    record: Annotations, origin: Origin, names: ClassNames | None = None, sizes: Sizes | None = None
) -> GroundTruth:
    """`names` and `sizes` are the user's, and outrank the record's."""
    image_of = np.asarray(record.image_of, int)
    file_names, shapes = _images(record, sizes)
    ids = as_texts(image_keys(file_names)) if record.image_ids is None else record.image_ids
    if record.image_ids is None:
        _refuse_repeats(file_names)
    if record.normalized and not (shapes[image_of] if len(image_of) else shapes).any():
        shapes = np.ones_like(shapes)
    columns = _shapes(record, shapes, image_of)
    _refuse_inverted(record, columns["boxes"], columns["box_format"])
    classes, class_names = named_classes(record, names)
    if class_names and not is_text(classes) and (names or record.image_ids is None):
        _refuse_unnamed(record, classes, class_names)
    further = record.columns | ({"areas": None} if record.undo else {})  # theirs is another scale
    truth = GroundTruth(
        columns.pop("boxes"),
        classes,
        image_of,  # the ids may be long text, which the table would copy
        box_format=columns.pop("box_format"),
        class_names=class_names,
        **{name: further.pop(name) for name in CHECKED_BY_TABLE if name in further},
    )
    warnings = record.warnings + (_repeats(record, truth) if record.image_ids is None else [])
    truth = truth.replace_unchecked(
        image_ids=ids[image_of],
        all_image_ids=ids,
        image_shapes=shapes,
        image_names=as_texts(file_names),
        **columns,
        **further,
    )
    unit = ", in fractions of images of unknown size" if truth.is_normalized else ""
    return truth.replace_unchecked(origin=_completed(origin, record, unit, warnings))


def to_detections(
    record: Annotations,
    origin: Origin,
    truth: GroundTruth | None = None,
    join_by: str | None = None,
) -> Detections:
    """On the images of `truth`, under its ids."""
    image_of, ids = np.asarray(record.image_of), record.image_ids
    image_of = image_of if image_of.size else np.empty(0, int)
    is_stray, warnings = None, list(record.warnings)
    if truth is not None and truth.all_image_ids is not None:
        count = len(record.file_names or ()) if ids is None else len(ids)
        used = np.flatnonzero(
            np.bincount(image_of, minlength=count)
        )  # an empty file may be a stray
        places = np.zeros(count, int)
        places[used] = join_images(record, used, truth, join_by)
        ids = truth.all_image_ids[places if len(used) else []]
        if strays := int((places < 0).sum()):
            is_stray, origin = places[image_of] < 0, origin._replace(stray_images=strays)
            warnings.append(
                f"Not scored: {counted(int(is_stray.sum()), 'detection')} on "
                f"{counted(strays, 'image')} with neither a box nor an image-level label."
            )
    elif ids is None:
        ids = as_texts(image_keys(record.file_names or []))
    shapes = (GroundTruth([]) if truth is None else truth).shapes_of(ids)
    scores = np.asarray(record.scores)
    scores = scores if scores.dtype.kind == "f" else scores.astype(float)
    _refuse_infinite(record, scores, "score", np.inf)
    is_rescaled = record.undo or record.normalized  # any areas are of the scale that the boxes had
    found = Detections.unchecked(
        scores=np.ascontiguousarray(scores),
        classes=as_ids(record.classes, "classes"),
        image_ids=ids.take(image_of),
        class_names=record.class_names,
        origin=_completed(origin, record, "", warnings),
        **_shapes(record, shapes, image_of),
        **record.columns | ({"areas": None} if is_rescaled else {}),
    )
    return found if is_stray is None else found[~is_stray]


def _completed(origin: Origin, record: Annotations, remark: str, warnings: list[str]) -> Origin:
    return origin._replace(
        description=origin.description + remark,
        options=record.options | _coordinates(record),
        has_noted_repeats=record.image_ids is None,
        warnings=(*origin.warnings, *warnings),
        has_boxes=origin.has_boxes and record.boxes is not None,
        is_ranked=record.is_ranked,
    )


def _coordinates(record: Annotations) -> dict[str, Any]:
    given = {"normalized": record.normalized, "swap_axes": record.swap_axes, "undo": record.undo}
    return {key: value for key, value in given.items() if value}


def _images(record: Annotations, given: Sizes | None) -> tuple[list[str], Array]:
    """The name and (height, width) of every image, with those that only their photos show."""
    names = list(record.file_names or ())
    if not names and record.image_ids is not None:
        names = [""] * len(record.image_ids)
    shapes = np.zeros((len(names), 2), np.int64)
    if record.image_shapes is not None and names:
        shapes[:] = record.image_shapes
    sizes = given or (Sizes.of_photos(record.photos) if record.photos else None)
    if sizes is None:
        return names, shapes
    ids = names if record.image_ids is None else record.image_ids.tolist()
    keys = [name or str(key) for name, key in zip(names, ids, strict=True)]
    places = sizes.find(keys)
    if record.image_ids is None:  # a photo that two names fit belongs to neither for sure
        places[np.append(np.bincount(places[places >= 0]), 0)[places] > 1] = -1
    found = np.flatnonzero(places >= 0)
    shapes[found] = np.reshape(sizes.shapes(places[found].tolist()), (-1, 2))
    for image, place in zip(found.tolist(), places[found].tolist(), strict=True):
        if not _has_image_suffix(keys[image]) and stem_of(keys[image]) == stem_of(
            sizes.names[place]
        ):
            names[image] = sizes.names[place]
    is_unknown = ~shapes.all(axis=1)
    needed = np.zeros(len(names), bool)
    needed[np.asarray(record.image_of, int)] = record.normalized
    if ((lacking := needed & is_unknown).any() and not is_unknown.all()) or (
        given and lacking.any()
    ):
        name = keys[lacking.argmax()]
        raise InputError(
            f"the size of image {name!r} is unknown{sizes.near_miss(name)}: give the sizes of all "
            f"the images with {option('image_sizes')}"
        )
    if not record.lists_all_images:
        others = np.setdiff1d(np.arange(len(sizes.names)), places).tolist()
        names += [sizes.names[place] for place in others]
        shapes = np.concatenate(
            [shapes, np.reshape(sizes.shapes(others), (-1, 2)).astype(np.int64)]
        )
    return names, shapes


def _has_image_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def _refuse_repeats(file_names: list[str]) -> None:
    if len(set(file_names)) < len(file_names):
        ((name, _),) = Counter(file_names).most_common(1)
        raise InputError(f"image {name!r} is listed twice: join its labels, or keep one of them")


def _shapes(record: Annotations, shapes: Array, image_of: Array) -> dict[str, Any]:
    """The boxes and the other shapes, in pixels."""
    columns: dict[str, Any] = {
        name: column for name in SHAPES if (column := getattr(record, name)) is not None
    }
    boxes = None if record.boxes is None else _as_boxes(record.boxes)
    if boxes is not None:
        _refuse_infinite(record, boxes, "box", MAX_COORDINATE)
    sizes = shapes.take(image_of, axis=0) if columns else shapes
    if record.swap_axes:
        boxes = None if boxes is None else swap_box_axes(boxes)
    if undo := record.undo or (FRACTIONS if record.normalized else None):
        affine = _affine(undo, shapes, image_of)
        boxes = None if boxes is None else move_boxes(boxes, record.box_format, affine)
        for name in columns.keys() - {"masks"}:
            columns[name] = _moved(decoded(columns[name]), affine)
    if isinstance(masks := columns.get("masks"), Deferred):
        columns["masks"] = Deferred(masks.decode, *masks.inputs, sizes)
    elif masks is None and "outlines" in columns and (sizes > 1).any(axis=1).all():
        columns["masks"] = Deferred(draw_outlines, columns["outlines"], sizes)
    if boxes is not None:
        return columns | {"boxes": boxes, "box_format": record.box_format}
    columns = {
        name: own for name, column in columns.items() if (own := decoded(column)) is not None
    }
    enclosed = {name: column for name, column in columns.items() if name != "outlines"}
    if not enclosed:
        raise InputError(f"{record.where(0)} has no bbox")
    return columns | {"boxes": enclosing_boxes(enclosed), "box_format": "xyxy"}


def _as_boxes(values: Any) -> Array:
    boxes = np.asarray(values)
    return np.ascontiguousarray(boxes if boxes.dtype.kind == "f" else boxes.astype(float)).reshape(
        -1, 4
    )


def _affine(undo: str, shapes: Array, image_of: Array) -> Array:
    """For each row."""
    if not undo.lower().startswith("scale") and not shapes.all() and not shapes[image_of].all():
        what = "normalized boxes need" if undo == FRACTIONS else f"{option('undo', undo)} needs"
        raise InputError(
            f"{what} ground truth with the size of each image: read that with "
            f"{option('image_sizes')}"
        )
    return affine_of(*parse_undo(undo), shapes).take(image_of, axis=0)


def _moved(column: Any, affine: Array) -> Any:
    if column is None or isinstance(column, Outlines):
        return column and column.moved(affine)
    moved = column.astype(float)
    moved[..., :2] = moved[..., :2] * affine[:, None, :2] + affine[:, None, 2:]
    return moved


def draw_outlines(outlines: Outlines, sizes: Array) -> Masks:
    return Masks.from_coded([rle.Coded(np.arange(len(sizes)), rle.from_outlines, outlines, sizes)])


def _refuse_infinite(record: Annotations, values: Array, name: str, limit: float) -> None:
    if values.size and not (-limit < values.min() and values.max() < limit):
        row = int(np.argwhere(~(np.abs(values) < limit))[0, 0])
        demand = f"below {limit:g} in size" if np.isfinite(values[row]).all() else "finite"
        raise InputError(
            f"{record.where(row)}, {name}: it must be {demand}; got {values[row].tolist()}"
        )


def _refuse_inverted(record: Annotations, boxes: Array, box_format: str) -> None:
    if (inverted := is_inverted(boxes, box_format)).any():
        row, advice = int(inverted.argmax()), ""
        if box_format == "xyxy" and "box_format" not in record.options:
            sizes = option("box_format", "xywh", flag="truth-box-format")
            advice = f". If those are a corner and a size, read it with {sizes}"
        raise InputError(
            f"{record.where(row)}, box: {boxes[row].tolist()} has a negative width or height, "
            f"read as {box_format}{advice}"
        )


def named_classes(
    record: Annotations, names: ClassNames | None
) -> tuple[Array, dict[Id, str] | None]:
    classes = as_ids(record.classes, "classes")
    if not names or record.has_own_names or (record.class_names and is_text(classes)):
        return classes, record.class_names
    listed = as_class_names(names, classes[:0] if not is_text(classes) else classes) or {}
    return as_listed(classes, listed), listed


def as_listed(classes: Array, listed: dict[Id, str]) -> Array:
    """Names that differ from a listed one only in letter case become that one."""
    if not is_text(classes) or not all(isinstance(key, str) for key in listed):
        return classes
    folded: dict[str, list[Id]] = {}
    for key in listed:
        folded.setdefault(folded_name(str(key)), []).append(key)
    distinct, codes = np.unique(classes, return_inverse=True)
    fits = [folded.get(folded_name(name), []) for name in distinct.tolist()]
    own = [
        keys[0] if len(keys) == 1 else name
        for keys, name in zip(fits, distinct.tolist(), strict=True)
    ]
    return as_texts(own)[codes]


def _refuse_unnamed(record: Annotations, classes: Array, names: dict[Id, str]) -> None:
    if (odd := find_ids(classes, as_ids(list(names), "classes"), "classes") < 0).any():
        raise InputError(
            f"{record.where(int(odd.argmax()))}, class: {classes[odd][0]} is not among the "
            f"{len(names)} names"
        )


def _repeats(record: Annotations, truth: GroundTruth) -> list[str]:
    """Rows that read well, but were hardly meant."""
    boxes, classes, images = truth.boxes, truth.classes, np.asarray(record.image_of, int)
    order = np.argsort((boxes * np.sqrt([2, 3, 5, 7])).sum(axis=1) + images * 1e4, kind="stable")
    earlier, later = order[:-1], order[1:]
    is_same = (images[earlier] == images[later]) & (boxes[earlier] == boxes[later]).all(axis=1)
    repeats = later[is_same][classes[earlier[is_same]] == classes[later[is_same]]]
    if not len(repeats):
        return []
    return [
        f"Kept: {counted(len(repeats), 'repeated label row')}, the first at "
        f"{record.where(int(repeats.min()))}. Ultralytics would drop them."
    ]
