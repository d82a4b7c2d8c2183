"""Fill in what pycocotools adds to each result."""

import math
from typing import Any

from pycocotools import mask as rle

from detkit._core.errors import InputError

Record = dict[str, Any]


def completed(records: list[Record]) -> list[Record]:
    """Copies, with an id, an area and a box. The first record says what kind they all are."""
    first = records[0] if records else {}
    kinds = (key for key in ("caption", "bbox", "segmentation", "keypoints") if _has(first, key))
    kind, copies = next(kinds, "bbox"), []
    for index, record in enumerate(records):
        try:
            stated = {"image_id": record["image_id"], "id": index + 1}
            if isinstance(record.get("score"), str):
                stated["score"] = float(record["score"])
            copies.append(record | stated | _additions(record, kind))
        except KeyError as error:
            raise InputError(f"result {index} has no {error}") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"result {index}: {error}") from None
    return copies


def _has(record: Record, key: str) -> bool:
    return record.get(key) is not None and len(record[key]) > 0


def _additions(record: Record, kind: str) -> Record:
    if kind == "caption":
        return {}
    if kind == "segmentation":
        mask = record["segmentation"]
        if not isinstance(mask, dict) or isinstance(mask["counts"], list):
            raise ValueError("a segmentation without a bbox must be compressed RLE")
        box = record["bbox"] if _has(record, "bbox") else rle.toBbox(mask)
        return {"area": rle.area(mask), "bbox": box, "iscrowd": 0}
    if kind == "keypoints":
        xs, ys = record["keypoints"][0::3], record["keypoints"][1::3]
        box = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    else:
        box = record["bbox"]
    x, y, width, height = box[:4]  # detectron2 adds an angle
    if not math.isfinite(x + y + width + height + float(record.get("score", 0))):
        raise ValueError("its box and score must be finite")
    additions = {"area": abs(width * height), "bbox": box, "iscrowd": 0}
    if kind == "bbox" and "segmentation" not in record:
        additions["segmentation"] = [[x, y, x, y + height, x + width, y + height, x + width, y]]
    return additions
