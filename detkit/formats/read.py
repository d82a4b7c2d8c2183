"""Any ground truth, and any detections, to a table."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from detkit._core.arrays import ArrayLike
from detkit._core.collector import paused_collector
from detkit._core.errors import blaming, check_choice
from detkit._core.files import PathLike
from detkit.formats.annotations import Annotations
from detkit.formats.class_numbers import digits_as_names, results_offset
from detkit.formats.discovery import discover
from detkit.formats.format import DETECTIONS, TRUTH, Request
from detkit.formats.in_memory import registry as in_memory
from detkit.formats.in_memory.source import ReadOptions
from detkit.formats.registry import FORMATS, format_names
from detkit.formats.sidecars import open_images
from detkit.formats.sidecars.names import as_names_option, files_of
from detkit.formats.sidecars.sizes import Sizes
from detkit.formats.sources import Entry, entry_of, open_source
from detkit.formats.split_files import check_split_was_read
from detkit.formats.splits import Split
from detkit.formats.stores import DISK
from detkit.formats.tabulation import as_listed, to_detections, to_truth
from detkit.geometry.boxes import BOX_FORMATS
from detkit.tables import Detections, GroundTruth
from detkit.tables.base import Table
from detkit.tables.class_maps import ClassMap, is_by_name, rename, renumber
from detkit.tables.ids import ClassNames, as_class_names
from detkit.tables.origin import Origin
from detkit.tables.shapes import column_for

MOST_NAMED_INPUTS = 20  # more are remembered by their folder and suffix


def read_truth(
    path: PathLike | GroundTruth | Any,
    *,
    format: str | None = None,
    names: PathLike | ClassNames | None = None,
    image_sizes: PathLike | None = None,
    box_format: str | None = None,
    swap_axes: bool = False,
    undo: str | None = None,
    split: str | None = None,
    class_field: str | None = None,
    iou_type: str | None = None,
    hierarchy: PathLike | None = None,
    image_labels: PathLike | None = None,
    image_ids: ArrayLike | None = None,
) -> GroundTruth:
    """Read ground truth in any supported format.

    Args:
        path: A file, a folder, an archive, a YOLO data.yaml, or data in memory.
        format: The name of the format, such as "coco", "yolo", "voc" or "csv". By default it is
            recognized.
        names: The names of the classes, as a file, a list from class 0, or a mapping. They name
            classes that are numbers, or list those that are names.
        image_sizes: A CSV file of the images' sizes, or a folder of the images, for labels that
            lack them.
        box_format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh" (center and
            size). By default the format's own.
        swap_axes: The boxes have y first.
        undo: A resize or scale that the boxes went through, such as "letterbox:640" or "scale:2".
        split: The part of the data set to read, or "all". By default "val", or the only one.
        class_field: The column or attribute that holds the class, where several could.
        iou_type: Decode at once the masks or keypoints that this `iou_type` of `evaluate` compares.
            By default they are decoded when first used.
        hierarchy: Open Images' JSON file of the class hierarchy.
        image_labels: Open Images' CSV file of verified labels.
        image_ids: For a list with an entry for each image: the id of each, in its order.

    Returns:
        The objects, with the images and classes that the source lists.

    Raises:
        InputError: If the data cannot be read, or its format is unknown or unclear. The message
            says where.
    """
    given, sizes = as_names_option(names), None if image_sizes is None else Sizes.read(image_sizes)
    consulted = files_of(given)
    if sizes is not None and image_sizes is not None:
        consulted += sizes.inputs or [entry_of(image_sizes)]
    options = {
        "split": Split(split),
        "class_field": class_field,
        "names": given,
        "consulted": consulted,
        "has_sizes": sizes is not None,
        "image_ids": image_ids,
    }
    with reading(path, TRUTH, format, box_format, iou_type, **options) as (record, origin):
        record.swap_axes, record.undo = swap_axes, undo
        truth = to_truth(record, origin, given and given.classes, sizes)
        _decode(truth, iou_type)
    return open_images.expanded(truth, hierarchy, image_labels)


def read_detections(
    path: PathLike | Detections | Any,
    truth: GroundTruth | None = None,
    *,
    format: str | None = None,
    box_format: str | None = None,
    normalized: bool | None = None,
    swap_axes: bool = False,
    undo: str | None = None,
    class_offset: int | None = None,
    class_map: ClassMap | None = None,
    names: PathLike | ClassNames | None = None,
    class_field: str | None = None,
    join_images: str | None = None,
    iou_type: str | None = None,
    image_ids: ArrayLike | None = None,
) -> Detections:
    """Read detections in any supported format.

    Most options describe data that departs from its format.

    Args:
        path: A file, a folder, an archive, or data in memory.
        truth: The ground truth. With it, the detections' images take its ids.
        format: The name of the format, such as "coco", "yolo", "voc" or "csv". By default it is
            recognized.
        box_format: "xyxy" (corners), "xywh" (top-left corner and size) or "cxcywh" (center and
            size). By default the format's own.
        normalized: Whether the boxes are fractions of the image. By default as the format says.
        swap_axes: The boxes have y first.
        undo: A resize or scale that the boxes went through, such as "letterbox:640" or "scale:2".
        class_offset: A number to add to every class.
        class_map: What to look the classes up in, after `class_offset`: "coco80", "coco91", a list
            or a mapping.
        names: The names of the classes, as a file, a list from class 0, or a mapping. They name
            classes that are numbers, or list those that are names.
        class_field: The column or attribute that holds the class, where several could.
        join_images: Join the images to those of `truth` by "id" or by "name", where both would fit.
        iou_type: Decode at once the masks or keypoints that this `iou_type` of `evaluate` compares.
            By default they are decoded when first used.
        image_ids: For a list with an entry for each image: the id of each, in its order.

    Returns:
        The detections.

    Raises:
        InputError: If the data cannot be read, its format is unknown or unclear, or its images
            cannot be joined to `truth`. The message says where.
    """
    if join_images is not None:
        check_choice("join_images", join_images, ("id", "name"))
    given = as_names_option(names)
    options: dict[str, Any] = {"class_field": class_field, "names": given, "truth": truth}
    options |= {"image_ids": image_ids, "consulted": files_of(given)}
    with reading(path, DETECTIONS, format, box_format, iou_type, **options) as (record, origin):
        record.normalized = record.normalized if normalized is None else normalized
        record.swap_axes, record.undo = swap_axes, undo
        found = to_detections(record, origin, truth, join_images)
        _decode(found, iou_type)
        classes, listed = found.classes, given and given.classes
        is_renumbered = class_offset is not None or class_map is not None
        if not is_renumbered and record.may_count_from_one and not found.class_names:
            class_offset = results_offset(record, classes, listed, truth)
        elif not is_renumbered and not listed and record.numbers_may_be_names and truth is not None:
            classes = digits_as_names(classes, truth)
        class_names = None if is_renumbered else found.class_names
        if is_by_name(class_map):
            named = as_class_names(listed, classes) or found.class_names
            classes, class_names = rename(renumber(classes, class_offset, None), named, class_map)
        else:
            classes = renumber(classes, class_offset, class_map)
            class_names = as_class_names(listed, classes) or class_names
    stated = {"class_offset": class_offset, "class_map": class_map}
    origin = found.origin._replace(
        description=found.origin.description
        + (f", classes {class_offset:+}" if class_offset else ""),
        inputs=found.origin.inputs + (truth.origin.inputs if truth is not None else ()),
        options={**found.origin.options, **{k: v for k, v in stated.items() if v is not None}},
    )
    return found.replace_unchecked(
        classes=as_listed(classes, class_names) if class_names else classes,
        class_names=class_names,
        origin=origin,
    )


@contextmanager
def reading(
    source: Any,
    side: str,
    format: str | None,
    box_format: str | None,
    iou_type: str | None,
    image_ids: ArrayLike | None = None,
    **options: Any,
) -> Iterator[tuple[Annotations, Origin]]:
    """Within the block, the source is open, and an error is blamed on it."""
    if box_format is not None:
        check_choice("box_format", box_format, BOX_FORMATS)
    if format is not None:
        check_choice("format", format := format.lower(), format_names(side))
    column_for(iou_type or "bbox")
    if not isinstance(source, str | os.PathLike):
        field, split = options["class_field"], options.get("split") or Split()
        record, origin = in_memory.read(
            in_memory.collected(source),
            ReadOptions(side, box_format, iou_type, field, split, image_ids, options.get("truth")),
        )
        record.box_format = box_format or record.box_format
        yield record, origin
        return
    in_memory.refuse_image_ids(image_ids)
    with blaming(source), paused_collector(), open_source(source) as root:
        request = Request(
            root,
            side,
            is_format_stated=bool(format),
            box_format=box_format,
            iou_type=iou_type,
            **options,
        )
        own, request = discover(request, FORMATS[format] if format else None)
        record = own.read(request)
        check_split_was_read(request)
        record.box_format = box_format or record.box_format
        box_format = record.box_format if side == DETECTIONS else ""
        words = filter(None, [own.title, box_format, request.split.description, *request.remarks])
        origin = Origin(
            own.name,
            ", ".join(words),
            inputs_of(request, record.photos),
            warnings=tuple(request.warnings),
            has_source_ids=True,
            photos=[each.path for each in record.photos if each.store is DISK],
        )
        yield record, origin


def _decode(table: Table, iou_type: str | None) -> None:
    if column := column_for(iou_type or "bbox"):
        getattr(table, column)


def inputs_of(request: Request, photos: Sequence[Entry] = ()) -> tuple[Path, ...]:
    """All that was read, which no output may replace."""
    root = request.root
    files = [*request.files, *request.consulted, *photos, *([] if root.is_folder() else [root])]
    if root.on_disk != Path(root.path):
        files = [root, *(file for file in files if file.store is not root.store)]
    if len(files) <= MOST_NAMED_INPUTS:
        return tuple(dict.fromkeys(file.on_disk for file in files))
    by_kind: dict[tuple[str, str], list[Entry]] = {}
    for file in files:
        by_kind.setdefault((file.path.rpartition("/")[0], file.suffix), []).append(file)
    return tuple(
        own[0].on_disk if len(own) == 1 else Path(folder or "/", f"*{suffix}")
        for (folder, suffix), own in by_kind.items()
    )
