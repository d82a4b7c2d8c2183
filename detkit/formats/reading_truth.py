"""Any ground truth to a table."""

import re
from pathlib import Path

import numpy as np

from detkit._core.arrays import Shape, is_text
from detkit._core.collector import paused_collector
from detkit._core.errors import InputError, a_few, blaming, check_choice
from detkit._core.files import PathLike
from detkit.formats.coco_truth import read_coco_truth
from detkit.formats.csv_tables import read_text
from detkit.formats.image_sizes import near_miss, read_all_sizes, read_image_sizes
from detkit.formats.labels import Labels
from detkit.formats.recognition import TRUTH_FORMATS, Source
from detkit.formats.yolo_layout import (
    YAML_SUFFIXES,
    Settings,
    find_settings,
    images_beside,
    labels_of,
    read_settings,
)
from detkit.geometry.boxes import BOX_FORMATS
from detkit.tables import GroundTruth
from detkit.tables.ids import ClassNames, as_class_names, find_ids, plain_id
from detkit.tables.image_names import as_truth_ids, stem_of
from detkit.tables.origin import Origin
from detkit.tables.shapes import column_for

LISTS_ONLY_LABELLED = ("YOLO text", "text", "CSV", "DOTA")
"""In these, an image without objects need not appear at all."""


def read_truth(
    path: PathLike,
    *,
    format: str | None = None,
    names: PathLike | ClassNames | None = None,
    image_sizes: PathLike | None = None,
    box_format: str | None = None,
    split: str = "val",
    iou_type: str | None = None,
) -> GroundTruth:
    """Read ground truth: a file, a folder, an archive or a YOLO data.yaml.

    - `format` is recognised unless it is given: coco, voc, yolo, cvat, labelme, dota, csv or text.
    - `names`, a file or a list, names classes that are numbers.
    - `image_sizes`, a CSV file or a folder of the images, gives the sizes that the labels lack.
    - `box_format` is for a file that departs from its format's own.
    - `split` picks the part of a data.yaml.
    - Masks are decoded when first used. With `iou_type`, just what it compares is read, at once.
    """
    if box_format is not None:
        check_choice("box_format", box_format, BOX_FORMATS)
    columns, place, settings = _columns_for(iou_type), Path(path), Settings(None)
    if place.suffix.lower() in YAML_SUFFIXES:
        settings, format = read_settings(place), "yolo"
        with blaming(path):
            place = labels_of(place, settings, split)
    inputs = [
        place,
        *(Path(each) for each in (path, names, image_sizes) if isinstance(each, str | Path)),
    ]
    with blaming(place), paused_collector():
        source = Source(place, format, TRUTH_FORMATS)
        if source.kind == "coco":
            truth = read_coco_truth(source.path.read_bytes(), path, columns, box_format or "xywh")
            return _with_sizes(truth, image_sizes).replace_unchecked(
                origin=truth.origin._replace(description="COCO", inputs=_resolved(inputs))
            )
        near = source.folder if source.is_folder else place.parent
        if (
            source.kind in ("rows", "yolo", "text")
            and not settings.entries
            and (file := find_settings(near))
        ):
            settings = read_settings(file)
            inputs.append(file)
        labels = source.truth_labels(settings.keypoint_shape)
        if labels.normalized and image_sizes is None and labels.kind != "CSV":
            image_sizes = images_beside(near)
        sizes = {} if image_sizes is None else read_all_sizes(Path(image_sizes))
        if names is None and not is_text(np.asarray(labels.classes)):
            names = settings.names
        truth = _as_table(
            labels,
            sizes,
            read_names(names),
            box_format,
            lists_all=source.is_folder or labels.kind == "CSV",
        )
        return truth.replace_unchecked(origin=truth.origin._replace(inputs=_resolved(inputs)))


def _resolved(paths: list[Path]) -> tuple[Path, ...]:
    return tuple(path.resolve() for path in paths)


def read_names(names: PathLike | ClassNames | None) -> ClassNames | None:
    return read_settings(Path(names)).names if isinstance(names, str | Path) else names  # type: ignore[return-value]


