"""supervision's `Detections`, each of one image."""

from typing import Any

import numpy as np

from detkit._core.arrays import as_ids
from detkit._core.errors import InputError
from detkit.formats.in_memory.source import (
    ImageDicts,
    ImageSource,
    add_names,
    all_have,
    as_list,
    optional_field,
)
from detkit.tables.ids import Id


def recognize(source: Any) -> bool:
    return all_have(source, "xyxy", "class_id", "confidence", "data")


def read(source: Any) -> ImageDicts:
    dicts: list[dict[str, Any]] = []
    names: dict[Id, str] = {}
    for index, image in enumerate(as_list(source)):
        if not len(image.xyxy):
            dicts.append({"boxes": [], "labels": [], "scores": []})
            continue
        labels, own_names = image.class_id, image.data.get("class_name")
        if labels is None and own_names is None:
            raise InputError(f"image {index} of the batch has neither class_id nor class_name")
        if labels is not None and own_names is not None:
            keys, texts = as_ids(labels, "class_id").tolist(), np.asarray(own_names, str).tolist()
            add_names(names, sorted(set(zip(keys, texts, strict=True))), index)
        columns = {
            "boxes": image.xyxy,
            "labels": own_names if labels is None else labels,
            "scores": image.confidence,
            "masks": image.mask,
            "polygons": image.data.get("xyxyxyxy"),
            **{key: column for key, column in image.data.items() if optional_field(key)},
        }
        dicts.append({key: column for key, column in columns.items() if column is not None})
    return ImageDicts(dicts, "xyxy", names or None)


SOURCE = ImageSource("supervision's Detections", recognize, read)
