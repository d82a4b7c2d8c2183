"""What a `COCOeval` scores: from its two `COCO`s, as dicts or as tables."""

import copy
import math
from numbers import Real
from typing import Any

import numpy as np

from detkit._core.errors import InputError
from detkit.compat.coco import COCO
from detkit.compat.params import Params
from detkit.compat.results import Record
from detkit.geometry.boxes import box_areas
from detkit.geometry.ids import number_ids
from detkit.geometry.masks import Masks
from detkit.tables import Detections, GroundTruth
from detkit.tables.base import is_among
from detkit.tables.ids import plain_id

OWN_LOOKUPS = {name: vars(COCO)[name] for name in ("getAnnIds", "loadAnns", "annToRLE")}


def overrides(instance: object, methods: dict[str, Any]) -> bool:
    """Whether a subclass, a patch or the instance itself has replaced any of these methods."""
    return any(
        name in vars(instance) or getattr(type(instance), name) is not method
        for name, method in methods.items()
    )


def _is_plain(coco: object) -> bool:
    return isinstance(coco, COCO) and not overrides(coco, OWN_LOOKUPS)


def records_of(coco: Any, params: Params) -> list[Record]:
    """The annotations on the chosen images and classes, with their ids spelled as in `params`."""
    images, classes = (
        {plain_id(key): key for key in ids} for ids in (params.imgIds, params.catIds)
    )
    if _is_plain(coco):
        listed: dict[Any, list[Record]] = {key: [] for key in images}
        for key, own in coco.imgToAnns.items():
            listed.get(plain_id(key), []).extend(own)
        records = coco.as_in_anns(
            [
                each
                for own in listed.values()
                for each in own
                if not params.useCats or plain_id(each["category_id"]) in classes
            ]
        )
    else:
        filters = {"catIds": params.catIds} if params.useCats else {}
        records = coco.loadAnns(coco.getAnnIds(imgIds=params.imgIds, **filters))
    chosen = []
    for each in records:
        image = images.get(plain_id(each["image_id"]))
        key = classes.get(plain_id(each["category_id"]))
        if image is not None and key is not None:
            is_alike = image == each["image_id"] and key == each["category_id"]
            chosen.append(each if is_alike else each | {"image_id": image, "category_id": key})
    return chosen


def frozen(coco: Any, params: Params) -> Any:
    """A stand-in with the chosen annotations as they are now, since details are made later."""
    if not _is_plain(coco):
        return coco
    if coco.table() is not None:
        return copy.copy(coco)
    return coco.holding(
        [
            each | {"bbox": copy.copy(each["bbox"])} if "bbox" in each else dict(each)
            for each in records_of(coco, params)
        ]
    )


def is_ignored(record: Record, iou_type: str) -> bool:
    """pycocotools overwrites a record's own `ignore`, and published metrics depend on that."""
    if iou_type == "keypoints" and not record.get("num_keypoints", _is_labeled(record)):
        return True
    return bool(record.get("iscrowd"))


def _is_labeled(record: Record) -> bool:
    return any(visibility > 0 for visibility in record.get("keypoints", ())[2::3])


def has_hidden_keypoints(coco: Any, params: Params) -> bool:
    """Tables ignore a person with no labeled keypoint; pycocotools goes by `num_keypoints`."""
    return params.iouType == "keypoints" and not all(
        _is_labeled(each) or is_ignored(each, "keypoints") for each in records_of(coco, params)
    )


def is_malformed(record: Record) -> bool:
    """In a way that tables refuse and pycocotools lets pass: a negative size, or half a corner."""
    box, outlines = np.ravel(record.get("bbox", ())), record.get("segmentation")
    sizes = [record.get("area"), *box[2:4]]
    return any(isinstance(size, Real) and size < 0 for size in sizes) or (
        isinstance(outlines, list) and any(np.size(each) % 2 for each in outlines)
    )


def check_finite(record: Record, iou_type: str) -> None:
    box = () if iou_type == "segm" else record.get("bbox", ())
    points = record.get("keypoints", ()) if iou_type == "keypoints" else ()
    if not all(map(math.isfinite, [*box, *points, record.get("score") or 0])):
        raise InputError(f"annotation {record.get('id')}: its shape and score must be finite")


