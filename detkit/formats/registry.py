"""Every format. Their order decides nothing but how they are listed."""

from detkit.formats import (
    createml,
    csv_labels,
    cvat,
    darknet,
    dota,
    huggingface,
    keras,
    kitti,
    label_studio,
    labelme,
    mot,
    npy,
    parquet,
    per_class,
    retinanet,
    text,
    via,
    visdrone,
    voc,
)
from detkit.formats.coco import reading as coco
from detkit.formats.format import Format
from detkit.formats.yolo import reading as yolo

FORMATS: dict[str, Format] = {
    module.FORMAT.name: module.FORMAT
    for module in (
        coco,
        yolo,
        voc,
        cvat,
        labelme,
        label_studio,
        via,
        createml,
        huggingface,
        dota,
        kitti,
        visdrone,
        mot,
        csv_labels,
        parquet,
        retinanet,
        keras,
        text,
        per_class,
        darknet,
        npy,
    )
}


def format_names(side: str) -> list[str]:
    return [name for name, each in FORMATS.items() if side in each.sides]
