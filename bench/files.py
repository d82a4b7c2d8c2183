"""Reading and writing labels."""

import importlib
import json
import operator
from functools import cache, partial
from pathlib import Path

import globox
import hotcoco
import numpy as np
import supervision
from PIL import Image

import detkit
from harness import Race, Row, new_folder
from scoring import PEERS, as_coco, data_set, load, saved


@cache
def written(images):
    """VOC and YOLO forms of one data set, with a small image for each."""
    folder = new_folder()
    truth = data_set(images)[0]
    truth = truth[~truth.crowd].replace_unchecked(
        image_names=truth.all_image_ids.astype(str) + ".png"
    )
    for name in ("voc", "yolo"):
        detkit.write_truth(truth, folder / name, name)
    (folder / "yolo/images").mkdir()
    Image.new("1", (640, 480)).save(folder / "blank.png")
    for name in truth.image_names:
        (folder / "yolo/images" / name).write_bytes((folder / "blank.png").read_bytes())
    return folder / "voc", folder / "yolo"


def counted_by(data):
    return sum(map(len, data.annotations.values()))


def voc(count):
    folder, yolo = written(count)
    peers = {
        "hotcoco": lambda: len(hotcoco.COCO.from_voc(str(folder)).get_ann_ids()),
        "globox": lambda: globox.AnnotationSet.from_pascal_voc(folder).nb_boxes(),
        "supervision": lambda: counted_by(
            supervision.DetectionDataset.from_pascal_voc(str(yolo / "images"), str(folder))
        ),
    }
    return Race(lambda: len(detkit.read_truth(folder)), peers, operator.eq)


def yolo(count):
    images, labels, settings = (
        str(written(count)[1] / name) for name in ("images", "labels", "data.yaml")
    )
    flat = new_folder()  # hotcoco wants its data.yaml among the labels
    for path in Path(labels).iterdir():
        (flat / path.name).hardlink_to(path)
    names = detkit.read_truth(settings).class_names.values()
    (flat / "data.yaml").write_text(f"nc: {len(names)}\nnames: [{', '.join(names)}]\n")
    peers = {
        "hotcoco": lambda: len(hotcoco.COCO.from_yolo(str(flat), images_dir=images).get_ann_ids()),
        "globox": lambda: globox.AnnotationSet.from_yolo_darknet(
            labels, image_folder=images, image_extension=".png"
        ).nb_boxes(),
        "supervision": lambda: counted_by(
            supervision.DetectionDataset.from_yolo(images, labels, settings)
        ),
    }
    return Race(lambda: len(detkit.read_truth(labels)), peers, operator.eq)


def coco(count):
    path = saved(count * 100)[0]
    peers = {
        name: partial(importlib.import_module(module).COCO, path) for name, module in PEERS.items()
    }
    return Race(lambda: detkit.read_truth(path), peers, lambda a, b: len(a) == len(b.getAnnIds()))


def results(count):
    paths = saved(count)
    truth = detkit.read_truth(paths[0])
    peers = {
        name: partial(load(module, paths)[1].loadRes, paths[1]) for name, module in PEERS.items()
    }
    return Race(
        lambda: detkit.read_detections(paths[1], truth),
        peers,
        lambda a, b: len(a) == len(b.getAnnIds()),
    )


def writing_results(count):
    found, folder = data_set(count // 100)[1], new_folder()

    def plainly():
        columns = found.image_ids, found.classes, found.scores, found.xywh
        rows = zip(*(column.tolist() for column in columns), strict=True)
        records = [{"image_id": a, "category_id": b, "score": c, "bbox": d} for a, b, c, d in rows]
        (folder / "b.json").write_text(json.dumps(records))

    def same(*_):
        return json.loads((folder / "a.json").read_text()) == json.loads(
            (folder / "b.json").read_text()
        )

    return Race(
        lambda: detkit.write_detections(found, folder / "a.json"), {"json.dumps": plainly}, same
    )


def writing_truth(count):
    truth, folder = data_set(count)[0], new_folder()
    theirs = hotcoco.COCO(as_coco(truth))

    def same(*_):
        return np.array_equal(
            *(detkit.read_truth(folder / name).xywh for name in ("a.json", "b.json"))
        )

    return Race(
        lambda: detkit.write_truth(truth, folder / "a.json", overwrite=True),
        {"hotcoco": lambda: theirs.save(str(folder / "b.json"))},
        same,
    )


ROWS = [
    Row("`read_truth`, COCO", coco, (100, 5000), "images"),
    Row("`read_truth`, VOC", voc, (100, 5000), "files"),
    Row("`read_truth`, YOLO", yolo, (100, 5000), "files"),
    Row("`read_detections`, COCO", results, (10_000, 500_000), "detections"),
    Row("`write_detections`", writing_results, (10_000, 500_000), "detections"),
    Row("`write_truth`, COCO", writing_truth, (100, 5000), "images"),
]