def area_of(record: Record) -> Any:
    return (
        record["area"] if record.get("area") is not None else record["bbox"][2] * record["bbox"][3]
    )


def tables_of(cocoGt: Any, cocoDt: Any, params: Params) -> tuple[GroundTruth, Detections]:
    """Only the chosen images and classes, all of them listed; without `useCats`, one class."""
    try:
        truth, found = _truth_of(cocoGt, params), _detections_of(cocoDt, params)
    except KeyError as error:
        raise InputError(f"an annotation or a result has no {error}") from None
    names = dict.fromkeys(params.catIds, "")
    if not params.useCats:  # pycocotools lists an image's rows class by class, which settles ties
        order, names = {key: index for index, key in enumerate(params.catIds)}, {0: ""}
        truth, found = (_in_order(truth, order), _in_order(found, order))
    listed = np.array(params.imgIds) if params.imgIds else truth.image_ids
    truth = truth.replace_unchecked(
        class_names=names, all_image_ids=listed, image_shapes=None, image_names=None
    )
    return truth, found.replace_unchecked(class_names=None)


def _in_order(table: Any, order: dict[Any, int]) -> Any:
    rows = np.argsort([order[key] for key in table.classes.tolist()], kind="stable")
    return table[rows].replace_unchecked(classes=np.zeros(len(table), np.int64))


def _untouched(coco: Any, params: Params) -> Any:
    """Its table, if that has all that is to be compared."""
    table = coco.table() if _is_plain(coco) and params.iouType != "keypoints" else None
    try:
        return (
            None if table is None or (params.iouType == "segm" and table.masks is None) else table
        )
    except InputError:  # results with polygons need the sizes of the truth's images
        return None


def _truth_of(coco: Any, params: Params) -> Any:
    if isinstance(truth := _untouched(coco, params), GroundTruth):
        areas = box_areas(truth.xywh_view) if truth.areas is None else truth.areas
        return _chosen(truth.replace_unchecked(ignore=truth.crowd, areas=areas), params)
    objects = records_of(coco, params)
    return GroundTruth(
        **_columns(objects, coco, params.iouType),
        crowd=[bool(each.get("iscrowd")) for each in objects],
        ignore=[is_ignored(each, params.iouType) for each in objects],
        areas=[area_of(each) for each in objects],
    )


def _detections_of(coco: Any, params: Params) -> Any:
    if isinstance(found := _untouched(coco, params), Detections):
        if params.iouType == "segm" and found.masks is not None:
            areas = box_areas(found.xywh_view) if found.origin.has_boxes else found.masks.areas
            return _chosen(found.replace_unchecked(areas=areas), params)
        if found.origin.has_boxes:  # else some records may have a box of their own
            return _chosen(found, params)
    results = records_of(coco, params)
    found = Detections(
        **_columns(results, coco, params.iouType), scores=[each["score"] for each in results]
    )
    return found.replace_unchecked(
        areas=np.abs(np.array([area_of(each) for each in results], float))
    )


def _chosen(table: Any, params: Params) -> Any:
    for column, wanted in (("image_ids", params.imgIds), ("classes", params.catIds)):
        codes, first_rows = number_ids(getattr(table, column))
        if not (is_wanted := is_among(getattr(table, column)[first_rows], wanted)).all():
            table = table[is_wanted[codes]]
    return table


def _columns(records: list[Record], coco: Any, iou_type: str) -> dict[str, Any]:
    columns: dict[str, Any] = {
        "classes": [each["category_id"] for each in records],
        "image_ids": [each["image_id"] for each in records],
        "boxes": None if iou_type == "segm" else [each["bbox"] for each in records],
        "box_format": "xywh",
    }
    if iou_type == "keypoints":
        columns["keypoints"] = [each["keypoints"] for each in records]
    elif iou_type == "segm":
        images = (coco.imgs[image] for image in columns["image_ids"])
        sizes = np.array([(each.get("height") or 0, each.get("width") or 0) for each in images])
        is_own = _is_plain(coco)
        columns["masks"] = Masks.from_coco(
            [each["segmentation"] if is_own else coco.annToRLE(each) for each in records], sizes
        )
    return columns