def _with_sizes(truth: GroundTruth, source: PathLike | None) -> GroundTruth:
    if source is None or truth.all_image_ids is None or truth.image_names is None:
        return truth
    stems = [
        name or str(key)
        for key, name in zip(truth.all_image_ids.tolist(), truth.image_names.tolist(), strict=True)
    ]
    return truth.replace_unchecked(
        image_shapes=np.array(read_image_sizes(Path(source), stems), np.int64).reshape(-1, 2)
    )


def _as_table(
    labels: Labels,
    sizes: dict[str, Shape],
    names: ClassNames | None,
    box_format: str | None,
    lists_all: bool,
) -> GroundTruth:
    by_key = {plain_id(stem): shape for stem, shape in sizes.items()}
    images, own = list(labels.images), labels.shapes or [(0, 0)] * len(labels.images)
    shapes = [
        by_key.get(plain_id(stem_of(image)), shape)
        for image, shape in zip(images, own, strict=True)
    ]
    file_names = list(labels.file_names or images)
    if labels.kind in LISTS_ONLY_LABELLED and lists_all:
        labelled = {plain_id(stem_of(image)) for image in images}
        background = [stem for stem in sizes if plain_id(stem) not in labelled]
        images, file_names = images + background, file_names + background
        shapes += [sizes[stem] for stem in background]

    image_of = np.asarray(labels.image_of, int)
    row_sizes = np.array(shapes, np.int64).reshape(-1, 2)[image_of]
    stays_normalized = labels.normalized and not row_sizes.all()
    if stays_normalized and row_sizes.any():
        image = images[image_of[row_sizes.min(axis=1).argmin()]]
        raise InputError(
            f"the size of image {image!r} is unknown{near_miss(stem_of(image), sizes)}: check "
            "--image-sizes (image_sizes=)"
        )
    if stays_normalized and labels.outlines and labels.polygons is None:
        labels.warnings.append("Without --image-sizes, the polygons are read as boxes.")
    box_format = box_format or labels.box_format
    labels.refuse_inverted(box_format)
    columns = labels.shape_columns(np.maximum(row_sizes, 1), labels.normalized)
    classes = np.asarray(labels.classes)
    class_names = labels.class_names or as_class_names(names, classes)
    if (
        class_names
        and len(classes)
        and not is_text(classes)
        and (odd := find_ids(classes, np.array(list(class_names)), "classes") < 0).any()
    ):
        raise InputError(
            f"{labels.where(int(odd.argmax()))}, class: {classes[odd][0]} is not among the "
            f"{len(class_names)} names"
        )
    truth = GroundTruth(
        columns.pop("boxes"),
        classes,
        np.array(images, str)[image_of],
        box_format=box_format,
        crowd=labels.crowd,
        ignore=labels.ignore,
        all_image_ids=images,
        image_shapes=(1, 1) if stays_normalized else shapes,
        image_names=file_names,
        class_names=class_names,
    )
    description = labels.kind + (
        ", in fractions of images of unknown size" if stays_normalized else ""
    )
    return truth.replace_unchecked(
        **columns,
        origin=Origin("", description, warnings=(*labels.warnings, *labels.doubts())),
    )


def read_image_list(path: PathLike, truth: GroundTruth) -> list[int | str]:
    """The truth's ids for a list of images, one a line, such as a VOC image set."""
    with blaming(path):
        lines = [line.strip() for line in read_text(Path(path)).splitlines() if line.strip()]
        # A class's own image set has a flag after each name.
        return listed_ids([re.sub(r"\s+(-1|0|1)$", "", line) for line in lines], truth)


def listed_ids(names: list[str], truth: GroundTruth) -> list[int | str]:
    """The truth's id for each of these ids or file names."""
    stems, rows = np.unique([stem_of(name) for name in names], return_inverse=True)
    ids = as_truth_ids(stems, truth)
    places = find_ids(ids, vars(truth)["all_image_ids"], "images")
    if (places < 0).any():
        raise InputError(f"the ground truth has no image {a_few(ids[places < 0].tolist())}")
    listed: list[int | str] = vars(truth)["all_image_ids"][places[rows]].tolist()
    return listed


def _columns_for(iou_type: str | None) -> tuple[str, ...] | None:
    return None if iou_type is None else tuple(filter(None, [column_for(iou_type)]))
